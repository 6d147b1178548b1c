//! A link's state on the host, without I/O.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use spawnkeep_engine::collector::Collector;
use spawnkeep_engine::{Backlog, Sink};
use spawnkeep_protocol::Id;
use spawnkeep_protocol::Stdio;
use spawnkeep_protocol::engine::{Event, Request, Start};
use spawnkeep_protocol::frame::{COMPLETION, Decoder};
use spawnkeep_protocol::link::{self, Down, MAX_DOWN_BYTES, Packet, Up};
use spawnkeep_protocol::tree::Cause;
use tokio::time::Instant;

use super::held::Held;
use super::{LinkConfig, LinkEvent};
use crate::ledger::Ledger;
use crate::scheduler::Scheduler;

/// How much a login profile may print.
const MAX_PREAMBLE_BYTES: usize = 1 << 20;

/// A resumable link acknowledges this often, so that the far side can forget what it has sent.
const ACK_BYTES: usize = 1 << 20;

const MAX_PATH_BYTES: usize = 4096;

enum Phase {
    /// The far side's shell is talking. Messages are held back, since it would read them as commands.
    Preamble {
        line: Vec<u8>,
        total: usize,
        held: Held,
    },
    Open,
    Ended,
}

pub struct State {
    pub sink: Arc<dyn Sink>,
    pub backlog: Backlog,
    transport: Box<dyn Fn(LinkEvent) + Send>,
    nonce: String,
    resumable: bool,
    phase: Phase,
    heard_at: Instant,
    scheduler: Scheduler<Up>,
    next: u64,
    /// The far side's latest mark, until it is confirmed, and the backlog's ticket for the last confirmation.
    mark: (Option<u64>, u64),
    decoder: Decoder,
    expected: u64,
    unacknowledged: usize,
    /// A new stream starts anywhere: in the middle of a line, and past packets that were dropped.
    skipping_line: bool,
    awaiting_replay: bool,
    pausing: bool,
    ledgers: HashMap<Id, Ledger>,
    /// Collectors whose spill files are in the far side's own directory, and go with the link.
    spillers: Vec<Weak<Mutex<Collector>>>,
}

impl State {
    pub fn new(config: LinkConfig, sink: Arc<dyn Sink>, transport: Box<dyn Fn(LinkEvent) + Send>) -> Self {
        let LinkConfig { nonce, max_spill_bytes, resumable, .. } = config;
        let mut state = Self {
            sink,
            backlog: Backlog::default(),
            transport,
            nonce,
            resumable,
            phase: Phase::Preamble { line: Vec::new(), total: 0, held: Held::default() },
            heard_at: Instant::now(),
            scheduler: Scheduler::default(),
            next: 0,
            mark: (None, 0),
            decoder: Decoder::new(COMPLETION, MAX_DOWN_BYTES),
            expected: 0,
            unacknowledged: 0,
            skipping_line: false,
            awaiting_replay: false,
            pausing: false,
            ledgers: HashMap::new(),
            spillers: Vec::new(),
        };
        state.send(Up::Hello { max_spill_bytes, resumable });
        state
    }

    /// When to call [`check_deadlines`](Self::check_deadlines), unless the link has ended.
    pub fn next_deadline(&self, lease: Duration) -> Option<Instant> {
        let expiry = self.heard_at + lease;
        match &self.phase {
            Phase::Preamble { held, .. } => {
                Some(held.next_deadline().map_or(expiry, |deadline| deadline.min(expiry)))
            }
            Phase::Open => Some(expiry),
            Phase::Ended => None,
        }
    }

    fn send(&mut self, message: Up) {
        match &mut self.phase {
            Phase::Preamble { held, .. } => held.push(message),
            Phase::Open => {
                self.scheduler.push(message);
                self.advance();
            }
            Phase::Ended => {}
        }
    }

    /// Numbers the messages whose turn has come, and gives them to the backlog.
    pub fn advance(&mut self) {
        // One at a time, or a far side that sends marks and reads nothing could fill the host's memory.
        if let (Some(bytes), true) = (self.mark.0, self.backlog.has_sent(self.mark.1)) {
            self.mark = (None, self.number(Up::Reached { bytes }));
        }
        while let Some(message) = self.scheduler.pop() {
            self.number(message);
        }
    }

    /// Returns the backlog's ticket.
    fn number(&mut self, message: Up) -> u64 {
        let mut frame = Vec::new();
        Packet { sequence: self.next, message }.write(&mut frame);
        self.next += 1;
        self.backlog.push(frame)
    }

    /// Sends the message that gives `id` its meaning.
    pub fn open(&mut self, id: Id, ledger: Ledger, message: Up) {
        if let Up::Start { start: Start::Command(spec), .. } = &message {
            for (fd, stdio) in (0..).zip(&spec.stdio) {
                if matches!(stdio, Stdio::Collect(collect) if collect.spill.as_ref().is_some_and(|spill| spill.dir.is_none()))
                {
                    if self.spillers.len() == self.spillers.capacity() {
                        self.spillers.retain(|collector| collector.strong_count() > 0);
                    }
                    self.spillers.extend(ledger.collector(fd).map(Arc::downgrade));
                }
            }
        }
        if !matches!(self.phase, Phase::Ended) {
            self.ledgers.insert(id, ledger);
            self.send(message);
        }
    }

    pub fn request(&mut self, id: Id, request: Request) {
        if let (Phase::Preamble { .. }, &Request::Terminate { cause, .. }) = (&self.phase, &request) {
            self.cancel(id, cause);
        } else if let Some(ledger) = self.ledgers.get_mut(&id) {
            ledger.record(&request);
            self.send(Up::Request { id, request });
        }
    }

    /// Withdraws a command that has not been sent, so that it never runs.
    fn cancel(&mut self, id: Id, cause: Cause) {
        if let Phase::Preamble { held, .. } = &mut self.phase
            && self.ledgers.remove(&id).is_some()
        {
            held.withdraw(id);
            self.sink.emit(id, Event::cancelled(cause));
        }
    }

    /// The longest grace among the commands that are open, if there are any and the link can be driven
    /// without the event loop.
    pub fn longest_grace(&self) -> Option<Duration> {
        self.ledgers.values().filter(|_| !self.resumable).filter_map(|ledger| ledger.grace).max()
    }

    pub fn close(&mut self) {
        match self.phase {
            Phase::Preamble { .. } => {
                self.end(Some("the runtime was disposed of while it was connecting".into()))
            }
            _ => self.send(Up::Close),
        }
    }

    pub fn write_raw(&mut self, bytes: Vec<u8>) {
        if let Phase::Preamble { .. } = self.phase {
            self.backlog.push(bytes);
        }
    }

    /// The far side says nothing during an upload, so taking the bytes is its sign of life.
    pub fn note_written(&mut self, count: usize) {
        if matches!(self.phase, Phase::Preamble { .. }) && count >= 4096 {
            self.heard_at = Instant::now();
        }
    }

    /// Gives the backlog to a transport that has no socket.
    pub fn hand_over(&mut self) {
        if !self.backlog.is_empty() {
            (self.transport)(LinkEvent::Send(self.backlog.take()));
        }
    }

    pub fn pause(&mut self) {
        self.pausing = true;
        self.send(Up::Pause);
    }

    pub fn resume(&mut self) {
        self.decoder = Decoder::new(COMPLETION, MAX_DOWN_BYTES);
        (self.skipping_line, self.awaiting_replay, self.pausing) = (true, true, false);
        self.scheduler.window.forget_timings();
        self.send(Up::Resume { next: self.expected });
    }

    pub fn beat(&mut self) {
        // If the backlog is not moving, another heartbeat would only lengthen it.
        if matches!(self.phase, Phase::Open) && self.backlog.is_empty() {
            self.acknowledge();
        }
    }

    /// Acts on the lease, and on the time limits of commands that have not been sent yet.
    pub fn check_deadlines(&mut self, lease: Duration) {
        self.cancel_overdue();
        if self.heard_at.elapsed() >= lease {
            let silence =
                if let Phase::Open = self.phase { "has been silent for" } else { "did not answer within" };
            self.end(Some(format!("the far side {silence} {} ms (leaseMs)", lease.as_millis())));
        }
    }

    fn cancel_overdue(&mut self) {
        if let Phase::Preamble { held, .. } = &self.phase {
            for (id, cause) in held.overdue() {
                self.cancel(id, cause);
            }
        }
    }

    pub fn end(&mut self, reason: Option<String>) {
        if !matches!(std::mem::replace(&mut self.phase, Phase::Ended), Phase::Ended) {
            self.ledgers.clear();
            (self.backlog, self.scheduler, self.mark) = Default::default();
            self.withdraw_spills(|_| true);
            (self.transport)(LinkEvent::Ended(reason));
        }
    }

    /// With no bytes, the transport has had some other sign of life, such as the end of an upload.
    pub fn feed(&mut self, mut bytes: &[u8]) {
        if bytes.is_empty() && matches!(self.phase, Phase::Preamble { .. }) {
            self.heard_at = Instant::now();
        }
        if let Err(offence) = self.read_preamble(&mut bytes).and_then(|()| self.read_frames(bytes)) {
            self.end(Some(format!("the far side broke the protocol: {offence}")));
        }
    }

    fn acknowledge(&mut self) {
        self.unacknowledged = 0;
        self.send(Up::Ack { next: self.expected });
    }

    fn read_preamble(&mut self, bytes: &mut &[u8]) -> Result<(), String> {
        while let Phase::Preamble { line, total, .. } = &mut self.phase
            && let Some(piece) = bytes.split_inclusive(|&byte| byte == b'\n').next()
        {
            *bytes = &bytes[piece.len()..];
            *total += piece.len();
            if *total > MAX_PREAMBLE_BYTES {
                return Err(format!("more than {MAX_PREAMBLE_BYTES} bytes came before its greeting"));
            }
            line.extend(piece);
            if !piece.ends_with(b"\n") {
                break;
            }
            let text = String::from_utf8_lossy(&std::mem::take(line)).trim_end().to_owned();
            if text.contains(&self.nonce) {
                self.heard_at = Instant::now();
            }
            if text == link::greeting(&self.nonce) {
                self.cancel_overdue();
                if let Phase::Preamble { held, .. } = std::mem::replace(&mut self.phase, Phase::Open) {
                    held.release().for_each(|message| self.send(message));
                }
                (self.transport)(LinkEvent::Open);
            } else if let Some(version) = text.strip_prefix(&format!("{} serving ", self.nonce)) {
                return Err(format!("it speaks version {version:.20}, not {}", link::VERSION));
            } else if !text.is_empty() {
                (self.transport)(LinkEvent::Line(text));
            }
        }
        Ok(())
    }

    fn read_frames(&mut self, mut bytes: &[u8]) -> Result<(), String> {
        let Phase::Open = self.phase else { return Ok(()) };
        if self.skipping_line {
            let Some(end) = memchr::memchr(b'\n', bytes) else { return Ok(()) };
            (bytes, self.skipping_line) = (&bytes[end + 1..], false);
        }
        // While a replay is awaited, only progress shows that the link works.
        if !self.awaiting_replay {
            self.heard_at = Instant::now();
        }
        self.unacknowledged += bytes.len();
        while let Some(frame) = self.decoder.next(&mut bytes).map_err(|error| error.to_string())? {
            if frame.is_empty() && self.resumable {
                continue;
            }
            let Packet { sequence, message } =
                Packet::read(&frame).map_err(|error| format!("a malformed packet ({error})"))?;
            if sequence == self.expected {
                (self.expected, self.awaiting_replay, self.heard_at) = (sequence + 1, false, Instant::now());
                self.take(message)?;
            } else if !self.resumable || (sequence > self.expected && !self.awaiting_replay) {
                return Err(format!("packet {sequence} came in place of {}", self.expected));
            }
        }
        if self.decoder.is_complete() {
            self.end(None);
        } else if self.resumable && self.unacknowledged >= ACK_BYTES {
            self.acknowledge();
        }
        Ok(())
    }

    fn take(&mut self, message: Down) -> Result<(), String> {
        let unknown = |id| format!("the unknown id {id}");
        match message {
            Down::Event { id, event } => {
                self.ledgers.get_mut(&id).ok_or_else(|| unknown(id))?.admit(&event)?;
                if event == Event::Closed {
                    self.ledgers.remove(&id);
                }
                self.sink.emit(id, vec![event]);
            }
            Down::Collected { id, fd, offset, bytes, spill } => {
                let ledger = self.ledgers.get_mut(&id).ok_or_else(|| unknown(id))?;
                let mut collector = ledger.collect(fd, offset, &bytes)?.lock();
                collector.spill_path = spill.filter(|path| path.len() <= MAX_PATH_BYTES);
                if collector.take_watch() {
                    self.sink.emit(id, vec![Event::Grew { fd }]);
                }
            }
            Down::Evicted { path } => self.withdraw_spills(|advertised| advertised == path),
            Down::Mark { bytes } => self.mark.0 = Some(bytes),
            Down::Reached { bytes } => self.scheduler.window.confirm(bytes),
            Down::Paused if std::mem::take(&mut self.pausing) => (self.transport)(LinkEvent::Paused),
            Down::Paused | Down::Heartbeat => {}
        }
        Ok(())
    }

    fn withdraw_spills(&mut self, is_removed: impl Fn(&str) -> bool) {
        for collector in self.spillers.iter().filter_map(Weak::upgrade) {
            collector.lock().spill_path.take_if(|path| is_removed(path));
        }
    }
}
