//! Pipes, sockets and terminals, as readers and writers.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use nix::sys::socket::{Shutdown, shutdown};
use spawnkeep_protocol::Failure;
use spawnkeep_sys::{Errno, errno_of, fd, os_failure};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::time::{Sleep, sleep};

use super::enlarged_pipe::EnlargedPipe;
use crate::{Chunk, Duplex, ReadLimits, Reader, SplicedBytes, Writer};

/// A pipe asks to be enlarged each time that it has carried this much more.
const BUSY_BYTES: usize = 256 << 10;

/// Only a few pipes can be enlarged, so one that has been silent for this long shrinks again.
const QUIET: Duration = Duration::from_millis(250);

/// What is behind a descriptor. Each kind has its own way of saying that the other end has closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A pipe made for one command.
    Pipe,
    /// A socket, or any other stream.
    Socket,
    /// The master side of a pseudo-terminal.
    Terminal,
}

/// Reads and writes a copy of one end of a [`socket_pair`](super::socket_pair).
pub fn open_stream(fd: i32) -> Result<Duplex, Failure> {
    duplex(fd, fd)
}

/// This process's stdin and stdout.
pub fn standard_streams() -> Result<Duplex, Failure> {
    duplex(0, 1)
}

fn duplex(input: i32, output: i32) -> Result<Duplex, Failure> {
    let open = || -> io::Result<Duplex> {
        Ok((
            reader(fd::duplicate_raw(input)?, Kind::Socket)?,
            writer(fd::duplicate_raw(output)?, Kind::Socket)?,
        ))
    };
    open().map_err(|error| os_failure(error, "cannot open a link"))
}

pub fn reader(source: OwnedFd, kind: Kind) -> io::Result<Box<dyn Reader>> {
    let state = Reading { kind, total: 0, enlarged: None };
    Ok(Box::new(FdReader { source: fd::watch(source, Interest::READABLE)?, state, quiet: None }))
}

pub fn writer(sink: OwnedFd, kind: Kind) -> io::Result<Box<dyn Writer>> {
    Ok(Box::new(FdWriter { sink: fd::watch(sink, Interest::WRITABLE)?, kind }))
}

/// Calls `read` whenever `fd` is readable, until it no longer fails with `EAGAIN`. `None` means that
/// the other end has hung up.
pub fn poll_read_with<T>(
    cx: &mut Context<'_>,
    fd: &AsyncFd<OwnedFd>,
    mut read: impl FnMut() -> io::Result<T>,
) -> Poll<io::Result<Option<T>>> {
    loop {
        let mut readiness = ready!(fd.poll_read_ready(cx))?;
        match read() {
            // tokio never forgets a hang-up, so going round again would spin. It happens when a
            // terminal's last slave closes and is reopened.
            Err(error) if would_block(&error) && readiness.ready().is_read_closed() => {
                return Poll::Ready(Ok(None));
            }
            Err(error) if would_block(&error) => readiness.clear_ready(),
            result => return Poll::Ready(result.map(Some)),
        }
    }
}

pub fn would_block(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::WouldBlock
}

struct FdReader {
    source: AsyncFd<OwnedFd>,
    state: Reading,
    /// When to look whether an enlarged pipe has been silent, and how many bytes it had carried before.
    quiet: Option<(Pin<Box<Sleep>>, usize)>,
}

impl FdReader {
    /// For a pipe that is empty now.
    fn shrink_if_unused(&mut self, cx: &mut Context<'_>) {
        while self.state.enlarged.is_some() {
            let (timer, total) = self.quiet.get_or_insert_with(|| (Box::pin(sleep(QUIET)), self.state.total));
            if timer.as_mut().poll(cx).is_pending() {
                return;
            }
            if *total == self.state.total && EnlargedPipe::shrink(&self.source) {
                self.state.enlarged = None;
            }
            self.quiet = None;
        }
    }
}

struct Reading {
    kind: Kind,
    total: usize,
    enlarged: Option<Arc<EnlargedPipe>>,
}

impl Reader for FdReader {
    fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<u8>,
        limits: ReadLimits,
    ) -> Poll<Result<Chunk, Failure>> {
        let poll = poll_read_with(cx, &self.source, || self.state.read(&self.source, buffer, limits));
        if poll.is_pending() {
            self.shrink_if_unused(cx);
        }
        poll.map(|result| result.map(|chunk| chunk.unwrap_or(Chunk::End)).map_err(read_failure))
    }

    fn try_read(&mut self, buffer: &mut Vec<u8>, limits: ReadLimits) -> Poll<Result<Chunk, Failure>> {
        match self.state.read(&self.source, buffer, limits) {
            Err(error) if would_block(&error) => Poll::Pending,
            result => Poll::Ready(result.map_err(read_failure)),
        }
    }

    fn holds_up_exit(&self) -> bool {
        cfg!(target_os = "macos") && self.state.kind == Kind::Terminal
    }
}

fn read_failure(error: io::Error) -> Failure {
    os_failure(error, "cannot read the output")
}

impl Reading {
    fn read(&mut self, source: impl AsFd, buffer: &mut Vec<u8>, limits: ReadLimits) -> io::Result<Chunk> {
        if let Some(chunk) = self.read_enlarged(&source, buffer, limits)? {
            return Ok(chunk);
        }
        let count = match self.read_plain(&source, buffer, limits.bytes)? {
            0 => return Ok(Chunk::End),
            count => count,
        };
        let before = self.total;
        self.total = before.wrapping_add(count);
        if self.kind == Kind::Pipe
            && self.enlarged.is_none()
            && before / BUSY_BYTES != self.total / BUSY_BYTES
        {
            self.enlarged = EnlargedPipe::new(source);
        }
        Ok(Chunk::Bytes)
    }

    /// `None` means that the pipe must be read in the plain way, which finds its end or its error too.
    fn read_enlarged(
        &mut self,
        source: impl AsFd,
        buffer: &mut Vec<u8>,
        limits: ReadLimits,
    ) -> io::Result<Option<Chunk>> {
        let wants_splice = limits.spliced_bytes > 0;
        // Bytes that wait in the second pipe have been handed out, and must not be read past.
        let Some(enlarged) =
            self.enlarged.as_ref().filter(|enlarged| wants_splice || !enlarged.has_waiting())
        else {
            return Ok(None);
        };
        let taken = enlarged.take(source, if wants_splice { limits.spliced_bytes } else { limits.bytes });
        if let Ok(Some(waiting)) = &taken {
            self.total = self.total.wrapping_add(waiting.length());
        }
        match taken {
            Ok(Some(waiting)) if wants_splice => Ok(Some(Chunk::Spliced(Box::new(waiting)))),
            Ok(Some(waiting)) => waiting.append_to(buffer).map(|()| Some(Chunk::Bytes)),
            Ok(None) => Ok(Some(Chunk::End)),
            // Either the first pipe is empty or the second is full, and the host may empty that one at
            // any moment. Only a plain read can tell whether the first has bytes.
            Err(error) if would_block(&error) => Ok(None),
            // A sandbox may refuse `splice`. No byte has moved, so nothing is lost, and from now on
            // the pipe is read like any other stream.
            Err(_) => {
                (self.enlarged, self.kind) = (None, Kind::Socket);
                Ok(None)
            }
        }
    }

    fn read_plain(&self, source: impl AsFd, buffer: &mut Vec<u8>, limit: usize) -> io::Result<usize> {
        loop {
            let result = fd::read_into(&source, buffer, limit);
            match (result.as_ref().map_err(errno_of), self.kind) {
                (Err(Errno::EINTR), _) => {}
                // A terminal gives EIO after its last byte. A socket gives ECONNRESET after its last
                // byte if the other end closed without reading all that it had been sent.
                (Err(Errno::EIO), Kind::Terminal) | (Err(Errno::ECONNRESET), Kind::Socket) => return Ok(0),
                _ => return result,
            }
        }
    }
}

struct FdWriter {
    sink: AsyncFd<OwnedFd>,
    kind: Kind,
}

impl Writer for FdWriter {
    fn poll_write(&mut self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<Result<usize, Failure>> {
        let closed = || os_failure(Errno::EPIPE, "the command has exited or closed its input");
        let failed = |error| os_failure(error, "cannot write the input");
        loop {
            let mut readiness = ready!(self.sink.poll_write_ready(cx)).map_err(failed)?;
            return Poll::Ready(match nix::sys::uio::writev(&self.sink, slices) {
                Ok(count) => Ok(count),
                Err(Errno::EINTR) => continue,
                // A terminal without a slave is full and hung up at once, and stays so.
                Err(Errno::EAGAIN) if readiness.ready().is_write_closed() => Err(closed()),
                Err(Errno::EAGAIN) => {
                    readiness.clear_ready();
                    continue;
                }
                Err(Errno::EPIPE | Errno::ECONNRESET | Errno::ENOTCONN) => Err(closed()),
                Err(Errno::EIO) if self.kind == Kind::Terminal => Err(closed()),
                Err(errno) => Err(failed(errno.into())),
            });
        }
    }
}

impl Drop for FdWriter {
    fn drop(&mut self) {
        // The socket's reader holds another copy of it, so closing this one would give no EOF.
        if self.kind == Kind::Socket {
            let _ = shutdown(self.sink.as_raw_fd(), Shutdown::Write);
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    /// The host can claim every piece just after `splice` has found the second pipe full. Dropping
    /// the pieces unread makes that moment last.
    #[test]
    fn a_full_second_pipe_is_not_taken_for_an_empty_first() {
        let (source, sink) = fd::pipe().unwrap();
        let mut reading = Reading { kind: Kind::Pipe, total: 0, enlarged: EnlargedPipe::new(&source) };
        let limits = ReadLimits { bytes: 1, spliced_bytes: 1 };
        let mut buffer = Vec::new();
        let mut pieces = 0;
        while buffer.is_empty() {
            nix::unistd::write(&sink, b"x").unwrap();
            let chunk = reading.read(&source, &mut buffer, limits).expect("a byte is waiting");
            pieces += usize::from(matches!(chunk, Chunk::Spliced(_)));
        }
        assert!(pieces > 0);
        assert_eq!(buffer, b"x");
    }
}
