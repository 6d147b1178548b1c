//! The engine: each command's state machine, its collectors, and the pool of keepers.
//!
//! The engine knows nothing of Node. It takes specs and requests, and gives events to a [`Sink`], so
//! the far side of a link runs the same code ([`remote::serve`]) and a [`remote::Client`] stands in
//! for it on the host. Both are a [`Session`].
//!
//! One tokio task owns each command, and waits on events alone. The exception is made for speed:
//! launches and signals go to the keeper straight from the caller's thread, and the task is told
//! afterwards.

mod backlog;
pub mod collector;
mod command;
mod engine;
mod pool;
mod query;
pub mod remote;
mod spill;

use std::sync::Arc;

pub use command::Parcel;
pub use engine::{Config, Engine};
pub use pool::Executable;
use spawnkeep_protocol::session::{Event, Query, Request};
use spawnkeep_protocol::{Id, Spec};

use crate::collector::Shared;

/// Where a session's events go. It is called on any thread, and must not block.
pub trait Sink: Send + Sync + 'static {
    /// These have happened to a command, in this order.
    fn emit(&self, id: Id, events: Vec<Event>);

    /// This spill file has been removed to make room.
    fn evicted(&self, _path: &str) {}

    /// Where a flood of piped output can go in place of `Output` events, if anywhere.
    fn parcels(self: Arc<Self>) -> Option<Arc<dyn ParcelSink>> {
        None
    }
}

/// A [`Sink`] that can take output without the engine copying it.
pub trait ParcelSink: Sink {
    /// Like an `Output` event, and in order with the command's others.
    fn emit_parcel(&self, id: Id, fd: u8, offset: u64, parcel: Parcel);
}

/// Somewhere that commands run. No method waits for a process, and failures come as events.
pub trait Session {
    /// Starts a command, and returns the collector behind each of its descriptors.
    fn start(&self, id: Id, spec: Spec) -> Vec<Option<Shared>>;

    /// Asks something of a command.
    fn request(&self, id: Id, request: Request);

    /// Asks something about the machine.
    fn query(&self, id: Id, query: Query);
}

type SharedSink = Arc<dyn Sink>;
