//! The nursery and its keepers: the processes that stand between a host and its commands.
//!
//! A **keeper** is a child subreaper with one command at a time. Every orphan of that command comes
//! back to it, so `wait` giving `ECHILD` proves that the tree is gone. EOF on its socket ends the
//! tree, however the host died.
//!
//! The **nursery** forks keepers, so that the host never copies its own memory. It is a subreaper
//! too, and takes over the tree of a keeper that is killed.
//!
//! Both block every signal and have one thread, which sleeps in `poll`.

mod account;
mod control;
mod ending;
mod environment;
mod explain;
mod keeper;
mod launch;
mod nursery;

pub use nursery::run as run_nursery;
