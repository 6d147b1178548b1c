//! Signalling the members of a tree, and nobody else.

use std::collections::HashSet;
use std::io;

use nix::sys::signal::Signal;
use nix::unistd::{getpgid, getppid, getsid};
use spawnkeep_sys::Pid;
use spawnkeep_sys::table::{Entry, State};

use crate::kernel::{Kernel, Native};

/// The signals with which programs are asked to stop. nodemon uses USR2.
pub const STOP_SIGNALS: [Signal; 5] =
    [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGUSR2];

/// Signals members by process group where it can, since a signal to a group also reaches a child
/// that is being forked at that moment.
#[derive(Debug, Clone, Copy)]
pub struct Signaller<K = Native> {
    pub kernel: K,
    /// Groups in this session may hold strangers. Any other session of a member was made by one.
    pub host_session: Pid,
    /// This group is never signalled, whatever the kernel says about sessions.
    pub host_group: Option<Pid>,
}

impl Signaller {
    /// For a child of the host that is still in the host's session.
    pub fn for_parent() -> io::Result<Self> {
        Ok(Self { kernel: Native, host_session: getsid(None)?, host_group: getpgid(Some(getppid())).ok() })
    }
}

impl<K: Kernel> Signaller<K> {
    /// Sends each of `signals`, in order, once to each of `members`, and to none of `others`.
    pub fn send(self, members: &[Entry], signals: &[Signal], others: &[Entry]) {
        let shared: HashSet<Pid> = others.iter().map(|other| other.group).collect();
        let one_by_one =
            |member: &Entry| signals.iter().for_each(|&each| _ = self.kernel.signal_entry(member, each));
        let mut reached = HashSet::new();
        // An inner keeper must learn that its tree has been signalled before it sees its host die of
        // that. A hidden member is identified through its parent, so that must still be alive.
        let (first, rest): (Vec<&Entry>, Vec<_>) =
            members.iter().partition(|member| member.is_helper || member.state == State::Hidden);
        for member in first.into_iter().chain(rest) {
            let group =
                self.own_group(member.pid).filter(|group| !member.is_helper && !shared.contains(group));
            let Some(group) = group else {
                one_by_one(member);
                continue;
            };
            // It may have exited since the walk, and then the group was read from a stranger with its id.
            if reached.contains(&group) || !matches!(self.kernel.refresh(member), Ok(Some(_))) {
                continue;
            }
            reached.insert(group);
            for &each in signals.iter() {
                _ = self.kernel.signal_group(group, each);
            }
            // It may have left that group just before the signal.
            if self.kernel.group_of(member.pid).is_some_and(|now| now != group) {
                one_by_one(member);
            }
        }
    }

    /// Signals a child that this process has not reaped, with its group if that holds no stranger.
    pub fn send_to_child(self, child: Pid, signal: Signal) -> io::Result<()> {
        match self.own_group(child) {
            Some(group) => self.kernel.signal_group(group, signal),
            None => self.kernel.signal_child(child, signal),
        }
    }

    /// Kills children of this process that it has not reaped, and their groups.
    /// Says whether it was allowed to signal any of the children.
    pub fn kill_children(self, children: &[Pid]) -> bool {
        let mut reached = HashSet::new();
        let mut kill = |child: Pid| {
            if let Some(group) = self.own_group(child).filter(|&group| reached.insert(group)) {
                let _ = self.kernel.signal_group(group, Signal::SIGKILL);
            }
            self.kernel.signal_child(child, Signal::SIGKILL).is_ok()
        };
        children.iter().filter(|&&child| kill(child)).count() > 0
    }

    /// Kills each of `members`, and says whether it was allowed to signal any.
    pub fn kill_each(self, members: &[Entry]) -> bool {
        members.iter().filter(|member| self.kernel.signal_entry(member, Signal::SIGKILL).is_ok()).count() > 0
    }

    /// A member's group, if that is known to hold only members.
    fn own_group(self, member: Pid) -> Option<Pid> {
        // The session is read first: a process that has left the host's can never return to it.
        self.kernel.session_of(member).filter(|&session| session != self.host_session)?;
        self.kernel.group_of(member).filter(|&group| Some(group) != self.host_group)
    }
}
