//! What a confinement's rules say of each path, whatever enforces them.
//!
//! A [`Pattern`] is one entry of a list, and an [`Order`] decides between the entries. Neither makes
//! a system call. [`Rules`] ties them to this machine's files, and a [`Finder`] keeps the list of the
//! files that they match.

#![cfg(target_os = "linux")]

mod finder;
mod order;
mod pattern;
mod rules;
mod watch;
mod way;

pub use finder::{Finder, Kind, News};
pub use order::{List, Order, Verdict};
pub use pattern::Pattern;
pub use rules::{Places, Rules};
pub use way::{Way, open_without_links};
