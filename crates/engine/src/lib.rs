//! The engine: each command's state machine, with its timers, collectors and spill files.
//!
//! The engine knows nothing of Node or of any operating system. It takes specs and requests, starts
//! commands on a [`Platform`](spawnkeep_platform::Platform), and gives events to a [`Sink`]. So the
//! far side of a link runs this same code, and tests run it on a fake platform.
//!
//! One tokio task owns each command, and waits on events alone. There is one exception, made for
//! speed: launches and signals go to the platform straight from the caller's thread, and the task is
//! told as well.

mod backlog;
pub mod collector;
mod command;
mod engine;
mod forward;
mod lookups;
mod renderer;
mod route;
mod spill;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use backlog::Backlog;
pub use engine::{Config, Engine};
pub use route::KILL_LIMIT;
use spawnkeep_platform::SplicedBytes;
use spawnkeep_protocol::Id;
use spawnkeep_protocol::engine::{Event, Query, Request, Start};

use crate::collector::Shared;

/// Where a runner's events go. It is called on any thread, and must not block.
pub trait Sink: Send + Sync + 'static {
    /// These have happened to a command, in this order.
    fn emit(&self, id: Id, events: Vec<Event>);

    /// This spill file has been removed to make room.
    fn evicted(&self, _path: &str) {}

    /// Where a flood of piped output can go in place of `Output` events, if anywhere.
    fn for_spliced(self: Arc<Self>) -> Option<Arc<dyn SplicedSink>> {
        None
    }
}

/// A [`Sink`] that can take output without the engine copying it.
pub trait SplicedSink: Sink {
    /// Like an `Output` event, and in order with the command's others.
    fn emit_spliced(&self, id: Id, fd: u8, offset: u64, spliced: Box<dyn SplicedBytes>);
}

/// Somewhere that commands run. No method waits for a process, and failures come as events.
pub trait Runner {
    /// Starts something under `id`, and returns the collector behind each of a command's descriptors.
    fn start(&self, id: Id, start: Start) -> Vec<Option<Shared>>;

    /// Asks something of a command.
    fn request(&self, id: Id, request: Request);

    /// Asks something about the machine.
    fn query(&self, id: Id, query: Query);
}

type SharedSink = Arc<dyn Sink>;
