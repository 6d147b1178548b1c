//! Words for a failed launch. The kernel gives only an errno, which often points the wrong way.

use std::ffi::{CStr, CString, OsStr};
use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::unistd::{self, AccessFlags, SysconfVar, sysconf};
use spawnkeep_protocol::{Environment, Failure, Program};
use spawnkeep_sys::spawn::{Recipe, Stage, Step};
use spawnkeep_sys::{Errno, os_failure};

/// Names the step that failed, the field that asked for it, and the cause.
pub fn failure(
    program: &Program,
    recipe: &Recipe,
    directory: Option<&OwnedFd>,
    stage: Stage,
    errno: Errno,
) -> Failure {
    // Relative paths are the host's, so they are looked at from its directory.
    let moved = directory.is_some_and(|directory| unistd::fchdir(directory).is_ok());
    let failure = match stage {
        Stage::Preparation => Failure::system(
            "ENOENT",
            format!("user: unknown user '{}'", program.user.as_deref().unwrap_or_default()),
        ),
        Stage::Step(index) => step_failure(program, &recipe.steps[usize::from(index)], errno),
        Stage::Exec => exec_failure(program, recipe, errno),
    };
    if moved {
        let _ = unistd::chdir("/");
    }
    failure
}

fn step_failure(program: &Program, step: &Step, errno: Errno) -> Failure {
    let user = program.user.as_deref().unwrap_or_default();
    let what = match step {
        Step::Enter(_) | Step::EnterDescriptor(_) => {
            let current = || std::env::current_dir().unwrap_or_default().display().to_string();
            let path = program.cwd.clone().unwrap_or_else(current);
            let who = if user.is_empty() { String::new() } else { format!(" as user '{user}'") };
            let mut failure =
                os_failure(errno, format_args!("cwd: cannot enter the directory '{path}'{who}"));
            if errno == Errno::ENOENT && hides(program) && Path::new(&path).is_dir() {
                failure.message.push_str("; it exists, but is hidden inside the confinement");
            }
            return failure.at(path);
        }
        Step::OomScore(score) => format!("oomScoreAdj: cannot set it to {score}"),
        Step::JoinCgroup(_) => {
            let path = program.cgroup.as_deref().unwrap_or_default();
            let failure = match errno {
                Errno::EINVAL => {
                    Failure::system("EINVAL", format!("cgroup: '{path}' is not a cgroup v2 directory"))
                }
                _ => os_failure(errno, format_args!("cgroup: cannot join '{path}'")),
            };
            return failure.at(path);
        }
        Step::Join(_) | Step::Confine(_) => "confine: cannot confine the command".into(),
        Step::Nice(nice) => format!("nice: cannot set it to {nice}"),
        Step::Limit(resource, value) => {
            let field = crate::limits::listed(&program.limits)
                .find(|limit| limit.1 == *resource)
                .map(|limit| limit.0);
            format!("{}: cannot set it to {value}", field.unwrap_or("limits"))
        }
        Step::Become(_) => {
            format!("user: cannot become '{user}'")
        }
        Step::NewSession | Step::TakeTerminal | Step::Umask(_) => {
            "cannot set up the command's session".into()
        }
        Step::Redirect { to, .. } => format!("stdio: cannot set up descriptor {to}"),
    };
    os_failure(errno, what)
}

fn exec_failure(program: &Program, recipe: &Recipe, errno: Errno) -> Failure {
    let base = Path::new(program.cwd.as_deref().unwrap_or("."));
    let resolve =
        |file: &CString| base.join(OsStr::from_bytes(file.as_bytes())).components().collect::<PathBuf>();
    let existing = recipe.candidates.iter().map(resolve).find(|file| file.exists());
    let not_in_path = existing.is_none() && !program.file.contains('/');
    let errno = match errno {
        // These come from a directory of PATH, and say nothing about the program.
        Errno::EACCES | Errno::ENOTDIR if not_in_path && !program.like_execvp => Errno::ENOENT,
        errno => errno,
    };
    let limits_reading = program.confine.as_ref().is_some_and(|confine| confine.read.is_some());
    let hides = hides(program);
    let hint = match (errno, existing) {
        // The keeper sees more than the command does, and must not quote a file that is hidden from it.
        (Errno::ENOENT, Some(file)) if hides => Some(format!(
            "'{}' exists, but it or its interpreter is missing or hidden inside the confinement",
            file.display()
        )),
        (Errno::E2BIG, _) => Some(too_big(recipe)),
        (Errno::ENOEXEC, _) => Some("it is not a program for this machine, and has no #! line".into()),
        (Errno::ENOENT, Some(file)) => Some(missing_interpreter(&file)),
        (Errno::ENOENT, None) if not_in_path => Some("it is in no directory of PATH".into()),
        (Errno::EACCES, Some(file)) if file.is_dir() => Some(format!("'{}' is a directory", file.display())),
        (Errno::EACCES, Some(file)) if limits_reading && unistd::access(&file, AccessFlags::X_OK).is_ok() => {
            Some(format!("confine.read must cover '{}', and its interpreter or loader", file.display()))
        }
        (Errno::EACCES, Some(file)) if hides && unistd::access(&file, AccessFlags::X_OK).is_ok() => {
            Some(format!("'{}' or its interpreter may be hidden inside the confinement", file.display()))
        }
        (Errno::EACCES, Some(file)) => Some(format!("'{}' is not executable for this user", file.display())),
        _ => None,
    };
    let mut failure = os_failure(errno, format_args!("cannot execute '{}'", program.file));
    failure.message.extend(hint.map(|hint| format!("; {hint}")));
    failure.at(&program.file)
}

fn hides(program: &Program) -> bool {
    program.confine.as_ref().is_some_and(|confine| !confine.hide.is_empty() || confine.private_tmp)
}

fn missing_interpreter(file: &Path) -> String {
    let mut start = Vec::new();
    let _ = File::open(file).and_then(|opened| opened.take(256).read_to_end(&mut start));
    let file = file.display();
    let Some(line) = start.strip_prefix(b"#!") else {
        return format!("'{file}' exists, but the dynamic loader (ELF interpreter) that it needs does not");
    };
    let line = String::from_utf8_lossy(line);
    let name = line.trim_start_matches([' ', '\t']).split([' ', '\t', '\n']).next().unwrap_or_default();
    let cause =
        if name.ends_with('\r') { " (the #! line ends in a carriage return: CRLF line endings)" } else { "" };
    format!("'{file}' exists, but its interpreter '{}' does not{cause}", name.escape_debug())
}

fn too_big(recipe: &Recipe) -> String {
    let setting = |name| sysconf(name).ok().flatten().unwrap_or_default() as usize;
    let limit = if cfg!(target_os = "linux") { 32 * setting(SysconfVar::PAGE_SIZE) } else { usize::MAX };
    let size = |string: &CStr| string.to_bytes_with_nul().len();
    let over = |name: String, string: &CStr| {
        format!(
            "{name} is {} bytes, and the limit for one string is {limit} bytes with its NUL",
            size(string) - 1
        )
    };
    if let Some(index) = recipe.argv.iter().position(|argument| size(argument) > limit) {
        return over(format!("argv[{index}]"), &recipe.argv[index]);
    }
    let entries = recipe.env.split_inclusive(|&byte| byte == 0);
    let env = entries.filter_map(|entry| CStr::from_bytes_with_nul(entry).ok());
    if let Some(entry) = env.clone().find(|entry| size(entry) > limit) {
        return over(format!("env.{}", String::from_utf8_lossy(Environment::name(entry.to_bytes()))), entry);
    }
    let total: usize = recipe
        .argv
        .iter()
        .map(CString::as_c_str)
        .chain(env)
        .map(|string| size(string) + size_of::<usize>())
        .sum();
    format!(
        "argv and env take {total} bytes together, and the limit is {} bytes",
        setting(SysconfVar::ARG_MAX)
    )
}
