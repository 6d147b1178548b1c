//! Carries events from the engine's thread to JavaScript.
//!
//! Events wait in a queue, and a threadsafe function only rings the bell. So a burst costs one
//! wake-up, and a synchronous caller can wait for its own events while the loop is stopped.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use napi::bindgen_prelude::{Buffer, Function, Object, Unknown};
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi::{Env, JsValue, Result, Status};
use parking_lot::{Condvar, Mutex};
use spawnkeep_engine::Sink;
use spawnkeep_engine::remote::LinkEvent;
use spawnkeep_protocol::Id;
use spawnkeep_protocol::session::Event;

type Bell = ThreadsafeFunction<(), (), (), Status, false, true>;

pub enum Letter {
    Command(Id, Event),
    Link(LinkEvent),
}

pub struct Mailbox {
    state: Mutex<State>,
    arrival: Condvar,
}

struct State {
    letters: VecDeque<Letter>,
    /// Gone once the mailbox is closed.
    bell: Option<Bell>,
    rung: bool,
}

impl Mailbox {
    pub fn new(on_mail: &Function<'_, (), ()>) -> Result<Self> {
        let bell = on_mail.build_threadsafe_function().callee_handled::<false>().weak::<true>().build()?;
        Ok(Self {
            state: Mutex::new(State { letters: VecDeque::new(), bell: Some(bell), rung: false }),
            arrival: Condvar::new(),
        })
    }

    pub fn post(&self, letters: impl IntoIterator<Item = Letter>) {
        let state = &mut *self.state.lock();
        let Some(bell) = &state.bell else { return };
        state.letters.extend(letters);
        if !state.letters.is_empty() && !std::mem::replace(&mut state.rung, true) {
            bell.call((), ThreadsafeFunctionCallMode::NonBlocking);
        }
        self.arrival.notify_all();
    }

    /// Answers the bell, and says how many letters wait. Later ones ring it again.
    pub fn answer(&self) -> usize {
        let mut state = self.state.lock();
        state.rung = false;
        state.letters.len()
    }

    pub fn pop(&self) -> Option<Letter> {
        self.state.lock().letters.pop_front()
    }

    /// Takes the next event of one command, waiting up to `timeout` for it.
    pub fn wait_for(&self, id: Id, timeout: Option<Duration>) -> Option<Letter> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut state = self.state.lock();
        let mut searched = 0;
        while state.bell.is_some() {
            let found = state
                .letters
                .range(searched..)
                .position(|letter| matches!(letter, Letter::Command(of, _) if *of == id));
            if let Some(index) = found {
                return state.letters.remove(searched + index);
            }
            searched = state.letters.len();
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
        match &mut self.state.lock().bell {
            Some(bell) if held => bell.refer(env),
            Some(bell) => bell.unref(env),
            None => Ok(()),
        }
    }

    /// Drops what waits, and all that comes later.
    pub fn close(&self) {
        let mut state = self.state.lock();
        (state.bell, state.letters) = (None, VecDeque::new());
    }
}

impl Sink for Mailbox {
    fn emit(&self, id: Id, events: Vec<Event>) {
        self.post(events.into_iter().map(|event| Letter::Command(id, event)));
    }
}

impl Letter {
    /// An object with a `type`, and for a command its `id`.
    pub fn into_js(self, env: &Env) -> Result<Unknown<'_>> {
        let typed =
            |name: &str| Object::new(env).and_then(|mut object| object.set("type", name).map(|()| object));
        let mut object;
        match self {
            Self::Command(id, Event::Output { fd, offset, bytes }) => {
                object = typed("output")?;
                object.set("fd", fd)?;
                object.set("offset", offset as f64)?;
                object.set("bytes", Buffer::from(bytes))?;
                object.set("id", id)?;
            }
            Self::Command(id, event) => {
                object = env.to_js_value(&event)?.coerce_to_object()?;
                object.set("id", id)?;
            }
            Self::Link(LinkEvent::Open) => object = typed("open")?,
            Self::Link(LinkEvent::Paused) => object = typed("paused")?,
            Self::Link(LinkEvent::Line(text)) => {
                object = typed("line")?;
                object.set("text", text)?;
            }
            Self::Link(LinkEvent::Send(bytes)) => {
                object = typed("send")?;
                object.set("bytes", Buffer::from(bytes))?;
            }
            Self::Link(LinkEvent::Ended(reason)) => {
                object = typed("ended")?;
                object.set("reason", reason)?;
            }
        }
        Ok(object.to_unknown())
    }
}
