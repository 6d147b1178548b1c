//! One of a command's outputs.

use std::cell::Cell;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::task::{Context, Poll};

use spawnkeep_protocol::session::{EXIT_CREDIT, Event};
use spawnkeep_sys::{Errno, fd};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::boost::Boost;
use crate::backlog;
use crate::collector::Shared;
use crate::spill::Spill;

/// The most that one read takes, and that one `Output` event holds.
const CHUNK_BYTES: usize = 256 << 10;

/// A pipe is boosted once it has carried this much.
const BUSY_BYTES: u64 = 256 << 10;

thread_local! {
    /// The buffer that every output reads into.
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Reads a pipe for the host, for a collector, for both, or once it has ended for nobody.
pub struct Output {
    pub fd: u8,
    source: Option<AsyncFd<OwnedFd>>,
    boost: Option<Arc<Boost>>,
    offset: u64,
    /// Whether bytes go to the host, which makes them subject to `credit`.
    forwarding: bool,
    credit: u64,
    collector: Option<Shared>,
    spill: Option<Spill>,
    ended: bool,
}

impl Output {
    pub fn new(fd: u8, source: OwnedFd, credit: u32) -> nix::Result<Self> {
        let source = Some(fd::watch(source, Interest::READABLE)?);
        Ok(Self {
            fd,
            source,
            boost: None,
            offset: 0,
            forwarding: true,
            credit: credit.into(),
            collector: None,
            spill: None,
            ended: false,
        })
    }

    pub fn collect(&mut self, collector: Shared, spill: Option<Spill>, tee: bool) {
        (self.collector, self.spill, self.forwarding) = (Some(collector), spill, tee);
    }

    pub fn is_collected(&self) -> bool {
        self.collector.is_some()
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Whether it is waiting for the host, rather than for the command.
    pub fn is_stalled(&self) -> bool {
        self.forwarding && self.credit == 0
    }

    pub fn grant(&mut self, bytes: u64) {
        self.credit = self.credit.saturating_add(bytes);
    }

    /// Starts or stops forwarding a collected stream. It starts with what is in memory.
    pub fn tee(&mut self, from: Option<u64>, events: &mut Vec<Event>) {
        let Some(collector) = &self.collector else { return };
        self.forwarding = from.is_some();
        let Some(from) = from else { return };
        let (start, bytes) = collector.lock().bytes_from(from.max(self.offset.saturating_sub(self.credit)));
        for (offset, chunk) in (start..).step_by(CHUNK_BYTES).zip(bytes.chunks(CHUNK_BYTES)) {
            self.credit -= chunk.len() as u64;
            events.push(Event::Output { fd: self.fd, offset, bytes: chunk.to_vec() });
        }
    }

    /// Reads once, and says how many bytes came.
    pub fn poll(&mut self, cx: &mut Context<'_>, events: &mut Vec<Event>) -> Poll<usize> {
        self.read(Some(cx), events)
    }

    /// Reads what is in the pipe now, as far as the credit goes.
    pub fn drain(&mut self, events: &mut Vec<Event>) {
        // A leftover may write as fast as this reads.
        let limit = self.offset + EXIT_CREDIT;
        while self.offset < limit && self.read(None, events).is_ready() {}
    }

    /// Without `cx`, it asks the kernel rather than the reactor, which may not have heard yet.
    fn read(&mut self, cx: Option<&mut Context<'_>>, events: &mut Vec<Event>) -> Poll<usize> {
        let Some(source) = self.source.as_ref().filter(|_| !self.is_stalled()) else { return Poll::Pending };
        let limit = if self.forwarding { self.credit.min(CHUNK_BYTES as u64) as usize } else { CHUNK_BYTES };
        let mut buffer = BUFFER.take();
        buffer.clear();
        buffer.reserve_exact(CHUNK_BYTES);
        let mut read = || match &self.boost {
            Some(boost) => boost.read(source, &mut buffer, limit),
            None => fd::read_into(source, &mut buffer, limit),
        };
        let result = match cx {
            Some(cx) => backlog::poll_read_with(cx, source, read),
            None => {
                Some(read()).filter(|result| *result != Err(Errno::EAGAIN)).map_or(Poll::Pending, Poll::Ready)
            }
        };
        // An error is an end too: a terminal gives EIO after its last byte.
        let count = result.map(|result| result.unwrap_or(0));
        match count {
            Poll::Pending => {}
            Poll::Ready(0) => self.close(events),
            Poll::Ready(count) => {
                if (self.offset..self.offset + count as u64).contains(&BUSY_BYTES) {
                    self.boost = Boost::apply(source);
                }
                self.deliver(&mut buffer, events);
            }
        }
        BUFFER.set(buffer);
        count
    }

    fn deliver(&mut self, buffer: &mut Vec<u8>, events: &mut Vec<Event>) {
        let offset = self.offset;
        self.offset += buffer.len() as u64;
        if let Some(spill) = &mut self.spill {
            spill.write(buffer);
        }
        if let Some(collector) = &self.collector {
            let mut collector = collector.lock();
            collector.push(buffer);
            events.extend(collector.take_watch().then_some(Event::Grew { fd: self.fd }));
        }
        if self.forwarding {
            self.credit -= buffer.len() as u64;
            // A buffer that is mostly full is given away, which saves a copy.
            let bytes = if buffer.len() > CHUNK_BYTES / 2 { std::mem::take(buffer) } else { buffer.clone() };
            events.push(Event::Output { fd: self.fd, offset, bytes });
        }
    }

    /// Ends the stream, but goes on reading, so that writers neither block nor get `EPIPE`.
    pub fn discard(&mut self, events: &mut Vec<Event>) {
        if !self.ended {
            self.end();
            events.push(Event::OutputEnded { fd: self.fd });
        }
    }

    /// Ends the stream, and closes the pipe.
    pub fn close(&mut self, events: &mut Vec<Event>) {
        (self.source, self.boost) = (None, None);
        self.discard(events);
    }

    fn end(&mut self) {
        (self.ended, self.forwarding, self.spill) = (true, false, None);
        if let Some(collector) = self.collector.take() {
            collector.lock().end();
        }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.end();
    }
}
