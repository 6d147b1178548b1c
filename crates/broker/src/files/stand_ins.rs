//! What a command finds in the place of a hidden file, or of one whose text the rules give.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{
    FileType, MemfdFlags, Mode, SealFlags, Timespec, Timestamps, fchmod, fcntl_add_seals, futimens, lstat,
    memfd_create,
};
use rustix::io::Errno;

use crate::Result;

/// Past this many, they are made anew.
const MAX_KEPT: usize = 256;

/// A mask has the sticky bit, as one that is mounted has.
const MASK_BIT: u32 = 0o1000;

/// Files in memory, by the paths that they stand at. Each is kept, since tools such as `cp` check that the file
/// they have opened is the one that `stat` has told them of.
#[derive(Default)]
pub struct StandIns(HashMap<PathBuf, OwnedFd>);

impl StandIns {
    pub fn at(&mut self, path: &Path, text: &str, is_mask: bool) -> Result<&OwnedFd> {
        if !self.0.contains_key(path) {
            if self.0.len() >= MAX_KEPT {
                self.0.clear();
            }
            self.0.insert(path.into(), make(path, text, is_mask)?);
        }
        Ok(&self.0[path])
    }
}

/// It has the real file's time and execute bits, so that git takes it for unchanged.
fn make(path: &Path, text: &str, is_mask: bool) -> Result<OwnedFd> {
    let file = memfd_create("spawnkeep-text", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    if rustix::io::pwrite(&file, text.as_bytes(), 0)? < text.len() {
        return Err(Errno::NOSPC);
    }
    let original = lstat(path).ok().filter(|it| FileType::from_raw_mode(it.st_mode).is_file());
    let runs = original.map_or(0, |it| it.st_mode & 0o111);
    fchmod(&file, Mode::from_raw_mode(0o444 | runs | if is_mask { MASK_BIT } else { 0 }))?;
    fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
    if let Some(original) = original {
        let time = Timespec { tv_sec: original.st_mtime, tv_nsec: original.st_mtime_nsec as _ };
        futimens(&file, &Timestamps { last_access: time, last_modification: time })?;
    }
    Ok(file)
}
