//! Signalling the members of a tree, and nobody else.

use std::collections::HashSet;

use nix::sys::signal::Signal;
use nix::unistd::getpgid;
use spawnkeep_sys::table::{Entry, State};
use spawnkeep_sys::{Pid, signal};

/// The signals with which programs are asked to stop. nodemon uses USR2.
pub const STOP_SIGNALS: [Signal; 5] =
    [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGUSR2];

/// Signals members by process group where it can, since a signal to a group also reaches a child
/// that is being forked at that moment.
#[derive(Debug, Clone, Copy)]
pub struct Signaller {
    /// Groups in this session may hold strangers. Any other session of a member was made by one.
    pub host_session: Pid,
}

impl Signaller {
    /// Sends each of `signals`, in order, once to each of `members`, and to none of `others`.
    pub fn send(self, members: &[Entry], signals: &[Signal], others: &[Entry]) {
        let shared: HashSet<Pid> = others.iter().map(|other| other.group).collect();
        let one_by_one = |member: &Entry| signals.iter().for_each(|&each| _ = signal::to_entry(member, each));
        let mut reached = HashSet::new();
        // An inner keeper must learn that its tree has been signalled before it sees its host die of
        // that. A hidden member is identified through its parent, so that must still be alive.
        let (first, rest): (Vec<&Entry>, Vec<_>) =
            members.iter().partition(|member| member.is_helper || member.state == State::Hidden);
        for member in first.into_iter().chain(rest) {
            if member.session == self.host_session || member.is_helper || shared.contains(&member.group) {
                one_by_one(member);
                continue;
            }
            if getpgid(Some(member.pid)).is_ok_and(|group| group == member.group && reached.contains(&group))
            {
                continue;
            }
            // It may have exited since the walk, and then its group's id may be a stranger's by now.
            let Ok(Some(member)) = member.refresh() else { continue };
            if reached.insert(member.group) {
                signals.iter().for_each(|&each| _ = signal::to_group(member.group, each));
                // It may have left that group just before the signal.
                if getpgid(Some(member.pid)).is_ok_and(|now| now != member.group) {
                    one_by_one(&member);
                }
            }
        }
    }

    /// Signals a child that this process has not reaped, with its group if that holds no stranger.
    pub fn send_to_child(self, child: Pid, signal: Signal) -> std::io::Result<()> {
        self.group_of(child)
            .map_or_else(|| signal::to_child(child, signal), |group| signal::to_group(group, signal))
    }

    /// Kills children of this process that it has not reaped, and their groups.
    /// Says whether it was allowed to signal any of the children.
    pub fn kill_children(self, children: &[Pid]) -> bool {
        let mut reached = HashSet::new();
        let mut kill = |child: Pid| {
            if let Some(group) = self.group_of(child).filter(|&group| reached.insert(group)) {
                let _ = signal::to_group(group, Signal::SIGKILL);
            }
            signal::to_child(child, Signal::SIGKILL).is_ok()
        };
        children.iter().filter(|&&child| kill(child)).count() > 0
    }

    /// Kills each of `members`, and says whether it was allowed to signal any.
    pub fn kill_each(self, members: &[Entry]) -> bool {
        members.iter().filter(|member| signal::to_entry(member, Signal::SIGKILL).is_ok()).count() > 0
    }

    fn group_of(self, child: Pid) -> Option<Pid> {
        // The session is read first: a process that has left the host's can never return to it.
        nix::unistd::getsid(Some(child)).ok().filter(|&session| session != self.host_session)?;
        getpgid(Some(child)).ok()
    }
}
