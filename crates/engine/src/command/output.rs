//! One of a command's outputs.

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use spawnkeep_platform::{Chunk, ReadLimits, Reader, SplicedBytes};
use spawnkeep_protocol::engine::{EXIT_CREDIT, Event};
use spawnkeep_protocol::{Failure, Id};
use tokio::time::Instant;

use crate::SplicedSink;
use crate::collector::Shared;
use crate::renderer::{Renderer, Task};
use crate::spill::Spill;

/// The most that one `Output` event holds, and that is written to a spill file at once.
const CHUNK_BYTES: usize = 256 << 10;

/// The most that is read at once in a flood that is only collected.
const FLOOD_BYTES: usize = 1 << 20;

thread_local! {
    /// The buffer that every output reads into.
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// What to do with an output once all that was waiting in it has been read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AfterDrain {
    Continue,
    /// See [`Output::discard`].
    Discard,
    /// Closes it, unless the host's reader is what stopped the drain.
    Close,
}

/// Reads a pipe for the host, for a collector, for both, or once it has ended for nobody.
pub struct Output {
    pub fd: u8,
    pub renderer: Option<Box<Renderer>>,
    /// `None` once it is closed.
    reader: Option<Box<dyn Reader>>,
    spliced_sink: Option<(Arc<dyn SplicedSink>, Id)>,
    /// How many bytes have been passed on.
    offset: u64,
    /// Whether bytes go to the host, which makes them subject to `credit`.
    forwarding: bool,
    credit: u64,
    has_ending_credit: bool,
    collector: Option<Shared>,
    spill: Option<Spill>,
    /// A drain that is waiting for the disk, and the offset at which it stops at the latest.
    drain: Option<(AfterDrain, u64)>,
    /// Whether the host knows that it is not read to its own end, or that end has been reached.
    is_judged: bool,
    ended: bool,
}

impl Output {
    pub fn new(fd: u8, reader: Box<dyn Reader>, credit: u32, renderer: Option<Box<Renderer>>) -> Self {
        Self {
            fd,
            renderer,
            reader: Some(reader),
            spliced_sink: None,
            offset: 0,
            forwarding: true,
            credit: credit.into(),
            has_ending_credit: false,
            collector: None,
            spill: None,
            drain: None,
            is_judged: false,
            ended: false,
        }
    }

    pub fn collect(&mut self, collector: Shared, spill: Option<Spill>, tee: bool) {
        (self.collector, self.spill, self.forwarding) = (Some(collector), spill, tee);
    }

    /// Lets the reader splice bytes, which go to `sink` as output of the command `id`.
    pub fn splice_to(&mut self, sink: Arc<dyn SplicedSink>, id: Id) {
        self.spliced_sink = Some((sink, id));
    }

    pub fn is_collected(&self) -> bool {
        self.collector.is_some()
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    pub fn is_draining(&self) -> bool {
        self.drain.is_some()
    }

    /// Whether it is waiting for the host's reader, the renderer or the disk, rather than for the command.
    pub fn is_held_back(&self) -> bool {
        self.lacks_credit() || self.bytes_in_spill() > 0 || self.is_renderer_behind()
    }

    fn is_renderer_behind(&self) -> bool {
        self.renderer.as_ref().is_some_and(|renderer| renderer.is_behind())
    }

    fn lacks_credit(&self) -> bool {
        self.forwarding && self.credit < self.bytes_in_spill().max(1)
    }

    fn bytes_in_spill(&self) -> u64 {
        self.spill.as_ref().map_or(0, Spill::held_bytes) as u64
    }

    /// When the write that is under way counts as stalled.
    pub fn disk_deadline(&self) -> Option<Instant> {
        self.spill.as_ref()?.deadline()
    }

    pub fn give_up_stalled_spill(&mut self) {
        if let Some(spill) = &mut self.spill {
            spill.give_up_if_stalled();
        }
    }

    pub fn grant(&mut self, bytes: u64) {
        self.credit = self.credit.saturating_add(bytes);
    }

    /// Lets an output that would keep a terminated root from exiting be read further, once.
    pub fn grant_for_ending(&mut self) {
        if !self.has_ending_credit && self.reader.as_ref().is_some_and(|reader| reader.holds_up_exit()) {
            self.has_ending_credit = true;
            self.grant(EXIT_CREDIT);
        }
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

    /// Takes one step, and says how many bytes it passed on.
    pub fn poll(&mut self, cx: &mut Context<'_>, events: &mut Vec<Event>) -> Poll<usize> {
        let before = self.offset;
        if let Some(spill) = &mut self.spill {
            ready!(spill.poll_write(cx));
        }
        match self.drain {
            Some(_) => self.continue_drain(events),
            None if self.is_renderer_behind() => return Poll::Pending,
            None => ready!(self.step(Some(cx), events)),
        }
        Poll::Ready((self.offset - before) as usize)
    }

    /// Reads once without waiting for the runtime to notice anything, and says whether that worked.
    pub fn read_waiting(&mut self, events: &mut Vec<Event>) -> bool {
        self.step(None, events).is_ready()
    }

    /// Gives the renderer what is in the pipe now, unless it has enough to do.
    pub fn feed_renderer(&mut self, events: &mut Vec<Event>) {
        while self.renderer.is_some() && !self.is_renderer_behind() && self.read_waiting(events) {}
    }

    /// Passes on what is in the pipe now, as far as the credit goes. This finishes at once, unless
    /// the bytes have to be written to a spill file first.
    pub fn drain(&mut self, then: AfterDrain, events: &mut Vec<Event>) {
        // There is a limit because a leftover may write as fast as this reads.
        let limit = self.offset + self.bytes_in_spill() + EXIT_CREDIT;
        self.drain = Some(match self.drain {
            Some((earlier, earlier_limit)) if earlier == then && then != AfterDrain::Continue => {
                (then, earlier_limit)
            }
            earlier => (earlier.map_or(then, |(earlier, _)| earlier.max(then)), limit),
        });
        self.continue_drain(events);
    }

    fn continue_drain(&mut self, events: &mut Vec<Event>) {
        let Some((then, limit)) = self.drain else { return };
        while self.offset < limit && self.step(None, events).is_ready() {}
        if self.disk_deadline().is_some() {
            return;
        }
        self.drain = None;
        match then {
            AfterDrain::Discard => self.discard(events),
            AfterDrain::Close if !self.lacks_credit() => self.close(None, events),
            AfterDrain::Close | AfterDrain::Continue => {}
        }
    }

    /// Passes on the bytes that have reached the spill file, or else reads once. Without `cx`, it asks
    /// the operating system rather than the runtime.
    fn step(&mut self, cx: Option<&mut Context<'_>>, events: &mut Vec<Event>) -> Poll<()> {
        if self.lacks_credit() || self.disk_deadline().is_some() {
            return Poll::Pending;
        }
        if let Some(mut written) = self.spill.as_mut().and_then(Spill::take_written) {
            self.deliver(&mut written, events);
            return Poll::Ready(());
        }
        let limits = self.limits();
        let Some(reader) = &mut self.reader else { return Poll::Pending };
        let mut buffer = BUFFER.take();
        buffer.clear();
        let result = match cx {
            Some(cx) => reader.poll_read(cx, &mut buffer, limits),
            None => reader.try_read(&mut buffer, limits),
        };
        let result = result.map(|result| match result {
            // The file is written first, so that it is never behind an offset that a reader has seen.
            Ok(Chunk::Bytes) if self.spill.as_mut().is_some_and(|spill| spill.offer(&buffer)) => {}
            Ok(Chunk::Bytes) => self.deliver(&mut buffer, events),
            Ok(Chunk::Spliced(spliced)) => self.deliver_spliced(spliced, events),
            Ok(Chunk::End) => {
                self.is_judged = true;
                self.close(None, events);
            }
            Err(failure) => self.close(Some(failure), events),
        });
        BUFFER.set(buffer);
        result
    }

    fn limits(&self) -> ReadLimits {
        if !self.forwarding {
            let is_flood =
                self.offset > CHUNK_BYTES as u64 && self.spill.is_none() && self.renderer.is_none();
            return ReadLimits::bytes(if is_flood { FLOOD_BYTES } else { CHUNK_BYTES });
        }
        let credit = usize::try_from(self.credit).unwrap_or(usize::MAX);
        ReadLimits {
            bytes: credit.min(CHUNK_BYTES),
            spliced_bytes: if self.spliced_sink.is_some() && self.renderer.is_none() { credit } else { 0 },
        }
    }

    fn deliver_spliced(&mut self, spliced: Box<dyn SplicedBytes>, events: &mut Vec<Event>) {
        let Some((sink, id)) = &self.spliced_sink else { return };
        let offset = self.offset;
        self.offset += spliced.length() as u64;
        self.credit -= spliced.length() as u64;
        if !events.is_empty() {
            sink.emit(*id, std::mem::take(events));
        }
        sink.emit_spliced(*id, self.fd, offset, spliced);
    }

    fn deliver(&mut self, buffer: &mut Vec<u8>, events: &mut Vec<Event>) {
        let offset = self.offset;
        self.offset += buffer.len() as u64;
        if let Some(collector) = &self.collector {
            let mut collector = collector.lock();
            collector.push(buffer);
            events.extend(collector.take_watch().then_some(Event::Grew { fd: self.fd }));
        }
        if let Some(renderer) = &mut self.renderer {
            renderer.push(buffer);
        }
        if self.forwarding {
            self.credit -= buffer.len() as u64;
            // A buffer that is mostly full is given away, which saves a copy.
            let bytes =
                if buffer.len() > buffer.capacity() / 2 { std::mem::take(buffer) } else { buffer.clone() };
            events.push(Event::Output { fd: self.fd, offset, bytes });
        }
    }

    /// Tells the host that a collected stream which is still open will not come to its own end.
    pub fn note_cut(&mut self, events: &mut Vec<Event>) {
        if self.is_collected() && !std::mem::replace(&mut self.is_judged, true) {
            events.push(Event::OutputCut { fd: self.fd });
        }
    }

    /// Ends the stream, but goes on reading, so that writers neither block nor get `EPIPE`.
    pub fn discard(&mut self, events: &mut Vec<Event>) {
        self.end_with(None, events);
    }

    /// Ends the stream, and closes the pipe. A failure means that some output may not have been read.
    pub fn close(&mut self, failure: Option<Failure>, events: &mut Vec<Event>) {
        self.reader = None;
        self.end_with(failure, events);
    }

    fn end_with(&mut self, failure: Option<Failure>, events: &mut Vec<Event>) {
        if !self.ended {
            self.note_cut(events);
            self.end();
            if let Some(renderer) = &mut self.renderer {
                renderer.order(Task::EndTranscript);
            }
            events.push(Event::OutputEnded { fd: self.fd, failure });
        }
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
