//! How many bytes may be on their way: enough to keep the link busy, and too few to queue for long.
//!
//! Four times in each window a mark is sent, which the other side confirms. The bytes that were ahead
//! of a mark, and the time that it took, give the link's speed. The window is what the link carries in
//! its quickest round trip and the tolerated delay.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

const SMALLEST: u64 = 64 << 10;
const FIRST: u64 = 256 << 10;
const LARGEST: u64 = 16 << 20;

/// How long a message may have to wait behind the bytes that are on their way.
const TOLERATED_DELAY: Duration = Duration::from_millis(100);

pub struct Window {
    size: u64,
    /// Running totals of the bytes that have been sent, that a mark has followed, and that are confirmed.
    sent: u64,
    marked: u64,
    confirmed: u64,
    /// The marks that are not yet confirmed.
    marks: VecDeque<Mark>,
    quickest: Duration,
}

struct Mark {
    total: u64,
    /// How many unconfirmed bytes were ahead of it.
    ahead: u64,
    sent_at: Instant,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            size: FIRST,
            sent: 0,
            marked: 0,
            confirmed: 0,
            marks: VecDeque::new(),
            quickest: Duration::MAX,
        }
    }
}

impl Window {
    pub fn has_room(&self) -> bool {
        self.sent - self.confirmed < self.size
    }

    /// Whether a few bytes may be sent although the window is full.
    pub fn has_headroom(&self) -> bool {
        self.sent - self.confirmed < 2 * self.size + FIRST
    }

    /// The most that one command should send before another has its turn.
    pub fn turn_bytes(&self) -> usize {
        (self.size / 4) as usize
    }

    pub fn note_sent(&mut self, bytes: usize) {
        self.sent += bytes as u64;
    }

    /// The total to send in a mark now, if a quarter of the window has been sent since the last one.
    pub fn take_mark(&mut self) -> Option<u64> {
        (self.sent - self.marked >= self.size / 4).then(|| {
            self.marked = self.sent;
            let mark = Mark { total: self.sent, ahead: self.sent - self.confirmed, sent_at: Instant::now() };
            self.marks.push_back(mark);
            self.sent
        })
    }

    /// Takes the other side's word that `total` bytes have arrived.
    pub fn confirm(&mut self, total: u64) {
        self.confirmed = total.clamp(self.confirmed, self.marked);
        let count = self.marks.partition_point(|mark| mark.total <= self.confirmed);
        let Some(mark) = self.marks.drain(..count).next_back() else { return };
        let round_trip = mark.sent_at.elapsed();
        self.quickest = self.quickest.min(round_trip);
        // A burst can pass quicker than the link can keep up, so the window at most doubles.
        let share = (self.quickest + TOLERATED_DELAY).div_duration_f64(round_trip).min(2.0);
        let fitting = ((mark.ahead as f64 * share) as u64).clamp(SMALLEST, LARGEST);
        // A mark that was in good time may have had little ahead of it only because there was little to send.
        self.size = if share < 1.0 { self.size.min(fitting) } else { self.size.max(fitting) };
    }

    /// Says that the link has been interrupted, so the marks on their way say nothing of its speed.
    pub fn forget_timings(&mut self) {
        self.marks.clear();
    }
}
