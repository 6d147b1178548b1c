//! The system calls that need `unsafe`, behind functions that are safe or say what they require.
//!
//! Most differences between Linux and macOS end here too.

#![allow(unsafe_code, reason = "this crate exists so that no other needs it")]

#[cfg(unix)]
mod unix;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub mod windows;
