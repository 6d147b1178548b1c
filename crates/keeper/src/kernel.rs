//! All that the tracker, the signaller and the meter ask of the kernel.
//!
//! Tests put a model of macOS's kernel in its place, so that logic runs on Linux against XNU's behaviour.

#[cfg(test)]
mod model;
#[cfg(test)]
mod tests;

use std::io;

use nix::sys::signal::Signal;
use nix::unistd::{getpgid, getsid};
use spawnkeep_sys::table::{self, Entry, Lineage};
use spawnkeep_sys::usage::{self, Usage};
use spawnkeep_sys::{Pid, signal};

/// The real methods are thin wrappers of [`table`], [`usage`] and [`signal`], which describe them.
pub trait Kernel: Copy {
    /// The id of the process that asks.
    fn this(self) -> Pid;
    fn now(self) -> u64;
    fn all(self) -> io::Result<Vec<Entry>>;
    fn refresh(self, entry: &Entry) -> io::Result<Option<Entry>>;
    /// A process's session at this moment, if the kernel still says.
    fn session_of(self, pid: Pid) -> Option<Pid>;
    /// A process's group at this moment, if the kernel still says.
    fn group_of(self, pid: Pid) -> Option<Pid>;
    fn lineage(self, pid: Pid) -> Option<Lineage>;
    fn environment(self, pid: Pid) -> io::Result<Vec<u8>>;
    fn file_identity(self, pid: Pid, fd: i32) -> io::Result<Option<Vec<u8>>>;
    fn usage(self, pid: Pid) -> Option<Usage>;
    fn signal_child(self, pid: Pid, signal: Signal) -> io::Result<()>;
    fn signal_group(self, group: Pid, signal: Signal) -> io::Result<()>;
    fn signal_entry(self, entry: &Entry, signal: Signal) -> io::Result<()>;
}

/// The kernel that this process runs on.
#[derive(Debug, Clone, Copy, Default)]
pub struct Native;

impl Kernel for Native {
    fn this(self) -> Pid {
        Pid::this()
    }

    fn now(self) -> u64 {
        table::now()
    }

    fn all(self) -> io::Result<Vec<Entry>> {
        table::all()
    }

    fn refresh(self, entry: &Entry) -> io::Result<Option<Entry>> {
        entry.refresh()
    }

    fn session_of(self, pid: Pid) -> Option<Pid> {
        getsid(Some(pid)).ok()
    }

    fn group_of(self, pid: Pid) -> Option<Pid> {
        getpgid(Some(pid)).ok()
    }

    fn lineage(self, pid: Pid) -> Option<Lineage> {
        table::lineage(pid)
    }

    fn environment(self, pid: Pid) -> io::Result<Vec<u8>> {
        table::environment(pid)
    }

    fn file_identity(self, pid: Pid, fd: i32) -> io::Result<Option<Vec<u8>>> {
        table::file_identity(pid, fd)
    }

    fn usage(self, pid: Pid) -> Option<Usage> {
        usage::read(pid)
    }

    fn signal_child(self, pid: Pid, signal: Signal) -> io::Result<()> {
        signal::to_child(pid, signal)
    }

    fn signal_group(self, group: Pid, signal: Signal) -> io::Result<()> {
        signal::to_group(group, signal)
    }

    fn signal_entry(self, entry: &Entry, signal: Signal) -> io::Result<()> {
        signal::to_entry(entry, signal)
    }
}
