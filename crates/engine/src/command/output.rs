//! One of a command's outputs.

use std::cell::Cell;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::task::{Context, Poll};

use spawnkeep_protocol::Id;
use spawnkeep_protocol::session::{EXIT_CREDIT, Event};
use spawnkeep_sys::{Errno, fd};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::boost::{Boost, PIPE_BYTES, Parcel};
use crate::collector::Shared;
use crate::spill::Spill;
use crate::{ParcelSink, backlog};

/// The most that one `Output` event holds.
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
    parcels: Option<(Arc<dyn ParcelSink>, Id)>,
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
            parcels: None,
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

    /// Once the pipe is busy, its bytes go to `sink` as parcels of the command `id`.
    pub fn send_parcels(&mut self, sink: Arc<dyn ParcelSink>, id: Id) {
        self.parcels = Some((sink, id));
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
        let mut buffer = BUFFER.take();
        buffer.clear();
        let mut parcel = None;
        let mut read = || {
            parcel = self.pack(source);
            parcel.as_ref().map_or_else(|| self.fill(source, &mut buffer), |parcel| Ok(parcel.length()))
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
                match parcel {
                    Some(parcel) => self.deliver_parcel(parcel, events),
                    None => self.deliver(&mut buffer, events),
                }
            }
        }
        BUFFER.set(buffer);
        count
    }

    fn pack(&self, source: impl AsFd) -> Option<Parcel> {
        let boost = self.boost.as_ref().filter(|_| self.forwarding && self.parcels.is_some())?;
        boost.pack(source, self.credit.min(PIPE_BYTES as u64) as usize)
    }

    fn fill(&self, source: impl AsFd, buffer: &mut Vec<u8>) -> nix::Result<usize> {
        let limit = match &self.boost {
            _ if self.forwarding => self.credit.min(CHUNK_BYTES as u64) as usize,
            Some(_) => PIPE_BYTES,
            None => CHUNK_BYTES,
        };
        buffer.reserve_exact(limit.max(CHUNK_BYTES));
        if let Some(boost) = self.boost.as_ref().filter(|_| self.parcels.is_none()) {
            return boost.read(source, buffer, limit);
        }
        // A terminal gives 4 KiB at a time. In a flood, the host is spared an event for each.
        let mut result = fd::read_into(&source, buffer, limit);
        while self.offset > BUSY_BYTES && matches!(result, Ok(1..)) && buffer.len() < limit {
            result = fd::read_into(&source, buffer, limit - buffer.len());
        }
        // An error that came after some bytes comes again at the next read.
        if buffer.is_empty() { result } else { Ok(buffer.len()) }
    }

    fn deliver_parcel(&mut self, parcel: Parcel, events: &mut Vec<Event>) {
        let Some((sink, id)) = &self.parcels else { return };
        let offset = self.offset;
        self.offset += parcel.length() as u64;
        self.credit -= parcel.length() as u64;
        if !events.is_empty() {
            sink.emit(*id, std::mem::take(events));
        }
        sink.emit_parcel(*id, self.fd, offset, parcel);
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
            let bytes =
                if buffer.len() > buffer.capacity() / 2 { std::mem::take(buffer) } else { buffer.clone() };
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
