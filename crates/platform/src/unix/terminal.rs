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
}

impl Terminal {
    pub fn open(size: Size) -> io::Result<Self> {
        let (master, slave) = pty::open()?;
        pty::resize(&master, size.rows, size.cols)?;
        Ok(Self { master, slave })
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

    /// A test of whether a foreground group, given as its processes, is blocked until this terminal has
    /// input. The test reads files, so it should run off the engine's thread.
    pub fn input_wait_test(&self) -> impl Fn(&[Pid]) -> bool + Send + use<> {
        // Input that has been written and not yet read is about to wake its reader.
        let has_input =
            poll(&mut [PollFd::new(self.slave.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1);
        let is_waiting = self.group_wait_test();
        move |group| !has_input && is_waiting(group)
    }

    #[cfg(target_os = "linux")]
    fn group_wait_test(&self) -> impl Fn(&[Pid]) -> bool + Send + use<> {
        let device = nix::sys::stat::fstat(&self.slave).map(|stat| stat.st_rdev);
        move |group| {
            device
                .is_ok_and(|device| group.iter().any(|&pid| super::input_wait::waits_for_input(pid, device)))
        }
    }

    #[cfg(target_os = "macos")]
    fn group_wait_test(&self) -> impl Fn(&[Pid]) -> bool + Send + use<> {
        let modes = rustix::termios::tcgetattr(&self.slave).map(|modes| modes.local_modes);
        move |group| {
            let asleep = group.iter().map(|&pid| spawnkeep_sys::table::is_asleep(pid));
            modes.is_ok_and(|modes| super::macos::looks_like_prompt(modes, asleep))
        }
    }
}
