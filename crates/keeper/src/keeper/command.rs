//! A keeper's one command: reaping it, signalling it and ending it.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use spawnkeep_protocol::Id;
use spawnkeep_protocol::keeper::{Launch, Placement, Report};
use spawnkeep_protocol::session::{Containment, Exit};
use spawnkeep_sys::{Entry, Errno, Pid, process, signal};
use spawnkeep_tree::{Signaller, Tree, own_children, signal_name};

use super::Setting;
use super::hangup::Hangup;
use crate::ending::Killing;
use crate::launch::Launched;

/// What a command in the host's group is given to act on a signal that killed the host, when the
/// host has no terminal. With one, the signal was probably Ctrl-C, and it gets its whole grace.
const LINGER: Duration = Duration::from_millis(100);

/// Without a subreaper, nothing announces the death of an orphan, so the keeper looks.
const LOOK_SOONEST: Duration = Duration::from_millis(5);
const LOOK_LATEST: Duration = Duration::from_millis(250);

enum Phase {
    Running,
    /// The host has gone, and TERM is due at this time.
    Lingering(Instant),
    /// TERM has been sent, and KILL is due at this time.
    Grace(Instant, Option<Hangup>),
    Killing(Killing),
}

pub struct Command {
    pub id: Id,
    pub detached: bool,
    root: Pid,
    root_reaped: bool,
    tree: Tree,
    containment: Containment,
    signaller: Signaller,
    placement: Placement,
    grace: Duration,
    linger: Duration,
    phase: Phase,
    look_after: Option<Duration>,
    outputs: Vec<(u8, OwnedFd)>,
}

impl Command {
    pub fn new(id: Id, order: &Launch, Launched { root, outputs }: Launched, setting: Setting) -> Self {
        let Setting { containment, signaller, host_has_terminal } = setting;
        let shares_group = matches!(order.placement, Placement::HostGroup(_));
        let grace = Duration::from_millis(order.program.grace_ms.into());
        let session = (containment == Containment::ProcessGroup && !shares_group).then_some(root);
        Self {
            id,
            detached: false,
            root,
            root_reaped: false,
            tree: Tree { keeper: Some(Pid::this()), session, seen: Vec::new() },
            containment,
            signaller,
            placement: order.placement,
            grace,
            linger: match (shares_group, host_has_terminal) {
                (false, _) => Duration::ZERO,
                (true, false) => grace.min(LINGER),
                (true, true) => grace,
            },
            phase: Phase::Running,
            look_after: None,
            outputs,
        }
    }

    /// When to call [`advance`](Self::advance), if nothing else happens first.
    pub fn deadline(&self) -> Option<Instant> {
        let due = match &self.phase {
            Phase::Running => None,
            Phase::Lingering(due) | Phase::Grace(due, None) => Some(*due),
            Phase::Grace(due, Some(hangup)) => Some(hangup.due.min(*due)),
            Phase::Killing(killing) => killing.deadline(),
        };
        due.into_iter().chain(self.look_after.map(|delay| Instant::now() + delay)).min()
    }

    /// Reaps, and takes whatever step is due. `Gone`, if it comes, is the last report.
    pub fn advance(&mut self) -> Vec<Report> {
        let mut reports = Vec::new();
        if self.reap(&mut reports) && self.nothing_in_sight() {
            reports.push(Report::Gone);
            return reports;
        }
        match self.phase {
            Phase::Lingering(due) if due <= Instant::now() => self.terminate(Signal::SIGTERM),
            Phase::Grace(due, _) if due <= Instant::now() => {
                reports.push(Report::Escalated);
                if self.containment == Containment::ProcessGroup {
                    self.signal(Signal::SIGKILL, true);
                }
                self.phase = Phase::Killing(Killing::new());
            }
            Phase::Grace(_, Some(ref mut hangup)) => hangup.advance(),
            _ => {}
        }
        if let Phase::Killing(killing) = &mut self.phase
            && killing.round(self.signaller, &own_children(), || self.tree.members()).is_break()
        {
            reports.push(Report::Survivors);
        }
        reports
    }

    /// Reaps every child that has exited, and says whether none is left.
    fn reap(&mut self, reports: &mut Vec<Report>) -> bool {
        loop {
            match process::reap(false) {
                Ok(Some(change)) if change.pid == self.root && !self.root_reaped => {
                    // A child that asked to be traced reports its stops too.
                    if change.status.stopped_signal().is_none() {
                        self.root_reaped = true;
                        reports.push(Report::Exited(Exit {
                            exit_code: change.status.code().map(|code| code as u8),
                            signal: change.status.signal().map(signal_name),
                            user_ms: change.user_ms,
                            system_ms: change.system_ms,
                            max_rss_bytes: change.max_rss_bytes,
                        }));
                    }
                }
                Ok(Some(_)) => {}
                result => return matches!(result, Err(Errno::ECHILD)),
            }
        }
    }

    /// For a subreaper, having no children is the proof. Any other keeper has to look around.
    fn nothing_in_sight(&mut self) -> bool {
        self.look_after = Some(self.look_after.map_or(LOOK_SOONEST, |delay| LOOK_LATEST.min(delay * 2)));
        // Twice, as one pass misses a member that forks and exits while the table is read.
        self.containment == Containment::Subreaper || (self.members().is_empty() && self.members().is_empty())
    }

    fn members(&mut self) -> Vec<Entry> {
        let members = self.tree.members();
        if self.containment == Containment::ProcessGroup {
            self.tree.seen.clone_from(&members);
            // An empty session's id is free for a stranger to take.
            self.tree
                .session
                .take_if(|id| self.root_reaped && members.iter().all(|member| member.session != *id));
        }
        members
    }

    /// Starts the grace, unless a termination is under way.
    pub fn terminate(&mut self, first: Signal) {
        match &self.phase {
            Phase::Grace(..) => return,
            Phase::Killing(killing) if !killing.has_given_up() => return,
            _ => {}
        }
        // One snapshot only: a process born during the grace is part of the cleanup.
        let members = self.members();
        self.signaller.send(&members, &[first, Signal::SIGCONT]);
        let in_session = members.into_iter().filter(|member| member.session == self.root);
        let hangup = (self.placement == Placement::Terminal).then(|| Hangup::new(in_session.collect()));
        self.look_after = self.look_after.and(Some(LOOK_SOONEST));
        let grace = if first == Signal::SIGKILL { Duration::ZERO } else { self.grace };
        self.phase = Phase::Grace(Instant::now() + grace, hangup);
    }

    pub fn signal(&mut self, signal: Signal, tree: bool) {
        // Without a subreaper, the root's children must be noted while they still have a parent.
        let members =
            if tree || self.containment == Containment::ProcessGroup { self.members() } else { Vec::new() };
        if tree {
            self.signaller.send(&members, &[signal]);
        } else if !self.root_reaped {
            let _ = signal::to_child(self.root, signal);
        }
    }

    pub fn host_has_gone(&mut self) {
        if !self.detached && matches!(self.phase, Phase::Running) {
            self.phase = Phase::Lingering(Instant::now() + self.linger);
        }
    }

    pub fn outputs(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.outputs.iter().map(|(_, output)| output.as_fd())
    }

    pub fn close_output(&mut self, fd: u8) {
        self.outputs.retain(|&(number, _)| number != fd);
    }

    /// Throws away what has been written to those of [`outputs`](Self::outputs) that are `ready`.
    pub fn discard(&mut self, ready: &[bool]) {
        let mut ready = ready.iter();
        self.outputs.retain(|(_, output)| {
            ready.next() != Some(&true)
                || matches!(nix::unistd::read(output, &mut [0; 16 << 10]), Ok(1..) | Err(Errno::EAGAIN))
        });
    }
}
