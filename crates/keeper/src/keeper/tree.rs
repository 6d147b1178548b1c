//! A keeper's one tree: reaping it, signalling it and ending it.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::keeper::{Action, Launch, Member, Placement, Report, Target};
use spawnkeep_sys::process::{self, Change, Reaped};
use spawnkeep_sys::table::Entry;
use spawnkeep_sys::{Errno, os_failure, signal};

use super::Context;
use super::hangup::Hangup;
use super::root::Root;
use crate::killing::Killing;
use crate::launch::{Descriptors, Starting};
use crate::signaller::Signaller;
use crate::tracker::Tracker;
use crate::walk;

/// How long a command in the host's group is given to act on a signal that killed the host, when
/// the host has no terminal. With one, the signal was probably Ctrl-C, and it gets its whole grace.
const LINGER: Duration = Duration::from_millis(100);

enum Phase {
    Running,
    /// The host has gone, and TERM is due at this time.
    Lingering(Instant),
    /// TERM has been sent, and KILL is due at this time.
    Grace(Instant, Option<Hangup>),
    Killing(Killing),
}

pub struct Tree {
    root: Root,
    tracker: Box<dyn Tracker>,
    signaller: Signaller,
    placement: Placement,
    grace: Duration,
    linger: Duration,
    phase: Phase,
    detached: bool,
    outputs: Vec<(u8, OwnedFd)>,
}

impl Tree {
    pub fn launch(order: Launch, fds: VecDeque<OwnedFd>, context: Context) -> Result<Self, Failure> {
        let (placement, grace) = (order.placement, Duration::from_millis(order.program.grace_ms.into()));
        let shares_group = matches!(placement, Placement::HostGroup(_));
        let mut fds = Descriptors::claim(&order, fds)?;
        let root = Root::new(Starting::new(context.process, order, &mut fds)?);
        Ok(Self {
            tracker: context.tier.track(root.pid, !shares_group),
            root,
            signaller: context.signaller,
            placement,
            grace,
            linger: match (shares_group, context.host_has_terminal) {
                (false, _) => Duration::ZERO,
                (true, false) => grace.min(LINGER),
                (true, true) => grace,
            },
            phase: Phase::Running,
            detached: false,
            outputs: fds.outputs,
        })
    }

    /// Becomes readable when the start may be over.
    pub fn start_source(&self) -> Option<BorrowedFd<'_>> {
        self.root.start_source()
    }

    /// When to call [`advance`](Self::advance), if nothing else happens first.
    pub fn deadline(&self) -> Option<Instant> {
        let due = match &self.phase {
            Phase::Running => None,
            Phase::Lingering(due) | Phase::Grace(due, None) => Some(*due),
            Phase::Grace(due, Some(hangup)) => Some(hangup.due.min(*due)),
            Phase::Killing(killing) => killing.deadline(),
        };
        [due, self.root.deadline(), self.tracker.next_look()].into_iter().flatten().min()
    }

    pub fn obey(&mut self, action: Action, reports: &mut Vec<Report>) {
        match action {
            Action::Detach(detached) => self.detached = detached,
            Action::CloseOutput { fd } => self.outputs.retain(|&(number, _)| number != fd),
            action => self.root.admit(action).into_iter().for_each(|action| self.carry_out(action, reports)),
        }
    }

    fn carry_out(&mut self, action: Action, reports: &mut Vec<Report>) {
        match action {
            Action::Terminate { signal, .. } => {
                self.terminate(Signal::try_from(signal).unwrap_or(Signal::SIGTERM))
            }
            Action::Signal { signal, target } => {
                Signal::try_from(signal).into_iter().for_each(|signal| self.signal(signal, target))
            }
            Action::List => reports.push(Report::Members(self.list())),
            Action::Launch(_) | Action::Detach(_) | Action::CloseOutput { .. } => {}
        }
    }

    /// Reaps, and takes whatever step is due. The result is `Break` after the tree's last report.
    pub fn advance(&mut self, reports: &mut Vec<Report>) -> ControlFlow<()> {
        let (exit, has_children) = self.reap();
        for action in self.root.advance(exit, reports) {
            self.carry_out(action, reports);
        }
        if !has_children && self.tracker.is_gone() {
            reports.push(self.root.failure().cloned().map_or(Report::Gone, Report::Failed));
            return ControlFlow::Break(());
        }
        let now = Instant::now();
        match self.phase {
            Phase::Running | Phase::Lingering(_) | Phase::Grace(..) if self.root.failure().is_some() => {
                self.phase = Phase::Killing(Killing::new());
            }
            Phase::Lingering(due) if due <= now => self.terminate(Signal::SIGTERM),
            Phase::Grace(due, _) if due <= now => {
                reports.push(Report::Escalated);
                self.phase = Phase::Killing(Killing::new());
            }
            Phase::Grace(_, Some(ref mut hangup)) => hangup.advance(),
            _ => {}
        }
        self.kill(reports);
        ControlFlow::Continue(())
    }

    /// Reaps every child that has exited. Gives the root's status if it was among them, and says
    /// whether any child is left.
    fn reap(&mut self) -> (Option<Change>, bool) {
        let mut exit = None;
        loop {
            match process::reap(false) {
                // A child that asked to be traced reports its stops too.
                Reaped::Child(change)
                    if change.pid != self.root.pid || change.status.stopped_signal().is_some() => {}
                Reaped::Child(change) => {
                    self.tracker.note_root_reaped();
                    exit.get_or_insert(change);
                }
                Reaped::Nothing => return (exit, true),
                Reaped::NoChildren => return (exit, false),
            }
        }
    }

    /// Does a round of the KILL phase, if that has begun.
    fn kill(&mut self, reports: &mut Vec<Report>) {
        let Phase::Killing(killing) = &mut self.phase else { return };
        if !killing.has_given_up() {
            self.tracker.expect_exits();
        }
        // Even when the table cannot be read, the root is known to be a child.
        let root = self.root.is_unreaped().then_some(self.root.pid);
        let children = walk::own_children().unwrap_or_else(|_| root.into_iter().collect());
        if killing.round(self.signaller, &children, || self.tracker.members().unwrap_or_default()).is_break()
        {
            reports.push(Report::Survivors);
        }
    }

    fn list(&mut self) -> Result<Vec<Member>, Failure> {
        let members =
            self.tracker.members().map_err(|error| os_failure(error, "cannot read the process table"))?;
        let member = |entry: &Entry| Member {
            pid: entry.pid.as_raw(),
            parent: entry.parent.as_raw(),
            group: entry.group.as_raw(),
        };
        Ok(members.iter().take(Member::MAX_LISTED).map(member).collect())
    }

    /// Starts the grace, unless a termination is under way.
    fn terminate(&mut self, first: Signal) {
        match &self.phase {
            Phase::Grace(..) => return,
            Phase::Killing(killing) if !killing.has_given_up() => return,
            _ => {}
        }
        // The members are listed only once, because a process born during the grace is part of the cleanup.
        let members = self.send_to_all(&[first, Signal::SIGCONT]);
        let in_session = members.into_iter().filter(|member| member.session == self.root.pid);
        let hangup = (self.placement == Placement::Terminal).then(|| Hangup::new(in_session.collect()));
        let grace = if first == Signal::SIGKILL { Duration::ZERO } else { self.grace };
        self.phase = Phase::Grace(Instant::now() + grace, hangup);
    }

    fn signal(&mut self, signal: Signal, target: Target) {
        match target {
            Target::Tree => drop(self.send_to_all(&[signal])),
            Target::Group(group) => {
                let mut members = self.tracker.members().unwrap_or_default();
                members.retain(|member| member.group.as_raw() == group);
                self.signaller.send(&members, &[signal]);
            }
            Target::Root if self.root.is_unreaped() => {
                self.tracker.expect_exits();
                let _ = signal::to_child(self.root.pid, signal);
            }
            Target::Root => {}
        }
    }

    /// Signals every member, and returns them. If they cannot be listed, it signals the root's group.
    fn send_to_all(&mut self, signals: &[Signal]) -> Vec<Entry> {
        self.tracker.expect_exits();
        let members = self.tracker.members();
        match &members {
            Ok(members) => self.signaller.send(members, signals),
            Err(_) if self.root.is_unreaped() => {
                signals.iter().for_each(|&each| _ = self.signaller.send_to_child(self.root.pid, each))
            }
            Err(_) => {}
        }
        members.unwrap_or_default()
    }

    pub fn host_has_gone(&mut self) {
        if !self.detached && matches!(self.phase, Phase::Running) {
            self.phase = Phase::Lingering(Instant::now() + self.linger);
        }
    }

    pub fn outputs(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.outputs.iter().map(|(_, output)| output.as_fd())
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
