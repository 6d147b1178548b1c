//! A faster way to read a busy pipe.
//!
//! The kernel holds a pipe's lock while it copies, so a writer and a reader take turns. Here the
//! pipe is enlarged, and its pages are first moved, uncopied, to a pipe that no writer uses.

use std::cell::RefCell;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Weak};

use spawnkeep_sys::fd;

const PIPE_BYTES: usize = 1 << 20;

/// The kernel allows each user 64 MiB of pipes, and beyond that makes all of their new pipes tiny.
const MAX_BOOSTED: usize = 16;

thread_local! {
    static SHARED: RefCell<Weak<Boost>> = const { RefCell::new(Weak::new()) };
}

/// The second pipe. It is empty between reads, so all busy pipes share it, and it closes with the last.
pub struct Boost {
    reader: OwnedFd,
    writer: OwnedFd,
}

impl Boost {
    /// Enlarges `pipe`, unless it is no pipe or too many already are.
    pub fn apply(pipe: impl AsFd) -> Option<Arc<Self>> {
        SHARED.with_borrow_mut(|shared| {
            if shared.strong_count() >= MAX_BOOSTED {
                return None;
            }
            fd::resize_pipe(pipe, PIPE_BYTES).ok()?;
            shared.upgrade().or_else(|| {
                let (reader, writer) = fd::pipe().ok()?;
                fd::resize_pipe(&reader, PIPE_BYTES).ok()?;
                let boost = Arc::new(Self { reader, writer });
                *shared = Arc::downgrade(&boost);
                Some(boost)
            })
        })
    }

    /// Like [`fd::read_into`]. `buffer` must have room for `limit` bytes.
    pub fn read(&self, pipe: impl AsFd, buffer: &mut Vec<u8>, limit: usize) -> nix::Result<usize> {
        match fd::move_between_pipes(pipe, &self.writer, limit)? {
            0 => Ok(0),
            count => fd::read_into(&self.reader, buffer, count),
        }
    }
}
