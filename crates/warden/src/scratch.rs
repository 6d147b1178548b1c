//! The file systems in memory that masks, texts and private folders are made from.

use std::ffi::CString;
use std::fs::{File, FileTimes};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, FileType, Gid, Mode, OFlags, Uid};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, fsconfig_create, fsmount, fsopen, mount,
};

use crate::mounts::{self, Status};

/// With no right to write, this bit tells a mask from an empty file.
pub const MASK_BIT: u32 = 0o1000;

/// Before Linux 6.15 only an attached mount can be copied. So this one lies over the machine's `/` and
/// under the view, where no path leads to it.
pub struct Scratch {
    pub root: OwnedFd,
    /// How much each file system that a command can write may hold.
    size: String,
    has_user_namespace: bool,
    slots: usize,
    empty_file: OwnedFd,
    /// What has been written to the overlays. It is made for the first.
    changes: Option<OwnedFd>,
}

impl Scratch {
    pub fn new(bytes: Option<u64>, has_user_namespace: bool) -> io::Result<Self> {
        let context = fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
        fsconfig_create(&context)?;
        let root = fsmount(context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_NOSUID)?;
        mounts::attach(&root, mounts::open("/")?)?;
        create(&root, "empty".as_ref(), false, MASK_BIT | 0o444, None)?;
        let (empty_file, size) =
            (mounts::open_in(&root, "empty")?, bytes.map_or("25%".into(), |it| it.to_string()));
        Ok(Self { root, size, has_user_namespace, slots: 0, empty_file, changes: None })
    }

    /// Many tools crash on a file that they find and cannot read, so a hidden one looks empty.
    pub fn empty_file(&self) -> io::Result<OwnedFd> {
        self.empty_file.try_clone()
    }

    /// A mask for a folder.
    pub fn empty_folder(&mut self, original: Status) -> io::Result<OwnedFd> {
        let name = self.next_name();
        create(&self.root, name.as_ref(), true, mask_mode(original), Some(original))?;
        mounts::open_in(&self.root, name)
    }

    /// It has the original's time, by which git tells that a file has not changed.
    pub fn text(&mut self, text: &str, original: Option<Status>, is_mask: bool) -> io::Result<OwnedFd> {
        let (name, original) = (self.next_name(), original.filter(|it| it.kind().is_file()));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::openat(&self.root, &name, flags, Mode::empty())?);
        file.write_all(text.as_bytes())?;
        if let Some(time) = original.map(|it| it.0.stx_mtime) {
            let age = Duration::new(time.tv_sec.try_into().unwrap_or(0), time.tv_nsec);
            file.set_times(FileTimes::new().set_modified(SystemTime::UNIX_EPOCH + age))?;
        }
        let runs = original.map_or(0, |it| u32::from(it.0.stx_mode) & 0o111);
        rustix::fs::fchmod(file, Mode::from_raw_mode(0o444 | runs | if is_mask { MASK_BIT } else { 0 }))?;
        mounts::open_in(&self.root, name)
    }

    pub fn private_folder(&mut self) -> io::Result<OwnedFd> {
        self.mount("tmpfs", MountFlags::NODEV, format!("mode=1777,size={}", self.size))
    }

    pub fn terminals(&mut self) -> io::Result<OwnedFd> {
        self.mount("devpts", MountFlags::NOEXEC, "newinstance,ptmxmode=666,mode=600".into())
    }

    /// An empty folder whose contents count among the overlays' changes.
    pub fn blank_folder(&mut self, original: Option<Status>) -> io::Result<OwnedFd> {
        let changes = self.changes.take().map_or_else(|| self.private_folder(), Ok)?;
        let (name, mode) = (self.next_name(), original.map_or(0o777, |it| u32::from(it.0.stx_mode)));
        let changes = self.changes.insert(changes);
        create(&changes, name.as_ref(), true, mode, original)?;
        mounts::open_in(changes, name)
    }

    /// Where the file system refuses an overlay, it is an empty folder.
    pub fn overlay(&mut self, lower: impl AsFd) -> io::Result<OwnedFd> {
        let (upper, work) = (self.blank_folder(Some(Status::of(&lower)?))?, self.blank_folder(None)?);
        let [lower_path, upper_path, work_path] =
            [mounts::path_of(&lower), mounts::path_of(&upper), mounts::path_of(&work)];
        let options = format!(
            "lowerdir={},upperdir={},workdir={}{}",
            lower_path.display(),
            upper_path.display(),
            work_path.display(),
            if self.has_user_namespace { ",userxattr" } else { "" }
        );
        Ok(self.mount("overlay", MountFlags::NODEV, options).unwrap_or(upper))
    }

    fn mount(&mut self, kind: &str, flags: MountFlags, options: String) -> io::Result<OwnedFd> {
        let name = self.next_name();
        rustix::fs::mkdirat(&self.root, &name, Mode::RWXU)?;
        let place = mounts::open_in(&self.root, &name)?;
        mount(
            kind,
            mounts::path_of(&place),
            kind,
            flags | MountFlags::NOSUID,
            CString::new(options)?.as_c_str(),
        )?;
        mounts::open_in(&self.root, name)
    }

    fn next_name(&mut self) -> String {
        self.slots += 1;
        self.slots.to_string()
    }
}

/// It is as closed as the original, so that a `user` who could not pass there cannot pass here.
pub fn mask_mode(original: Status) -> u32 {
    MASK_BIT | 0o500 | u32::from(original.0.stx_mode) & 0o555
}

/// Makes an empty folder or file with exactly this mode, unless the name is taken.
pub fn create(
    folder: impl AsFd,
    name: &std::ffi::OsStr,
    is_folder: bool,
    mode: u32,
    owner: Option<Status>,
) -> io::Result<()> {
    let mode = Mode::from_raw_mode(mode);
    // The warden's umask is 0. A later `chmod` could be led elsewhere by a command that has replaced the entry.
    let made = if is_folder {
        rustix::fs::mkdirat(&folder, name, mode)
    } else {
        rustix::fs::mknodat(&folder, name, FileType::RegularFile, mode, 0)
    };
    match (made, owner) {
        (Ok(()), Some(Status(owner))) => {
            let (uid, gid) = (Uid::from_raw(owner.stx_uid), Gid::from_raw(owner.stx_gid));
            // Only root can do this, and only root's commands have another user.
            let _ = rustix::fs::chownat(&folder, name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW);
            Ok(())
        }
        (Ok(()) | Err(rustix::io::Errno::EXIST), _) => Ok(()),
        (Err(errno), _) => Err(errno.into()),
    }
}
