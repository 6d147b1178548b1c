//! Opening a file, and asking whether that would work.

use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{Access, AtFlags, CWD, FileType, Mode, OFlags, accessat, openat};
use rustix::io::Errno;
use spawnkeep_protocol::warden::HIDDEN_ERRNO;
use spawnkeep_rules::Verdict;

use super::{Files, pipes};
use crate::caller::Caller;
use crate::calls::Place;
use crate::judge::Sight;
use crate::paths::Found;
use crate::reply::Reply;
use crate::{Masks, Result};

/// How often to look again when a file comes and goes while it is being opened.
const MAX_ROUNDS: usize = 16;

const MAX_MADE: usize = 64;

/// The kernel keeps this folder for old programs. Nothing is in it, and nobody can put anything there.
const EMPTY_FOLDER: &str = "/proc/tty/ldisc";

impl Files {
    pub fn open(&mut self, caller: &Caller, place: Place, flags: OFlags, mode: u32) -> Result<Reply> {
        let place = self.redirect(place);
        let (creates, must_create) =
            (flags.contains(OFlags::CREATE), flags.contains(OFlags::CREATE | OFlags::EXCL));
        if creates && flags.contains(OFlags::DIRECTORY) {
            return Err(Errno::INVAL);
        } else if let Some((path, sight)) = self.text_at(caller, &place) {
            return if must_create { Err(Errno::EXIST) } else { self.stand_in(Some(&path), sight, flags) };
        }
        for _ in 0..MAX_ROUNDS {
            match self.find(caller, &place) {
                Ok(_) if must_create => return Err(Errno::EXIST),
                Ok(found) if found.kind().is_symlink() && !place.follows => return Err(Errno::LOOP),
                Ok(found) => return self.open_existing(caller, found, flags, mode),
                Err(Errno::NOENT) if creates => match self.create(caller, &place, flags, mode) {
                    Err(Errno::EXIST) if !must_create => {}
                    result => return result,
                },
                Err(errno) => return Err(errno),
            }
        }
        Err(Errno::AGAIN)
    }

    /// This decides nothing. It is brokered so that its answer agrees with what `open` would do.
    pub fn access(&self, caller: &Caller, place: Place, mode: u32) -> Result<Reply> {
        let (place, wanted) = (self.redirect(place), Access::from_bits(mode).filter(|_| mode < 8));
        let wanted = wanted.ok_or(Errno::INVAL)?;
        let of_stand_in = || match wanted {
            _ if wanted.contains(Access::WRITE_OK) => Err(Errno::ROFS),
            _ if wanted.contains(Access::EXEC_OK) => Err(Errno::ACCESS),
            _ => Ok(Reply::Done),
        };
        if self.text_at(caller, &place).is_some() {
            return of_stand_in();
        }
        let found = self.find(caller, &place)?;
        let is_stored = matches!(found.kind(), FileType::RegularFile | FileType::Directory);
        match self.sight(&found)? {
            Sight::Text(_) | Sight::Mask(_) => return of_stand_in(),
            Sight::Absent => return Err(Errno::NOENT),
            Sight::Closed if is_stored && wanted.contains(Access::READ_OK) => return Err(Errno::ACCESS),
            Sight::Closed | Sight::Empty | Sight::Real => {}
        }
        if is_stored && wanted.contains(Access::WRITE_OK) && !self.may_change(&found)? {
            return self.given(&found, OFlags::WRONLY).map(|_| Reply::Done).ok_or(Errno::ROFS);
        }
        accessat(CWD, found.alias(), wanted, AtFlags::EACCESS).map(|()| Reply::Done)
    }

    fn create(&mut self, caller: &Caller, place: &Place, flags: OFlags, mode: u32) -> Result<Reply> {
        let entry = self.paths.entry(caller, place)?.ok_or(Errno::NOENT)?;
        if entry.has_slash {
            return Err(Errno::ISDIR);
        } else if !self.judge.may_create(&entry.path, false) {
            return Err(Errno::ROFS);
        }
        // `O_EXCL` makes sure that this is a new file, and not a secret that has been saved meanwhile.
        let creating = flags | OFlags::EXCL | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = openat(&entry.folder, &entry.name[..], creating, caller.masked(mode)?)?;
        if self.judge.verdict(&entry.path, false) == Verdict::Hidden {
            self.made.truncate(MAX_MADE - 1);
            self.made.push_front(self.paths.reopen(&file, OFlags::PATH, Mode::empty())?);
        }
        Ok(opened(file, flags))
    }

    fn open_existing(&mut self, caller: &Caller, found: Found, flags: OFlags, mode: u32) -> Result<Reply> {
        let kind = found.kind();
        match kind {
            _ if flags.contains(OFlags::DIRECTORY) && !kind.is_dir() => return Err(Errno::NOTDIR),
            FileType::Directory if flags.contains(OFlags::TMPFILE) && self.may_change(&found)? => {
                return self
                    .paths
                    .reopen(&found.handle, flags, caller.masked(mode)?)
                    .map(|it| opened(it, flags));
            }
            FileType::Directory if flags.contains(OFlags::TMPFILE) => return Err(Errno::ROFS),
            FileType::Directory if writes(flags) || flags.contains(OFlags::CREATE) => {
                return Err(Errno::ISDIR);
            }
            FileType::CharacterDevice | FileType::BlockDevice => {
                return self.open_device(caller, &found, flags);
            }
            _ => {}
        }
        let sight = self.sight(&found)?;
        if sight != Sight::Real || writes(flags) && !self.may_change(&found)? {
            match self.given(&found, flags & OFlags::RWMODE) {
                // It may lie where the broker itself cannot write, so the command gets its own descriptor again.
                Some(file) if kind.is_file() => {
                    return rustix::io::fcntl_dupfd_cloexec(file, 0).map(|file| opened(file, flags));
                }
                Some(_) => {}
                None => return self.stand_in(found.path.as_deref(), sight, flags),
            }
        }
        if kind.is_fifo() && found.path.is_some() {
            return pipes::open(self.paths.clone(), found, flags);
        }
        self.paths.reopen(&found.handle, flags, Mode::empty()).map(|file| opened(file, flags))
    }

    /// The answer for a file that may not be opened as it is.
    pub(super) fn stand_in(&self, path: Option<&Path>, sight: Sight<'_>, flags: OFlags) -> Result<Reply> {
        let (text, is_mask) = match sight {
            Sight::Mask(_) | Sight::Absent | Sight::Empty if self.masks == Masks::Refused => {
                return Err(Errno::from_raw_os_error(HIDDEN_ERRNO));
            }
            Sight::Closed => return Err(Errno::ACCESS),
            Sight::Real => return Err(Errno::ROFS),
            _ if writes(flags) => return Err(Errno::ROFS),
            Sight::Absent => return Err(Errno::NOENT),
            Sight::Empty => {
                let folder = openat(CWD, EMPTY_FOLDER, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
                return folder.map(|folder| opened(folder, flags)).map_err(|_| Errno::ACCESS);
            }
            _ if flags.contains(OFlags::DIRECTORY) => return Err(Errno::NOTDIR),
            Sight::Mask(text) => (text, true),
            Sight::Text(text) => (text, false),
        };
        let mut stand_ins = self.stand_ins.borrow_mut();
        let file = stand_ins.at(path.ok_or(Errno::ACCESS)?, text, is_mask)?;
        self.paths.reopen(file, flags, Mode::empty()).map(|file| opened(file, flags))
    }
}

pub fn writes(flags: OFlags) -> bool {
    flags.intersects(OFlags::RWMODE | OFlags::TRUNC)
}

pub fn opened(file: OwnedFd, flags: OFlags) -> Reply {
    Reply::Descriptor { file, closes_on_exec: flags.contains(OFlags::CLOEXEC), is_exclusive: writes(flags) }
}
