//! Making, removing, moving and linking names.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::{
    AtFlags, CWD, Dir, FileType, Mode, OFlags, RenameFlags, ResolveFlags, linkat, mkdirat, mknodat, openat2,
    renameat_with, statat, symlinkat, unlinkat,
};
use rustix::io::Errno;

use super::Files;
use crate::Result;
use crate::caller::Caller;
use crate::calls::{Place, Thing};
use crate::paths::Entry;

impl Files {
    pub fn make(&self, caller: &Caller, place: Place, thing: Thing) -> Result<()> {
        let entry = self.new_entry(caller, place, matches!(thing, Thing::Folder(_)))?;
        let (folder, name) = (&entry.folder, &entry.name[..]);
        match thing {
            Thing::Folder(mode) => mkdirat(folder, name, caller.masked(mode)?),
            Thing::Link(text) => symlinkat(&text[..], folder, name),
            Thing::Node(mode) => match FileType::from_raw_mode(mode) {
                kind @ (FileType::RegularFile | FileType::Fifo | FileType::Socket) => {
                    mknodat(folder, name, kind, caller.masked(mode)?, 0)
                }
                _ if mode <= 0o7777 => mknodat(folder, name, FileType::RegularFile, caller.masked(mode)?, 0),
                _ => Err(Errno::PERM),
            },
        }
    }

    /// A name that the command may make.
    pub fn new_entry(&self, caller: &Caller, place: Place, is_folder: bool) -> Result<Entry> {
        let entry = self.paths.entry(caller, &self.redirect(place))?.ok_or(Errno::EXIST)?;
        let refusal = if entry.has_slash && !is_folder {
            Errno::NOENT
        } else if !self.judge.may_create(&entry.path, is_folder) {
            Errno::ROFS
        } else {
            return Ok(entry);
        };
        // `mkdir -p` passes through folders that it could not have made.
        Err(if entry.kind()?.is_some() { Errno::EXIST } else { refusal })
    }

    pub fn remove(&self, caller: &Caller, place: Place, is_folder: bool) -> Result<()> {
        let unnamed = if is_folder { Errno::INVAL } else { Errno::ISDIR };
        let entry = self.paths.entry(caller, &self.redirect(place))?.ok_or(unnamed)?;
        if entry.has_slash && !is_folder || !self.judge.may_remove(&entry.path, is_folder) {
            return Err(match entry.kind()? {
                None => Errno::NOENT,
                Some(FileType::Directory) if !is_folder && self.judge.may_remove(&entry.path, true) => {
                    Errno::ISDIR
                }
                Some(kind) if entry.has_slash && !kind.is_dir() => Errno::NOTDIR,
                Some(_) => Errno::ROFS,
            });
        }
        unlinkat(
            &entry.folder,
            &entry.name[..],
            if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() },
        )
    }

    pub fn rename(&self, caller: &Caller, from: Place, to: Place, flags: u32) -> Result<()> {
        let mut flags = RenameFlags::from_bits_retain(flags);
        if ![RenameFlags::empty(), RenameFlags::NOREPLACE, RenameFlags::EXCHANGE].contains(&flags) {
            return Err(Errno::INVAL);
        }
        let entry = |place| self.paths.entry(caller, &self.redirect(place))?.ok_or(Errno::BUSY);
        let (from, to) = (entry(from)?, entry(to)?);
        let is_folder = from.kind()?.ok_or(Errno::NOENT)?.is_dir();
        if !is_folder && (from.has_slash || to.has_slash) {
            return Err(Errno::NOTDIR);
        }
        self.check_movable(&from, is_folder)?;
        match to.kind()? {
            Some(_) if flags == RenameFlags::NOREPLACE => return Err(Errno::EXIST),
            Some(kind) if flags == RenameFlags::EXCHANGE => self.check_movable(&to, kind.is_dir())?,
            Some(kind) if !self.judge.may_remove(&to.path, kind.is_dir()) => return Err(Errno::ROFS),
            None if flags == RenameFlags::EXCHANGE => return Err(Errno::NOENT),
            None if !self.judge.may_create(&to.path, is_folder) => return Err(Errno::ROFS),
            // The user may be saving a secret under that name at this moment.
            None if self.judge.is_fixed(&to.path, false) => flags = RenameFlags::NOREPLACE,
            _ => {}
        }
        renameat_with(&from.folder, &from.name[..], &to.folder, &to.name[..], flags)
    }

    /// A second name would be judged by other rules than the first. So both must be open to the command.
    pub fn link(&self, caller: &Caller, from: Place, to: Place) -> Result<()> {
        let source = self.paths.find(caller, &self.redirect(from))?;
        let entry = self.new_entry(caller, to, false)?;
        if !self.may_change(&source)? || self.judge.is_fixed(&entry.path, false) {
            // Programs take this to mean that they should copy.
            return Err(if entry.kind()?.is_some() { Errno::EXIST } else { Errno::XDEV });
        }
        linkat(CWD, source.alias(), &entry.folder, &entry.name[..], AtFlags::SYMLINK_FOLLOW)
    }

    fn check_movable(&self, entry: &Entry, is_folder: bool) -> Result<()> {
        if !self.judge.may_remove(&entry.path, is_folder) {
            return Err(Errno::ROFS);
        }
        // What cannot be searched may hold anything.
        if is_folder && self.holds_something_fixed(entry) != Ok(false) { Err(Errno::BUSY) } else { Ok(()) }
    }

    /// Other commands may be moving things meanwhile, but not the things that this looks for.
    fn holds_something_fixed(&self, top: &Entry) -> Result<bool> {
        for path in self.judge.named_inside(&top.path) {
            let status = unless_gone(statat(CWD, path, AtFlags::SYMLINK_NOFOLLOW))?;
            if status
                .is_some_and(|it| self.judge.is_fixed(path, FileType::from_raw_mode(it.st_mode).is_dir()))
            {
                return Ok(true);
            }
        }
        let mut ahead = vec![(PathBuf::from(OsStr::from_bytes(&top.name)), top.path.clone())];
        while let Some((way, folder)) = ahead.pop() {
            if !self.judge.may_hide_inside(&folder) {
                continue;
            }
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let opened = openat2(&top.folder, &way, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
            let Some(opened) = unless_gone(opened)? else { continue };
            let mut entries = Dir::new(opened)?;
            while let Some(entry) = entries.read().transpose()? {
                let name = OsStr::from_bytes(entry.file_name().to_bytes());
                let kind = match entry.file_type() {
                    _ if name == "." || name == ".." => continue,
                    FileType::Unknown => FileType::from_raw_mode(
                        statat(entries.fd()?, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode,
                    ),
                    kind => kind,
                };
                if self.judge.is_fixed(&folder.join(name), kind.is_dir()) {
                    return Ok(true);
                }
                ahead.extend(kind.is_dir().then(|| (way.join(name), folder.join(name))));
            }
        }
        Ok(false)
    }
}

fn unless_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        result => result.map(Some),
    }
}
