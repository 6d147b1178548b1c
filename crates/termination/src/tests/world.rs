//! A keeper and its tree on a paused clock. It records every signal and report, for the tests to judge.

use std::time::Duration;

use spawnkeep_protocol::tree::{Cause, TreeEvent};

use crate::{Input, KILL, Member, Output, Reach, Settings, Signal, StopRequest, TERM, Termination, Time};

pub const INT: Signal = 2;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub born: u64,
    pub ignores_int: bool,
    /// How long it takes to exit once it is asked. Without this, it stays.
    pub cleanup: Option<Duration>,
    pub survives_kill: bool,
    /// Whether a host inside the tree has released it.
    pub is_released: bool,
}

impl Member for Process {
    fn pid(&self) -> i32 {
        self.pid
    }
    fn parent(&self) -> i32 {
        self.parent
    }
    fn group(&self) -> i32 {
        self.group
    }
    fn born(&self) -> u64 {
        self.born
    }
    fn ignores(&self, signal: Signal) -> bool {
        self.ignores_int && signal == INT
    }
}

/// Something that the host or an outsider does.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Deed {
    Terminate(Signal, Cause),
    Release(bool),
    StartFails,
    /// The living process at this place in the list, counted round, starts a child that is like itself.
    Fork(usize),
    /// A signal that really goes where its reach says. With a doubtful reach, it goes to nobody.
    Signal(Signal, Reach),
    Wait(Duration),
}

/// The machine's reports.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum News {
    Terminating(Cause),
    Released,
    Escalated,
    Survivors,
    LeftRunning,
    Gone,
}

/// A line of the record.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Line {
    Did(Deed),
    /// The machine has listed the members, to begin a termination.
    Began,
    Sent {
        pid: i32,
        signal: Signal,
        by_machine: bool,
    },
    Born {
        pid: i32,
        parent: i32,
    },
    Released(bool),
    Reported(News),
    Emptied,
}

pub struct World {
    pub machine: Termination<Process>,
    pub record: Vec<(Time, Line)>,
    /// The living, each with the time at which it will exit by itself.
    pub living: Vec<(Process, Option<Time>)>,
    now: Time,
    /// The process table's clock, which only a fork moves.
    forks: u64,
}

impl World {
    pub fn new(settings: Settings, processes: &[Process]) -> Self {
        let (now, living) = (Time::from_secs(100), processes.iter().map(|&each| (each, None)).collect());
        Self { machine: Termination::new(now, settings), record: Vec::new(), living, now, forks: 0 }
    }

    pub fn perform(&mut self, deed: Deed) {
        self.note(Line::Did(deed));
        match deed {
            Deed::Terminate(signal, cause) => self.give(Input::Terminate { signal, cause }),
            Deed::Release(released) => self.give(Input::Release(released)),
            Deed::StartFails => self.give(Input::StartFailed),
            Deed::Fork(place) => self.fork(place),
            Deed::Signal(signal, reach) => {
                let reached = self.select(|process| match reach {
                    Reach::Process(pid) => process.pid == pid,
                    Reach::Group(group) => process.group == group,
                    Reach::Tree => true,
                    Reach::Keeper | Reach::Unknown | Reach::KilledRoot => false,
                });
                self.send(&reached, signal, false);
                self.give(Input::Signalled(StopRequest {
                    signal,
                    reach,
                    at: self.now,
                    table_time: self.forks,
                }));
            }
            Deed::Wait(time) => return self.wait_until(self.now + time),
        }
        self.wake();
    }

    fn fork(&mut self, place: usize) {
        let Some(&(parent, _)) = place.checked_rem(self.living.len()).map(|index| &self.living[index]) else {
            return;
        };
        self.forks += 1;
        let pid = 100 + self.forks as i32;
        self.living.push((Process { pid, parent: parent.pid, born: self.forks, ..parent }, None));
        self.note(Line::Born { pid, parent: parent.pid });
    }

    /// Wakes only when the machine has asked for it or a member exits, as a real keeper does.
    fn wait_until(&mut self, end: Time) {
        loop {
            let exits = self.living.iter().filter_map(|&(_, exit)| exit);
            let Some(next) = exits.chain(self.machine.wake_at()).min().filter(|&next| next <= end) else {
                break;
            };
            self.now = self.now.max(next);
            self.wake();
        }
        self.now = end;
    }

    fn wake(&mut self) {
        self.give(Input::Tick);
        let (now, was_empty) = (self.now, self.living.is_empty());
        self.living.retain(|&(_, exit)| exit.is_none_or(|exit| exit > now));
        if self.living.is_empty() {
            if !was_empty {
                self.note(Line::Emptied);
            }
            self.give(Input::Empty);
        }
    }

    fn give(&mut self, input: Input<Process>) {
        self.machine.handle(self.now, input);
        while let Some(output) = self.machine.next_output() {
            if let Some(answer) = self.carry_out(output) {
                self.machine.handle(self.now, answer);
            }
        }
    }

    fn carry_out(&mut self, output: Output<Process>) -> Option<Input<Process>> {
        match output {
            Output::List { except_released } => {
                self.note(Line::Began);
                let all = self.select(|_| true).into_iter();
                let (released, members) = all.partition(|process| except_released && process.is_released);
                return Some(Input::Listed { members, released });
            }
            Output::Ask { signal, members, .. } => {
                self.send(&members, signal, true);
                return Some(Input::Asked { heard: true });
            }
            Output::AskLate(members) => self.send(&members, TERM, true),
            Output::Kill { thorough, except_released } => {
                let doomed = self.select(|process| !(except_released && process.is_released));
                self.send(&doomed, KILL, true);
                return thorough.then_some(Input::Killed { accepted: !doomed.is_empty() });
            }
            Output::CheckForReleased => {
                let is_so = !self.living.is_empty() && self.select(|it| !it.is_released).is_empty();
                return is_so.then_some(Input::OnlyReleasedLeft);
            }
            Output::Released(released) => self.note(Line::Released(released)),
            Output::Report(event) => self.note(Line::Reported(match event {
                TreeEvent::Terminating { cause } => News::Terminating(cause),
                TreeEvent::Released => News::Released,
                TreeEvent::Escalated => News::Escalated,
                TreeEvent::Survivors { .. } => News::Survivors,
                TreeEvent::LeftRunning => News::LeftRunning,
                TreeEvent::Gone { .. } => News::Gone,
                other => unreachable!("{other:?} is not for the machine to report"),
            })),
        }
        None
    }

    fn select(&self, is_wanted: impl Fn(&Process) -> bool) -> Vec<Process> {
        self.living.iter().map(|&(process, _)| process).filter(is_wanted).collect()
    }

    fn send(&mut self, targets: &[Process], signal: Signal, by_machine: bool) {
        for (process, exit) in self.living.iter_mut().filter(|(process, _)| targets.contains(process)) {
            self.record.push((self.now, Line::Sent { pid: process.pid, signal, by_machine }));
            let delay = match signal {
                KILL => (!process.survives_kill).then_some(Duration::ZERO),
                _ => process.cleanup.filter(|_| !process.ignores(signal)),
            };
            *exit = exit.iter().copied().chain(delay.map(|delay| self.now + delay)).min();
        }
    }

    fn note(&mut self, line: Line) {
        self.record.push((self.now, line));
    }
}
