//! A command's pseudo-terminal.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::tcgetpgrp;
use spawnkeep_protocol::Size;
use spawnkeep_sys::{Errno, Pid, pty};

/// It is dropped when the root exits. The command's input and output have their own copies of the master.
pub struct Terminal {
    master: OwnedFd,
    /// Without this, the output would end if the root closed its descriptors, although it can open
    /// `/dev/tty` again.
    slave: OwnedFd,
    device: u64,
}

impl Terminal {
    pub fn open(size: Size) -> io::Result<Self> {
        let (master, slave) = pty::open()?;
        pty::resize(&master, size.rows, size.cols)?;
        let device = nix::sys::stat::fstat(&slave)?.st_rdev as _;
        Ok(Self { master, slave, device })
    }

    /// Copies of the master and the slave.
    pub fn ends(&self) -> io::Result<(OwnedFd, OwnedFd)> {
        Ok((self.master.try_clone()?, self.slave.try_clone()?))
    }

    pub fn resize(&self, size: Size) -> io::Result<()> {
        pty::resize(&self.master, size.rows, size.cols)
    }

    /// The foreground group. It may be empty, and its id may then be a stranger's.
    pub fn foreground_group(&self) -> Option<Pid> {
        tcgetpgrp(&self.master).ok().filter(|group| group.as_raw() > 1)
    }

    /// Whether the kernel names the foreground group only to the terminal's own session, as gVisor does.
    pub fn hides_foreground(&self) -> bool {
        cfg!(target_os = "linux") && tcgetpgrp(&self.master) == Err(Errno::ENOTTY)
    }

    /// A test of whether a process is blocked until this terminal has input. The test reads files,
    /// so it should run off the engine's thread.
    pub fn input_wait_test(&self) -> impl Fn(Pid) -> bool + Send + use<> {
        // Input that has been written and not yet read is about to wake its reader.
        let has_input =
            poll(&mut [PollFd::new(self.slave.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1);
        let device = self.device;
        move |pid| !has_input && waits_for_input(pid, device)
    }
}

#[cfg(target_os = "linux")]
use super::input_wait::waits_for_input;

/// Other kernels do not say.
#[cfg(not(target_os = "linux"))]
fn waits_for_input(_pid: Pid, _terminal: u64) -> bool {
    false
}
