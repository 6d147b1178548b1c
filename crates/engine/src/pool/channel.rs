//! The engine's end of a socket to a keeper or a nursery.

use std::collections::VecDeque;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::task::{Context, Poll};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{Shutdown, shutdown};
use parking_lot::Mutex;
use spawnkeep_sys::{Errno, socket};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::backlog;

/// Any thread may send, and none ever waits to.
pub struct Channel {
    /// Not watched for writing, which would wake the engine whenever the other side reads.
    socket: AsyncFd<OwnedFd>,
    /// Messages that did not fit in the socket, with their descriptors.
    unsent: Mutex<VecDeque<(Vec<u8>, Vec<OwnedFd>)>>,
}

impl Channel {
    /// A channel, and the other side's socket.
    pub fn pair() -> nix::Result<(Arc<Self>, OwnedFd)> {
        let (ours, theirs) = socket::pair()?;
        let socket = spawnkeep_sys::fd::watch(ours, Interest::READABLE)?;
        Ok((Arc::new(Self { socket, unsent: Mutex::default() }), theirs))
    }

    /// Sends an encoded message. On return it is in the socket, unless that is full.
    pub fn send(self: &Arc<Self>, message: Vec<u8>, fds: Vec<OwnedFd>) -> nix::Result<()> {
        let mut unsent = self.unsent.lock();
        unsent.push_back((message, fds));
        if unsent.len() == 1 && !self.flush(&mut unsent)? {
            let channel = self.clone();
            tokio::task::spawn_blocking(move || channel.flush_when_ready());
        }
        Ok(())
    }

    /// Sends what fits, and says whether that was everything.
    fn flush(&self, unsent: &mut VecDeque<(Vec<u8>, Vec<OwnedFd>)>) -> nix::Result<bool> {
        while let Some((message, fds)) = unsent.front_mut() {
            match socket::send(&self.socket, message, fds) {
                Ok(count) if count == message.len() => _ = unsent.pop_front(),
                Ok(count) => {
                    message.drain(..count);
                    fds.clear();
                }
                Err(Errno::EAGAIN) => return Ok(false),
                Err(errno) => {
                    // Nothing may follow a lost message, and EOF makes the other side clean up.
                    unsent.clear();
                    self.hang_up();
                    return Err(errno);
                }
            }
        }
        Ok(true)
    }

    fn flush_when_ready(&self) {
        loop {
            let _ = poll(&mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE);
            if self.flush(&mut self.unsent.lock()) != Ok(false) {
                return;
            }
        }
    }

    /// Gives the other side EOF. Reports can still be read.
    pub fn hang_up(&self) {
        let _ = shutdown(std::os::fd::AsRawFd::as_raw_fd(&self.socket), Shutdown::Write);
    }

    /// Whether the other side has closed its end.
    pub fn has_hung_up(&self) -> bool {
        let mut fds = [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
        poll(&mut fds, PollTimeout::ZERO).is_ok()
            && fds[0].revents().is_none_or(|seen| seen.contains(PollFlags::POLLHUP))
    }

    /// The next bytes from the other side. None at all means that it has gone.
    pub fn poll_receive(&self, cx: &mut Context<'_>) -> Poll<Vec<u8>> {
        let mut bytes = Vec::with_capacity(1000);
        backlog::poll_read(cx, &self.socket, &mut bytes).map(|_| bytes)
    }
}
