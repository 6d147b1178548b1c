//! Signalling the members of a tree, and nobody else.

use std::collections::HashSet;

use nix::sys::signal::Signal;
use nix::unistd::getpgid;
use spawnkeep_sys::{Entry, Pid, signal, table};

/// A signal's name. Real-time signals have none of their own, and are called `SIG34` and so on.
pub fn signal_name(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("SIG{number}"), |signal| signal.as_str().to_owned())
}

/// Signals members by process group where it can, since a signal to a group also reaches a child
/// that is being forked at that moment.
#[derive(Debug, Clone, Copy)]
pub struct Signaller {
    /// Groups in this session may hold strangers. Any other session of a member was made by one.
    pub host_session: Pid,
}

impl Signaller {
    /// Sends each of `signals`, in order, once to each of `members`.
    pub fn send(self, members: &[Entry], signals: &[Signal]) {
        let mut reached = HashSet::new();
        for member in members {
            let group = getpgid(Some(member.pid));
            // It may have left its group since the walk, and so missed that group's signal.
            let current = if group == Ok(member.group) {
                Some(*member)
            } else {
                table::entry(member.pid).filter(|now| now.born == member.born)
            };
            let Some(member) = current else { continue };
            if member.session == self.host_session {
                signals.iter().for_each(|&each| _ = signal::to_entry(&member, each));
            } else if reached.insert(member.group) {
                signals.iter().for_each(|&each| _ = signal::to_group(member.group, each));
                if getpgid(Some(member.pid)).is_ok_and(|now| now != member.group) {
                    signals.iter().for_each(|&each| _ = signal::to_entry(&member, each));
                }
            }
        }
    }

    /// Kills children of this process that it has not reaped, and their groups.
    /// Returns how many of the children it was allowed to signal.
    pub fn kill_children(self, children: &[Pid]) -> usize {
        let mut reached = HashSet::new();
        let mut kill = |child: Pid| {
            // The session is read first: a process that has left the host's can never return to it.
            if nix::unistd::getsid(Some(child)).is_ok_and(|session| session != self.host_session)
                && let Ok(group) = getpgid(Some(child))
                && reached.insert(group)
            {
                let _ = signal::to_group(group, Signal::SIGKILL);
            }
            signal::to_child(child, Signal::SIGKILL).is_ok()
        };
        children.iter().filter(|&&child| kill(child)).count()
    }
}
