//! The KILL phase: rounds of signals until nothing is left, within a bounded time.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use spawnkeep_sys::{Entry, Pid, signal};
use spawnkeep_tree::Signaller;

/// Between rounds, when no child's death starts one sooner.
const ROUND: Duration = Duration::from_millis(10);

/// How long to go on when the kernel refuses every signal.
const PATIENCE_WHEN_REFUSED: Duration = Duration::from_millis(500);

/// How long to go on otherwise. Freeing a large address space takes seconds.
const PATIENCE: Duration = Duration::from_secs(5);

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
    /// behind a child that does not die. Breaks once, on giving up.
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
        let patience = if allowed == 0 { PATIENCE_WHEN_REFUSED } else { PATIENCE };
        self.next_walk = (self.began.elapsed() < patience).then(|| Instant::now() + ROUND);
        if self.has_given_up() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
