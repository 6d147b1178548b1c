//! An engine behind a link: [`serve`] on the far side, and a [`Client`] on the host.
//!
//! The far side runs the same engine as a host does. `docs/protocol.md` describes what they say.

mod client;
mod collector_sync;
mod ledger;
mod outbox;
mod scheduler;
mod server;
#[cfg(test)]
mod tests;
mod withheld_credit;

use std::time::Duration;

pub use client::{Client, LinkConfig, LinkEvent};
pub use server::serve;

/// How often each side sends a heartbeat when it has nothing else to send.
fn heartbeat(lease: Duration) -> Duration {
    (lease / 4).max(Duration::from_millis(1))
}
