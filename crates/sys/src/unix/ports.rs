//! The TCP sockets on which processes listen.

#[cfg_attr(target_os = "linux", path = "ports/linux.rs")]
#[cfg_attr(target_os = "macos", path = "ports/macos.rs")]
mod native;

pub use native::*;
