//! A tree's root, from its fork to its exit.

use std::os::fd::BorrowedFd;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::keeper::{Action, Report};
use spawnkeep_protocol::tree::{Exit, TreeEvent};
use spawnkeep_sys::process::{self, Change};
use spawnkeep_sys::table::{self, State};
use spawnkeep_sys::{Pid, signal};

use crate::launch::Starting;
use crate::signaller::STOP_SIGNALS;

/// How often a start that is holding up an order is checked for having stalled.
const STALL_CHECK: Duration = Duration::from_millis(5);

/// A start that takes longer than this has stalled, whatever it appears to be doing.
const LONGEST_START: Duration = Duration::from_millis(250);

pub struct Root {
    pub pid: Pid,
    stage: Stage,
}

enum Stage {
    Starting(Box<Start>),
    Running,
    Reaped,
    /// The launch has failed. That is reported once the child, and anything it started, has gone.
    Failed(Failure),
}

/// Orders are meant for the program, so they wait for it. Those that the engine is waiting on are
/// carried out anyway if the start stalls, as an exec from a dead file server does.
struct Start {
    starting: Starting,
    born_by: u64,
    began: Instant,
    waiting: Vec<Action>,
}

impl Root {
    pub fn new(starting: Starting) -> Self {
        let pid = starting.root();
        let start =
            Start { starting, born_by: table::born_by(pid), began: Instant::now(), waiting: Vec::new() };
        Self { pid, stage: Stage::Starting(Box::new(start)) }
    }

    /// Whether its id is still its own, so that it can be signalled.
    pub fn is_unreaped(&self) -> bool {
        matches!(self.stage, Stage::Starting(_) | Stage::Running)
    }

    /// Whether its start has been reported.
    pub fn has_started(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::Reaped)
    }

    /// Why the launch failed, if it did.
    pub fn failure(&self) -> Option<&Failure> {
        if let Stage::Failed(failure) = &self.stage { Some(failure) } else { None }
    }

    /// Becomes readable when the start may be over.
    pub fn start_source(&self) -> Option<BorrowedFd<'_>> {
        if let Stage::Starting(start) = &self.stage { Some(start.starting.source()) } else { None }
    }

    /// When to call [`advance`](Self::advance), if nothing else happens first.
    pub fn deadline(&self) -> Option<Instant> {
        let is_holding_up =
            matches!(&self.stage, Stage::Starting(start) if start.waiting.iter().any(is_urgent));
        is_holding_up.then(|| Instant::now() + STALL_CHECK)
    }

    /// Gives `action` back, unless it has to wait for the start.
    pub fn admit(&mut self, action: Action) -> Option<Action> {
        let Stage::Starting(start) = &mut self.stage else { return Some(action) };
        start.waiting.push(action);
        None
    }

    /// Reports the start and the exit, given the root's status if it has just been reaped. Returns
    /// the orders whose time has come.
    pub fn advance(&mut self, exit: Option<Change>, reports: &mut Vec<Report>) -> Vec<Action> {
        let mut due = Vec::new();
        if let Stage::Starting(start) = &mut self.stage {
            match start.starting.outcome().or(exit.as_ref().map(|_| Ok(()))) {
                Some(Ok(())) => {
                    let started = TreeEvent::Started { pid: self.pid.as_raw() };
                    reports.extend([Report::BornBy(start.born_by), Report::Tree(started)]);
                    due = std::mem::take(&mut start.waiting);
                    self.stage = Stage::Running;
                }
                Some(Err(failure)) => self.stage = Stage::Failed(failure),
                None if start.waiting.iter().any(is_urgent) && start.has_stalled() => {
                    due = start.waiting.extract_if(.., |action| is_urgent(action)).collect();
                }
                None => {}
            }
        }
        if let (Some(Change { status, user_ms, system_ms, max_rss_bytes, .. }), Stage::Running) =
            (exit, &self.stage)
        {
            self.stage = Stage::Reaped;
            let (exit_code, signal) =
                (status.code().map(|code| code as u32), status.signal().map(signal::name));
            let exit = Exit { exit_code, signal, user_ms, system_ms, max_rss_bytes };
            let now = process::monotonic_time().as_micros() as u64;
            reports.extend([Report::ExitedAt(now), Report::Tree(TreeEvent::Exited { exit })]);
        }
        due
    }
}

impl Start {
    fn has_stalled(&self) -> bool {
        let is_asleep = || {
            table::entry(self.starting.root())
                .is_ok_and(|entry| entry.is_some_and(|entry| entry.state == State::Waiting))
        };
        let age = self.began.elapsed();
        age >= LONGEST_START || (age >= STALL_CHECK && is_asleep())
    }
}

/// Whether an order is meant to end the command, or has a caller waiting for its answer.
fn is_urgent(action: &Action) -> bool {
    let Action::Signal { signal, .. } = action else { return true };
    STOP_SIGNALS.iter().chain(&[Signal::SIGKILL]).any(|&ending| ending as i32 == *signal)
}
