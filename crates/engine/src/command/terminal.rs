//! A command's terminal.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal;
use nix::unistd::tcgetpgrp;
use spawnkeep_protocol::session::Answer;
use spawnkeep_protocol::{SignalName, Size};
use spawnkeep_sys::{Errno, fd, pty, signal};
use spawnkeep_tree::{Tree, os_failure, waits_for_input};

pub struct Terminal {
    master: OwnedFd,
    /// Held while the root lives. Otherwise the output would end if it closed its descriptors,
    /// although it can open `/dev/tty` again.
    slave: Option<OwnedFd>,
    device: u64,
}

impl Terminal {
    pub fn open(size: Size) -> nix::Result<Self> {
        let (master, slave) = pty::open()?;
        pty::resize(&master, size.rows, size.cols)?;
        let device = nix::sys::stat::fstat(&slave)?.st_rdev as _;
        Ok(Self { master, slave: Some(slave), device })
    }

    /// Copies of the master and the slave.
    pub fn ends(&self) -> nix::Result<(OwnedFd, OwnedFd)> {
        let slave = self.slave.as_ref().ok_or(Errno::EBADF)?;
        Ok((fd::duplicate(self.master.as_raw_fd(), 3)?, fd::duplicate(slave.as_raw_fd(), 3)?))
    }

    pub fn close_slave(&mut self) {
        self.slave = None;
    }

    pub fn resize(&self, size: Size) -> Answer {
        match pty::resize(&self.master, size.rows, size.cols) {
            Err(errno) if self.slave.is_some() => {
                Answer::Refused { failure: os_failure(errno, "cannot resize the terminal") }
            }
            _ => Answer::Nothing,
        }
    }

    /// Signals the foreground group, or else finds out whether it waits for input.
    pub fn foreground(
        &self,
        tree: Option<Tree>,
        signal: Option<SignalName>,
    ) -> impl Future<Output = Answer> + use<> {
        // Input that has been written and not yet read is about to wake its reader.
        let (has_input, device) = (self.has_unread_input(), self.device);
        let group = tcgetpgrp(&self.master).ok().filter(|group| group.as_raw() > 1 && self.slave.is_some());
        let inspect = move || {
            let (group, tree) = (group?, tree?);
            let mut input_waiting = false;
            if let Some(name) = signal {
                if let Err(errno) = name.parse::<Signal>().and_then(|signal| signal::to_group(group, signal))
                {
                    return Some(Answer::Refused {
                        failure: os_failure(errno, format_args!("cannot send {name} to group {group}")),
                    });
                }
            } else if !has_input {
                input_waiting = tree
                    .members()
                    .iter()
                    .any(|member| member.group == group && waits_for_input(member.pid, device));
            }
            Some(Answer::Foreground { process_group_id: group.as_raw(), input_waiting })
        };
        async move { tokio::task::spawn_blocking(inspect).await.ok().flatten().unwrap_or(Answer::Nothing) }
    }

    fn has_unread_input(&self) -> bool {
        self.slave.as_ref().is_some_and(|slave| {
            poll(&mut [PollFd::new(slave.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
        })
    }
}
