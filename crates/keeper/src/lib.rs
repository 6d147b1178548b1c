//! The nursery and its keepers: the processes that stand between a host and its commands.
//!
//! A **keeper** holds one command's tree at a time. It starts the root, knows the members through a
//! tracker, and ends them on request. EOF on its socket ends the tree too, however the host died.
//!
//! The **nursery** forks keepers, so that the host never copies its own memory. It also takes over
//! the tree of a keeper that is killed.
//!
//! The **witness** stays in the host's process group, and tells keepers which signals that group
//! has been sent.
//!
//! All three block every signal and have one thread, which sleeps in `poll`. The keeper of a tree that is
//! confined without namespaces starts a second one, the broker, and after that never forks again.

#![cfg(unix)]

mod account;
mod control;
mod environment;
mod explain;
mod keeper;
mod kernel;
mod launch;
mod limits;
mod nursery;
mod own_executable;
mod signaller;
mod sweep;
mod tracker;
mod walk;
mod witness;

pub use account::Account;
pub use control::{Control, wait};
pub use launch::candidates;
pub use nursery::run as run_nursery;
pub use sweep::sweep;
pub use tracker::Tier;
pub use witness::run as run_witness;
