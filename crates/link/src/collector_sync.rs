//! Keeps the host's copy of a collector up to date, with only the bytes that it would keep.

use std::time::Duration;

use spawnkeep_engine::collector::Shared;
use spawnkeep_protocol::link::Down;
use spawnkeep_protocol::{Collect, Id};
use tokio::time::Instant;

use crate::scheduler::Scheduler;

const PIECE_BYTES: usize = 256 << 10;

/// After an update, the next waits this long for each byte, up to [`LONGEST_REST`]. So a trickle
/// arrives at once, and a flood costs the link about a megabyte a second.
const REST_PER_BYTE: Duration = Duration::from_micros(1);
const LONGEST_REST: Duration = Duration::from_secs(1);

pub struct CollectorSync {
    id: Id,
    pub fd: u8,
    collector: Shared,
    sent: u64,
    /// Whether each update starts a new head, which is what a job's poll wants. A stream that needs
    /// its first head to begin a spill file is never a job's, and keeps that head instead.
    moves_mark: bool,
    rested_at: Instant,
    pub stale: bool,
}

impl CollectorSync {
    pub fn new(id: Id, fd: u8, collector: Shared, sizes: &Collect) -> Self {
        collector.lock().watch();
        let moves_mark = sizes.spill.as_ref().is_none_or(|spill| spill.after_bytes <= sizes.max_bytes);
        Self { id, fd, collector, sent: 0, moves_mark, rested_at: Instant::now(), stale: false }
    }

    /// When the next update should go, if there is one. A slow link gets fewer updates, not a queue of them.
    pub fn due(&self, scheduler: &mut Scheduler<Down>) -> Option<Instant> {
        let is_own = |message: &mut Down| matches!(*message, Down::Collected { id, fd, .. } if (id, fd) == (self.id, self.fd));
        (self.stale && !scheduler.waiting().any(is_own)).then_some(self.rested_at)
    }

    /// Sends whatever is new.
    pub fn update(&mut self, scheduler: &mut Scheduler<Down>) {
        let mut collector = self.collector.lock();
        collector.watch();
        self.stale = false;
        let total = collector.total();
        if self.sent == total {
            return;
        }
        let [head, tail] = collector.pieces_from(std::mem::replace(&mut self.sent, total));
        if self.moves_mark {
            collector.move_mark(total);
        }
        let mut send = |offset, bytes: &[u8]| {
            let spill = collector.spill_path.clone();
            scheduler.push(Down::Collected {
                id: self.id,
                fd: self.fd,
                offset,
                bytes: bytes.to_vec(),
                spill,
            });
        };
        for (start, bytes) in [&head, &tail] {
            (*start..)
                .step_by(PIECE_BYTES)
                .zip(bytes.chunks(PIECE_BYTES))
                .for_each(|(offset, piece)| send(offset, piece));
        }
        if tail.1.is_empty() && head.0 + (head.1.len() as u64) < total {
            send(total, &[]);
        }
        self.rested_at =
            Instant::now() + LONGEST_REST.min(REST_PER_BYTE * (head.1.len() + tail.1.len()) as u32);
    }
}
