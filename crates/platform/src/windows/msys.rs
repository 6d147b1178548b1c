//! Programs that are built on MSYS2 or Cygwin, such as Git Bash and its tools.
//!
//! Their runtime imitates Unix, and so differs from other Windows programs in how it reads a command line,
//! a file that is open for appending, and Ctrl-C.

use std::collections::BTreeMap;
use std::path::Path;

use spawnkeep_sys::windows::process::Process;

use super::members::Member;

/// Whether starting `file` starts such a program with the same arguments and descriptors. This blocks.
pub fn starts_one(file: &Path) -> bool {
    // Git's `bin\bash.exe` is a launcher for `usr\bin\bash.exe`.
    let launched = || {
        let folder = file.parent().filter(|folder| folder.ends_with("bin"))?;
        Some(folder.with_file_name("usr").join("bin").join(file.file_name()?))
    };
    is_one(file) || launched().is_some_and(|program| program.is_file() && is_one(&program))
}

fn is_one(file: &Path) -> bool {
    ["msys-2.0.dll", "cygwin1.dll"].iter().any(|runtime| file.with_file_name(runtime).is_file())
}

/// Lets Ctrl-C reach the members that ignore it only because of this runtime.
///
/// Unless its stdio is a console, such a program ignores Ctrl-C, and so does everything that it starts.
/// To run an ordinary program it leaves a process behind, which waits and passes the exit code on. That
/// one must go on ignoring Ctrl-C, or it would die first and take the exit code with it.
pub fn restore_ctrl_c(members: &[&Member]) {
    struct Deaf<'a> {
        process: &'a Process,
        parent: u32,
        is_msys: bool,
    }
    let processes = members.iter().filter_map(|member| member.process.as_ref());
    let deaf: BTreeMap<u32, Deaf<'_>> = processes
        .filter(|process| process.ignores_ctrl_c().unwrap_or(false))
        .filter_map(|process| {
            let (parent, is_msys) = (process.parent().ok()?, is_one(&process.image().ok()?));
            Some((process.pid(), Deaf { process, parent, is_msys }))
        })
        .collect();
    for (&pid, member) in &deaf {
        let should_hear = if member.is_msys {
            !deaf.values().any(|child| child.parent == pid && !child.is_msys)
        } else {
            // Any other program that ignores Ctrl-C has chosen to.
            let line = std::iter::successors(Some(member), |child| deaf.get(&child.parent));
            line.take(deaf.len()).any(|ancestor| ancestor.is_msys)
        };
        if should_hear {
            let _ = member.process.heed_ctrl_c();
        }
    }
}
