//! The host's end of a socket to a keeper or a nursery.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use borsh::BorshSerialize;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{Shutdown, shutdown};
use parking_lot::Mutex;
use spawnkeep_protocol::keeper::encode;
use spawnkeep_sys::{Errno, errno_of, fd, socket};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::stream::{poll_read_with, would_block};

/// How long to wait before sending again, when the kernel is short of something.
const RETRY: Duration = Duration::from_millis(5);

/// Who is at the other end. Both take EOF to mean that the host has gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    /// If it cannot be sent orders, it gets EOF, so that its tree ends and does not run unchecked.
    Keeper,
    /// It gets EOF only when it is dismissed, because it then removes the spill directory.
    Nursery,
}

/// Descriptors to send with a message.
#[derive(Default)]
pub struct Attachment {
    pub fds: Vec<OwnedFd>,
    /// Keeps the host's copies open until [`Channel::note_answer`]. The kernel of macOS empties and
    /// closes a socket that only an undelivered message refers to.
    pub hold: bool,
}

/// Any thread may send, and none ever waits to.
pub struct Channel {
    /// Not watched for writing, which would wake the engine whenever the other side reads.
    socket: AsyncFd<OwnedFd>,
    peer: Peer,
    outbox: Mutex<Outbox>,
}

#[derive(Default)]
struct Outbox {
    /// What is left of the messages that have not gone yet.
    unsent: VecDeque<(Vec<u8>, Attachment)>,
    held: VecDeque<Vec<OwnedFd>>,
    hanging_up: bool,
    /// Set once a message has been lost, as nothing may follow it.
    broken: Option<Errno>,
}

impl Channel {
    /// A channel, and the other side's socket.
    pub fn pair(peer: Peer) -> io::Result<(Arc<Self>, OwnedFd)> {
        let (ours, theirs) = socket::pair()?;
        let socket = fd::watch(ours, Interest::READABLE)?;
        Ok((Arc::new(Self { socket, peer, outbox: Mutex::default() }), theirs))
    }

    /// Sends a message. On return it is in the socket, or will be as soon as there is room.
    pub fn send(
        self: &Arc<Self>,
        message: &impl BorshSerialize,
        attachment: Attachment,
    ) -> Result<(), Errno> {
        let mut bytes = Vec::new();
        encode(message, &mut bytes);
        let mut outbox = self.outbox.lock();
        outbox.broken.map_or(Ok(()), Err)?;
        outbox.unsent.push_back((bytes, attachment));
        if outbox.unsent.len() > 1 {
            return Ok(());
        }
        match self.flush(&mut outbox) {
            Ok(()) => Ok(()),
            // A message that still has its descriptors has not begun to leave. So it alone can fail,
            // and the channel stays usable. It starts something, and its caller can report that.
            Err(errno)
                if errno != Errno::EAGAIN
                    && outbox.unsent.iter().all(|(_, attachment)| !attachment.fds.is_empty()) =>
            {
                outbox.unsent.clear();
                Err(errno)
            }
            Err(errno) if is_temporary(errno) => {
                let channel = self.clone();
                tokio::task::spawn_blocking(move || channel.flush_when_ready());
                Ok(())
            }
            Err(errno) => {
                self.give_up(&mut outbox, errno);
                Err(errno)
            }
        }
    }

    fn flush(&self, outbox: &mut Outbox) -> Result<(), Errno> {
        while let Some((bytes, attachment)) = outbox.unsent.front_mut() {
            let count =
                socket::send(&self.socket, bytes, &attachment.fds).map_err(|error| errno_of(&error))?;
            let Attachment { fds, hold } = std::mem::take(attachment);
            outbox.held.extend(hold.then_some(fds));
            bytes.drain(..count);
            if bytes.is_empty() {
                outbox.unsent.pop_front();
            }
        }
        if outbox.hanging_up {
            self.shut_down();
        }
        Ok(())
    }

    fn flush_when_ready(&self) {
        loop {
            let _ = poll(&mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE);
            let mut outbox = self.outbox.lock();
            match self.flush(&mut outbox) {
                Ok(()) => return,
                Err(Errno::EAGAIN) => {}
                Err(errno) if is_temporary(errno) => {
                    drop(outbox);
                    std::thread::sleep(RETRY);
                }
                Err(errno) => return self.give_up(&mut outbox, errno),
            }
        }
    }

    fn give_up(&self, outbox: &mut Outbox, errno: Errno) {
        outbox.unsent.clear();
        outbox.broken = Some(errno);
        if self.peer == Peer::Keeper {
            self.shut_down();
        }
    }

    fn shut_down(&self) {
        let _ = shutdown(self.socket.as_raw_fd(), Shutdown::Write);
    }

    /// Says that the other side has taken this many of the messages whose descriptors are held.
    pub fn note_answer(&self, count: usize) {
        let held = &mut self.outbox.lock().held;
        held.drain(..count.min(held.len()));
    }

    /// Gives the other side EOF, after the messages that wait. Reports can still be read.
    pub fn hang_up(&self) {
        let mut outbox = self.outbox.lock();
        outbox.hanging_up = true;
        if outbox.unsent.is_empty() {
            self.shut_down();
        }
    }

    /// Whether the other side still has its end open, which also shows that it is alive.
    pub fn is_connected(&self) -> bool {
        let mut fds = [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
        poll(&mut fds, PollTimeout::ZERO).is_ok()
            && fds[0].revents().is_some_and(|seen| !seen.contains(PollFlags::POLLHUP))
    }

    /// Whether messages can still be sent.
    pub fn is_usable(&self) -> bool {
        self.outbox.lock().broken.is_none() && self.is_connected()
    }

    /// The next bytes from the other side. None at all means that it has gone. Without `cx`, this
    /// asks the kernel directly and arranges no wake-up.
    pub fn receive(&self, cx: Option<&mut Context<'_>>) -> Poll<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut read = || fd::read_into(&self.socket, &mut bytes, 4096);
        let is_pending = match cx {
            Some(cx) => poll_read_with(cx, &self.socket, read).is_pending(),
            None => read().is_err_and(|error| would_block(&error)),
        };
        if is_pending { Poll::Pending } else { Poll::Ready(bytes) }
    }
}

fn is_temporary(errno: Errno) -> bool {
    matches!(errno, Errno::EAGAIN | Errno::EINTR | Errno::ENOBUFS | Errno::ENOMEM | Errno::ETOOMANYREFS)
}
