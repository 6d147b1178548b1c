//! A keeper's one tree: reaping it, signalling it and ending it.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use spawnkeep_protocol::keeper::{Action, GroupSignal, Launch, Member, Placement, Report, Target};
use spawnkeep_protocol::session::Cause;
use spawnkeep_protocol::{Failure, TreeLimits, TreeUsage};
use spawnkeep_sys::process::{self, Change, Reaped};
use spawnkeep_sys::signal::{self, Received};
use spawnkeep_sys::table::Entry;
use spawnkeep_sys::{Errno, Pid, os_failure};

use super::grace::{Grace, Terms};
use super::hangup::Hangup;
use super::meter::Meter;
use super::root::Root;
use super::stop_requests::{Reach, STOP_SIGNALS, StopRequest, StopRequests};
use super::watchdog::Watchdog;
use super::{Context, released};
use crate::killing::Killing;
use crate::launch::{Descriptors, Starting};
use crate::signaller::Signaller;
use crate::tracker::Tracker;
use crate::{walk, witness};

/// A tool that signals a tree one process at a time may reach the host or the root well before it
/// reaches this keeper. So a termination that follows from their death waits this long, to learn of it.
const LINGER: Duration = Duration::from_millis(100);

/// While part of the tree is spared, the keeper is not told when the rest has gone, and has to look.
const SPARING_LOOK: Duration = Duration::from_millis(5);

enum Phase {
    Running,
    /// A termination is to begin at this time. It has no cause if the host has died.
    Lingering(Instant, Option<Cause>),
    Grace(Grace),
    Killing(Killing),
}

/// What is done about trees that an inner host has released, when this host exits.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sparing {
    Never,
    Allowed,
    UnderWay,
}

pub struct Tree {
    root: Root,
    tracker: Box<dyn Tracker>,
    signaller: Signaller,
    placement: Placement,
    grace: Duration,
    phase: Phase,
    detached: bool,
    sparing: Sparing,
    stop_requests: StopRequests,
    meter: Meter,
    watchdog: Option<Watchdog>,
    witness: Option<OwnedFd>,
    outputs: Vec<(u8, OwnedFd)>,
}

impl Tree {
    pub fn launch(order: Launch, fds: VecDeque<OwnedFd>, context: Context) -> Result<Self, Failure> {
        let (placement, grace) = (order.placement, Duration::from_millis(order.program.grace_ms.into()));
        let sparing = if order.program.spares_released { Sparing::Allowed } else { Sparing::Never };
        let (mut fds, stop_requests) = (Descriptors::claim(&order, fds)?, StopRequests::new());
        let watchdog = order.program.tree_limits.filter(TreeLimits::are_set).map(Watchdog::new);
        let mut tracker = context.tier.track(context.process);
        fds.fresh(&order)
            .for_each(|(number, file)| tracker.note_own_file(number, file, order.outputs.contains(&number)));
        let root = Root::new(Starting::new(context.process, order, &mut fds, tracker.marker())?);
        tracker.note_root(
            root.pid,
            matches!(placement, Placement::HostGroup(_)).then_some(context.signaller.host_session),
        );
        Ok(Self {
            tracker,
            root,
            signaller: context.signaller,
            placement,
            grace,
            phase: Phase::Running,
            detached: false,
            sparing,
            stop_requests,
            meter: Meter::default(),
            watchdog,
            witness: fds.witness,
            outputs: fds.outputs,
        })
    }

    /// Becomes readable when the start may be over, or after it when the tracker has news.
    pub fn source(&self) -> Option<BorrowedFd<'_>> {
        self.root.start_source().or_else(|| self.tracker.source())
    }

    /// When to call [`advance`](Self::advance), if nothing else happens first.
    pub fn deadline(&self) -> Option<Instant> {
        let due = match &self.phase {
            Phase::Running => None,
            Phase::Lingering(due, _) => Some(*due),
            Phase::Grace(grace) => Some(grace.deadline()),
            Phase::Killing(killing) => killing.deadline(),
        };
        let look = due.filter(|_| self.sparing == Sparing::UnderWay).map(|_| Instant::now() + SPARING_LOOK);
        let sample = self.watchdog.as_ref().map(|watchdog| watchdog.due);
        [due, look, sample, self.root.deadline(), self.tracker.next_look()].into_iter().flatten().min()
    }

    pub fn obey(&mut self, action: Action, reports: &mut Vec<Report>) {
        match action {
            Action::Detach(detached) => self.set_detached(detached),
            Action::CloseOutput { fd } => self.close_output(fd),
            action => self.root.admit(action).into_iter().for_each(|action| self.carry_out(action, reports)),
        }
    }

    fn carry_out(&mut self, action: Action, reports: &mut Vec<Report>) {
        match action {
            Action::Terminate { cause: Cause::Cleanup, .. } => {
                self.set_detached(false);
                self.linger(Some(Cause::Cleanup));
            }
            Action::Terminate { signal, cause } => {
                self.terminate(Signal::try_from(signal).unwrap_or(Signal::SIGTERM), Some(cause))
            }
            Action::Signal { signal, target } => {
                Signal::try_from(signal).into_iter().for_each(|signal| self.signal(signal, target))
            }
            Action::List => reports.push(Report::Members(self.list())),
            // Until its exec, the root runs the keeper's code in the keeper's memory.
            Action::Measure if !self.root.has_started() => reports.push(Report::Usage(TreeUsage::default())),
            Action::Measure => {
                let processes = self.tracker.processes().unwrap_or_default();
                if self.watchdog.as_ref().is_some_and(Watchdog::limits_memory) {
                    self.meter.total_memory(&processes);
                }
                reports.push(Report::Usage(self.meter.usage_now(&processes)));
            }
            Action::Launch(_) | Action::Detach(_) | Action::CloseOutput { .. } => {}
        }
    }

    fn set_detached(&mut self, detached: bool) {
        if std::mem::replace(&mut self.detached, detached) != detached {
            released::set_mark(detached);
        }
    }

    /// Reaps, and takes whatever step is due. The result is `Break` after the tree's last report.
    pub fn advance(&mut self, reports: &mut Vec<Report>) -> ControlFlow<()> {
        self.tracker.advance();
        let (exit, has_children) = self.reap();
        for action in self.root.advance(exit, reports) {
            self.carry_out(action, reports);
        }
        if !has_children && self.tracker.is_gone() {
            self.set_detached(false);
            let proof = Report::Gone(Some(self.meter.usage()));
            reports.push(self.root.failure().cloned().map_or(proof, Report::Failed));
            return ControlFlow::Break(());
        }
        if self.sparing == Sparing::UnderWay && self.only_released_are_left() {
            (self.phase, self.sparing, self.witness) = (Phase::Running, Sparing::Never, None);
            self.set_detached(true);
            reports.push(Report::Spared);
        }
        self.enforce_limits(reports);
        let now = Instant::now();
        match &mut self.phase {
            Phase::Running | Phase::Lingering(..) | Phase::Grace(_) if self.root.failure().is_some() => {
                self.phase = Phase::Killing(Killing::new());
            }
            &mut Phase::Lingering(due, cause) if due <= now => self.terminate(Signal::SIGTERM, cause),
            Phase::Grace(grace) if grace.ends_at <= now => {
                reports.push(Report::Escalated);
                self.phase = Phase::Killing(Killing::new());
            }
            Phase::Grace(grace) => grace.advance(),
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
                Reaped::Child(change) if change.status.stopped_signal().is_some() => {}
                Reaped::Child(change) if change.pid != self.root.pid => self.meter.note_reaped(&change),
                Reaped::Child(change) => {
                    self.meter.note_reaped(&change);
                    self.tracker.note_root_reaped();
                    if let Some(Ok(signal)) = change.status.signal().map(Signal::try_from) {
                        self.stop_requests.note(signal, Reach::Unknown);
                    }
                    exit.get_or_insert(change);
                }
                Reaped::Nothing => return (exit, true),
                Reaped::NoChildren => return (exit, false),
            }
        }
    }

    /// A tree that has passed a limit gets no grace, since it would go on using what it may not.
    fn enforce_limits(&mut self, reports: &mut Vec<Report>) {
        let due = self.watchdog.as_mut().filter(|watchdog| watchdog.due <= Instant::now());
        let Some(limit) = due.and_then(|watchdog| watchdog.look(&mut *self.tracker, &mut self.meter)) else {
            return;
        };
        let members = self.members_to_signal(&[Signal::SIGKILL]);
        self.signaller.send(&members, &[Signal::SIGKILL], &[]);
        self.set_detached(false);
        (self.phase, self.sparing, self.watchdog) = (Phase::Killing(Killing::new()), Sparing::Never, None);
        reports.push(Report::OverLimit(limit));
    }

    /// The members are listed twice, because one walk can miss a member that forks and exits.
    fn only_released_are_left(&mut self) -> bool {
        let is_settled =
            |(to_end, to_spare): (Vec<Entry>, Vec<Entry>)| to_end.is_empty() && !to_spare.is_empty();
        (0..2).all(|_| self.tracker.members().map(released::divide).is_ok_and(is_settled))
    }

    /// Does a round of the KILL phase, if that has begun.
    fn kill(&mut self, reports: &mut Vec<Report>) {
        let Phase::Killing(killing) = &mut self.phase else { return };
        if !killing.has_given_up() {
            self.tracker.expect_exits();
        }
        let is_sparing = self.sparing == Sparing::UnderWay;
        // Even when the table cannot be read, the root is known to be a child.
        let root = self.root.is_unreaped().then_some(self.root.pid);
        let children = if is_sparing {
            Vec::new()
        } else {
            walk::own_children().unwrap_or_else(|_| root.into_iter().collect())
        };
        let members = || {
            let members = self.tracker.members().unwrap_or_default();
            if is_sparing { released::divide(members).0 } else { members }
        };
        if killing.round(self.signaller, &children, members).is_break() {
            reports.push(Report::Survivors);
        }
    }

    /// The helper processes of a spawnkeep host inside the tree are left out. Until its exec, the
    /// root has the keeper's name too, and is listed unless its launch has failed.
    fn list(&mut self) -> Result<Vec<Member>, Failure> {
        let members =
            self.tracker.members().map_err(|error| os_failure(error, "cannot read the process table"))?;
        let root = self.root.failure().is_none().then_some(self.root.pid);
        let listed = members.iter().filter(|entry| !entry.is_helper || Some(entry.pid) == root);
        let member = |entry: &Entry| Member {
            pid: entry.pid.as_raw(),
            parent: entry.parent.as_raw(),
            group: entry.group.as_raw(),
        };
        Ok(listed.take(Member::MAX_LISTED).map(member).collect())
    }

    fn linger(&mut self, cause: Option<Cause>) {
        if matches!(self.phase, Phase::Running) {
            self.phase = Phase::Lingering(Instant::now() + LINGER.min(self.grace), cause);
        }
    }

    /// Starts the grace, unless a termination is under way.
    fn terminate(&mut self, signal: Signal, cause: Option<Cause>) {
        match &mut self.phase {
            Phase::Grace(grace) if cause == Some(Cause::HostExit) => return grace.shorten(self.grace),
            Phase::Grace(_) => return,
            Phase::Killing(killing) if !killing.has_given_up() => return,
            Phase::Running if cause == Some(Cause::HostExit) && self.sparing == Sparing::Allowed => {
                self.sparing = Sparing::UnderWay
            }
            _ => {}
        }
        self.set_detached(false);
        self.hear_witness();
        // The members are listed only once, because a process born during the grace is part of the cleanup.
        let mut members = self.members_to_signal(&[signal, Signal::SIGCONT]);
        let mut spared = Vec::new();
        if self.sparing == Sparing::UnderWay {
            match released::divide(members.clone()) {
                (_, none) if none.is_empty() => self.sparing = Sparing::Never,
                divided => (members, spared) = divided,
            }
        }
        let in_session = members.iter().copied().filter(|member| member.session == self.root.pid);
        let hangup = (self.placement == Placement::Terminal).then(|| Hangup::new(in_session.collect()));
        let terms = Terms {
            signal,
            cause,
            grace: self.grace,
            earlier: &self.stop_requests,
            signaller: self.signaller,
        };
        self.phase = Phase::Grace(Grace::begin(&terms, &members, &spared, hangup));
    }

    fn hear_witness(&mut self) {
        let (Placement::HostGroup(group), Some(witness)) = (self.placement, self.witness.take()) else {
            return;
        };
        for GroupSignal { signal, at_micros, table_time } in witness::ask(&witness).unwrap_or_default() {
            let (reach, at) = (Reach::Group(Pid::from_raw(group)), Duration::from_micros(at_micros));
            Signal::try_from(signal)
                .into_iter()
                .for_each(|signal| self.stop_requests.add(StopRequest { signal, reach, at, table_time }));
        }
    }

    /// A signal that a member sends to its parent says nothing about the other members.
    pub fn note_signal_to_keeper(&mut self, Received { signal, sender }: Received) {
        let mut is_member = |pid| {
            pid == self.root.pid
                || self.tracker.members().is_ok_and(|members| members.iter().any(|member| member.pid == pid))
        };
        if STOP_SIGNALS.contains(&signal) && !sender.is_some_and(&mut is_member) {
            self.stop_requests.note(signal, Reach::Tree);
        }
    }

    fn signal(&mut self, signal: Signal, target: Target) {
        let reach = match target {
            Target::Root => Reach::Process(self.root.pid),
            Target::Group(group) => Reach::Group(Pid::from_raw(group)),
            Target::Tree => Reach::Tree,
        };
        self.stop_requests.note(signal, reach);
        match target {
            Target::Root if self.root.is_unreaped() => {
                self.tracker.expect_exits();
                let _ = signal::to_child(self.root.pid, signal);
            }
            Target::Root => {}
            Target::Group(group) => {
                let mut members = self.tracker.members().unwrap_or_default();
                members.retain(|member| member.group.as_raw() == group);
                self.signaller.send(&members, &[signal], &[]);
            }
            Target::Tree => {
                let members = self.members_to_signal(&[signal]);
                self.signaller.send(&members, &[signal], &[]);
            }
        }
    }

    /// Lists the members. If that fails, the root and its group are sent `signals` here instead.
    fn members_to_signal(&mut self, signals: &[Signal]) -> Vec<Entry> {
        self.tracker.expect_exits();
        self.tracker.members().unwrap_or_else(|_| {
            for &signal in signals.iter().filter(|_| self.root.is_unreaped()) {
                let _ = self.signaller.send_to_child(self.root.pid, signal);
            }
            Vec::new()
        })
    }

    pub fn host_has_gone(&mut self) {
        if self.detached {
            // The witness stays for as long as any keeper may ask it something.
            self.witness = None;
        } else {
            self.linger(None);
        }
    }

    pub fn outputs(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.outputs.iter().map(|(_, output)| output.as_fd())
    }

    /// Throws away what has been written to those of [`outputs`](Self::outputs) that are `ready`.
    pub fn discard(&mut self, ready: &[bool]) {
        let is_open =
            |output| matches!(nix::unistd::read(output, &mut [0; 16 << 10]), Ok(1..) | Err(Errno::EAGAIN));
        let ended = self.outputs.iter().zip(ready).filter(|&((_, output), &ready)| ready && !is_open(output));
        ended
            .map(|(&(number, _), _)| number)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|number| self.close_output(number));
    }

    fn close_output(&mut self, fd: u8) {
        self.outputs.retain(|&(number, _)| number != fd);
        self.tracker.note_file_closed(fd);
    }
}
