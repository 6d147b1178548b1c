//! The host's end of a link.

mod held;
mod state;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use spawnkeep_engine::collector::{self, Shared};
use spawnkeep_engine::{KILL_LIMIT, Runner, Sink};
use spawnkeep_platform::{Chunk, Duplex, ReadLimits};
use spawnkeep_protocol::engine::{Event, Query, Request, Start};
use spawnkeep_protocol::link::Up;
use spawnkeep_protocol::{Failure, Id};
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, interval_at, sleep_until, timeout};

use self::state::State;
use crate::heartbeat;
use crate::ledger::Ledger;

/// The terms of a link.
pub struct LinkConfig {
    /// Marks the far side's own lines among those of its login profile.
    pub nonce: String,
    /// How long the far side may be silent.
    pub lease: Duration,
    /// The most that the far side's spill directory holds.
    pub max_spill_bytes: u64,
    /// Whether the transport may drop its stream, and pick it up again.
    pub resumable: bool,
}

/// What a link has to tell its transport.
#[derive(Debug, PartialEq, Eq)]
pub enum LinkEvent {
    /// A line that came before the greeting.
    Line(String),
    /// The greeting has come.
    Open,
    /// Whole frames for the transport to deliver. Only without a stream.
    Send(Vec<u8>),
    /// The far side is silent until it is resumed.
    Paused,
    /// The link has ended: with the completion line, or for this reason. No event follows.
    Ended(Option<String>),
}

/// An engine on another machine. Messages wait until the far side's greeting.
///
/// Given a stream, it reads, writes and sends heartbeats on the engine's thread. Without one, the transport
/// calls [`feed`](Self::feed), and delivers what comes in [`LinkEvent::Send`].
#[derive(Clone)]
pub struct Client {
    state: Arc<Mutex<State>>,
    changed: Arc<Notify>,
    ended: watch::Sender<bool>,
}

impl Client {
    /// Starts a link, and its lease.
    pub fn new(
        config: LinkConfig,
        stream: Option<Duplex>,
        runtime: &Handle,
        sink: Arc<dyn Sink>,
        transport: Box<dyn Fn(LinkEvent) + Send>,
    ) -> Self {
        let _context = runtime.enter();
        let lease = config.lease;
        let client = Self {
            state: Arc::new(Mutex::new(State::new(config, sink, transport))),
            changed: Arc::default(),
            ended: watch::Sender::default(),
        };
        runtime.spawn(client.clone().drive(stream, lease));
        client
    }

    /// Takes bytes from the far side.
    pub fn feed(&self, bytes: &[u8]) {
        self.change(|state| state.feed(bytes));
    }

    /// Sends bytes as they are, to the shell that runs before the greeting.
    pub fn write_raw(&self, bytes: Vec<u8>) {
        self.change(|state| state.write_raw(bytes));
    }

    /// Asks the far side to fall silent, so that the transport can change streams.
    pub fn pause(&self) {
        self.change(State::pause);
    }

    /// Says that what is fed from now on is a new stream, and asks for what was missed.
    pub fn resume(&self) {
        self.change(State::resume);
    }

    /// Asks the far side to clean up and exit. A link that is still connecting ends at once.
    pub fn close(&self) {
        self.change(State::close);
    }

    /// For a host that is exiting: has the far side end its trees. The future waits for that, for at
    /// most their grace and a bounded KILL. A link without a stream of its own needs the event loop,
    /// which has stopped, so it is left to its lease.
    pub async fn end_trees(&self) {
        let grace = self.state.lock().longest_grace();
        if let Some(grace) = grace {
            self.close();
            let _ = timeout(grace + KILL_LIMIT, self.ended.subscribe().wait_for(|ended| *ended)).await;
        }
        self.cut("the host has exited");
    }

    /// Ends the link at once.
    pub fn cut(&self, reason: &str) {
        self.change(|state| state.end(Some(reason.into())));
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_one();
    }

    async fn drive(self, stream: Option<Duplex>, lease: Duration) {
        let (mut reader, mut writer) = stream.unzip();
        let (mut buffer, limits) = (Vec::new(), ReadLimits::bytes(512 << 10));
        let mut beat = interval_at(Instant::now() + heartbeat(lease), heartbeat(lease));
        let mut writable = true;
        while let Some(deadline) = self.next_turn(reader.is_none(), lease) {
            let write = poll_fn(|cx| match writer.as_deref_mut().filter(|_| writable) {
                Some(writer) => self.state.lock().backlog.poll_write(cx, writer),
                None => Poll::Pending,
            });
            let read = poll_fn(|cx| {
                reader.as_mut().map_or(Poll::Pending, |reader| reader.poll_read(cx, &mut buffer, limits))
            });
            tokio::select! {
                biased;
                _ = beat.tick() => self.state.lock().beat(),
                // After a failed write, what the far side has already sent is still worth reading.
                count = write => match count {
                    Ok(count) => self.state.lock().note_written(count),
                    Err(_) => writable = false,
                },
                () = sleep_until(deadline) => {
                    // If the host has been stopped, the far side's heartbeats are waiting unnoticed.
                    if let Some(Poll::Ready(read)) = reader.as_mut().map(|reader| reader.try_read(&mut buffer, limits)) {
                        self.take(read, &mut buffer);
                    }
                    self.state.lock().check_deadlines(lease);
                }
                read = read => {
                    self.take(read, &mut buffer);
                    tokio::task::yield_now().await;
                }
                () = self.changed.notified() => {}
            }
        }
        self.ended.send_replace(true);
    }

    fn take(&self, read: Result<Chunk, Failure>, buffer: &mut Vec<u8>) {
        match read {
            Ok(Chunk::End) => self.cut("the connection closed"),
            Ok(_) => self.state.lock().feed(buffer),
            Err(failure) => self.cut(&failure.message),
        }
        buffer.clear();
    }

    /// When the next deadline is, unless the link has ended.
    fn next_turn(&self, hand_over: bool, lease: Duration) -> Option<Instant> {
        let mut state = self.state.lock();
        state.advance();
        if hand_over {
            state.hand_over();
        }
        state.next_deadline(lease)
    }
}

impl Runner for Client {
    fn start(&self, id: Id, start: Start) -> Vec<Option<Shared>> {
        let (collectors, size) = match &start {
            Start::Command(spec) => (collector::for_spec(spec), spec.program.check_size()),
            Start::Attach(_) | Start::Connect { .. } | Start::Listen { .. } => (Vec::new(), Ok(())),
        };
        self.change(|state| match size {
            Ok(()) => state.open(id, Ledger::for_start(&start, &collectors), Up::Start { id, start }),
            Err(failure) => {
                collector::end_all(&collectors);
                state.sink.emit(id, Event::failed(failure));
            }
        });
        collectors
    }

    fn request(&self, id: Id, request: Request) {
        self.change(|state| state.request(id, request));
    }

    fn query(&self, id: Id, query: Query) {
        self.change(|state| state.open(id, Ledger::for_query(), Up::Query { id, query }));
    }
}
