//! The calls on files.

mod changes;
mod devices;
mod names;
mod open;
mod pipes;
mod stand_ins;
mod status;

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustix::fs::{CWD, FileType, Mode, OFlags, fcntl_getfl, fstat};
use spawnkeep_rules::{Verdict, open_without_links};

use self::devices::Terminals;
use self::stand_ins::StandIns;
use crate::caller::Caller;
use crate::calls::Place;
use crate::charter::{Charter, path_of};
use crate::judge::{Judge, Sight};
use crate::ledger::Ledger;
use crate::paths::{Found, Paths};
use crate::processes::Section;
use crate::{Masks, Result};

const SHARED_MEMORY: &str = "/dev/shm/";

pub struct Files {
    pub judge: Judge,
    pub paths: Rc<Paths>,
    ledger: Rc<Ledger>,
    masks: Masks,
    closes_devices: bool,
    /// What takes the place of [`SHARED_MEMORY`] in a path, if that is hidden.
    shared_memory: Option<Vec<u8>>,
    /// What is behind the command's own descriptors, with the access that it was given.
    given: Vec<(OwnedFd, OFlags)>,
    /// The files that were hidden when the command started, by device and inode. They stay so under any name, such
    /// as that of an editor's backup. Each is held, so that no other file can get its numbers.
    secrets: HashMap<(u64, u64), OwnedFd>,
    terminals: Terminals,
    stand_ins: RefCell<StandIns>,
    /// The last few hidden files that the tree has made itself. It may still set their mode and times, as a copy does.
    made: VecDeque<OwnedFd>,
}

impl Files {
    pub fn new(
        judge: Judge,
        paths: Paths,
        ledger: Rc<Ledger>,
        Charter { terms, secrets, .. }: &Charter,
        masks: Masks,
        descriptors: Vec<OwnedFd>,
    ) -> Result<Self> {
        let mut given = Vec::new();
        for file in descriptors {
            let access = fcntl_getfl(&file)? & OFlags::RWMODE;
            // The other end of a terminal or a named pipe would never see its end while this stayed open.
            let is_plain = FileType::from_raw_mode(fstat(&file)?.st_mode).is_file();
            given.push((
                if is_plain { file } else { paths.reopen(file, OFlags::PATH, Mode::empty())? },
                access,
            ));
        }
        let is_hidden =
            judge.verdict(Path::new(SHARED_MEMORY).components().as_path(), true) == Verdict::Hidden;
        let shared_memory =
            terms.tmp_folder.as_ref().filter(|_| is_hidden).map(|it| [it, &b"/shm."[..]].concat());
        let hold = |path: &Vec<u8>| {
            let file = open_without_links(CWD, &path_of(&path[..]), OFlags::PATH).ok()?;
            fstat(&file).ok().map(|status| ((status.st_dev, status.st_ino), file))
        };
        Ok(Self {
            secrets: secrets.iter().filter_map(hold).collect(),
            judge,
            paths: Rc::new(paths),
            ledger,
            masks,
            closes_devices: terms.closes_devices,
            shared_memory,
            given,
            terminals: Terminals::default(),
            stand_ins: RefCell::default(),
            made: VecDeque::new(),
        })
    }

    /// Semaphores and shared memory are files with a fixed folder. They are kept in the tree's `TMPDIR`.
    fn redirect(&self, mut place: Place) -> Place {
        let name = place.path.strip_prefix(SHARED_MEMORY.as_bytes());
        if let Some((start, name)) = self.shared_memory.as_ref().zip(name)
            && !name.is_empty()
            && !name.contains(&b'/')
        {
            place.path = [start, name].concat();
        }
        place
    }

    /// What a path leads to. A link that is itself hidden is not followed, unless its target is hidden too.
    fn find(&self, caller: &Caller, place: &Place) -> Result<Found> {
        let own = self.paths.find(caller, &Place { follows: false, ..place.clone() })?;
        if !place.follows || !own.kind().is_symlink() {
            return Ok(own);
        }
        let is_masked = |found: &Found| matches!(self.sight(found), Ok(Sight::Mask(_)));
        let target = self.paths.find(caller, place);
        if is_masked(&own) && !target.as_ref().is_ok_and(is_masked) { Ok(own) } else { target }
    }

    /// A file of `contents` may be a link on the machine, or not be there at all.
    fn text_at(&self, caller: &Caller, place: &Place) -> Option<(PathBuf, Sight<'_>)> {
        place.path.rsplit(|&byte| byte == b'/').next().filter(|name| self.judge.may_be_text(name))?;
        let with_text = |path: PathBuf| self.judge.text(&path).map(|sight| (path, sight));
        with_text(path_of(&place.path[..])).or_else(|| {
            with_text(self.paths.entry(caller, &Place { follows: false, ..place.clone() }).ok()??.path)
        })
    }

    fn sight(&self, found: &Found) -> Result<Sight<'_>> {
        if !self.is_within_reach(found, false)? {
            return Ok(Sight::Closed);
        }
        let sight = |path| match self.judge.sight(path, found.kind().is_dir()) {
            Sight::Absent | Sight::Empty | Sight::Closed if self.ledger.has_spill(path) => Sight::Real,
            sight => sight,
        };
        let by_name = found.paths().map(sight).find(|sight| *sight != Sight::Real);
        Ok(by_name.unwrap_or(if self.is_secret(found) { Sight::Mask("") } else { Sight::Real }))
    }

    fn may_change(&self, found: &Found) -> Result<bool> {
        let is_allowed = found.paths().all(|path| self.judge.may_change(path, found.kind().is_dir()));
        Ok(is_allowed && !self.is_secret(found) && self.is_within_reach(found, true)?)
    }

    fn is_secret(&self, found: &Found) -> bool {
        self.secrets.contains_key(&(found.status.st_dev, found.status.st_ino))
    }

    /// Whether it is anything but another process's private part of `/proc`.
    fn is_within_reach(&self, found: &Found, writes: bool) -> Result<bool> {
        Ok(match found.section()? {
            Some(Section::Process { id, is_public }) => {
                is_public && !writes || self.paths.insiders.include(id)
            }
            Some(Section::Machine) | None => true,
        })
    }

    /// The command's own descriptor for this, if it has one with that access.
    fn given(&self, found: &Found, access: OFlags) -> Option<&OwnedFd> {
        let fits = |(file, given): &&(OwnedFd, OFlags)| {
            (*given == access || *given == OFlags::RDWR) && fstat(file).is_ok_and(|it| found.is_same(&it))
        };
        self.given.iter().find(fits).map(|(file, _)| file)
    }
}
