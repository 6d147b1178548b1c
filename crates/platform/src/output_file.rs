//! A file that a command writes its output to, and that the host reads while it waits for some text.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};

use spawnkeep_protocol::engine::OutputFile;

/// The most that is read at once.
const PIECE_BYTES: u64 = 256 << 10;

/// The largest file that is emptied on the caller's thread. A gigabyte can take half a second.
const QUICK_TO_EMPTY_BYTES: u64 = 1 << 20;

/// Empties a file as a shell's `>` does, unless that would be slow. It then gives false, and the
/// command's keeper is to do it.
pub(crate) fn empty_if_quick(file: &File) -> io::Result<bool> {
    match file.metadata().ok().filter(Metadata::is_file).map_or(0, |metadata| metadata.len()) {
        // Another keeper may still be freeing its blocks, and emptying it again would wait for that.
        0 => Ok(true),
        1..=QUICK_TO_EMPTY_BYTES => file.set_len(0).map(|()| true),
        _ => Ok(false),
    }
}

/// Describes a file that has just been opened for a command, unless it is a device or a pipe.
pub(crate) fn describe(file: &File, path: &str, append: bool) -> Option<OutputFile> {
    let metadata = file.metadata().ok().filter(Metadata::is_file)?;
    let path = std::path::absolute(path).ok()?.into_os_string().into_string().ok()?;
    Some(OutputFile { path, identity: identity(file).ok()?, start: if append { metadata.len() } else { 0 } })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_small_file_is_emptied_at_once() {
        let large = QUICK_TO_EMPTY_BYTES + 1;
        for (size, expected) in [(0, (true, 0)), (large - 1, (true, 0)), (large, (false, large))] {
            let file = tempfile::tempfile().unwrap();
            file.set_len(size).unwrap();
            assert_eq!((empty_if_quick(&file).unwrap(), file.metadata().unwrap().len()), expected);
        }
    }
}
