//! A keeper's one tree. It hands each order and event to the part whose job that is.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use spawnkeep_protocol::keeper::{Action, Launch, Placement, Report, Slot};
use spawnkeep_protocol::tree::{Cause, TreeEvent};
use spawnkeep_protocol::{Failure, TreeLimits, TreeUsage};
use spawnkeep_sys::signal::Received;
use spawnkeep_termination::{KILL, Reach, Settings, TERM};

use super::Context;
use super::door::Door;
use super::ending::{Ending, Input, Moment};
use super::members::Members;
use super::meter::Meter;
use super::outputs::Outputs;
use super::root::Root;
use super::watchdog::Watchdog;
use crate::kernel::Native;
use crate::launch::{Descriptors, Starting};
use crate::signaller::STOP_SIGNALS;

pub struct Tree {
    members: Members,
    ending: Ending,
    meter: Meter,
    watchdog: Option<Watchdog>,
    outputs: Outputs,
    door: Option<Door>,
}

impl Tree {
    pub fn launch(order: Launch, fds: VecDeque<OwnedFd>, context: Context) -> Result<Self, Failure> {
        let mut fds = Descriptors::claim(&order, fds)?;
        fds.empty_files(&order)?;
        let settings = Settings {
            grace: Duration::from_millis(order.program.grace_ms.into()),
            honours_inner_releases: order.program.honours_inner_releases,
        };
        let ending = Ending::new(settings, order.placement, fds.witness.take());
        let watchdog = order.program.tree_limits.filter(TreeLimits::are_set).map(Watchdog::new);
        let mut tracker = context.tier.track(context.process);
        for (number, file) in fds.of_kind(Slot::Fresh, &order) {
            tracker.note_own_file(number, file, order.outputs.contains(&number));
        }
        let shares_session = matches!(order.placement, Placement::HostGroup(_));
        let is_file_server = order.program.own_executable;
        let root = Root::new(Starting::new(context.process, order, &mut fds, tracker.marker())?);
        tracker.note_root(root.pid, shares_session.then_some(context.signaller.host_session));
        let members = Members { root, tracker, signaller: context.signaller };
        Ok(Self {
            members,
            ending,
            meter: Meter::new(Native),
            watchdog,
            outputs: Outputs(fds.outputs),
            door: fds.door.zip(fds.handover).map(|(door, (_, own))| Door::new(door, own, is_file_server)),
        })
    }

    /// Becomes readable when the start may be over, or after it when the tracker has news.
    pub fn source(&self) -> Option<BorrowedFd<'_>> {
        self.members.root.start_source().or_else(|| self.members.tracker.source())
    }

    /// Becomes readable when the warden or the broker has gone. Before the start, the root has yet to read from it.
    pub fn door(&self) -> Option<BorrowedFd<'_>> {
        self.door.as_ref().filter(|_| self.members.root.has_started()).map(AsFd::as_fd)
    }

    /// For a door that is readable. It may only hold the admission of a root that was killed before reading it.
    pub fn read_door(&mut self, reports: &mut Vec<Report>) {
        if self.door.as_ref().is_some_and(|door| matches!(rustix::io::read(door, &mut [0; 4096]), Ok(1..))) {
            return;
        }
        self.door = None;
        // Nothing would put a lost mount back now, so the tree gets no grace.
        self.tell(Input::Terminate { signal: KILL, cause: Cause::ConfinementLost }, reports);
    }

    /// When to call [`advance`](Self::advance), if nothing else happens first.
    pub fn deadline(&self) -> Option<Instant> {
        let sample =
            self.watchdog.as_ref().filter(|_| self.members.root.has_started()).map(|watchdog| watchdog.due);
        let Members { root, tracker, .. } = &self.members;
        [self.ending.deadline(), sample, root.deadline(), tracker.next_look()].into_iter().flatten().min()
    }

    pub fn obey(&mut self, action: Action, reports: &mut Vec<Report>) {
        let due = match action {
            // These are not about the program, so they need not wait for it to start.
            Action::SetReleased(_) | Action::CloseOutput { .. } => Some(action),
            _ => self.members.root.admit(action),
        };
        if let Some(action) = due {
            self.carry_out(action, reports);
        }
    }

    fn carry_out(&mut self, action: Action, reports: &mut Vec<Report>) {
        if matches!(action, Action::Terminate { .. } | Action::Signal { .. }) {
            self.measure_orphans();
        }
        match action {
            Action::Terminate { signal, cause } => self.tell(Input::Terminate { signal, cause }, reports),
            Action::SetReleased(released) => self.tell(Input::Release(released), reports),
            Action::Signal { signal, target } => {
                if let Ok(signal) = Signal::try_from(signal) {
                    let sent = Moment::now();
                    self.ending.note_signal(signal, self.members.signal(signal, target), sent);
                }
            }
            Action::CloseOutput { fd } => self.close_output(fd),
            Action::List => reports.push(Report::Members(self.members.describe())),
            Action::Measure => reports.push(Report::Usage(self.measure())),
            Action::Launch(_) => {}
        }
    }

    /// Reaps, and takes whatever step is due. The result is `Break` after the tree's last report.
    pub fn advance(&mut self, reports: &mut Vec<Report>) -> ControlFlow<()> {
        self.members.tracker.advance();
        let (exit, has_children) = self.members.reap(&mut self.meter);
        if let Some(Ok(signal)) = exit.as_ref().and_then(|exit| exit.status.signal()).map(Signal::try_from) {
            self.ending.note_signal(signal, Reach::KilledRoot, Moment::now());
        }
        for action in self.members.root.advance(exit, reports) {
            self.carry_out(action, reports);
        }
        if self.members.root.has_started() && self.door.as_mut().is_some_and(Door::start_broker) {
            reports.push(Report::Retiring);
        }
        if !has_children && self.members.tracker.is_gone() {
            self.tell(Input::Empty, reports);
            if let Some(Report::Tree(proof @ TreeEvent::Gone { .. })) = reports.last_mut() {
                *proof = match self.members.root.failure() {
                    Some(failure) => TreeEvent::Failed { failure: failure.clone() },
                    None => TreeEvent::gone(Some(self.meter.usage())),
                };
            }
            return ControlFlow::Break(());
        }
        if !has_children {
            self.measure_orphans();
        }
        // There a session's leader cannot finish its exit, even after KILL, while its terminal holds output.
        if cfg!(target_os = "macos") && self.members.root.is_unreaped() && self.ending.is_terminal_stuck() {
            self.outputs.flush_terminal();
        }
        if self.members.root.failure().is_some() {
            self.tell(Input::StartFailed, reports);
        }
        self.enforce_limits(reports);
        self.tell(Input::Tick, reports);
        ControlFlow::Continue(())
    }

    fn tell(&mut self, input: Input, reports: &mut Vec<Report>) {
        self.ending.give(input, &mut self.members, reports);
    }

    fn measure(&mut self) -> TreeUsage {
        // Until its exec, the root runs the keeper's code in the keeper's memory.
        if !self.members.root.has_started() {
            return TreeUsage::default();
        }
        let processes = self.members.tracker.processes().unwrap_or_default();
        if self.watchdog.as_ref().is_some_and(Watchdog::limits_memory) {
            self.meter.total_memory(&processes);
        }
        self.meter.usage_now(&processes)
    }

    /// Reads the members' time, on the tier where an orphan would otherwise take its own with it.
    fn measure_orphans(&mut self) {
        if self.members.tracker.loses_orphans()
            && self.members.root.has_started()
            && let Ok(processes) = self.members.tracker.processes()
        {
            self.meter.sample(&processes);
        }
    }

    fn enforce_limits(&mut self, reports: &mut Vec<Report>) {
        // Until its exec, the root is the keeper's code, whose use must not hide why a start has failed.
        if !self.members.root.has_started() {
            return;
        }
        let due = self.watchdog.as_mut().filter(|watchdog| watchdog.due <= Instant::now());
        if let Some(cause) = due.and_then(|due| due.look(&mut *self.members.tracker, &mut self.meter)) {
            self.watchdog = None;
            // The tree would go on using what it may not, so it gets no grace.
            self.tell(Input::Terminate { signal: KILL, cause }, reports);
        }
    }

    pub fn note_signal_to_keeper(&mut self, Received { signal, sender }: Received) {
        if STOP_SIGNALS.contains(&signal)
            && let Some(reach) = self.members.reach_of_signal_from(sender)
        {
            self.ending.note_signal(signal, reach, Moment::now());
        }
    }

    pub fn host_has_gone(&mut self, reports: &mut Vec<Report>) {
        self.tell(Input::Terminate { signal: TERM, cause: Cause::HostGone }, reports);
    }

    pub fn outputs(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.outputs.sources()
    }

    /// Throws away what has been written to those of [`outputs`](Self::outputs) that are `ready`.
    pub fn discard(&mut self, ready: &[bool]) {
        for fd in self.outputs.discard(ready) {
            self.close_output(fd);
        }
    }

    fn close_output(&mut self, fd: u8) {
        self.outputs.close(fd);
        self.members.tracker.note_file_closed(fd);
    }
}
