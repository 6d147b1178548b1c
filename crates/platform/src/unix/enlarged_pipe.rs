//! A faster way to read a busy pipe.
//!
//! The kernel holds a pipe's lock while it copies, so a writer and a reader take turns. Here the
//! pipe is enlarged, and its pages are first moved, uncopied, to a second pipe that no writer uses.
//! They can wait there as [`SplicedBytes`], until the host copies them straight to where it wants them.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use spawnkeep_protocol::Failure;
use spawnkeep_sys::{Errno, fd, os_failure};

use crate::SplicedBytes;

/// The size of both pipes.
const PIPE_BYTES: usize = 1 << 20;

/// The size of a new pipe.
const USUAL_PIPE_BYTES: usize = 64 << 10;

/// The kernel allows each user 64 MiB of pipes, and beyond that makes all of their new pipes tiny.
const MAX_ENLARGED: usize = 8;

static ENLARGED: AtomicUsize = AtomicUsize::new(0);

/// The second pipe of one that has been enlarged.
pub struct EnlargedPipe {
    reader: OwnedFd,
    writer: OwnedFd,
}

impl EnlargedPipe {
    /// Enlarges `pipe`, unless it is no pipe or too many already are.
    pub fn new(pipe: impl AsFd) -> Option<Arc<Self>> {
        if ENLARGED.load(Ordering::Relaxed) >= MAX_ENLARGED {
            return None;
        }
        fd::resize_pipe(pipe, PIPE_BYTES).ok()?;
        let (reader, writer) = fd::pipe().ok()?;
        fd::resize_pipe(&reader, PIPE_BYTES).ok()?;
        ENLARGED.fetch_add(1, Ordering::Relaxed);
        Some(Arc::new(Self { reader, writer }))
    }

    /// Gives `pipe` its usual size again, and says whether that worked. It does not while it holds more.
    pub fn shrink(pipe: impl AsFd) -> bool {
        fd::resize_pipe(pipe, USUAL_PIPE_BYTES).is_ok()
    }

    /// Takes up to `limit` bytes from `pipe`, which must then be claimed in order. `None` means EOF.
    pub fn take(self: &Arc<Self>, pipe: impl AsFd, limit: usize) -> io::Result<Option<Waiting>> {
        let length = fd::move_between_pipes(pipe, &self.writer, limit.min(PIPE_BYTES))?;
        Ok((length > 0).then(|| Waiting { enlarged: self.clone(), length }))
    }

    /// Whether bytes that were taken earlier have not been claimed yet.
    pub fn has_waiting(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1
    }
}

impl Drop for EnlargedPipe {
    fn drop(&mut self) {
        ENLARGED.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Bytes that wait in the second pipe.
pub struct Waiting {
    enlarged: Arc<EnlargedPipe>,
    length: usize,
}

impl Waiting {
    pub fn append_to(self, buffer: &mut Vec<u8>) -> io::Result<()> {
        self.expect_all(fd::read_into(&self.enlarged.reader, buffer, self.length)?)
    }

    fn expect_all(&self, count: usize) -> io::Result<()> {
        if count == self.length { Ok(()) } else { Err(Errno::EIO.into()) }
    }
}

impl SplicedBytes for Waiting {
    fn length(&self) -> usize {
        self.length
    }

    fn unpack(self: Box<Self>, buffer: &mut [MaybeUninit<u8>]) -> Result<(), Failure> {
        let result = fd::read_uninit(&self.enlarged.reader, buffer).and_then(|count| self.expect_all(count));
        result.map_err(|error| os_failure(error, "cannot read the command's output"))
    }
}
