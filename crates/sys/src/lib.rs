//! Every `unsafe` line of spawnkeep, and most differences between Linux and macOS, behind safe
//! functions.

#![allow(unsafe_code, reason = "this crate exists so that no other needs it")]

pub mod fd;
pub mod process;
pub mod pty;
pub mod signal;
pub mod socket;
pub mod spawn;
#[cfg_attr(target_os = "linux", path = "table/linux.rs")]
#[cfg_attr(target_os = "macos", path = "table/macos.rs")]
pub mod table;

pub use nix::errno::Errno;
pub use nix::unistd::Pid;

/// A process, as the kernel's table showed it at one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    /// Its id.
    pub pid: Pid,
    /// Its parent's id.
    pub parent: Pid,
    /// Its process group.
    pub group: Pid,
    /// Its session.
    pub session: Pid,
    /// When it began, in the kernel's own unit. With `pid`, this names it for good.
    pub born: u64,
    /// Whether all its threads have exited.
    pub dead: bool,
    /// Whether it looks like an interactive shell: it ignores TERM, or does job control and handles HUP.
    pub wants_hangup: bool,
}

/// The errno behind an I/O error.
pub fn errno_of(error: &std::io::Error) -> Errno {
    error.raw_os_error().map_or(Errno::EINVAL, Errno::from_raw)
}
