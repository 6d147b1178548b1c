//! The last part of a termination: rounds of KILL until nothing is left, within a bounded time.

use std::ops::ControlFlow;
use std::time::Duration;

use crate::messages::Time;

/// How long killing goes on before it is given up. Freeing a large address space takes seconds.
pub const GIVE_UP_AFTER: Duration = Duration::from_secs(5);

/// There is less to wait for when the kernel refuses every signal.
const GIVE_UP_WHEN_REFUSED: Duration = Duration::from_millis(500);

/// The time between thorough rounds.
const ROUND: Duration = Duration::from_millis(10);

/// When to search for members to kill, and when to stop trying.
#[derive(Debug, Clone, Copy)]
pub struct Killing {
    began: Time,
    next_round: Time,
}

impl Killing {
    /// The first thorough round is due at once.
    pub fn new(now: Time) -> Self {
        Self { began: now, next_round: now }
    }

    /// When the next thorough round is due.
    pub fn next_round(&self) -> Time {
        self.next_round
    }

    /// Notes a thorough round, and whether the kernel took any of its signals. `Break` means give up.
    pub fn note_round(&mut self, now: Time, accepted: bool) -> ControlFlow<()> {
        let give_up_at = self.began + if accepted { GIVE_UP_AFTER } else { GIVE_UP_WHEN_REFUSED };
        self.next_round = give_up_at.min(now + ROUND);
        if now < give_up_at { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}
