//! A faster way to read a busy pipe.
//!
//! The kernel holds a pipe's lock while it copies, so a writer and a reader take turns. Here the
//! pipe is enlarged, and its pages are first moved, uncopied, to a second pipe that no writer uses.
//! They can wait there as a [`Parcel`], until the host copies them straight to where it wants them.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use spawnkeep_sys::{Errno, fd};

/// The size of both pipes.
pub const PIPE_BYTES: usize = 1 << 20;

/// The kernel allows each user 64 MiB of pipes, and beyond that makes all of their new pipes tiny.
const MAX_BOOSTED: usize = 8;

static BOOSTED: AtomicUsize = AtomicUsize::new(0);

/// The second pipe.
pub struct Boost {
    reader: OwnedFd,
    writer: OwnedFd,
}

impl Boost {
    /// Enlarges `pipe`, unless it is no pipe or too many already are.
    pub fn apply(pipe: impl AsFd) -> Option<Arc<Self>> {
        if BOOSTED.load(Ordering::Relaxed) >= MAX_BOOSTED {
            return None;
        }
        fd::resize_pipe(pipe, PIPE_BYTES).ok()?;
        let (reader, writer) = fd::pipe().ok()?;
        fd::resize_pipe(&reader, PIPE_BYTES).ok()?;
        BOOSTED.fetch_add(1, Ordering::Relaxed);
        Some(Arc::new(Self { reader, writer }))
    }

    /// Like [`fd::read_into`]. `buffer` must have room for `limit` bytes, and no parcel may be waiting.
    pub fn read(&self, pipe: impl AsFd, buffer: &mut Vec<u8>, limit: usize) -> nix::Result<usize> {
        match fd::move_between_pipes(pipe, &self.writer, limit)? {
            0 => Ok(0),
            count => fd::read_into(&self.reader, buffer, count),
        }
    }

    /// Takes up to `limit` bytes from `pipe`, if it has any and there is room for them.
    pub fn pack(self: &Arc<Self>, pipe: impl AsFd, limit: usize) -> Option<Parcel> {
        let length = fd::move_between_pipes(pipe, &self.writer, limit).ok().filter(|&length| length > 0)?;
        Some(Parcel { boost: self.clone(), length })
    }
}

impl Drop for Boost {
    fn drop(&mut self) {
        BOOSTED.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Bytes of an output that are still in the kernel. An output's parcels must be unpacked in order.
pub struct Parcel {
    boost: Arc<Boost>,
    length: usize,
}

impl Parcel {
    /// How many bytes it holds.
    pub fn length(&self) -> usize {
        self.length
    }

    /// Fills `buffer`, which has that length.
    pub fn unpack(self, buffer: &mut [MaybeUninit<u8>]) -> nix::Result<()> {
        let count = fd::read_uninit(&self.boost.reader, buffer)?;
        if count == self.length { Ok(()) } else { Err(Errno::EIO) }
    }
}
