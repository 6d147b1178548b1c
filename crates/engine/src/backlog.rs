//! Bytes that wait for a non-blocking descriptor to take them.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::os::fd::OwnedFd;
use std::task::{Context, Poll, ready};

use spawnkeep_sys::{Errno, errno_of};
use tokio::io::unix::AsyncFd;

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

    pub fn has_sent(&self, ticket: u64) -> bool {
        self.departed >= ticket
    }

    pub fn len(&self) -> usize {
        self.chunks.len()
    }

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
    pub fn poll_write(&mut self, cx: &mut Context<'_>, fd: &AsyncFd<OwnedFd>) -> Poll<nix::Result<usize>> {
        while !self.is_empty() {
            let mut readiness = ready!(fd.poll_write_ready(cx)).map_err(|error| errno_of(&error))?;
            let mut slices: Vec<IoSlice<'_>> =
                self.chunks.iter().take(64).map(|chunk| IoSlice::new(chunk)).collect();
            slices[0].advance(self.written);
            match nix::sys::uio::writev(fd, &slices) {
                // A terminal without a slave is full and hung up at once, and stays so.
                Err(Errno::EAGAIN) if readiness.ready().is_write_closed() => {
                    return Poll::Ready(Err(Errno::EPIPE));
                }
                Err(Errno::EAGAIN | Errno::EINTR) => readiness.clear_ready(),
                result => return Poll::Ready(result.inspect(|&count| self.advance(count))),
            }
        }
        Poll::Pending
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

/// Reads once into the spare capacity of `buffer`. Zero means EOF.
pub fn poll_read(
    cx: &mut Context<'_>,
    fd: &AsyncFd<OwnedFd>,
    buffer: &mut Vec<u8>,
) -> Poll<nix::Result<usize>> {
    poll_read_with(cx, fd, || spawnkeep_sys::fd::read_into(fd, buffer, usize::MAX))
}

/// Calls `read` when `fd` is readable, until that gives something other than `EAGAIN`.
pub fn poll_read_with(
    cx: &mut Context<'_>,
    fd: &AsyncFd<OwnedFd>,
    mut read: impl FnMut() -> nix::Result<usize>,
) -> Poll<nix::Result<usize>> {
    loop {
        let mut readiness = ready!(fd.poll_read_ready(cx)).map_err(|error| errno_of(&error))?;
        match read() {
            // tokio never forgets a hang-up, so going round again would spin. It happens when a
            // terminal's last slave closes and is reopened.
            Err(Errno::EAGAIN) if readiness.ready().is_read_closed() => return Poll::Ready(Ok(0)),
            Err(Errno::EAGAIN | Errno::EINTR) => readiness.clear_ready(),
            result => return Poll::Ready(result),
        }
    }
}
