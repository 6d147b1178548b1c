//! Messages that wait for the far side's greeting. A command's time limits already run meanwhile.

use std::collections::HashMap;

use spawnkeep_protocol::Id;
use spawnkeep_protocol::engine::{Request, Start};
use spawnkeep_protocol::link::Up;
use spawnkeep_protocol::tree::Cause;
use tokio::time::Instant;

#[derive(Default)]
pub struct Held {
    /// Each with the time at which it was made.
    messages: Vec<(Up, Instant)>,
    /// For each command that has a time limit, when the first one passes, and the cause that names it.
    deadlines: HashMap<Id, (Instant, Cause)>,
}

impl Held {
    pub fn push(&mut self, message: Up) {
        let now = Instant::now();
        match &message {
            Up::Start { id, start: Start::Command(spec) } => {
                self.deadlines
                    .extend(spec.first_time_limit().map(|(limit, cause)| (*id, (now + limit, cause))));
            }
            Up::Request { id, request: Request::Release } => _ = self.deadlines.remove(id),
            _ => {}
        }
        self.messages.push((message, now));
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.values().map(|&(deadline, _)| deadline).min()
    }

    /// The commands whose time has run out, each with the cause.
    pub fn overdue(&self) -> Vec<(Id, Cause)> {
        let now = Instant::now();
        let overdue = self.deadlines.iter().filter(|(_, (deadline, _))| *deadline <= now);
        overdue.map(|(&id, &(_, cause))| (id, cause)).collect()
    }

    /// Drops all that concerns one command.
    pub fn withdraw(&mut self, command: Id) {
        self.deadlines.remove(&command);
        self.messages.retain(|(message, _)| !matches!(message, Up::Start { id, .. } | Up::Request { id, .. } if *id == command));
    }

    /// The messages, with the time that each command has waited taken off its timeout.
    pub fn release(self) -> impl Iterator<Item = Up> {
        self.messages.into_iter().map(move |(mut message, made_at)| {
            if let Up::Start { id, start: Start::Command(spec) } = &mut message
                && self.deadlines.contains_key(id)
            {
                let waited = u32::try_from(made_at.elapsed().as_millis()).unwrap_or(u32::MAX);
                spec.timeout_ms = spec.timeout_ms.map(|ms| ms.saturating_sub(waited));
            }
            message
        })
    }
}
