//! Turning the operating system's errors into failures.

use std::fmt::Display;
use std::io;

use nix::errno::Errno;
use spawnkeep_protocol::Failure;

/// The errno behind an I/O error.
pub fn errno_of(error: &io::Error) -> Errno {
    error.raw_os_error().map_or(Errno::EINVAL, Errno::from_raw)
}

/// A failure whose code is the errno's name, and whose message is `what` followed by the cause.
pub fn os_failure(error: impl Into<io::Error>, what: impl Display) -> Failure {
    let error = error.into();
    let errno = errno_of(&error);
    let cause = if error.raw_os_error().is_some() { errno.desc().to_lowercase() } else { error.to_string() };
    Failure::system(format!("{errno:?}"), format!("{what}: {cause} ({errno:?})"))
}
