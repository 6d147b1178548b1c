//! The process table, from `/proc`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::unistd::Pid;
use rustix::time::{ClockId, clock_gettime};

use super::{Entry, Lineage, Signals, State, is_helper_name};

/// Checks that the ids in `/proc` are those of this pid namespace, as every signal depends on it.
pub fn check() -> Result<(), &'static str> {
    match fs::read_link("/proc/self") {
        Ok(link) if link == Path::new(&std::process::id().to_string()) => Ok(()),
        Ok(_) => Err("/proc belongs to another pid namespace"),
        Err(_) => Err("/proc is not mounted for this pid namespace"),
    }
}

/// Whether this is gVisor, which shows no process as ignoring or handling any signal. The caller must
/// be one of spawnkeep's helpers, which block every signal, since gVisor hides that too.
pub fn is_gvisor() -> bool {
    static IS_GVISOR: OnceLock<bool> = OnceLock::new();
    let blocked = |stat: String| stat.rsplit(')').next()?.split_ascii_whitespace().nth(32 - 3)?.parse().ok();
    *IS_GVISOR.get_or_init(|| fs::read_to_string("/proc/self/stat").ok().and_then(blocked) == Some(0u64))
}

/// One process, if it exists and this user may look at it.
pub fn entry(pid: Pid) -> io::Result<Option<Entry>> {
    let mut buffer = [0; 1024];
    let length =
        unless_absent(File::open(format!("/proc/{pid}/stat")).and_then(|mut file| file.read(&mut buffer)))?;
    length.map(|length| parse_stat(pid, &buffer[..length]).ok_or_else(|| Errno::EIO.into())).transpose()
}

/// Separates the errors which mean that a process has gone, or is hidden, from real failures.
fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result.as_ref().map_err(crate::errno_of) {
        Err(Errno::ENOENT | Errno::ESRCH | Errno::EACCES | Errno::EPERM) => Ok(None),
        _ => result.map(Some),
    }
}

/// The entry that the text of a process's `stat` file describes.
pub fn parse_stat(pid: Pid, stat: &[u8]) -> Option<Entry> {
    // The name, in parentheses, may hold any bytes, parentheses included.
    let name = stat.splitn(2, |&byte| byte == b'(').nth(1)?;
    let after_name = stat.iter().rposition(|&byte| byte == b')')? + 1;
    let fields: Vec<&str> =
        str::from_utf8(&stat[after_name..]).ok()?.split_ascii_whitespace().take(32).collect();
    // Numbered as in proc_pid_stat(5).
    let field = |number: usize| fields.get(number - 3).copied();
    let id = |number| field(number)?.parse().ok().map(Pid::from_raw);
    let count = |number| field(number)?.parse::<u64>().ok();
    Some(Entry {
        pid,
        parent: id(4)?,
        group: id(5)?,
        session: Some(id(6)?),
        born: count(22)?,
        state: match field(3)? {
            "R" => State::Running,
            // A process whose first thread has exited shows Z while its other threads run on.
            "Z" | "X" if count(20)? <= 1 => State::Dead,
            _ => State::Waiting,
        },
        ignored: Signals(count(33)?),
        handled: Signals(count(34)?),
        is_helper: is_helper_name(name),
    })
}

/// A time that is not before the birth of this child, which the caller has not reaped. Any later
/// owner of its id is born after that.
pub fn born_by(_child: Pid) -> u64 {
    // The clock is far cheaper to read than the table.
    now()
}

/// The present, in the unit of [`Entry::born`]. That is hundredths of a second since boot.
pub fn now() -> u64 {
    let now = clock_gettime(ClockId::Boottime);
    now.tv_sec as u64 * 100 + now.tv_nsec as u64 / 10_000_000
}

/// Every process that this user may look at, newest ids first.
pub fn all() -> io::Result<Vec<Entry>> {
    let mut ids = numbered("/proc")?;
    ids.sort_unstable_by(|a, b| b.cmp(a));
    let entries = ids.into_iter().filter_map(|pid| entry(pid).transpose()).collect::<io::Result<Vec<_>>>()?;
    // If something else has been mounted over /proc, or access is denied, it merely looks empty.
    let own = Pid::this();
    if entries.iter().any(|entry| entry.pid == own) { Ok(entries) } else { Err(Errno::ENOENT.into()) }
}

/// A process's children, or `None` if this kernel does not list them.
///
/// The list is complete only if none of them is reaped while it is read.
pub fn children(pid: Pid) -> io::Result<Option<Vec<Pid>>> {
    static LISTED: OnceLock<bool> = OnceLock::new();
    if !LISTED.get_or_init(|| Path::new("/proc/thread-self/children").exists()) {
        return Ok(None);
    }
    let mut children = Vec::new();
    for thread in threads(pid)? {
        let list = unless_absent(fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")))?;
        let ids = list.iter().flat_map(|list| list.split_ascii_whitespace());
        children.extend(ids.filter_map(|id| id.parse().ok()).map(Pid::from_raw));
    }
    Ok(Some(children))
}

/// A process's threads.
pub fn threads(pid: Pid) -> io::Result<Vec<Pid>> {
    Ok(unless_absent(numbered(&format!("/proc/{pid}/task")))?.unwrap_or_default())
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

/// The environment that a process was started with, each entry ended by NUL. It is empty if this
/// user may not read it.
pub fn environment(pid: Pid) -> io::Result<Vec<u8>> {
    Ok(unless_absent(fs::read(format!("/proc/{pid}/environ")))?.unwrap_or_default())
}

/// A value that is equal for two descriptors of the same end of a pipe, socket or terminal.
pub fn file_identity(pid: Pid, fd: i32) -> io::Result<Option<Vec<u8>>> {
    // The link's text is enough, and following it could wait for a file server.
    let target = unless_absent(fs::read_link(format!("/proc/{pid}/fd/{fd}")))?;
    Ok(target.map(|target| target.into_os_string().into_encoded_bytes()))
}

/// Linux does not record an orphan's original parent.
pub fn lineage(_pid: Pid) -> Option<Lineage> {
    None
}

fn numbered(directory: &str) -> io::Result<Vec<Pid>> {
    let id = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw);
    fs::read_dir(directory)?.filter_map(|entry| entry.map(id).transpose()).collect()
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
        assert_eq!([entry.parent, entry.group, entry.session.unwrap()].map(Pid::as_raw), [4, 5, 6]);
        assert_eq!(entry.born, 77);
    }

    #[test]
    fn a_child_is_born_between_two_readings_of_the_clock() {
        let before = born_by(Pid::this());
        let mut child = std::process::Command::new("true").spawn().unwrap();
        let pid = Pid::from_raw(child.id() as i32);
        assert!((before..=born_by(pid)).contains(&entry(pid).unwrap().unwrap().born));
        child.wait().unwrap();
    }

    #[test]
    fn a_zombie_with_threads_is_alive() {
        assert_eq!(stat("x", 'Z', 1).unwrap().state, State::Dead);
        assert_eq!(stat("x", 'Z', 2).unwrap().state, State::Waiting);
    }
}
