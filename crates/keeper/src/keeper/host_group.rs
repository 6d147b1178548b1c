//! Starting a command in the host's process group.
//!
//! A child starts in its parent's group, so the keeper joins the host's group to fork the root. It
//! cannot simply go back afterwards. A parent in the same session and another group decides whether
//! the kernel counts the host's group as orphaned, so the command's exit could send SIGHUP to the
//! host. Therefore the keeper stays in the group while a short command runs, and can then be used
//! again. If the command runs for longer, the keeper leaves the session for good.
//!
//! A group that was made outside this pid namespace has no id here, and cannot be joined. Then the
//! nursery has stayed in it, so the keeper is there from its birth, and only has to leave.

use std::time::{Duration, Instant};

use nix::unistd::{getpgrp, setpgid, setsid};
use spawnkeep_protocol::Failure;
use spawnkeep_sys::{Pid, os_failure, table};

/// A KILL of the group during this time takes the keeper too, and the tree gets no grace.
const LONGEST_STAY: Duration = Duration::from_millis(20);

/// The keeper's temporary membership of the host's process group.
pub struct GroupMembership {
    original_group: Pid,
    /// When to leave, if the command has not ended by then.
    pub due: Instant,
}

impl GroupMembership {
    pub fn join(group: Pid) -> Result<Self, Failure> {
        let original_group = getpgrp();
        if group != original_group {
            setpgid(Pid::from_raw(0), group)
                .map_err(|errno| os_failure(errno, "cannot join the host's process group"))?;
        }
        Ok(Self { original_group, due: Instant::now() + LONGEST_STAY })
    }

    /// Returns whether the keeper can be used for another command.
    pub fn leave(self, command_is_gone: bool) -> bool {
        let go_back =
            || getpgrp() == self.original_group || setpgid(Pid::from_raw(0), self.original_group).is_ok();
        if command_is_gone && go_back() {
            return true;
        }
        // gVisor can freeze its whole sandbox when a process calls `setsid` from the same group as its
        // child. So there the keeper changes its group first, if need be to one of its own.
        if table::is_gvisor() && (getpgrp() == self.original_group || !go_back()) {
            let _ = setpgid(Pid::from_raw(0), Pid::from_raw(0));
            return false;
        }
        setsid().is_err()
    }
}
