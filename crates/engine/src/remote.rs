//! A session over a link: [`serve`] on the far side, and a [`Client`] on the host.

mod client;
mod ledger;
mod outbox;
mod relay;
mod server;

use std::time::Duration;

pub use client::{Client, LinkConfig, LinkEvent};
pub use server::serve;

/// How often each side speaks when it has nothing to say.
fn heartbeat(lease: Duration) -> Duration {
    (lease / 4).max(Duration::from_millis(1))
}
