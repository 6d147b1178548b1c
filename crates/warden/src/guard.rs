//! Protects the paths of `readOnly` and `hide` with mounts, and puts those back when they are lost.
//!
//! A mount is lost when a process outside replaces the file under it, as an editor's save does.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, StatVfsMountFlags, Statx, StatxAttributes, StatxFlags};
use spawnkeep_protocol::Failure;
use spawnkeep_sys::confine::namespaces::make_read_only;
use spawnkeep_sys::confine::unreachable_path;
use spawnkeep_sys::os_failure;

use crate::mounts;
use crate::paths::{Paths, follow};
use crate::watch::Watch;

pub struct Guard {
    read_only: Vec<PathBuf>,
    hide: Vec<PathBuf>,
    /// Those of `read_only` that show in the view. No command starts while one is missing.
    required: Vec<PathBuf>,
    scratch: ScratchMount,
    /// Whether a command has been admitted. The first finds the mounts just made.
    is_in_use: bool,
    pub watch: Watch,
}

impl Guard {
    /// Protects the paths in this process's mount namespace, if there are any.
    pub fn new(paths: &Paths) -> Result<Option<Self>, Failure> {
        if paths.read_only.is_empty() && paths.hide.is_empty() {
            return Ok(None);
        }
        let mut guard = Self {
            read_only: paths.read_only.clone(),
            hide: paths.hide.clone(),
            required: Vec::new(),
            scratch: ScratchMount::new()
                .map_err(|error| os_failure(error, "confine: cannot mount a tmpfs"))?,
            is_in_use: false,
            watch: Watch::new(),
        };
        guard.protect_all()?;
        guard.required = guard.read_only.iter().filter(|path| path.exists()).cloned().collect();
        Ok(Some(guard))
    }

    pub fn prepare_for_command(&mut self) -> Result<(), Failure> {
        if !std::mem::replace(&mut self.is_in_use, true) {
            return Ok(());
        }
        for path in &self.required {
            path.metadata().map_err(|error| unreachable_path(error, "readOnly", path.display()))?;
        }
        self.protect_all()
    }

    /// Mounts again whatever needs it, if the watch has news or its time has come.
    pub fn advance(&mut self, is_ready: bool) -> Result<(), Failure> {
        if !self.watch.take_news(is_ready) {
            return Ok(());
        }
        // The watches come first, so that no change can fall between the two.
        self.watch.renew(self.read_only.iter().chain(&self.hide));
        self.protect_all()
    }

    fn protect_all(&mut self) -> Result<(), Failure> {
        type Protection = fn(&ScratchMount, OwnedFd) -> io::Result<()>;
        let lists: [(&str, &[PathBuf], Protection); 2] = [
            ("readOnly", &self.read_only, |_, target| freeze(target)),
            ("hide", &self.hide, ScratchMount::mask),
        ];
        for (list, paths, protect) in lists {
            for path in paths.iter().filter(|path| path.exists()) {
                let mut way = Vec::new();
                let Ok(target) = follow(path, |entry| way.push(entry.to_owned())) else { continue };
                let protected = mounts::open(target).and_then(|target| protect(&self.scratch, target));
                match protected.and_then(|()| way.iter().try_for_each(|entry| self.scratch.pin(entry))) {
                    // It has gone again, and the watch tells of its return.
                    Err(error)
                        if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                    }
                    result => result.map_err(|error| {
                        let path = path.display();
                        os_failure(error, format_args!("confine.{list}: cannot protect '{path}'"))
                            .at(path.to_string())
                    })?,
                }
            }
        }
        Ok(())
    }
}

/// Makes `target` a read-only mount.
fn freeze(target: OwnedFd) -> io::Result<()> {
    if is_mount(&status(&target)?) {
        return make_read_only(target);
    }
    let copy = mounts::copy(&target)?;
    make_read_only(&copy)?;
    mounts::attach(copy, target)
}

/// A small file system that is mounted in the namespace, where no path leads to it.
struct ScratchMount {
    root: OwnedFd,
    device: (u32, u32),
    /// The device and inode of each entry that has been pinned.
    pinned: HashSet<(u32, u32, u64)>,
}

impl ScratchMount {
    /// Before Linux 6.15 only an attached mount can be copied. So this one is put over `/proc`, which
    /// every machine has, and is then covered with a copy of the real `/proc`.
    fn new() -> io::Result<Self> {
        let cover = mounts::copy(mounts::open("/proc")?)?;
        mounts::attach_empty("/proc".as_ref(), "mode=700,size=4k")?;
        let root = mounts::open("/proc")?;
        mounts::attach(cover, &root)?;
        let Statx { stx_dev_major, stx_dev_minor, .. } = status(&root)?;
        let scratch = Self { root, device: (stx_dev_major, stx_dev_minor), pinned: HashSet::new() };
        scratch.create("folder", true)?;
        scratch.create("file", false)?;
        Ok(scratch)
    }

    fn create(&self, name: &str, is_folder: bool) -> io::Result<()> {
        if is_folder {
            rustix::fs::mkdirat(&self.root, name, Mode::empty())?;
        } else {
            rustix::fs::mknodat(&self.root, name, FileType::RegularFile, Mode::empty(), 0)?;
        }
        let mode = Mode::from_raw_mode(if is_folder { 0o555 } else { 0o444 });
        Ok(rustix::fs::chmodat(&self.root, name, mode, AtFlags::empty())?)
    }

    /// A mount of an empty folder or file. It is read-only, or it would swallow what is written to it.
    fn blank(&self, is_folder: bool) -> io::Result<OwnedFd> {
        let blank = mounts::copy(mounts::open_in(&self.root, if is_folder { "folder" } else { "file" })?)?;
        make_read_only(&blank)?;
        Ok(blank)
    }

    /// Makes `target` look empty. Many tools crash on a file that they find and cannot read.
    fn mask(&self, target: OwnedFd) -> io::Result<()> {
        let found = status(&target)?;
        let is_masked = (found.stx_dev_major, found.stx_dev_minor) == self.device;
        // People link a file to `/dev/null` to switch it off, and everything else needs that device.
        let is_null = kind(&found).is_char_device() && (found.stx_rdev_major, found.stx_rdev_minor) == (1, 3);
        if is_masked || is_null {
            return Ok(());
        }
        mounts::attach(self.blank(kind(&found).is_dir())?, target)
    }

    /// Keeps a folder or link from being renamed or removed, which would take a protected path away
    /// and leave its name free.
    ///
    /// The kernel refuses both for anything that is a mount point anywhere in the namespace. A mount in
    /// the view itself would make renames across it fail, so this one is made on a copy, scratch.
    fn pin(&mut self, path: &Path) -> io::Result<()> {
        let parent = rustix::fs::statvfs(path.parent().unwrap_or(path))?;
        if parent.f_flag.contains(StatVfsMountFlags::RDONLY) {
            return Ok(());
        }
        let entry = mounts::open(path)?;
        let found = status(&entry)?;
        if is_mount(&found) || !self.pinned.insert((found.stx_dev_major, found.stx_dev_minor, found.stx_ino))
        {
            return Ok(());
        }
        let (slot, is_folder) = (self.pinned.len().to_string(), kind(&found).is_dir());
        self.create(&slot, is_folder)?;
        let copy = mounts::copy(entry)?;
        mounts::attach(&copy, mounts::open_in(&self.root, slot)?)?;
        mounts::attach(self.blank(is_folder)?, copy)
    }
}

fn status(fd: impl AsFd) -> io::Result<Statx> {
    Ok(rustix::fs::statx(fd, "", AtFlags::EMPTY_PATH, StatxFlags::TYPE | StatxFlags::INO)?)
}

fn kind(status: &Statx) -> FileType {
    FileType::from_raw_mode(status.stx_mode.into())
}

fn is_mount(status: &Statx) -> bool {
    status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)
}
