//! The host's end of a link.

mod state;

use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use spawnkeep_protocol::link::Up;
use spawnkeep_protocol::session::{Query, Request};
use spawnkeep_protocol::{Id, Spec};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::{Instant, interval_at, sleep_until};

use self::state::State;
use super::heartbeat;
use super::ledger::Ledger;
use crate::collector::{self, Shared};
use crate::{Session, SharedSink, backlog};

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
    /// Whole frames for the transport to deliver. Only without a socket.
    Send(Vec<u8>),
    /// The far side is silent until it is resumed.
    Paused,
    /// The link has ended: with the completion line, or for this reason. No event follows.
    Ended(Option<String>),
}

/// A session on another machine. Messages wait until the far side's greeting.
///
/// Given a socket, it reads, writes and beats on the engine's thread. Without one, the transport
/// calls [`feed`](Self::feed), and delivers what comes in [`LinkEvent::Send`].
#[derive(Clone)]
pub struct Client {
    state: Arc<Mutex<State>>,
    changed: Arc<Notify>,
}

impl Client {
    /// Starts a link, and its lease.
    pub fn new(
        config: LinkConfig,
        socket: Option<OwnedFd>,
        runtime: &Handle,
        sink: SharedSink,
        transport: Box<dyn Fn(LinkEvent) + Send>,
    ) -> nix::Result<Self> {
        let _context = runtime.enter();
        let socket = socket
            .map(|socket| spawnkeep_sys::fd::watch(socket, Interest::READABLE | Interest::WRITABLE))
            .transpose()?;
        let lease = config.lease;
        let client = Self {
            state: Arc::new(Mutex::new(State::new(config, sink, transport))),
            changed: Arc::default(),
        };
        runtime.spawn(client.clone().drive(socket, lease));
        Ok(client)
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

    /// Asks the far side to clean up and exit.
    pub fn close(&self) {
        self.change(|state| state.send(Up::Close));
    }

    /// Ends the link at once.
    pub fn cut(&self, reason: &str) {
        self.change(|state| state.end(Some(reason.into())));
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_one();
    }

    async fn drive(self, socket: Option<AsyncFd<OwnedFd>>, lease: Duration) {
        let mut buffer = Vec::with_capacity(if socket.is_some() { 512 << 10 } else { 0 });
        let mut beat = interval_at(Instant::now() + heartbeat(lease), heartbeat(lease));
        let mut writable = true;
        while let Some(heard_at) = self.next_turn(socket.is_none()) {
            let write = poll_fn(|cx| match socket.as_ref().filter(|_| writable) {
                Some(socket) => self.state.lock().backlog.poll_write(cx, socket),
                None => std::task::Poll::Pending,
            });
            let read = poll_fn(|cx| match &socket {
                Some(socket) => backlog::poll_read(cx, socket, &mut buffer),
                None => std::task::Poll::Pending,
            });
            tokio::select! {
                biased;
                _ = beat.tick() => self.state.lock().beat(lease),
                // After a failed write, the far side's last words are still worth reading.
                count = write => match count {
                    Ok(count) => self.state.lock().note_written(count),
                    Err(_) => writable = false,
                },
                count = read => {
                    match count {
                        Ok(1..) => self.state.lock().feed(&buffer),
                        _ => self.cut("the connection closed"),
                    }
                    buffer.clear();
                    tokio::task::yield_now().await;
                }
                () = self.changed.notified() => {}
                () = sleep_until(heard_at + lease) => self.state.lock().check_lease(lease),
            }
        }
    }

    /// When the far side was last heard from, unless the link has ended.
    fn next_turn(&self, hand_over: bool) -> Option<Instant> {
        let mut state = self.state.lock();
        if hand_over {
            state.hand_over();
        }
        state.heard_at()
    }
}

impl Session for Client {
    fn start(&self, id: Id, spec: Spec) -> Vec<Option<Shared>> {
        let collectors = collector::for_spec(&spec);
        self.change(|state| match spec.program.check_size() {
            Ok(()) => state.open(
                id,
                Ledger::for_command(&spec, &collectors),
                Up::Start { id, spec: Box::new(spec) },
            ),
            Err(failure) => state.sink.emit(id, collector::fail_start(&collectors, failure)),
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
