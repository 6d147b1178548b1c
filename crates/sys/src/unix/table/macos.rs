//! The process table, from `sysctl`. Unlike libproc, that also shows other users' processes, such
//! as a member that has been started through `sudo`.

use std::io;
use std::ops::Range;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::{Pid, getsid};

use super::{Entry, Lineage, Signals, State, is_helper_name};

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
        is_helper: is_helper_name(&record[kinfo::COMM..]),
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
    let (mut arguments, _) = arguments_and_environment(pid);
    arguments.truncate(limit);
    arguments
}

/// The environment that a process was started with, each entry ended by NUL. It is empty if this
/// user may not read it.
pub fn environment(pid: Pid) -> io::Result<Vec<u8>> {
    Ok(arguments_and_environment(pid).1)
}

fn arguments_and_environment(pid: Pid) -> (Vec<u8>, Vec<u8>) {
    let buffer =
        sysctl(&mut [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw()], 1 << 20).unwrap_or_default();
    // The layout is the count, the executable's path, NUL padding, the arguments, the environment.
    let Some((count, rest)) = buffer.split_first_chunk() else { return Default::default() };
    let mut strings = rest.split_inclusive(|&byte| byte == 0).skip(1).skip_while(|string| string.len() == 1);
    let arguments = strings.by_ref().take(u32::from_ne_bytes(*count) as usize).flatten().copied().collect();
    (arguments, strings.flatten().copied().collect())
}

/// A value that is equal for two descriptors of the same end of a pipe, socket or terminal.
pub fn file_identity(pid: Pid, fd: i32) -> io::Result<Option<Vec<u8>>> {
    // From `<sys/proc_info.h>`: the flavours for a vnode, a socket and a pipe. Each answer begins with
    // a `proc_fileinfo` and a `vinfo_stat`, and a pipe's handle follows those.
    const DEVICE: Range<usize> = 24..28;
    const INODE: Range<usize> = 32..40;
    const PIPE_HANDLE: Range<usize> = 160..168;
    const FLAVOURS: [(u8, &[Range<usize>]); 3] = [(1, &[DEVICE, INODE]), (3, &[INODE]), (6, &[PIPE_HANDLE])];
    let mut info = [0u8; 1024];
    Ok(FLAVOURS.into_iter().find_map(|(flavour, fields)| {
        // SAFETY: the kernel writes no more than the size given.
        let size = unsafe {
            libc::proc_pidfdinfo(pid.as_raw(), fd, flavour.into(), info.as_mut_ptr().cast(), info.len() as _)
        };
        let fields = fields.iter().flat_map(|field| &info[field.clone()]);
        (size > 0).then(|| std::iter::once(flavour).chain(fields.copied()).collect())
    }))
}

/// A process's own version, and that of its original parent.
pub fn lineage(pid: Pid) -> Option<Lineage> {
    // `struct proc_uniqidentifierinfo`, whose `p_idversion` and `p_orig_ppidversion` are words 8 and 9.
    const PROC_PIDUNIQIDENTIFIERINFO: libc::c_int = 17;
    let mut info = [0u32; 14];
    let size = size_of_val(&info) as libc::c_int;
    // SAFETY: the kernel writes no more than the size given.
    let written = unsafe {
        libc::proc_pidinfo(pid.as_raw(), PROC_PIDUNIQIDENTIFIERINFO, 0, info.as_mut_ptr().cast(), size)
    };
    // Older kernels leave the second one at zero.
    (written == size && info[9] != 0).then_some(Lineage { version: info[8], parent_version: info[9] })
}
