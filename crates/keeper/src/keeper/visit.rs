//! Starting a command in the host's process group.
//!
//! Only a process of the host's session can do that. But a parent in that session and another group
//! changes whether the kernel counts the host's group as orphaned, so the command's exit could send
//! SIGHUP to the host. So the keeper visits the group itself, and if the command does not end soon,
//! leaves the session for good. After a short command it goes home, and can be used again.

use std::time::{Duration, Instant};

use nix::unistd::{getpgrp, setpgid, setsid};
use spawnkeep_protocol::Failure;
use spawnkeep_sys::Pid;
use spawnkeep_tree::os_failure;

/// A KILL of the group during a visit takes the keeper too, and the tree gets no grace.
const LONGEST: Duration = Duration::from_millis(20);

pub struct Visit {
    home: Pid,
    pub due: Instant,
}

impl Visit {
    pub fn begin(group: Pid) -> Result<Self, Failure> {
        let home = getpgrp();
        setpgid(Pid::from_raw(0), group)
            .map_err(|errno| os_failure(errno, "cannot join the host's process group"))?;
        Ok(Self { home, due: Instant::now() + LONGEST })
    }

    /// Returns whether the keeper is still in the host's session.
    pub fn end(self, command_is_gone: bool) -> bool {
        (command_is_gone && setpgid(Pid::from_raw(0), self.home).is_ok()) || setsid().is_err()
    }
}
