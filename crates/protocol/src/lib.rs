//! Everything that spawnkeep's processes say to each other, and no I/O.
//!
//! There are four conversations:
//!
//! - [`engine`]: the host starts commands and sends requests; an engine answers with events.
//! - [`keeper`]: an engine gives orders to keepers and their nursery, on Unix sockets.
//! - [`warden`]: an engine has a confinement built, and commands are admitted to it.
//! - [`link`]: the first of these, carried to another machine, as numbered packets in base64 [`frame`]s.
//!
//! All but the warden's carry the events of a [`tree`].

mod confine;
pub mod engine;
mod environment;
mod failure;
pub mod frame;
pub mod keeper;
mod limits;
pub mod link;
pub mod named;
mod output_file;
mod scrub;
mod spec;
pub mod tree;
#[cfg(test)]
mod typescript;
pub mod warden;

pub use confine::{
    Confine, ConfineSupport, Domain, MAX_APPEARED, Occupant, PrivateNetwork, RefusedConnection,
};
pub use environment::{Environment, NameCase};
pub use failure::{ErrorCode, Failure};
pub use limits::{SAMPLE_INTERVAL, Sample, TreeLimits, TreeUsage};
pub use spec::{Collect, Leftovers, Limits, Program, Size, Spec, Spill, Stdio, Transcript};

/// Names a command or a query within its engine. The host chooses it.
pub type Id = u32;

/// A signal's name, such as `SIGTERM`. Numbers differ between the two ends of a link.
pub type SignalName = String;
