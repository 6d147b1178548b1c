//! A file that a command writes its output to, and that the host reads while it waits for some text.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};

use spawnkeep_protocol::engine::OutputFile;

/// The most that is read at once.
const PIECE_BYTES: u64 = 256 << 10;

/// Describes a file that has just been opened for a command, unless it is a device or a pipe.
pub(crate) fn describe(file: &File, path: &str) -> Option<OutputFile> {
    let metadata = file.metadata().ok().filter(Metadata::is_file)?;
    let path = std::path::absolute(path).ok()?.into_os_string().into_string().ok()?;
    Some(OutputFile { path, identity: identity(file).ok()?, start: metadata.len() })
}

/// Some of the bytes from `offset` on, and the file's size.
pub(crate) fn read(described: &OutputFile, offset: u64) -> io::Result<(Vec<u8>, u64)> {
    // A confined command could put a link to a secret, a device or a pipe in the file's place.
    let replaced = || io::Error::other("another file has taken its place");
    if !std::fs::metadata(&described.path)?.is_file() {
        return Err(replaced());
    }
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        nix::libc::O_NONBLOCK | nix::libc::O_NOCTTY,
    );
    let mut file = options.read(true).open(&described.path)?;
    if identity(&file)? != described.identity {
        return Err(replaced());
    }
    let size = file.metadata()?.len();
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.take(PIECE_BYTES).read_to_end(&mut bytes)?;
    Ok((bytes, size))
}

#[cfg(unix)]
pub(crate) fn identity(file: &File) -> io::Result<String> {
    use std::os::unix::fs::MetadataExt;
    file.metadata().map(|metadata| format!("{}:{}", metadata.dev(), metadata.ino()))
}

#[cfg(windows)]
pub(crate) fn identity(file: &File) -> io::Result<String> {
    spawnkeep_sys::windows::file_id(file).map(|[volume, high, low]| format!("{volume}:{high}:{low}"))
}
