//! The records of named trees, the requests that their keepers answer, and the [`Server`] that does so.
//!
//! A tree can outlive the release of spawnkeep that named it, so these formats are public, and
//! `docs/protocol.md` describes them. They share no type with the private protocols, which may change
//! freely. Every later release must go on reading the files in `samples/`.
//!
//! Both formats are lines of JSON. A reader skips the keys and the events that it does not know, so
//! those can be added. Any other change needs a new [`VERSION`].

mod message;
mod record;
mod server;
#[cfg(test)]
mod tests;

pub use message::{Event, Member, Request, Usage, line, take_line};
pub use record::{Header, LogFile, Record, Unreadable};
pub use server::{Caller, MAX_REQUEST_BYTES, Server};

/// The version of a record, and of the requests that its keeper answers.
pub const VERSION: u32 = 1;
