//! The kernel's table of processes.
//!
//! A process that is absent and a table that cannot be read are different answers. The first may
//! count towards a proof and the second never does, so every reader here returns a `Result`.

#[cfg_attr(target_os = "linux", path = "table/linux.rs")]
#[cfg_attr(target_os = "macos", path = "table/macos.rs")]
mod native;

use std::io;

pub use native::*;
use nix::sys::signal::Signal;
use nix::unistd::{Pid, getpgid, getsid};

/// A process, as the table showed it at one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    /// Its id.
    pub pid: Pid,
    /// Its parent's id.
    pub parent: Pid,
    /// Its process group.
    pub group: Pid,
    /// Its session. macOS does not say for a process that has begun to exit.
    pub session: Option<Pid>,
    /// When it began, in the kernel's own unit. Together with `pid`, this identifies it for good.
    /// For a hidden process, it is the time at which its parent began.
    pub born: u64,
    /// What it is doing.
    pub state: State,
    /// The signals that it ignores.
    pub ignored: Signals,
    /// The signals for which it has a handler.
    pub handled: Signals,
    /// Whether it has the name of one of spawnkeep's own processes.
    pub is_helper: bool,
}

/// What a process is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// It is on a processor, or waiting for one.
    Running,
    /// It is asleep or stopped.
    Waiting,
    /// All its threads have exited.
    Dead,
    /// This user may not look at it, and knows of it only from its parent's list of children. With
    /// `hidepid`, Linux hides programs that guard their memory, such as `ssh-agent`.
    Hidden,
}

/// A set of signals, as the table shows it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Signals(pub u64);

impl Signals {
    /// Whether `signal` is in the set.
    pub fn contains(self, signal: Signal) -> bool {
        self.0 & 1 << (signal as i32 - 1) != 0
    }
}

/// Numbers that macOS gives to a process and never reuses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lineage {
    /// Its own, for life.
    pub serial: u64,
    /// Its parent's. An orphan keeps this until its next exec, and then has launchd's.
    pub parent_serial: u64,
    /// Another of its own, which changes at each exec.
    pub version: u32,
    /// The version that its parent had at the fork. An orphan keeps this for life, but it is recorded
    /// only from macOS 15.4 on.
    pub parent_version: Option<u32>,
}

/// Whether a process's name, which the kernel may have cut short, is that of one of spawnkeep's own.
pub(crate) fn is_helper_name(name: &[u8]) -> bool {
    [b"spawnkeep-keep", b"spawnkeep-nurs", b"spawnkeep-witn", b"spawnkeep-ward", b"spawnkeep-gate"]
        .iter()
        .any(|start| name.starts_with(*start))
}

impl Entry {
    /// The child of this process that has the id `pid`, for one that [`entry`] does not show.
    pub fn hidden_child(&self, pid: Pid) -> Option<Self> {
        Some(Self {
            pid,
            parent: self.pid,
            group: getpgid(Some(pid)).ok()?,
            session: Some(getsid(Some(pid)).ok()?),
            born: self.born,
            state: State::Hidden,
            ignored: Signals::default(),
            handled: Signals::default(),
            is_helper: false,
        })
    }

    /// The same process as it is now, or `None` if its id is free or has passed to another.
    pub fn refresh(&self) -> io::Result<Option<Self>> {
        let is_same = |now: &Self| now.born == self.born;
        if self.state != State::Hidden {
            return Ok(entry(self.pid)?.filter(is_same));
        }
        let is_listed = children(self.parent)?.is_some_and(|children| children.contains(&self.pid));
        Ok(entry(self.parent)?
            .filter(|parent| is_listed && is_same(parent))
            .and_then(|parent| parent.hidden_child(self.pid)))
    }
}
