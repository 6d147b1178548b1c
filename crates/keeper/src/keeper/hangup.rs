//! Hanging up a terminal's interactive shells, which ignore TERM.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use spawnkeep_sys::{Entry, signal, table};

/// Other members are spared HUP, which would kill them in the middle of their TERM handlers.
pub struct Hangup {
    members: Vec<Entry>,
    pause: Duration,
    pub due: Instant,
}

impl Hangup {
    /// For the members of the terminal's session that were sent TERM.
    pub fn new(members: Vec<Entry>) -> Self {
        Self { members, pause: Duration::from_millis(10), due: Instant::now() }
    }

    /// Repeats, ever more slowly: a shell that is still starting does not look like one yet, and
    /// bash overlooks a HUP that comes just before it waits for input.
    pub fn advance(&mut self) {
        if self.due > Instant::now() {
            return;
        }
        self.members.retain(|member| match table::entry(member.pid) {
            Some(now) if now.wants_hangup => signal::to_entry(member, Signal::SIGHUP).is_ok(),
            now => now.is_some(),
        });
        self.pause = self.pause.saturating_mul(4).min(Duration::from_secs(60));
        self.due = Instant::now() + self.pause;
    }
}
