//! Windows. Commands cannot be contained here, so every entry refuses with `UNSUPPORTED`.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use spawnkeep_protocol::{ErrorCode, Failure};

use crate::{Duplex, Executable, Platform};

fn unsupported<T>() -> Result<T, Failure> {
    Err(Failure::new(ErrorCode::Unsupported, "spawnkeep cannot contain commands on Windows"))
}

/// This machine as a [`Platform`]. It starts no process until the first launch.
pub fn open(_executable: Executable) -> Result<Arc<dyn Platform>, Failure> {
    unsupported()
}

/// Two connected descriptors, which the caller must close with [`close_descriptor`].
pub fn socket_pair() -> Result<[i32; 2], Failure> {
    unsupported()
}

/// Closes a descriptor that came from [`socket_pair`].
pub fn close_descriptor(_fd: i32) {}

/// Reads and writes a copy of one end of a [`socket_pair`].
pub fn open_stream(_fd: i32) -> Result<Duplex, Failure> {
    unsupported()
}

/// This process's stdin and stdout.
pub fn standard_streams() -> Result<Duplex, Failure> {
    unsupported()
}

/// This process's environment, with a NUL after each `NAME=value` entry.
pub fn environment() -> Vec<u8> {
    let entries =
        std::env::vars_os().map(|(name, value)| format!("{}={}\0", name.display(), value.display()));
    entries.collect::<String>().into_bytes()
}

/// Sets up a thread that will do the engine's work.
pub fn prepare_thread() {}

/// A failure whose message is `what`, followed by the cause.
pub fn os_failure(error: impl Into<io::Error>, what: impl Display) -> Failure {
    Failure::system("EIO", format!("{what}: {}", error.into()))
}

pub(crate) fn create_private_directory(path: &Path) -> io::Result<()> {
    fs::create_dir(path)
}

pub(crate) fn create_private_file(path: &Path) -> io::Result<fs::File> {
    fs::File::create_new(path)
}
