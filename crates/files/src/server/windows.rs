//! What the server needs of Windows, where nothing is confined, and so nothing is masked.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::fs::FileTypeExt;
use std::os::windows::io::AsHandle;
use std::path::{Path, PathBuf};

/// Gives stdin and stdout without their buffers.
pub fn take_standard_streams() -> io::Result<(File, File)> {
    let (input, output) = (io::stdin(), io::stdout());
    Ok((input.as_handle().try_clone_to_owned()?.into(), output.as_handle().try_clone_to_owned()?.into()))
}

pub fn set_pipe_size(_pipe: &File, _bytes: usize) {}

pub fn path_from(bytes: Vec<u8>) -> PathBuf {
    String::from_utf8_lossy(&bytes).into_owned().into()
}

/// The code that libuv gives.
pub fn code_of(error: &io::Error) -> String {
    const SHARING_VIOLATION: i32 = 32;
    const LOCK_VIOLATION: i32 = 33;
    let code = match error.kind() {
        _ if matches!(error.raw_os_error(), Some(SHARING_VIOLATION | LOCK_VIOLATION)) => "EBUSY",
        ErrorKind::NotFound | ErrorKind::InvalidFilename => "ENOENT",
        ErrorKind::PermissionDenied => "EPERM",
        ErrorKind::AlreadyExists => "EEXIST",
        ErrorKind::NotADirectory => "ENOTDIR",
        ErrorKind::IsADirectory => "EISDIR",
        ErrorKind::DirectoryNotEmpty => "ENOTEMPTY",
        ErrorKind::ReadOnlyFilesystem => "EROFS",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "ENOSPC",
        ErrorKind::FileTooLarge => "EFBIG",
        ErrorKind::ResourceBusy => "EBUSY",
        ErrorKind::CrossesDevices => "EXDEV",
        ErrorKind::InvalidInput => "EINVAL",
        ErrorKind::OutOfMemory => "ENOMEM",
        _ => "EIO",
    };
    code.into()
}

/// The mode that libuv makes up.
pub fn mode_of(found: &Metadata) -> u32 {
    let kind = if found.is_dir() { 0o040_000 } else { 0o100_000 };
    kind | if found.permissions().readonly() { 0o444 } else { 0o666 }
}

/// A pipe is not in the file system here. One that is named on purpose takes up only its own call's thread.
pub fn is_pipe(_found: &Metadata) -> bool {
    false
}

pub fn without_waiting(options: &mut OpenOptions) -> &mut OpenOptions {
    options
}

/// A link to a folder is itself a kind of folder.
pub fn remove_entry(path: &Path, found: &Metadata) -> io::Result<()> {
    if found.file_type().is_symlink_dir() { fs::remove_dir(path) } else { fs::remove_file(path) }
}

pub fn is_mask(_file: &File, _found: &Metadata) -> bool {
    false
}

pub fn says_hidden(_error: &io::Error) -> bool {
    false
}

pub fn is_mask_at(_path: &Path) -> bool {
    false
}

/// It is not known. So a file that exists is written in place, which also keeps its access list and its streams.
pub fn is_only_name(_path: &Path, _file: &File) -> bool {
    false
}

pub fn copy_attributes(_old: &File, _new: &File) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

/// The system removes it when it is closed.
pub fn nameless_file(folder: &Path) -> io::Result<File> {
    tempfile::tempfile_in(folder)
}

pub fn give_name(_file: &File, _name: &Path) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}
