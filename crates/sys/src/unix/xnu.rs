//! Decodes the structures of XNU, the kernel of macOS, from their bytes.
//!
//! Nothing here calls the kernel, so it is built and tested on Linux too. The sizes and offsets are from
//! `<sys/sysctl.h>` and `<sys/proc_info.h>`, and are the same on both of Apple's architectures.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::table::{Entry, Lineage, Signals, State, is_helper_name};

/// `struct kinfo_proc`, which describes a process.
pub mod kinfo {
    /// Its size in bytes.
    pub const SIZE: usize = 648;
    pub(super) const START_SECONDS: usize = 0;
    pub(super) const START_MICROSECONDS: usize = 8;
    pub(super) const STAT: usize = 36;
    pub(super) const PID: usize = 40;
    pub(super) const OPPID: usize = 44;
    pub(super) const SIGIGNORE: usize = 232;
    pub(super) const SIGCATCH: usize = 236;
    pub(super) const COMM: usize = 243;
    pub(super) const PPID: usize = 560;
    pub(super) const PGID: usize = 564;
    pub(super) const STAT_STOPPED: u8 = 4;
    pub(super) const STAT_ZOMBIE: u8 = 5;
}

/// A process, from its record. That holds no session, so `session_of` asks for it. The kernel stops
/// answering that question as soon as a process begins to exit, long before it is a zombie.
pub fn entry(record: &[u8; kinfo::SIZE], session_of: impl FnOnce(Pid) -> Option<Pid>) -> Option<Entry> {
    let id = |offset| word(record, offset).map(|id| Pid::from_raw(id as i32));
    let pid = id(kinfo::PID)?;
    // The bit of SIGCHLD is set for the default action too. Nor would `P_NOCLDWAIT` serve the meter in
    // its place, since `proc_pid_rusage` charges a parent for its children whether or not it waits.
    let ignored = word(record, kinfo::SIGIGNORE)? & !(1 << (Signal::SIGCHLD as i32 - 1));
    Some(Entry {
        pid,
        // A debugger becomes the parent of whatever it attaches to, and the kernel then notes the real one.
        parent: id(kinfo::OPPID).filter(|real| real.as_raw() != 0).or_else(|| id(kinfo::PPID))?,
        group: id(kinfo::PGID)?,
        session: session_of(pid),
        born: long(record, kinfo::START_SECONDS)?
            .saturating_mul(1_000_000)
            .saturating_add(word(record, kinfo::START_MICROSECONDS)?.into()),
        state: match record[kinfo::STAT] {
            kinfo::STAT_ZOMBIE => State::Dead,
            kinfo::STAT_STOPPED => State::Waiting,
            // The record does not say whether a process is asleep.
            _ => State::Running,
        },
        ignored: Signals(ignored.into()),
        handled: Signals(word(record, kinfo::SIGCATCH)?.into()),
        is_helper: is_helper_name(&record[kinfo::COMM..]),
    })
}

/// From a `struct proc_uniqidentifierinfo`.
pub fn lineage(info: &[u8]) -> Option<Lineage> {
    Some(Lineage {
        serial: long(info, 16)?,
        parent_serial: long(info, 24)?,
        version: word(info, 32)?,
        // Before macOS 15.4, this field is reserved and holds zero.
        parent_version: Some(word(info, 36)?).filter(|&version| version != 0),
    })
}

/// The arguments and the environment in an answer to `KERN_PROCARGS2`, each string ended by NUL.
///
/// System Integrity Protection leaves out the environment of Apple's own programs.
pub fn arguments_and_environment(answer: &[u8]) -> (Vec<u8>, Vec<u8>) {
    // The layout is the count, the executable's path, NUL padding, the arguments, the environment.
    let Some((count, rest)) = answer.split_first_chunk() else { return Default::default() };
    let mut strings = rest.split_inclusive(|&byte| byte == 0).skip(1).skip_while(|string| string.len() == 1);
    let arguments = strings.by_ref().take(u32::from_ne_bytes(*count) as usize).flatten().copied().collect();
    (arguments, strings.flatten().copied().collect())
}

/// The flavour of `proc_pidfdinfo` that describes a file or a terminal.
pub const VNODE_INFO: u8 = 1;
/// The flavour that describes a socket.
pub const SOCKET_INFO: u8 = 3;
/// The flavour that describes a pipe.
pub const PIPE_INFO: u8 = 6;

/// A value that is equal for two descriptors of the same end of a pipe or terminal. `describe` gives
/// the kernel's answer for a flavour, if the descriptor is of that kind.
///
/// A socket has no such value. The kernel leaves its inode at zero, and reuses its handle.
pub fn file_identity(describe: impl Fn(u8) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    // Each answer begins with a `proc_fileinfo` and a `vinfo_stat`, and a pipe's handle follows those.
    const DEVICE: Range<usize> = 24..28;
    const INODE: Range<usize> = 32..40;
    const PIPE_HANDLE: Range<usize> = 160..168;
    if let Some(info) = describe(PIPE_INFO) {
        return Some([&[PIPE_INFO], info.get(PIPE_HANDLE)?].concat());
    }
    let info = describe(VNODE_INFO)?;
    Some([&[VNODE_INFO], info.get(DEVICE)?, info.get(INODE)?].concat())
}

/// The address on which a socket listens, from its `struct socket_fdinfo`.
pub fn listener(info: &[u8]) -> Option<SocketAddr> {
    const FAMILY: usize = 184;
    const KIND: usize = 256;
    const LOCAL_PORT: usize = 268;
    const LOCAL_ADDRESS: usize = 312;
    const TCP_STATE: usize = 344;
    const FAMILY_IPV4: u32 = 2;
    const KIND_TCP: u32 = 2;
    const STATE_LISTEN: u32 = 1;
    if word(info, KIND)? != KIND_TCP || word(info, TCP_STATE)? != STATE_LISTEN {
        return None;
    }
    // An IPv4 address is in the last four bytes of the field.
    let bytes: [u8; 16] = *info.get(LOCAL_ADDRESS..)?.first_chunk()?;
    let address = match word(info, FAMILY)? {
        FAMILY_IPV4 => IpAddr::from(*bytes.last_chunk::<4>()?),
        _ => IpAddr::from(bytes),
    };
    Some(SocketAddr::new(address, u16::from_be(word(info, LOCAL_PORT)? as u16)))
}

/// Whether none of a process's threads is running, from its `struct proc_taskinfo`.
pub fn is_asleep(info: &[u8]) -> bool {
    const RUNNING_THREADS: usize = 88;
    word(info, RUNNING_THREADS) == Some(0)
}

/// A time that the kernel gives in ticks. `timebase` is the length of a tick, as a fraction of a nanosecond.
///
/// Rosetta gives a translated program Intel's timebase, although the ticks are those of Apple's processors.
pub fn duration(ticks: u64, timebase: [u32; 2], is_translated: bool) -> Duration {
    let [numerator, denominator] = if is_translated { [125, 3] } else { timebase };
    Duration::from_nanos(ticks.saturating_mul(numerator.into()) / u64::from(denominator.max(1)))
}

fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes.get(offset..)?.first_chunk().copied().map(u32::from_ne_bytes)
}

fn long(bytes: &[u8], offset: usize) -> Option<u64> {
    bytes.get(offset..)?.first_chunk().copied().map(u64::from_ne_bytes)
}

#[cfg(test)]
mod tests;
