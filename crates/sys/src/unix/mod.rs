//! Linux and macOS.

pub mod confine;
mod error;
pub mod fd;
pub mod forks;
pub mod inherited;
#[cfg(target_os = "macos")]
mod libproc;
pub mod ports;
pub mod process;
pub mod pty;
pub mod signal;
pub mod socket;
pub mod spawn;
pub mod table;
pub mod usage;
pub mod xnu;

pub use error::{errno_of, os_failure};
pub use nix::errno::Errno;
pub use nix::unistd::Pid;
