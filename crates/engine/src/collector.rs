//! The head and tail of a stream, in bounded memory.

mod excerpt;
#[cfg(test)]
mod tests;
mod utf8;

use std::collections::VecDeque;
use std::sync::Arc;

pub use excerpt::{Budget, Excerpt};
use parking_lot::Mutex;
use spawnkeep_protocol::{Collect, Spec};

/// A collector that a task fills while the host reads it.
pub type Shared = Arc<Mutex<Collector>>;

/// Keeps the last bytes of a stream, and the first bytes after a mark. Offsets are bytes of the
/// whole stream.
///
/// The mark is at 0 until a reader that consumes moves it: a job's poll, or the far side as it
/// updates the host's copy.
#[derive(Debug, Default)]
pub struct Collector {
    head_capacity: usize,
    tail_capacity: usize,
    mark: u64,
    head: Vec<u8>,
    /// The head that the stream had at 0, if [`keep_start`](Self::keep_start) has asked for it.
    start: Option<Vec<u8>>,
    tail: VecDeque<u8>,
    total: u64,
    ended: bool,
    watched: bool,
    /// A file that holds the whole stream so far.
    pub spill_path: Option<String>,
}

/// The result of [`Collector::read_from`].
#[derive(Debug, PartialEq, Eq)]
pub struct Read {
    /// Whole characters, with invalid bytes as U+FFFD.
    pub text: String,
    /// Where the next read should start.
    pub next_offset: u64,
    /// Whether bytes between the offset and the text are no longer in memory.
    pub lossy: bool,
}

/// Bytes of the stream, and the offset of the first.
pub type Piece = (u64, Vec<u8>);

impl Collector {
    /// An empty collector. Memory is taken as bytes arrive.
    pub fn new(head_capacity: usize, tail_capacity: usize) -> Self {
        Self { head_capacity, tail_capacity, ..Self::default() }
    }

    /// The length of the stream so far.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// Whether the stream has ended.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// The memory that it holds.
    pub fn footprint(&self) -> usize {
        self.head.capacity() + self.start.as_ref().map_or(0, Vec::capacity) + self.tail.capacity()
    }

    /// Adds the stream's next bytes.
    pub fn push(&mut self, bytes: &[u8]) {
        if self.head_end() == self.total {
            self.head.extend_from_slice(
                &bytes[..bytes.len().min(self.head_capacity.saturating_sub(self.head.len()))],
            );
        }
        if let Some(start) = self.start.as_mut().filter(|start| start.len() as u64 == self.total) {
            start
                .extend_from_slice(&bytes[..bytes.len().min(self.head_capacity.saturating_sub(start.len()))]);
        }
        let kept = &bytes[bytes.len().saturating_sub(self.tail_capacity)..];
        self.tail.drain(..(self.tail.len() + kept.len()).saturating_sub(self.tail_capacity));
        let needed = self.tail.len() + kept.len();
        if needed > self.tail.capacity() {
            self.tail.reserve_exact((needed * 2).min(self.tail_capacity) - self.tail.len());
        }
        self.tail.extend(kept);
        self.total += bytes.len() as u64;
    }

    /// Counts bytes that were dropped before they got here.
    pub fn skip(&mut self, count: u64) {
        if count > 0 {
            self.tail.clear();
            self.total += count;
        }
    }

    /// Ends the stream, so that an unfinished character is no longer held back.
    pub fn end(&mut self) {
        self.ended = true;
    }

    /// Gives back its memory, and keeps nothing from now on.
    pub fn free(&mut self) {
        let Self { total, ended, .. } = *self;
        *self = Self { mark: total, total, ended, spill_path: self.spill_path.take(), ..Self::default() };
    }

    /// Asks for one `Grew` event at the next change.
    pub fn watch(&mut self) {
        self.watched = true;
    }

    /// Whether a `Grew` event is owed for a change, in which case it is owed no longer.
    pub fn take_watch(&mut self) -> bool {
        std::mem::take(&mut self.watched)
    }

    /// The text from `offset` on; or, if some of that is no longer in memory, the tail.
    pub fn read_from(&self, offset: u64) -> Read {
        let (first, end) = (self.unbroken_from(), self.text_end());
        let lossy = offset < first;
        let start = self.next_boundary(offset.clamp(first, self.total)).min(end);
        Read { text: utf8::decode(self.copy(start, end)), next_offset: end, lossy }
    }

    /// The raw bytes from `offset` on; or, if some of them are no longer in memory, the tail.
    pub fn bytes_from(&self, offset: u64) -> Piece {
        let start = offset.clamp(self.unbroken_from(), self.total);
        (start, self.copy(start, self.total))
    }

    /// The raw bytes in `range`, if the stream is unbroken in memory from its start on.
    pub fn bytes_in(&self, range: std::ops::Range<u64>) -> Option<Vec<u8>> {
        (self.unbroken_from() <= range.start && range.end <= self.total)
            .then(|| self.copy(range.start, range.end))
    }

    /// The raw bytes since the mark, as a head and a tail with perhaps a gap between them.
    pub fn pieces(&self) -> [Piece; 2] {
        self.pieces_from(self.mark)
    }

    /// Like [`pieces`](Self::pieces), without the bytes before `offset`.
    pub fn pieces_from(&self, offset: u64) -> [Piece; 2] {
        let start = offset.max(self.mark);
        let head = self.head.get((start - self.mark) as usize..).unwrap_or_default();
        [(start, head.to_vec()), self.bytes_from(start.max(self.head_end()))]
    }

    /// All the raw bytes that are in memory, whatever the mark. The pieces are in order, and may overlap.
    pub fn all_pieces(&self) -> Vec<Piece> {
        let start = (0, self.start.clone().unwrap_or_default());
        if self.unbroken_from() <= self.mark {
            vec![start, self.bytes_from(0)]
        } else {
            [start].into_iter().chain(self.pieces()).collect()
        }
    }

    /// Moves the mark forward, to an offset from which the stream is unbroken.
    pub fn move_mark(&mut self, offset: u64) {
        (self.mark, self.head) = self.bytes_from(offset);
    }

    /// Keeps the start of the stream from now on, wherever the mark goes.
    pub fn keep_start(&mut self) {
        if self.start.is_none() && self.mark == 0 {
            self.start = Some(self.head.clone());
        }
    }

    /// A copy whose mark has never moved, if the start has been kept apart.
    fn rewound(&self) -> Option<Self> {
        let (head, (_, tail)) = (self.start.clone()?, self.bytes_from(0));
        let Self { head_capacity, total, ended, .. } = *self;
        Some(Self { head_capacity, head, tail: tail.into(), total, ended, ..Self::default() })
    }

    fn head_end(&self) -> u64 {
        self.mark + self.head.len() as u64
    }

    fn tail_start(&self) -> u64 {
        self.total - self.tail.len() as u64
    }

    /// The lowest offset from which every byte is in memory.
    fn unbroken_from(&self) -> u64 {
        if self.head_end() < self.tail_start() { self.tail_start() } else { self.mark.min(self.tail_start()) }
    }

    /// Where the text ends for now: before a character whose last bytes may still come.
    fn text_end(&self) -> u64 {
        let last = self.copy(self.total.saturating_sub(3).max(self.unbroken_from()), self.total);
        self.total - if self.ended { 0 } else { utf8::unfinished(&last) as u64 }
    }

    /// `offset`, or the end of the character that it splits.
    fn next_boundary(&self, offset: u64) -> u64 {
        let first = self.unbroken_from();
        let after = self.copy(offset, self.total.min(offset + 3));
        let before = self.copy(offset.saturating_sub(3).max(first), offset);
        offset + utf8::remainder(&before, first > 0 && offset < first + 3, &after) as u64
    }

    /// A range that lies in the head, or from [`unbroken_from`](Self::unbroken_from) on.
    fn copy(&self, start: u64, end: u64) -> Vec<u8> {
        let tail_start = self.tail_start();
        let mut bytes = Vec::with_capacity((end - start) as usize);
        if start < end.min(tail_start) {
            bytes
                .extend(&self.head[(start - self.mark) as usize..(end.min(tail_start) - self.mark) as usize]);
        }
        let (from, to) = (start.saturating_sub(tail_start) as usize, end.saturating_sub(tail_start) as usize);
        let (front, back) = self.tail.as_slices();
        bytes.extend(&front[from.min(front.len())..to.min(front.len())]);
        bytes.extend(&back[from.saturating_sub(front.len())..to.saturating_sub(front.len())]);
        bytes
    }
}

/// A new collector for each of the streams of `spec` that is collected.
pub fn for_spec(spec: &Spec) -> Vec<Option<Shared>> {
    let make = |keep: &Collect| Collector::new(keep.head_bytes as usize, keep.max_bytes as usize);
    spec.collected().map(|keep| Some(Arc::new(Mutex::new(make(keep?))))).collect()
}

/// Ends the collectors of a command that will never run.
pub fn end_all(collectors: &[Option<Shared>]) {
    collectors.iter().flatten().for_each(|collector| collector.lock().end());
}
