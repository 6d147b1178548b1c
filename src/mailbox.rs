//! Carries events from the engine's thread to JavaScript.
//!
//! Events wait in a queue, and a threadsafe function only wakes the event loop. So a burst costs one
//! wake-up, and a synchronous caller can wait for its own events while the loop is stopped.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use napi::bindgen_prelude::{BufferSlice, Either, Function, JsValue, Object, Unknown};
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi::{Env, Result, Status};
use parking_lot::{Condvar, Mutex};
use serde_json::json;
use spawnkeep_engine::{Sink, SplicedSink};
use spawnkeep_link::LinkEvent;
use spawnkeep_platform::SplicedBytes;
use spawnkeep_protocol::Id;
use spawnkeep_protocol::engine::Event;
use spawnkeep_protocol::tree::TreeEvent;

use crate::{buffer, watermark};

/// Calls a JavaScript function on its own thread, which then takes what waits.
pub type Notifier = ThreadsafeFunction<(), (), (), Status, false, true>;

pub enum QueuedEvent {
    Command(Id, Event),
    /// Several events of one command. Only [`Mailbox::pop`] makes these.
    Batch(Id, Vec<Event>),
    Spliced {
        id: Id,
        fd: u8,
        offset: u64,
        spliced: Box<dyn SplicedBytes>,
    },
    Link(LinkEvent),
}

pub struct Mailbox {
    state: Mutex<State>,
    arrival: Condvar,
}

struct State {
    queue: VecDeque<QueuedEvent>,
    /// Gone once the mailbox is closed.
    notifier: Option<Notifier>,
    notified: bool,
    announces_starts: bool,
}

impl State {
    fn notify(&mut self) {
        let can_wait = |queued: &QueuedEvent| {
            !self.announces_starts
                && matches!(queued, QueuedEvent::Command(_, Event::Tree(TreeEvent::Started { .. })))
        };
        if let Some(notifier) =
            self.notifier.as_ref().filter(|_| !self.notified && !self.queue.iter().rev().all(can_wait))
        {
            self.notified = true;
            notifier.call((), ThreadsafeFunctionCallMode::NonBlocking);
        }
    }
}

impl Mailbox {
    pub fn new(on_mail: &Function<'_, (), ()>) -> Result<Self> {
        let notifier =
            on_mail.build_threadsafe_function().callee_handled::<false>().weak::<true>().build()?;
        Ok(Self {
            state: Mutex::new(State {
                queue: VecDeque::new(),
                notifier: Some(notifier),
                notified: false,
                announces_starts: false,
            }),
            arrival: Condvar::new(),
        })
    }

    pub fn post(&self, events: impl IntoIterator<Item = QueuedEvent>) {
        let mut state = self.state.lock();
        if state.notifier.is_some() {
            state.queue.extend(events);
            state.notify();
            drop(state);
            self.arrival.notify_all();
        }
    }

    /// Whether a start wakes the event loop. Most callers never look at one, and it can wait for the
    /// command's next event.
    pub fn announce_starts(&self, announce: bool) {
        let mut state = self.state.lock();
        state.announces_starts = announce;
        state.notify();
    }

    /// Acknowledges a wake-up, and says how many events wait. Later ones cause another.
    pub fn answer(&self) -> usize {
        let mut state = self.state.lock();
        state.notified = false;
        state.queue.len()
    }

    /// Takes the next event. A short command's events usually wait here together, and come as one.
    pub fn pop(&self) -> Option<QueuedEvent> {
        let queue = &mut self.state.lock().queue;
        let (id, first) = match queue.pop_front()? {
            QueuedEvent::Command(id, event) if is_routine(&event) => (id, event),
            other => return Some(other),
        };
        let mut events = vec![first];
        while matches!(queue.front(), Some(QueuedEvent::Command(of, event)) if *of == id && is_routine(event))
            && let Some(QueuedEvent::Command(_, event)) = queue.pop_front()
        {
            events.push(event);
        }
        Some(QueuedEvent::Batch(id, events))
    }

    /// Takes the next event of one command, waiting up to `timeout` for it.
    pub fn wait_for(&self, id: Id, timeout: Option<Duration>) -> Option<QueuedEvent> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut state = self.state.lock();
        let mut searched = 0;
        while state.notifier.is_some() {
            let found = state
                .queue
                .range(searched..)
                .position(|queued| matches!(queued, QueuedEvent::Command(of, _) | QueuedEvent::Spliced { id: of, .. } if *of == id));
            if let Some(index) = found {
                return state.queue.remove(searched + index);
            }
            searched = state.queue.len();
            match deadline {
                Some(deadline) if self.arrival.wait_until(&mut state, deadline).timed_out() => break,
                Some(_) => {}
                None => self.arrival.wait(&mut state),
            }
        }
        None
    }

    /// Whether the mailbox keeps the event loop alive.
    #[allow(deprecated, reason = "napi offers no other way to change this after creation")]
    pub fn hold(&self, env: &Env, held: bool) -> Result<()> {
        match &mut self.state.lock().notifier {
            Some(notifier) if held => notifier.refer(env),
            Some(notifier) => notifier.unref(env),
            None => Ok(()),
        }
    }

    /// Drops what waits, and all that comes later.
    pub fn close(&self) {
        let mut state = self.state.lock();
        (state.notifier, state.queue) = (None, VecDeque::new());
    }
}

/// The events that every command has. A listener may block until its command has started, and must then
/// find that event still in the mailbox. So no event that can come before the start is among these.
fn is_routine(event: &Event) -> bool {
    matches!(
        event,
        Event::Tree(TreeEvent::Started { .. } | TreeEvent::Exited { .. } | TreeEvent::Gone { .. })
            | Event::OutputEnded { .. }
            | Event::Done { .. }
            | Event::Closed
    )
}

impl Sink for Mailbox {
    fn emit(&self, id: Id, events: Vec<Event>) {
        self.post(events.into_iter().map(|event| QueuedEvent::Command(id, event)));
    }

    fn for_spliced(self: Arc<Self>) -> Option<Arc<dyn SplicedSink>> {
        Some(self)
    }
}

impl SplicedSink for Mailbox {
    fn emit_spliced(&self, id: Id, fd: u8, offset: u64, spliced: Box<dyn SplicedBytes>) {
        self.post([QueuedEvent::Spliced { id, fd, offset, spliced }]);
    }
}

/// An event that holds bytes is an object. All others are JSON, which V8 parses faster than Node-API can set
/// properties: a link's as an object, and a command's as its id and an array of events.
pub type JsEvent<'env> = Either<String, Object<'env>>;

impl QueuedEvent {
    pub fn into_js(self, env: &Env) -> Result<JsEvent<'_>> {
        let copy = |bytes: Vec<u8>| -> Result<Unknown<'_>> {
            // A copy is cheaper than lending the vector, which only a major collection would free.
            let buffer = BufferSlice::copy_from(env, &bytes)?;
            watermark::note(bytes.len());
            Ok(buffer.to_unknown())
        };
        let with_bytes = |name: &str, bytes: Unknown<'_>| -> Result<Object<'_>> {
            let mut object = Object::new(env)?;
            object.set("type", name)?;
            object.set("bytes", bytes)?;
            Ok(object)
        };
        let output = |id: Id, fd: u8, offset: u64, bytes: Unknown<'_>| -> Result<JsEvent<'_>> {
            let mut object = with_bytes("output", bytes)?;
            object.set("id", id)?;
            object.set("fd", fd)?;
            object.set("offset", offset as f64)?;
            Ok(Either::B(object))
        };
        let text = match self {
            Self::Command(id, Event::Output { fd, offset, bytes }) => {
                return output(id, fd, offset, copy(bytes)?);
            }
            Self::Spliced { id, fd, offset, spliced } => {
                let length = spliced.length();
                let bytes = match buffer::unpack(env, spliced)? {
                    Ok(bytes) => bytes,
                    Err(failure) => {
                        return Self::Command(id, Event::OutputEnded { fd, failure: Some(failure) })
                            .into_js(env);
                    }
                };
                watermark::note(length);
                return output(id, fd, offset, bytes);
            }
            Self::Link(LinkEvent::Send(bytes)) => return with_bytes("send", copy(bytes)?).map(Either::B),
            Self::Command(id, event) => serde_json::to_string(&(id, [event])).map_err(crate::bug)?,
            Self::Batch(id, events) => serde_json::to_string(&(id, events)).map_err(crate::bug)?,
            Self::Link(LinkEvent::Open) => json!({ "type": "open" }).to_string(),
            Self::Link(LinkEvent::Paused) => json!({ "type": "paused" }).to_string(),
            Self::Link(LinkEvent::Line(text)) => json!({ "type": "line", "text": text }).to_string(),
            Self::Link(LinkEvent::Ended(reason)) => json!({ "type": "ended", "reason": reason }).to_string(),
        };
        watermark::note(0);
        Ok(Either::A(text))
    }
}
