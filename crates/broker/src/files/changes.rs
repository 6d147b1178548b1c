//! Changing a file's mode, owner, times, length or attributes.

use rustix::fs::{
    AtFlags, CWD, FileType, Gid, Mode, OFlags, Uid, XattrFlags, chmod, chownat, fstat, ftruncate,
    removexattr, setxattr, utimensat,
};
use rustix::io::Errno;

use super::Files;
use crate::Result;
use crate::caller::Caller;
use crate::calls::{Change, Place};
use crate::paths::Found;

impl Files {
    pub fn change(&self, caller: &Caller, place: Place, change: Change) -> Result<()> {
        let found = self.find(caller, &self.redirect(place))?;
        let is_allowed = match found.kind() {
            // `write` may name a device, or all terminals, so that they can be opened.
            FileType::CharacterDevice | FileType::BlockDevice => self.terminals.include(&found),
            _ => self.may_change(&found)? || !matches!(change, Change::Length(_)) && self.has_made(&found),
        };
        if !is_allowed {
            return Err(Errno::ROFS);
        }
        let alias = found.alias();
        match change {
            Change::Mode(_) if found.kind().is_symlink() => Err(Errno::OPNOTSUPP),
            Change::Mode(mode) => chmod(alias, Mode::from_raw_mode(mode & 0o7777)),
            Change::Owner { user, group } => {
                let [user, group] = [user, group].map(|id| Some(id).filter(|&id| id != u32::MAX));
                chownat(
                    &found.handle,
                    "",
                    user.map(Uid::from_raw),
                    group.map(Gid::from_raw),
                    AtFlags::EMPTY_PATH,
                )
            }
            Change::Times(times) => utimensat(CWD, alias, &times, AtFlags::empty()),
            Change::Length(length) => self.truncate(caller, &found, length),
            Change::SetAttribute { name, value, flags } => {
                setxattr(alias, &name[..], &value, XattrFlags::from_bits_retain(flags))
            }
            Change::RemoveAttribute { name } => removexattr(alias, &name[..]),
        }
    }

    fn has_made(&self, found: &Found) -> bool {
        self.made.iter().any(|file| fstat(file).is_ok_and(|it| found.is_same(&it)))
    }

    fn truncate(&self, caller: &Caller, found: &Found, length: u64) -> Result<()> {
        match found.kind() {
            // The kernel would go by the broker's limit.
            FileType::RegularFile if length > caller.file_limit()?.max(found.status.st_size as u64) => {
                Err(Errno::FBIG)
            }
            FileType::RegularFile => {
                ftruncate(self.paths.reopen(&found.handle, OFlags::WRONLY, Mode::empty())?, length)
            }
            FileType::Directory => Err(Errno::ISDIR),
            _ => Err(Errno::INVAL),
        }
    }
}
