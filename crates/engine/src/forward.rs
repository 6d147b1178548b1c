//! Forwarding connections to a port of a tree.
//!
//! A forward is started like a command, and has an id of its own. For a local tree the engine listens
//! and relays by itself. For a far side the host listens, and starts a forward for each
//! connection, whose bytes cross the link as descriptor 0 does for any command.

mod carried;
mod dialer;
mod local;

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use spawnkeep_platform::{Control, Platform};
use spawnkeep_protocol::engine::{Cause, Event, Request};
use spawnkeep_protocol::{Forward, Id};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use self::dialer::Dialer;
pub use self::dialer::{LookupQueue, Lookups};
use crate::SharedSink;
use crate::command::Route;

/// The dialer of each tree that has been forwarded to.
pub struct Forwards {
    platform: Arc<dyn Platform>,
    sink: SharedSink,
    dialers: Mutex<HashMap<Id, Dialer>>,
}

/// What either kind of forward works with.
struct Task {
    id: Id,
    sink: SharedSink,
    requests: UnboundedReceiver<Request>,
    dialer: Dialer,
    port: u16,
}

impl Forwards {
    pub fn new(platform: Arc<dyn Platform>, sink: SharedSink) -> Self {
        Self { platform, sink, dialers: Mutex::default() }
    }

    /// The future does the work, and returns the last events. `tree` is `None` if the tree has gone.
    pub fn open(
        &self,
        id: Id,
        forward: Forward,
        window: u32,
        tree: Option<Lookups>,
    ) -> (Route, BoxFuture<'static, Vec<Event>>) {
        let mut dialers = self.dialers.lock();
        dialers.retain(|_, dialer| dialer.has_tree());
        let start = || Dialer::start(tree.unwrap_or_else(Lookups::none), self.platform.clone());
        let dialer = dialers.entry(forward.tree).or_insert_with(start).clone();
        let (sender, requests) = unbounded_channel();
        let task = Task { id, sink: self.sink.clone(), requests, dialer, port: forward.port };
        let work = match forward.local_port {
            Some(local_port) => local::listen(task, local_port).boxed(),
            None => carried::carry(task, window).boxed(),
        };
        (Route::without_tree(Arc::new(NoProcesses), sender), work)
    }
}

/// A forward has no processes to give orders to. Its task gets the request to terminate.
struct NoProcesses;

impl Control for NoProcesses {
    fn terminate(&self, _signal: &str, _cause: Cause) {}

    fn signal(&self, _signal: &str, _whole_tree: bool) {}

    fn set_released(&self, _released: bool) {}
}
