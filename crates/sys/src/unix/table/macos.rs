//! The process table, from `sysctl`. Unlike libproc, that also shows other users' processes, such
//! as a member that has been started through `sudo`.

use std::io;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::{Pid, getsid};

use super::{Entry, HELPER_NAME, Signals, State};

/// The size of a `struct kinfo_proc`, and the offsets of its fields, from `<sys/sysctl.h>`. They are
/// the same on both architectures.
mod kinfo {
    pub const SIZE: usize = 648;
    pub const START_SECONDS: usize = 0;
    pub const START_MICROSECONDS: usize = 8;
    pub const STAT: usize = 36;
    pub const PID: usize = 40;
    pub const SIGIGNORE: usize = 232;
    pub const SIGCATCH: usize = 236;
    pub const COMM: usize = 243;
    pub const PPID: usize = 560;
    pub const PGID: usize = 564;
}

/// macOS has one table, so it is always this process's.
pub fn check() -> Result<(), &'static str> {
    Ok(())
}

/// One process, if it exists.
pub fn entry(pid: Pid) -> io::Result<Option<Entry>> {
    let record =
        sysctl(&mut [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, pid.as_raw()], kinfo::SIZE)?;
    Ok(record.first_chunk().and_then(parse))
}

/// A time that is not before the birth of this child, which the caller has not reaped. Any later
/// owner of its id is born after that.
pub fn born_by(child: Pid) -> u64 {
    entry(child).ok().flatten().map_or(0, |entry| entry.born)
}

/// Every process.
pub fn all() -> io::Result<Vec<Entry>> {
    let mut capacity = 1024 * kinfo::SIZE;
    loop {
        match sysctl(&mut [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_ALL], capacity) {
            Err(Errno::ENOMEM) if capacity < 1 << 30 => capacity *= 4,
            records => return Ok(records?.as_chunks().0.iter().filter_map(parse).collect()),
        }
    }
}

fn parse(record: &[u8; kinfo::SIZE]) -> Option<Entry> {
    let word = |offset: usize| record[offset..].first_chunk().map(|bytes| u32::from_ne_bytes(*bytes));
    let id = |offset| word(offset).map(|id| Pid::from_raw(id as i32));
    let seconds = u64::from_ne_bytes(*record[kinfo::START_SECONDS..].first_chunk()?);
    let pid = id(kinfo::PID)?;
    // The record has no session id. A process that `getsid` cannot find is exiting.
    let session = getsid(Some(pid));
    Some(Entry {
        pid,
        parent: id(kinfo::PPID)?,
        group: id(kinfo::PGID)?,
        session: session.unwrap_or(Pid::from_raw(0)),
        born: seconds * 1_000_000 + u64::from(word(kinfo::START_MICROSECONDS)?),
        state: match u32::from(record[kinfo::STAT]) {
            libc::SZOMB => State::Dead,
            libc::SSTOP => State::Waiting,
            // The record does not say whether a process is asleep.
            _ => State::Running,
        },
        ignored: Signals(word(kinfo::SIGIGNORE)?.into()),
        handled: Signals(word(kinfo::SIGCATCH)?.into()),
        is_helper: record[kinfo::COMM..].starts_with(HELPER_NAME),
    })
}

/// Always `None`: children are found in [`all`].
pub fn children(_pid: Pid) -> io::Result<Option<Vec<Pid>>> {
    Ok(None)
}

fn sysctl(name: &mut [libc::c_int], capacity: usize) -> nix::Result<Vec<u8>> {
    let mut buffer = vec![0u8; capacity];
    let mut length = capacity;
    let (old, new) = (buffer.as_mut_ptr().cast(), std::ptr::null_mut());
    // SAFETY: the kernel writes at most `length` bytes, and stores the number written there.
    Errno::result(unsafe { libc::sysctl(name.as_mut_ptr(), name.len() as _, old, &raw mut length, new, 0) })?;
    buffer.truncate(length);
    Ok(buffer)
}

/// Up to `limit` bytes of a process's arguments, each ended by NUL.
pub fn command_line(pid: Pid, limit: usize) -> Vec<u8> {
    let buffer =
        sysctl(&mut [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw()], 1 << 20).unwrap_or_default();
    // The layout is the count, the executable's path, NUL padding, the arguments, the environment.
    let Some((count, rest)) = buffer.split_first_chunk() else { return Vec::new() };
    let strings = rest.split_inclusive(|&byte| byte == 0).skip(1).skip_while(|string| string.len() == 1);
    strings.take(u32::from_ne_bytes(*count) as usize).flatten().copied().take(limit).collect()
}
