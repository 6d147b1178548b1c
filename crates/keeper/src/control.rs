//! The socket to the engine, and the one place where the helper processes sleep.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use spawnkeep_protocol::keeper::{Inbox, Report, encode};
use spawnkeep_sys::{process, socket};

/// The receiving side of a socket to the engine.
pub struct Control {
    /// It blocks.
    pub socket: UnixStream,
    /// The messages that have arrived.
    pub inbox: Inbox,
    /// Descriptors that have arrived, for their messages to claim in order.
    pub fds: VecDeque<OwnedFd>,
    /// False from EOF on.
    pub open: bool,
}

impl Control {
    /// Takes a socket over.
    pub fn new(socket: OwnedFd) -> Self {
        Self { socket: socket.into(), inbox: Inbox::default(), fds: VecDeque::new(), open: true }
    }

    /// The descriptor to wait on, until EOF.
    pub fn source(&self) -> Option<BorrowedFd<'_>> {
        self.open.then(|| self.socket.as_fd())
    }

    /// Reads once, from a socket that is ready.
    pub fn fill(&mut self) {
        let mut buffer = [0; 16 << 10];
        match socket::receive(&self.socket, &mut buffer, &mut self.fds) {
            Ok(0) | Err(_) => self.open = false,
            Ok(count) => self.inbox.push(&buffer[..count]),
        }
    }
}

/// Sends reports in one write, so that the engine wakes once and a kill cannot cut one in half.
pub fn report(mut socket: &UnixStream, reports: &[Report]) {
    let mut bytes = Vec::new();
    for report in reports {
        encode(report, &mut bytes);
    }
    // A failure means that the engine has gone, which the next read shows.
    let _ = io::Write::write_all(&mut socket, &bytes);
}

/// A reading of the monotonic clock, as a deadline for [`wait`].
pub fn instant_of(time: Duration) -> Instant {
    let remaining = time.saturating_sub(process::monotonic_time());
    Instant::now() + remaining
}

/// Sleeps until one of `sources` is readable or `deadline` passes, and says which are readable.
pub fn wait(sources: &[Option<BorrowedFd<'_>>], deadline: Option<Instant>) -> Vec<bool> {
    let mut fds: Vec<_> = sources.iter().flatten().map(|&fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
    let timeout = deadline.map_or(PollTimeout::NONE, |deadline| {
        let ms = deadline.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000);
        PollTimeout::try_from(ms).unwrap_or(PollTimeout::MAX)
    });
    // After an interruption nothing is ready, and the caller comes back.
    let _ = poll(&mut fds, timeout);
    let mut ready = fds.iter().map(|fd| fd.any().unwrap_or(true));
    sources.iter().map(|source| source.is_some() && ready.next() == Some(true)).collect()
}
