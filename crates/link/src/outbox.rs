//! What the far side has to say, numbered, and kept for as long as it may have to be said again.

use std::collections::VecDeque;

use spawnkeep_engine::Backlog;
use spawnkeep_protocol::Id;
use spawnkeep_protocol::engine::Event;
use spawnkeep_protocol::link::{Down, Packet};

use crate::scheduler::Scheduler;

#[derive(Default)]
pub struct Outbox {
    pub scheduler: Scheduler<Down>,
    pub backlog: Backlog,
    /// Whether the transport can drop what it was given.
    pub resumable: bool,
    next: u64,
    /// The frames that lead up to `next` and have not been acknowledged.
    unacknowledged: VecDeque<Vec<u8>>,
    paused: bool,
}

impl Outbox {
    /// Numbers the messages whose turn has come. `on_output` is told of the bytes that each stream sends.
    pub fn advance(&mut self, mut on_output: impl FnMut(Id, u8, usize)) {
        while !self.paused
            && let Some(message) = self.scheduler.pop()
        {
            if let Down::Event { id, event: Event::Output { fd, bytes, .. } } = &message {
                on_output(*id, *fd, bytes.len());
            }
            self.send(message);
        }
    }

    fn send(&mut self, message: Down) {
        let mut frame = Vec::new();
        Packet { sequence: self.next, message }.write(&mut frame);
        self.next += 1;
        if self.resumable {
            self.unacknowledged.push_back(frame.clone());
        }
        if !self.paused {
            self.backlog.push(frame);
        }
    }

    /// A heartbeat that could not leave would only pile up.
    pub fn beat(&mut self) {
        if !self.paused && self.backlog.is_empty() {
            self.send(Down::Heartbeat);
        }
    }

    pub fn acknowledge(&mut self, next: u64) {
        let outstanding = self.next.saturating_sub(next) as usize;
        self.unacknowledged.drain(..self.unacknowledged.len().saturating_sub(outstanding));
    }

    pub fn pause(&mut self) {
        self.send(Down::Paused);
        self.paused = self.resumable;
    }

    /// The host drops the first line of a new stream, as it may be half of one. An empty line
    /// makes sure that it is not one of these.
    pub fn resume(&mut self, next: u64) {
        self.acknowledge(next);
        self.paused = false;
        self.scheduler.window.forget_timings();
        self.backlog.drop_unsent();
        for frame in [&b"\n".to_vec()].into_iter().chain(&self.unacknowledged) {
            self.backlog.push(frame.clone());
        }
    }
}
