//! A pipe in memory.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use spawnkeep_protocol::Failure;

use crate::{Chunk, ReadLimits, Reader, Writer};

/// The test's view of a pipe. The code under test has its [`reader`](Self::reader) or [`writer`](Self::writer).
#[derive(Clone, Default)]
pub struct FakePipe(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    bytes: VecDeque<u8>,
    /// What a reader gets after the bytes, and a writer at once.
    end: Option<Result<(), Failure>>,
    /// Whether only `try_read` sees the contents.
    unnoticed: bool,
    dropped: bool,
    holds_up_exit: bool,
    waker: Option<Waker>,
}

impl FakePipe {
    /// How much a writer can put in before it has to wait.
    pub const CAPACITY: usize = 64 << 10;

    /// The reading end.
    pub fn reader(&self) -> Box<dyn Reader> {
        Box::new(End(self.clone()))
    }

    /// The writing end.
    pub fn writer(&self) -> Box<dyn Writer> {
        Box::new(End(self.clone()))
    }

    /// Adds bytes for the reader.
    pub fn write(&self, bytes: &[u8]) {
        self.change(|state| state.bytes.extend(bytes));
    }

    /// Adds bytes that the runtime has not noticed yet, as when the host has just been continued.
    pub fn write_unnoticed(&self, bytes: &[u8]) {
        let mut state = self.0.lock();
        state.bytes.extend(bytes);
        state.unnoticed = true;
    }

    /// Makes it like a terminal on macOS.
    pub fn hold_up_exit(&self) {
        self.0.lock().holds_up_exit = true;
    }

    /// Closes the test's end, cleanly or with an error.
    pub fn end(&self, end: Result<(), Failure>) {
        self.change(|state| _ = state.end.get_or_insert(end));
    }

    /// Takes what the writer has written.
    pub fn take(&self) -> Vec<u8> {
        self.change(|state| state.bytes.drain(..).collect())
    }

    /// Whether the other end has been dropped.
    pub fn is_closed(&self) -> bool {
        self.0.lock().dropped
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.lock();
        state.unnoticed = false;
        if let Some(waker) = state.waker.take() {
            waker.wake();
        }
        change(&mut state)
    }
}

struct End(FakePipe);

impl Reader for End {
    fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<u8>,
        limits: ReadLimits,
    ) -> Poll<Result<Chunk, Failure>> {
        let mut state = self.0.0.lock();
        state.waker = Some(cx.waker().clone());
        let unnoticed = state.unnoticed;
        drop(state);
        if unnoticed { Poll::Pending } else { self.try_read(buffer, limits) }
    }

    fn try_read(&mut self, buffer: &mut Vec<u8>, limits: ReadLimits) -> Poll<Result<Chunk, Failure>> {
        let mut state = self.0.0.lock();
        state.unnoticed = false;
        let count = state.bytes.len().min(limits.bytes);
        buffer.extend(state.bytes.drain(..count));
        match state.end.clone() {
            _ if count > 0 => Poll::Ready(Ok(Chunk::Bytes)),
            Some(end) => Poll::Ready(end.map(|()| Chunk::End)),
            None => Poll::Pending,
        }
    }

    fn holds_up_exit(&self) -> bool {
        self.0.0.lock().holds_up_exit
    }
}

impl Writer for End {
    fn poll_write(&mut self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<Result<usize, Failure>> {
        let mut state = self.0.0.lock();
        if let Some(end) = state.end.clone() {
            return Poll::Ready(end.and(Err(Failure::system("EPIPE", "the pipe is closed"))));
        }
        let before = state.bytes.len();
        if before >= FakePipe::CAPACITY {
            state.waker = Some(cx.waker().clone());
            return Poll::Pending;
        }
        state.bytes.extend(slices.iter().flat_map(|slice| slice.iter()).take(FakePipe::CAPACITY - before));
        Poll::Ready(Ok(state.bytes.len() - before))
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.0.0.lock().dropped = true;
    }
}
