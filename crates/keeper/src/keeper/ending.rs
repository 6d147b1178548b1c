//! Runs the termination machine on Unix: gives it the time, and turns its outputs into signals.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{self, SIGCONT, SIGTERM};
use spawnkeep_protocol::keeper::{GroupSignal, Placement, Report};
use spawnkeep_protocol::tree::Cause;
use spawnkeep_sys::table::{self, Entry};
use spawnkeep_sys::{process, signal};
use spawnkeep_termination::{self as termination, Output, Reach, Settings, StopRequest, Termination};

use super::hangup::Hangup;
use super::members::Members;
use super::released;
use crate::control::instant_of;
use crate::signaller::STOP_SIGNALS;
use crate::witness;

pub type Input = termination::Input<Listed>;

/// An entry of the process table, as the machine sees it.
#[derive(Debug, Clone, Copy)]
pub struct Listed(Entry);

impl termination::Member for Listed {
    fn pid(&self) -> i32 {
        self.0.pid.as_raw()
    }

    fn parent(&self) -> i32 {
        self.0.parent.as_raw()
    }

    fn group(&self) -> i32 {
        self.0.group.as_raw()
    }

    fn born(&self) -> u64 {
        self.0.born
    }

    fn ignores(&self, signal: termination::Signal) -> bool {
        Signal::try_from(signal).is_ok_and(|signal| self.0.ignored.contains(signal))
    }
}

pub struct Ending {
    machine: Termination<Listed>,
    placement: Placement,
    witness: Option<OwnedFd>,
    /// Set during the grace of a terminal.
    hangup: Option<Hangup>,
    killing_since: Option<Instant>,
}

impl Ending {
    pub fn new(settings: Settings, placement: Placement, witness: Option<OwnedFd>) -> Self {
        let machine = Termination::new(process::monotonic_time(), settings);
        Self { machine, placement, witness, hangup: None, killing_since: None }
    }

    /// When to give [`Input::Tick`], if nothing else happens first.
    pub fn deadline(&self) -> Option<Instant> {
        let hangup = self.hangup.as_ref().map(|hangup| hangup.due);
        self.machine.wake_at().map(instant_of).into_iter().chain(hangup).min()
    }

    /// Whether a terminal's tree has outlasted KILL by long enough for the engine to have read all it can.
    pub fn is_terminal_stuck(&self) -> bool {
        const PATIENCE: Duration = Duration::from_millis(100);
        self.placement == Placement::Terminal && self.killing_since.is_some_and(|at| at.elapsed() > PATIENCE)
    }

    /// Notes a signal that was sent at `sent`, if it is one with which programs are asked to stop.
    pub fn note_signal(&mut self, signal: Signal, reach: Reach, sent: Moment) {
        if STOP_SIGNALS.contains(&signal) {
            let request = StopRequest { signal: signal as i32, reach, at: sent.0, table_time: sent.1 };
            self.machine.handle(process::monotonic_time(), Input::Signalled(request));
        }
    }

    /// Gives the machine an input, and does all that follows from it.
    pub fn give(&mut self, input: Input, members: &mut Members, reports: &mut Vec<Report>) {
        let has_host_gone = matches!(input, Input::Terminate { cause: Cause::HostGone, .. });
        self.machine.handle(process::monotonic_time(), input);
        while let Some(output) = self.machine.next_output() {
            if let Some(answer) = self.carry_out(output, members, reports) {
                self.machine.handle(process::monotonic_time(), answer);
            }
        }
        if let Some(hangup) = &mut self.hangup {
            hangup.advance();
        }
        // The witness stays for as long as any keeper may ask it something.
        if has_host_gone && self.machine.is_released() {
            self.witness = None;
        }
    }

    fn carry_out(
        &mut self,
        output: Output<Listed>,
        tree: &mut Members,
        reports: &mut Vec<Report>,
    ) -> Option<Input> {
        match output {
            Output::List { except_released } => {
                self.ask_witness();
                let (members, released) = tree.list_for_signal(except_released);
                let wrap = |entries: Vec<Entry>| entries.into_iter().map(Listed).collect();
                return Some(Input::Listed { members: wrap(members), released: wrap(released) });
            }
            Output::Ask { signal, members, asked_before, released } => {
                let [members, asked_before, released] = [members, asked_before, released].map(entries);
                // A stopped process cannot act on a request, whether that is new or not.
                tree.signaller.send(&asked_before, &[SIGCONT], &released);
                let signal = Signal::try_from(signal).unwrap_or(SIGTERM);
                tree.send(&members, &[signal, SIGCONT], &[&asked_before[..], &released].concat());
                if self.placement == Placement::Terminal {
                    let all = members.into_iter().chain(asked_before);
                    self.hangup =
                        Some(Hangup::new(all.filter(|it| it.session == Some(tree.root.pid)).collect()));
                }
                return Some(Input::Asked { heard: true });
            }
            // One by one, as their groups may hold members that have had their TERM.
            Output::AskLate(members) => {
                for member in entries(members) {
                    let _ = signal::to_entry(&member, SIGTERM);
                }
            }
            Output::Kill { thorough, except_released } => {
                self.hangup = None;
                self.killing_since.get_or_insert_with(Instant::now);
                let accepted = tree.kill(thorough, except_released);
                return thorough.then_some(Input::Killed { accepted });
            }
            Output::CheckForReleased => return tree.are_all_released().then_some(Input::OnlyReleasedLeft),
            Output::Released(is_released) => released::set_mark(is_released),
            Output::Report(event) => reports.push(Report::Tree(event)),
        }
        None
    }

    /// Learns which signals have reached the tree through the host's process group.
    fn ask_witness(&mut self) {
        let (Placement::HostGroup(group), Some(witness)) = (self.placement, self.witness.take()) else {
            return;
        };
        for GroupSignal { signal, at_micros, table_time } in witness::ask(&witness).unwrap_or_default() {
            if let Ok(signal) = Signal::try_from(signal) {
                let sent = Moment(Duration::from_micros(at_micros), table_time);
                self.note_signal(signal, Reach::Group(group), sent);
            }
        }
    }
}

/// A reading of the monotonic clock, and the same moment in the unit of the process table.
#[derive(Clone, Copy)]
pub struct Moment(Duration, u64);

impl Moment {
    pub fn now() -> Self {
        Self(process::monotonic_time(), table::now())
    }
}

fn entries(listed: Vec<Listed>) -> Vec<Entry> {
    listed.into_iter().map(|Listed(entry)| entry).collect()
}
