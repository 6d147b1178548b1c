//! Bytes that wait for a stream to take them.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::task::{Context, Poll, ready};

use spawnkeep_platform::Writer;
use spawnkeep_protocol::Failure;

/// Chunks in order, of which the first may be partly written.
#[derive(Default)]
pub struct Backlog {
    chunks: VecDeque<Vec<u8>>,
    written: usize,
    /// How many chunks have left, ever.
    departed: u64,
}

impl Backlog {
    /// Queues a chunk, and returns a ticket for [`has_sent`](Self::has_sent).
    pub fn push(&mut self, chunk: Vec<u8>) -> u64 {
        self.chunks.push_back(chunk);
        self.departed + self.chunks.len() as u64
    }

    /// Whether the chunk with this ticket has left.
    pub fn has_sent(&self, ticket: u64) -> bool {
        self.departed >= ticket
    }

    /// How many chunks wait.
    pub fn len(&self) -> usize {
        self.chunks.len()
    }

    /// Whether nothing waits.
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// Drops every chunk that has not begun to leave.
    pub fn drop_unsent(&mut self) {
        let keep = usize::from(self.written > 0);
        self.departed += (self.chunks.len() - keep) as u64;
        self.chunks.truncate(keep);
    }

    /// Removes all the bytes, for a caller that delivers them some other way.
    pub fn take(&mut self) -> Vec<u8> {
        self.departed += self.chunks.len() as u64;
        let mut bytes = std::mem::take(&mut self.chunks).make_contiguous().concat();
        bytes.drain(..std::mem::take(&mut self.written));
        bytes
    }

    /// Writes once, and says how many bytes went. Pending for ever if there is nothing to write.
    pub fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        writer: &mut dyn Writer,
    ) -> Poll<Result<usize, Failure>> {
        let mut slices: Vec<IoSlice<'_>> =
            self.chunks.iter().take(64).map(|chunk| IoSlice::new(chunk)).collect();
        let Some(first) = slices.first_mut() else { return Poll::Pending };
        first.advance(self.written);
        let is_empty = slices.iter().all(|slice| slice.is_empty());
        let count = if is_empty { 0 } else { ready!(writer.poll_write(cx, &slices))? };
        self.advance(count);
        Poll::Ready(Ok(count))
    }

    fn advance(&mut self, count: usize) {
        self.written += count;
        while let Some(length) = self.chunks.front().map(Vec::len).filter(|&length| length <= self.written) {
            self.chunks.pop_front();
            self.written -= length;
            self.departed += 1;
        }
    }
}
