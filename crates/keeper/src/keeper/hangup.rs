//! Hanging up a terminal's interactive shells, which ignore TERM.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use spawnkeep_sys::signal;
use spawnkeep_sys::table::Entry;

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
        self.members.retain(|member| match member.refresh() {
            Ok(Some(now)) if is_interactive_shell(&now) => signal::to_entry(member, Signal::SIGHUP).is_ok(),
            now => !matches!(now, Ok(None)),
        });
        self.pause = self.pause.saturating_mul(4).min(Duration::from_secs(60));
        self.due = Instant::now() + self.pause;
    }
}

/// Such a shell ignores TERM, or else does job control and handles HUP.
fn is_interactive_shell(Entry { ignored, handled, .. }: &Entry) -> bool {
    ignored.contains(Signal::SIGTERM)
        || (ignored.contains(Signal::SIGTTOU) && handled.contains(Signal::SIGHUP))
}
