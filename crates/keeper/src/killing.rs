//! The KILL phase: rounds of signals until nothing is left, within a bounded time.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use spawnkeep_sys::table::Entry;
use spawnkeep_sys::{Pid, signal};

use crate::signaller::Signaller;

/// The time between rounds, unless a child's death starts one sooner.
const ROUND: Duration = Duration::from_millis(10);

/// How long to go on when the kernel refuses every signal.
const LIMIT_WHEN_REFUSED: Duration = Duration::from_millis(500);

/// How long to go on otherwise. Freeing a large address space takes seconds.
const LIMIT: Duration = Duration::from_secs(5);

/// A KILL phase under way.
pub struct Killing {
    began: Instant,
    /// When the next full walk is due; `None` once the phase has given up.
    next_walk: Option<Instant>,
}

impl Killing {
    pub fn new() -> Self {
        let began = Instant::now();
        Self { began, next_walk: Some(began + ROUND) }
    }

    /// When to call [`round`](Self::round) again, if no child dies first.
    pub fn deadline(&self) -> Option<Instant> {
        self.next_walk
    }

    pub fn has_given_up(&self) -> bool {
        self.next_walk.is_none()
    }

    /// Kills `children`, whose own children then take their place for the next round. That outruns
    /// a process that keeps forking and exiting, which no walk catches. The walk is for what hides
    /// behind a child that does not die. The result is `Break` once, at the moment of giving up.
    pub fn round(
        &mut self,
        signaller: Signaller,
        children: &[Pid],
        walk: impl FnOnce() -> Vec<Entry>,
    ) -> ControlFlow<()> {
        let mut allowed = signaller.kill_children(children);
        if self.next_walk.is_none_or(|due| Instant::now() < due) {
            return ControlFlow::Continue(());
        }
        allowed += walk().iter().filter(|member| signal::to_entry(member, Signal::SIGKILL).is_ok()).count();
        let limit = if allowed == 0 { LIMIT_WHEN_REFUSED } else { LIMIT };
        self.next_walk = (self.began.elapsed() < limit).then(|| Instant::now() + ROUND);
        if self.has_given_up() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
