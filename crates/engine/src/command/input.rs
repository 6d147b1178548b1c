//! One of a command's inputs.

use std::os::fd::{AsRawFd, OwnedFd};
use std::task::{Context, Poll, ready};

use nix::sys::socket::{Shutdown, shutdown};
use spawnkeep_protocol::session::Event;
use spawnkeep_sys::Errno;
use spawnkeep_tree::os_failure;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::backlog::Backlog;

/// Answers each write with one `Written`. The host bounds how many are outstanding.
pub struct Input {
    pub fd: u8,
    sink: Option<AsyncFd<OwnedFd>>,
    backlog: Backlog,
    ending: bool,
}

impl Input {
    pub fn new(fd: u8, sink: OwnedFd) -> nix::Result<Self> {
        Ok(Self {
            fd,
            sink: Some(spawnkeep_sys::fd::watch(sink, Interest::WRITABLE)?),
            backlog: Backlog::default(),
            ending: false,
        })
    }

    pub fn write(&mut self, bytes: Vec<u8>, events: &mut Vec<Event>) {
        self.backlog.push(bytes);
        if self.sink.is_none() {
            self.break_off(events);
        }
    }

    /// Closes it, once the backlog has been written.
    pub fn end(&mut self) {
        self.ending = true;
        if let Some(sink) = self.sink.take_if(|_| self.backlog.is_empty()) {
            // For a socket that is also an output, closing one copy is not enough.
            let _ = shutdown(sink.as_raw_fd(), Shutdown::Write);
        }
    }

    /// Closes it, and fails the writes that wait.
    pub fn break_off(&mut self, events: &mut Vec<Event>) {
        self.sink = None;
        let failure = || Some(os_failure(Errno::EPIPE, "the command has exited or closed its input"));
        let waiting = std::mem::take(&mut self.backlog).len();
        events.extend((0..waiting).map(|_| Event::Written { fd: self.fd, failure: failure() }));
    }

    pub fn poll(&mut self, cx: &mut Context<'_>, events: &mut Vec<Event>) -> Poll<()> {
        let Some(sink) = &self.sink else { return Poll::Pending };
        let before = self.backlog.len();
        let result = ready!(self.backlog.poll_write(cx, sink));
        events.extend((self.backlog.len()..before).map(|_| Event::Written { fd: self.fd, failure: None }));
        if result.is_err() {
            self.break_off(events);
        } else if self.ending {
            self.end();
        }
        Poll::Ready(())
    }
}
