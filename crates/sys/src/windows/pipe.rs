//! Pipes. Only a named pipe can be used without blocking, so each has a name that is used once.

use std::fs::OpenOptions;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::OwnedHandle;
use std::ptr::null;

use windows_sys::Win32::Foundation::{GENERIC_READ, GENERIC_WRITE};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, FILE_READ_ATTRIBUTES, FILE_WRITE_ATTRIBUTES,
    PIPE_ACCESS_DUPLEX, PIPE_ACCESS_INBOUND, SECURITY_IDENTIFICATION, WRITE_DAC,
};
use windows_sys::Win32::System::Pipes::{CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS};

use super::{own, wide};

/// How many bytes a pipe holds in each direction.
pub const CAPACITY: usize = 64 << 10;

/// What a child may do with its end of a pipe.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChildEnd {
    /// Read.
    Reads,
    /// Write.
    Writes,
    /// Both, one at a time: a read that waits holds up every write.
    Duplex,
    /// Both at once, but only with overlapped calls, which few programs make.
    Overlapped,
}

/// A connected pipe: our end, which is overlapped, and the child's. Neither is inheritable.
pub fn pair(end: ChildEnd) -> io::Result<(OwnedHandle, OwnedHandle)> {
    let name = format!(r"\\.\pipe\spawnkeep-{}-{:016x}", std::process::id(), RandomState::new().hash_one(0));
    // A program asks a pipe about its state, and sets its mode, whichever way the bytes flow.
    let (direction, access) = match end {
        ChildEnd::Reads => (PIPE_ACCESS_DUPLEX, GENERIC_READ | FILE_WRITE_ATTRIBUTES),
        ChildEnd::Writes => (PIPE_ACCESS_INBOUND, GENERIC_WRITE | FILE_READ_ATTRIBUTES),
        ChildEnd::Duplex | ChildEnd::Overlapped => (PIPE_ACCESS_DUPLEX, GENERIC_READ | GENERIC_WRITE),
    };
    // The name must be new, and takes one client. So if a stranger gets in first, our own open fails.
    let mode = direction | FILE_FLAG_FIRST_PIPE_INSTANCE | FILE_FLAG_OVERLAPPED | WRITE_DAC;
    let (path, size) = (wide(&name)?, CAPACITY as u32);
    // SAFETY: the name ends with NUL, and the handle is new.
    let ours = unsafe {
        own(CreateNamedPipeW(path.as_ptr(), mode, PIPE_REJECT_REMOTE_CLIENTS, 1, size, size, 0, null()))
    }?;
    let flags = if end == ChildEnd::Overlapped { FILE_FLAG_OVERLAPPED } else { 0 };
    let theirs = OpenOptions::new().access_mode(access | WRITE_DAC).custom_flags(flags).open(name)?;
    Ok((ours, theirs.into()))
}

/// Connects to another process's named pipe, for overlapped calls. That process cannot act as this user.
pub fn open(name: &str) -> io::Result<OwnedHandle> {
    let mut options = OpenOptions::new();
    options
        .read(true)
        .write(true)
        .custom_flags(FILE_FLAG_OVERLAPPED)
        .security_qos_flags(SECURITY_IDENTIFICATION);
    options.open(name).map(OwnedHandle::from)
}
