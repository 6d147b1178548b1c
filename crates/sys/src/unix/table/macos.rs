//! The process table, from `sysctl`. Unlike libproc, that also shows other users' processes, such
//! as a member that has been started through `sudo`.

use std::io;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::{Pid, getsid};

use super::{Entry, Lineage};
use crate::unix::libproc::{self, sysctl};
use crate::unix::xnu::{self, kinfo};

/// Checks that the table can be read, since otherwise no tree would ever be proven gone.
pub fn check() -> Result<(), &'static str> {
    all().map(drop).map_err(|_| "a sandbox keeps this process from reading the process table")
}

/// gVisor only imitates Linux.
pub fn is_gvisor() -> bool {
    false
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

/// The present, in the unit of [`Entry::born`]. That is microseconds since 1970.
pub fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

/// Every process.
pub fn all() -> io::Result<Vec<Entry>> {
    let mut capacity = 1024 * kinfo::SIZE;
    let records = loop {
        match sysctl(&mut [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_ALL], capacity) {
            Err(Errno::ENOMEM) if capacity < 1 << 30 => capacity *= 4,
            records => break records?,
        }
    };
    let entries: Vec<Entry> = records.as_chunks().0.iter().filter_map(parse).collect();
    // A table that does not even show this process cannot be believed about any other.
    let own = Pid::this();
    if entries.iter().any(|entry| entry.pid == own) { Ok(entries) } else { Err(Errno::EPERM.into()) }
}

fn parse(record: &[u8; kinfo::SIZE]) -> Option<Entry> {
    xnu::entry(record, |pid| getsid(Some(pid)).ok())
}

/// Always `None`: children are found in [`all`].
pub fn children(_pid: Pid) -> io::Result<Option<Vec<Pid>>> {
    Ok(None)
}

/// Up to `limit` bytes of a process's arguments, each ended by NUL.
pub fn command_line(pid: Pid, limit: usize) -> Vec<u8> {
    let (mut arguments, _) = arguments_and_environment(pid);
    arguments.truncate(limit);
    arguments
}

/// The environment that a process was started with, each entry ended by NUL. It is empty if this
/// user may not read it, and for Apple's own programs.
pub fn environment(pid: Pid) -> io::Result<Vec<u8>> {
    Ok(arguments_and_environment(pid).1)
}

fn arguments_and_environment(pid: Pid) -> (Vec<u8>, Vec<u8>) {
    let answer = sysctl(&mut [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw()], 1 << 20);
    xnu::arguments_and_environment(&answer.unwrap_or_default())
}

/// A value that is equal for two descriptors of the same end of a pipe or terminal.
pub fn file_identity(pid: Pid, fd: i32) -> io::Result<Option<Vec<u8>>> {
    Ok(xnu::file_identity(|flavour| libproc::descriptor_info(pid, fd, flavour)))
}

/// The numbers of a process or a zombie, and those of its parent.
pub fn lineage(pid: Pid) -> Option<Lineage> {
    const PROC_PIDUNIQIDENTIFIERINFO: libc::c_int = 17;
    const ZOMBIES_TOO: u64 = 1;
    xnu::lineage(&libproc::process_info(pid, PROC_PIDUNIQIDENTIFIERINFO, ZOMBIES_TOO, 56)?)
}

/// Whether none of a process's threads is running. It is false if this user may not know.
pub fn is_asleep(pid: Pid) -> bool {
    let info = libproc::process_info(pid, libc::PROC_PIDTASKINFO, 0, size_of::<libc::proc_taskinfo>());
    info.is_some_and(|info| xnu::is_asleep(&info))
}
