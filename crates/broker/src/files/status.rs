//! Making `stat` agree with what opening a file would give.
//!
//! This protects nothing, and is only for the sake of tools that compare the two. So wherever the real answer is
//! right, the kernel gives it.

use std::path::Path;

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;
use spawnkeep_sys::confine::listener::{self, StatusForm};

use super::Files;
use crate::Result;
use crate::caller::Caller;
use crate::calls::Place;
use crate::judge::Sight;
use crate::reply::Reply;

impl Files {
    pub fn status(&self, caller: &Caller, place: Place, form: StatusForm, buffer: u64) -> Result<Reply> {
        // A walk of the workspace, such as git's, asks about thousands of ordinary names.
        let is_ordinary = |name: &[u8]| !matches!(name, b"" | b"..") && !self.judge.may_be_covered(name);
        if !place.follows && place.path.split(|&byte| byte == b'/').all(is_ordinary) {
            return Ok(Reply::LeaveToKernel);
        }
        let tell = |status: Vec<u8>| caller.write(buffer, &status).map(|()| Reply::Done);
        let of_stand_in = |path: &Path, sight| match sight {
            Sight::Text(text) | Sight::Mask(text) => {
                let mut stand_ins = self.stand_ins.borrow_mut();
                tell(listener::status(stand_ins.at(path, text, matches!(sight, Sight::Mask(_)))?, form)?)
            }
            Sight::Absent => Err(Errno::NOENT),
            Sight::Real | Sight::Empty | Sight::Closed => Ok(Reply::LeaveToKernel),
        };
        let redirected = self.redirect(place.clone());
        if redirected != place {
            return tell(listener::status(self.paths.find(caller, &redirected)?.handle, form)?);
        } else if let Some((path, sight)) = self.text_at(caller, &place) {
            return of_stand_in(&path, sight);
        }
        let Ok(found) = self.find(caller, &place) else { return Ok(Reply::LeaveToKernel) };
        // A link in a hidden folder may be on the way to a place that is given back.
        let is_link = found.kind() == FileType::Symlink && !place.follows;
        let is_given = || [OFlags::RDONLY, OFlags::WRONLY].iter().any(|it| self.given(&found, *it).is_some());
        match (found.path.as_deref(), self.sight(&found)) {
            (Some(path), Ok(sight)) if sight != Sight::Real && !is_link && !is_given() => {
                of_stand_in(path, sight)
            }
            _ => Ok(Reply::LeaveToKernel),
        }
    }
}
