//! Windows' errors, under the names that Node gives them.

use std::fmt::Display;
use std::io;

use spawnkeep_protocol::{ErrorCode, Failure};
use spawnkeep_sys::windows::codes::*;

/// A failure whose message is `what`, followed by the cause.
pub fn os_failure(error: impl Into<io::Error>, what: impl Display) -> Failure {
    let error = error.into();
    let message = format!("{what}: {error}");
    match error.raw_os_error() {
        Some(code) => Failure::system(of_socket(error.kind()).unwrap_or(errno(code as u32)), message),
        None if error.kind() == io::ErrorKind::Unsupported => Failure::new(ErrorCode::Unsupported, message),
        None => Failure::system("EIO", message),
    }
}

/// Winsock has codes of its own, which the standard library knows.
fn of_socket(kind: io::ErrorKind) -> Option<&'static str> {
    match kind {
        io::ErrorKind::AddrInUse => Some("EADDRINUSE"),
        io::ErrorKind::AddrNotAvailable => Some("EADDRNOTAVAIL"),
        io::ErrorKind::ConnectionAborted => Some("ECONNABORTED"),
        io::ErrorKind::ConnectionRefused => Some("ECONNREFUSED"),
        io::ErrorKind::ConnectionReset => Some("ECONNRESET"),
        _ => None,
    }
}

fn errno(code: u32) -> &'static str {
    match code {
        ERROR_FILE_NOT_FOUND | ERROR_PATH_NOT_FOUND | ERROR_INVALID_NAME | ERROR_INVALID_DRIVE
        | ERROR_BAD_PATHNAME | ERROR_BAD_NETPATH | ERROR_BAD_NET_NAME | ERROR_DIRECTORY
        | ERROR_MOD_NOT_FOUND => "ENOENT",
        ERROR_ACCESS_DENIED | ERROR_PRIVILEGE_NOT_HELD => "EPERM",
        ERROR_ELEVATION_REQUIRED
        | ERROR_CANT_ACCESS_FILE
        | ERROR_ACCESS_DISABLED_BY_POLICY
        | ERROR_VIRUS_INFECTED => "EACCES",
        ERROR_BAD_EXE_FORMAT | ERROR_BAD_FORMAT | ERROR_EXE_MACHINE_TYPE_MISMATCH => "ENOEXEC",
        ERROR_BROKEN_PIPE | ERROR_NO_DATA | ERROR_PIPE_NOT_CONNECTED => "EPIPE",
        ERROR_NOT_ENOUGH_MEMORY | ERROR_OUTOFMEMORY | ERROR_COMMITMENT_LIMIT => "ENOMEM",
        ERROR_NO_SYSTEM_RESOURCES | ERROR_NOT_ENOUGH_QUOTA => "EAGAIN",
        ERROR_SHARING_VIOLATION | ERROR_LOCK_VIOLATION | ERROR_PIPE_BUSY => "EBUSY",
        ERROR_DISK_FULL | ERROR_HANDLE_DISK_FULL => "ENOSPC",
        ERROR_FILE_EXISTS | ERROR_ALREADY_EXISTS => "EEXIST",
        ERROR_FILENAME_EXCED_RANGE => "ENAMETOOLONG",
        ERROR_TOO_MANY_OPEN_FILES => "EMFILE",
        ERROR_INVALID_HANDLE => "EBADF",
        ERROR_INVALID_PARAMETER => "EINVAL",
        ERROR_NOT_SUPPORTED | ERROR_CALL_NOT_IMPLEMENTED => "ENOTSUP",
        _ => "EIO",
    }
}
