//! Forwarding connections to a port of a tree.
//!
//! A forward has an id of its own. For a local tree the engine listens
//! and relays by itself. For a far side the host listens, and starts a forward for each
//! connection, whose bytes cross the link as descriptor 0 does for any command.

mod carried;
mod dialer;
mod local;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use spawnkeep_platform::Platform;
use spawnkeep_protocol::Id;
use spawnkeep_protocol::engine::Request;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

pub use self::carried::carry;
use self::dialer::Dialer;
pub use self::local::listen;
use crate::SharedSink;
use crate::lookups::Lookups;
use crate::route::Route;

/// The dialer of each tree that has been forwarded to.
pub struct Forwards {
    platform: Arc<dyn Platform>,
    sink: SharedSink,
    dialers: Mutex<HashMap<Id, Dialer>>,
}

/// What either kind of forward works with.
pub struct Task {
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

    /// Prepares the forward `id`, to a port of the command `tree`. `lookups` are that command's.
    pub fn open(&self, id: Id, tree: Id, lookups: Lookups, port: u16) -> (Route, Task) {
        let mut dialers = self.dialers.lock();
        dialers.retain(|_, dialer| dialer.has_tree());
        let dialer =
            dialers.entry(tree).or_insert_with(|| Dialer::start(lookups, self.platform.clone())).clone();
        let (sender, requests) = unbounded_channel();
        (Route::without_tree(sender), Task { id, sink: self.sink.clone(), requests, dialer, port })
    }
}
