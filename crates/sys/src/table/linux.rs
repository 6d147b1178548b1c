//! The process table, from `/proc`.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use nix::libc;
use nix::unistd::Pid;

use crate::Entry;

/// Checks that the ids in `/proc` are those of this pid namespace, as every signal depends on it.
pub fn check() -> Result<(), &'static str> {
    match fs::read_link("/proc/self") {
        Ok(link) if link == Path::new(&std::process::id().to_string()) => Ok(()),
        Ok(_) => Err("/proc belongs to another pid namespace"),
        Err(_) => Err("/proc is not mounted for this pid namespace"),
    }
}

/// One process, if it exists.
pub fn entry(pid: Pid) -> Option<Entry> {
    let mut buffer = [0; 1024];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut buffer).ok()?;
    parse_stat(pid, &buffer[..length])
}

fn parse_stat(pid: Pid, stat: &[u8]) -> Option<Entry> {
    // The name, in parentheses, may hold any bytes, parentheses included.
    let after_name = stat.iter().rposition(|&byte| byte == b')')? + 1;
    let fields: Vec<&str> =
        str::from_utf8(&stat[after_name..]).ok()?.split_ascii_whitespace().take(32).collect();
    // Numbered as in proc_pid_stat(5).
    let field = |number: usize| fields.get(number - 3).copied();
    let id = |number| field(number)?.parse().ok().map(Pid::from_raw);
    let count = |number| field(number)?.parse::<u64>().ok();
    let bit = |signal: libc::c_int| 1 << (signal - 1);
    let (ignored, handled) = (count(33)?, count(34)?);
    let ignores = |signal| ignored & bit(signal) != 0;
    Some(Entry {
        pid,
        parent: id(4)?,
        group: id(5)?,
        session: id(6)?,
        born: count(22)?,
        // A process whose first thread has exited shows Z while its other threads run on.
        dead: matches!(field(3)?, "Z" | "X") && count(20)? <= 1,
        wants_hangup: ignores(libc::SIGTERM) || (ignores(libc::SIGTTOU) && handled & bit(libc::SIGHUP) != 0),
    })
}

/// Every process, newest ids first.
pub fn all() -> Vec<Entry> {
    let mut ids = numbered("/proc");
    ids.sort_unstable_by(|a, b| b.cmp(a));
    ids.into_iter().filter_map(entry).collect()
}

/// A process's children, or `None` if this kernel does not list them.
///
/// The list is complete only if none of them is reaped while it is read.
pub fn children(pid: Pid) -> Option<Vec<Pid>> {
    static LISTED: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    LISTED.then(|| {
        let mut children = Vec::new();
        for thread in threads(pid) {
            let list = fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")).unwrap_or_default();
            children
                .extend(list.split_ascii_whitespace().filter_map(|id| id.parse().ok()).map(Pid::from_raw));
        }
        children
    })
}

/// A process's threads.
pub fn threads(pid: Pid) -> Vec<Pid> {
    numbered(&format!("/proc/{pid}/task"))
}

/// Up to `limit` bytes of a process's arguments, each ended by NUL.
pub fn command_line(pid: Pid, limit: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Ok(file) = File::open(format!("/proc/{pid}/cmdline")) {
        let _ = file.take(limit as u64).read_to_end(&mut bytes);
    }
    if bytes.is_empty() {
        // In the middle of an exec, or once the first thread has exited, only the name is left.
        bytes = fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
        bytes.pop();
    }
    bytes
}

pub(crate) fn own_umask() -> Option<u32> {
    // It is the second line, after a name of at most 64 bytes.
    let mut buffer = [0; 128];
    let length = File::open("/proc/self/status").ok()?.read(&mut buffer).ok()?;
    let mask =
        buffer[..length].split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"Umask:\t"))?;
    u32::from_str_radix(str::from_utf8(mask).ok()?, 8).ok()
}

fn numbered(directory: &str) -> Vec<Pid> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stat(name: &str, state: char, threads: u32) -> Option<Entry> {
        let line = format!(
            "9 ({name}) {state} 4 5 6 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 77 {}",
            "0 ".repeat(20)
        );
        parse_stat(Pid::from_raw(9), line.as_bytes())
    }

    #[test]
    fn a_name_cannot_forge_the_fields() {
        let entry = stat("x) S 1 1 1 (", 'S', 1).unwrap();
        assert_eq!([entry.parent, entry.group, entry.session].map(Pid::as_raw), [4, 5, 6]);
        assert_eq!(entry.born, 77);
    }

    #[test]
    fn a_zombie_with_threads_is_alive() {
        assert!(stat("x", 'Z', 1).unwrap().dead);
        assert!(!stat("x", 'Z', 2).unwrap().dead);
    }
}
