//! The few operations that a view is built from.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, OFlags, Statx, StatxAttributes, StatxFlags};
use rustix::mount::{MoveMountFlags, OpenTreeFlags, UnmountFlags, move_mount, open_tree, unmount};
use spawnkeep_rules::open_without_links;

/// The entry itself, even if it is a link. No link on the way is followed, since a command may have made it.
pub fn open(path: impl AsRef<Path>) -> io::Result<OwnedFd> {
    open_in(CWD, path)
}

pub fn open_in(folder: impl AsFd, path: impl AsRef<Path>) -> io::Result<OwnedFd> {
    open_without_links(folder, path.as_ref(), OFlags::PATH | OFlags::NOFOLLOW)
}

/// A new mount that shows `place`, with all that is mounted beneath it. It is not yet attached anywhere.
pub fn copy(place: impl AsFd) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    Ok(open_tree(place, "", flags | OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE)?)
}

/// Puts a [`copy`] over `place`.
pub fn attach(mount: impl AsFd, place: impl AsFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(mount, "", place, "", flags)?)
}

/// Takes a mount away. A process that is inside a folder would then see under the masks in it.
pub fn detach(mount: impl AsFd) -> io::Result<()> {
    Ok(unmount(path_of(&mount), UnmountFlags::DETACH)?)
}

/// A path for the calls that take no descriptor. It works only while `fd` is open.
pub fn path_of(fd: &impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd()).into()
}

/// What is known of an entry.
#[derive(Clone, Copy)]
pub struct Status(pub Statx);

impl Status {
    pub fn of(entry: impl AsFd) -> io::Result<Self> {
        Ok(Self(rustix::fs::statx(
            entry,
            "",
            AtFlags::EMPTY_PATH,
            StatxFlags::BASIC_STATS | StatxFlags::MNT_ID,
        )?))
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        Self::of(open(path)?)
    }

    pub fn kind(self) -> FileType {
        FileType::from_raw_mode(self.0.stx_mode.into())
    }

    pub fn is_mount(self) -> bool {
        self.0.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)
    }

    /// Tells a file from all others, for as long as something holds it.
    pub fn identity(self) -> Identity {
        (self.0.stx_dev_major, self.0.stx_dev_minor, self.0.stx_ino)
    }
}

/// A device and an inode.
pub type Identity = (u32, u32, u64);
