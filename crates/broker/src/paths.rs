//! Finds what a caller's path leads to, as the kernel would for that caller.

use std::ffi::OsStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, FileType, MemfdFlags, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags, Stat, fstat, fstatfs,
    memfd_create, openat, openat2, readlinkat, statat,
};
use rustix::io::Errno;

use crate::Result;
use crate::caller::Caller;
use crate::calls::Place;
use crate::charter::path_of;
use crate::processes::{Insiders, Section};

/// The kernel gives up after following this many links.
const MAX_LINKS: usize = 40;

/// A descriptor that names a file and gives no access to it.
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// What the kernel puts after the path of a file that has lost its name.
const DELETED: &[u8] = b" (deleted)";

/// Something that exists.
pub struct Found {
    pub handle: OwnedFd,
    pub status: Stat,
    /// A pipe, a socket and a file in memory have none. They can be reached only through an insider's descriptor.
    pub path: Option<PathBuf>,
}

/// A name in a folder, which need not exist.
pub struct Entry {
    pub folder: OwnedFd,
    /// It is one name, and neither `.` nor `..`.
    pub name: Vec<u8>,
    pub path: PathBuf,
    /// Whether it was written with a slash at its end, and so must be a folder.
    pub has_slash: bool,
}

pub struct Paths {
    /// The broker's own `/proc/self/fd`.
    descriptors: OwnedFd,
    /// The device that all files in memory are on.
    memory: u64,
    pub insiders: Insiders,
}

impl Found {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.status.st_mode)
    }

    pub fn is_same(&self, other: &Stat) -> bool {
        (self.status.st_dev, self.status.st_ino) == (other.st_dev, other.st_ino)
    }

    /// Every path that it must be judged by. A secret that has just been replaced is still a secret.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let former = self.path.as_ref().and_then(|path| path.as_os_str().as_bytes().strip_suffix(DELETED));
        former.map(|path| Path::new(OsStr::from_bytes(path))).into_iter().chain(self.path.as_deref())
    }

    /// A path that leads to this very thing, even if that is a link.
    pub fn alias(&self) -> String {
        alias_of(&self.handle)
    }

    /// Where it is in `/proc`, if it is in there.
    pub fn section(&self) -> Result<Option<Section>> {
        self.path.as_deref().filter(|_| is_in_proc(&self.handle)).map(Section::of).transpose()
    }
}

impl Entry {
    /// What has the name now.
    pub fn kind(&self) -> Result<Option<FileType>> {
        match statat(&self.folder, &self.name[..], AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            status => Ok(Some(FileType::from_raw_mode(status?.st_mode))),
        }
    }
}

impl Paths {
    pub fn new(insiders: Insiders) -> Result<Self> {
        let descriptors = openat(CWD, "/proc/self/fd", HANDLE, Mode::empty())?;
        Ok(Self { descriptors, memory: fstat(memfd_create("", MemfdFlags::CLOEXEC)?)?.st_dev, insiders })
    }

    pub fn find(&self, caller: &Caller, place: &Place) -> Result<Found> {
        self.describe(self.walk(caller, start(caller, place)?, &place.path, place.follows)?)
    }

    /// It is `None` if the path ends in no name, as `.` and `/` do.
    pub fn entry(&self, caller: &Caller, place: &Place) -> Result<Option<Entry>> {
        let (mut start, mut path) = (start(caller, place)?, place.path.clone());
        for _ in 0..MAX_LINKS {
            let trimmed = &path[..path.iter().rposition(|&byte| byte != b'/').map_or(0, |last| last + 1)];
            let (way, name) =
                trimmed.split_at(trimmed.iter().rposition(|&it| it == b'/').map_or(0, |it| it + 1));
            if matches!(name, b"" | b"." | b"..") {
                return Ok(None);
            }
            let folder = self.walk(caller, start, way, true)?;
            match place.follows.then(|| readlinkat(&folder, name, Vec::new())) {
                Some(Ok(text)) => (start, path) = (Some(folder), text.into_bytes()),
                _ => {
                    let around =
                        Some(self.path_of(&folder)?).filter(|it| it.is_absolute()).ok_or(Errno::NOTDIR)?;
                    let (has_slash, path) =
                        (trimmed.len() < path.len(), around.join(OsStr::from_bytes(name)));
                    return Ok(Some(Entry { folder, name: name.into(), path, has_slash }));
                }
            }
        }
        Err(Errno::LOOP)
    }

    /// Opens the very thing that `handle` names.
    pub fn reopen(&self, handle: impl AsFd, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let flags = flags.difference(OFlags::NOFOLLOW | OFlags::CREATE) | OFlags::NOCTTY | OFlags::CLOEXEC;
        openat(&self.descriptors, handle.as_fd().as_raw_fd().to_string(), flags, mode)
    }

    pub fn describe(&self, handle: OwnedFd) -> Result<Found> {
        let (status, path) = (fstat(&handle)?, self.path_of(&handle)?);
        let has_path = path.is_absolute() && status.st_dev != self.memory;
        Ok(Found { handle, status, path: has_path.then_some(path) })
    }

    fn path_of(&self, handle: &OwnedFd) -> Result<PathBuf> {
        let text = readlinkat(&self.descriptors, handle.as_raw_fd().to_string(), Vec::with_capacity(256))?;
        Ok(path_of(text.into_bytes()))
    }

    /// The kernel is trusted with every stretch that has no link. A link may lead into `/proc`, where `self`
    /// would be the broker, so each is followed here.
    fn walk(
        &self,
        caller: &Caller,
        mut here: Option<OwnedFd>,
        path: &[u8],
        follows: bool,
    ) -> Result<OwnedFd> {
        let flags = if follows { HANDLE } else { HANDLE | OFlags::NOFOLLOW };
        let mut rest = path.to_vec();
        for _ in 0..=MAX_LINKS {
            if rest.is_empty() {
                return here.ok_or(Errno::NOENT);
            }
            match openat2(or_cwd(&here), &rest[..], flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
                Err(Errno::LOOP) => (here, rest) = self.pass_first_link(caller, here, &rest)?,
                result => return result,
            }
        }
        Err(Errno::LOOP)
    }

    /// Gives the place from which to go on, and what is left of the path.
    fn pass_first_link(
        &self,
        caller: &Caller,
        start: Option<OwnedFd>,
        mut rest: &[u8],
    ) -> Result<(Option<OwnedFd>, Vec<u8>)> {
        let mut here = match start {
            Some(start) if !rest.starts_with(b"/") => start,
            _ => openat(CWD, "/", HANDLE, Mode::empty())?,
        };
        loop {
            let (name, after) = split_first_name(rest);
            // The link has gone meanwhile.
            if name.is_empty() {
                return Ok((Some(here), Vec::new()));
            }
            let text = match readlinkat(&here, name, Vec::new()) {
                Err(Errno::INVAL) => {
                    (here, rest) = (openat(&here, name, HANDLE | OFlags::NOFOLLOW, Mode::empty())?, after);
                    continue;
                }
                text => text?.into_bytes(),
            };
            let section = is_in_proc(&here).then(|| Section::of(&self.path_of(&here)?)).transpose()?;
            let text = match (section, name) {
                (Some(Section::Machine), b"self") => caller.process()?.to_string().into(),
                (Some(Section::Machine), b"thread-self") => {
                    format!("{}/task/{}", caller.process()?, caller.thread).into()
                }
                (Some(Section::Process { id, .. }), _) if self.insiders.include(id) => {
                    let target = openat(&here, name, HANDLE, Mode::empty())?;
                    return Ok((
                        Some(target),
                        if after.is_empty() { Vec::new() } else { [b".", after].concat() },
                    ));
                }
                (Some(Section::Process { .. }), _) => return Err(Errno::ACCESS),
                (Some(Section::Machine) | None, _) => text,
            };
            return Ok((Some(here), [&text, after].concat()));
        }
    }
}

pub fn alias_of(handle: impl AsFd) -> String {
    format!("/proc/self/fd/{}", handle.as_fd().as_raw_fd())
}

fn start(caller: &Caller, place: &Place) -> Result<Option<OwnedFd>> {
    (!place.path.starts_with(b"/")).then(|| caller.descriptor(place.from)).transpose()
}

/// Only an absolute path comes without a start.
fn or_cwd(start: &Option<OwnedFd>) -> BorrowedFd<'_> {
    start.as_ref().map_or(CWD, AsFd::as_fd)
}

/// What follows the name is empty, or begins with a slash.
fn split_first_name(path: &[u8]) -> (&[u8], &[u8]) {
    let path = &path[path.iter().position(|&byte| byte != b'/').unwrap_or(path.len())..];
    path.split_at(path.iter().position(|&byte| byte == b'/').unwrap_or(path.len()))
}

/// What cannot be told is treated with the same care.
fn is_in_proc(handle: &OwnedFd) -> bool {
    fstatfs(handle).ok().is_none_or(|system| system.f_type == PROC_SUPER_MAGIC)
}
