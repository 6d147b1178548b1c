//! Finds the files that the rules match, and keeps that list up to date.
//!
//! It walks the folders once, and watches each. After that it looks only at what has changed.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{CWD, FileType, OFlags, RawDir};
use spawnkeep_protocol::Failure;
use spawnkeep_sys::Errno;

use crate::watch::Watch;
use crate::{Rules, Verdict, open_without_links};

/// The most folders that the patterns may cover when a confinement starts.
const MAX_FOLDERS: usize = 100_000;

/// Without a watch, everything is looked at this often, or less often if looking takes long.
const BLIND_LOOK: Duration = Duration::from_millis(20);
const REST_PER_LOOK: u32 = 10;

/// What is at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symbolic link.
    Link,
    /// A device, a socket or a named pipe.
    Special,
    /// A folder that should be searched, and cannot be. Anything could be in it.
    Closed,
}

impl Kind {
    /// What is there now, if there is no link on the way.
    pub fn of(path: &Path) -> Option<Self> {
        let entry = open_without_links(CWD, path, OFlags::PATH | OFlags::NOFOLLOW).ok()?;
        Self::from_type(FileType::from_raw_mode(rustix::fs::fstat(entry).ok()?.st_mode))
    }

    /// Whether it is a folder of either kind.
    pub fn is_folder(self) -> bool {
        matches!(self, Self::Folder | Self::Closed)
    }

    fn from_type(kind: FileType) -> Option<Self> {
        match kind {
            FileType::RegularFile => Some(Self::File),
            FileType::Directory => Some(Self::Folder),
            FileType::Symlink => Some(Self::Link),
            FileType::Unknown => None,
            _ => Some(Self::Special),
        }
    }
}

/// What an update has found.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct News {
    /// Whether a place that the rules name may have come, gone or been replaced.
    pub has_changed: bool,
    /// The new matches of `hide` and `readOnly`.
    pub appeared: Vec<PathBuf>,
}

/// The places that some rules match.
pub struct Finder {
    rules: Rules,
    found: BTreeMap<PathBuf, Kind>,
    watch: Watch,
    /// Each place that the rules name, and each entry on the way to one.
    ways: HashSet<PathBuf>,
    /// For each byte, whether a name that begins with it can match a pattern with `**`. Most names end here.
    initials: [bool; 256],
    next_blind_look: Instant,
}

impl Finder {
    /// Makes the first walk. It fails if the patterns cover too many folders.
    pub fn new(rules: Rules) -> Result<Self, Failure> {
        let watch = Watch::new(!rules.order().is_empty() || !rules.contents.is_empty());
        Self::start(rules, watch, MAX_FOLDERS)
    }

    /// What [`found`](Self::found) would give, for less, since nothing is watched.
    pub fn find_once(rules: Rules) -> Result<BTreeMap<PathBuf, Kind>, Failure> {
        Self::start(rules, Watch::new(false), MAX_FOLDERS).map(|finder| finder.found)
    }

    fn start(rules: Rules, watch: Watch, max_folders: usize) -> Result<Self, Failure> {
        let mut initials = [false; 256];
        for (_, pattern) in rules.order().patterns().filter(|(_, pattern)| pattern.is_deep()) {
            match pattern.initial() {
                Some(byte) => initials[usize::from(byte)] = true,
                None => initials.fill(true),
            }
        }
        let (found, ways, next_blind_look) = (BTreeMap::new(), HashSet::new(), Instant::now());
        let mut finder = Self { rules, found, watch, ways, initials, next_blind_look };
        finder.look_everywhere(max_folders).map_err(|base| {
            let path = base.display();
            let message = format!(
                "confine: the patterns cover more than {max_folders} folders under '{path}'; start them in a \
                 smaller folder"
            );
            Failure::system("E2BIG", message).at(path.to_string())
        })?;
        if finder.rules.fix_read_only(finder.found.keys()) {
            finder.look_at_named();
        }
        Ok(finder)
    }

    /// The rules, as they now resolve.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Each existing path that a rule of `hide`, `readOnly` or `except` matches.
    pub fn found(&self) -> &BTreeMap<PathBuf, Kind> {
        &self.found
    }

    /// Becomes readable when it is time for an update.
    pub fn source(&self) -> Option<BorrowedFd<'_>> {
        self.watch.source()
    }

    /// When it is time for an update, if there is no source.
    pub fn deadline(&self) -> Option<Instant> {
        self.watch.is_blind().then_some(self.next_blind_look)
    }

    /// Takes in every change that was made before this call.
    pub fn update(&mut self) -> News {
        let Self { rules, ways, initials, watch, .. } = self;
        let touched = watch.take_news(|path, is_folder| {
            let initial = path.file_name().and_then(|name| name.as_bytes().first());
            is_folder
                || initial.is_some_and(|&byte| initials[usize::from(byte)])
                || ways.contains(path)
                || path.parent().is_some_and(|folder| has_shallow_pattern(rules, folder))
        });
        if touched.as_ref().is_some_and(HashSet::is_empty) {
            return News::default();
        }
        let before = self.found.clone();
        let is_on_a_way =
            touched.as_ref().is_none_or(|paths| paths.iter().any(|path| self.ways.contains(path)));
        let has_new_pattern = is_on_a_way && self.rules.follow_again();
        let holds_a_base =
            |path: &PathBuf| self.rules.order().patterns().any(|(_, it)| it.base.starts_with(path));
        let mut has_changed = is_on_a_way;
        match touched.filter(|paths| !(has_new_pattern || is_on_a_way && paths.iter().any(holds_a_base))) {
            Some(paths) => {
                for path in paths {
                    has_changed |= self.look_again(path);
                }
                if is_on_a_way {
                    self.look_at_named();
                }
            }
            None => _ = self.look_everywhere(usize::MAX),
        }
        let new = self.found.iter().filter(|(path, _)| !before.contains_key(*path));
        let appeared = new.filter(|(path, kind)| self.is_newly_protected(path, **kind));
        News {
            has_changed: has_changed || self.found != before,
            appeared: appeared.map(|(path, _)| path.clone()).collect(),
        }
    }

    /// What comes to exist in a folder that is protected as a whole is no news.
    fn is_newly_protected(&self, path: &Path, kind: Kind) -> bool {
        let around = path.parent().map_or(Verdict::Open, |folder| self.rules.fresh_verdict(folder, true));
        self.rules.fresh_verdict(path, kind.is_folder()) > around
    }

    /// Says whether anything had been found at or beneath `path`.
    fn look_again(&mut self, path: PathBuf) -> bool {
        let beneath = self.found.range(path.clone()..).map(|(found, _)| found);
        let stale: Vec<PathBuf> = beneath.take_while(|found| found.starts_with(&path)).cloned().collect();
        for found in &stale {
            self.found.remove(found);
        }
        if let Some(kind) = Kind::of(&path) {
            self.note(&path, kind);
            if kind == Kind::Folder {
                self.walk(path, &mut { usize::MAX });
            }
        }
        !stale.is_empty()
    }

    /// The error is the base under which the allowance of folders ran out.
    fn look_everywhere(&mut self, mut allowance: usize) -> Result<(), PathBuf> {
        let began = Instant::now();
        self.found.clear();
        self.look_at_named();
        let mut bases: Vec<PathBuf> = self.rules.order().patterns().map(|(_, it)| it.base.clone()).collect();
        bases.sort();
        bases.dedup();
        // One walk serves every pattern, so a base needs none of its own if an earlier walk has come by.
        let mut walked: Vec<&PathBuf> = Vec::new();
        for base in &bases {
            let leads_here = |outer: &&PathBuf| {
                base.starts_with(outer)
                    && base.ancestors().take_while(|it| it.starts_with(outer)).all(|it| self.is_searched(it))
            };
            if !walked.iter().any(leads_here) && !self.walk(base.clone(), &mut allowance) {
                return Err(base.clone());
            }
            walked.push(base);
        }
        self.next_blind_look = Instant::now() + BLIND_LOOK.max(began.elapsed() * REST_PER_LOOK);
        Ok(())
    }

    /// Each folder is watched before it is looked into, so that no change can fall between the two.
    fn look_at_named(&mut self) {
        let (rules, order) = (&self.rules, self.rules.order());
        let bases = order.patterns().map(|(_, pattern)| &pattern.base);
        let places =
            order.plain_paths().chain(bases).chain(&rules.links_to_keep).chain(rules.contents.keys());
        let places = places.chain(&rules.overlay.0).chain(rules.write.iter().flat_map(|write| &write.0));
        self.ways.clear();
        for place in places {
            for entry in place.ancestors() {
                if !self.ways.insert(entry.into()) {
                    break;
                }
            }
        }
        let mut folders: Vec<&Path> = self.ways.iter().filter_map(|entry| entry.parent()).collect();
        folders.sort_unstable_by_key(|folder| folder.as_os_str());
        folders.dedup();
        for folder in folders {
            self.watch.add(folder);
        }
        for path in order.plain_paths() {
            match Kind::of(path).filter(|kind| order.lists_of(path, kind.is_folder()).next().is_some()) {
                Some(kind) => _ = self.found.entry(path.clone()).or_insert(kind),
                None => _ = self.found.remove(path),
            }
        }
    }

    /// Says whether the allowance of folders was enough.
    fn walk(&mut self, top: PathBuf, allowance: &mut usize) -> bool {
        let mut buffer = vec![MaybeUninit::uninit(); 32 << 10];
        let mut ahead = vec![top];
        while let Some(folder) = ahead.pop() {
            if !self.is_searched(&folder) {
                continue;
            }
            let Some(rest) = allowance.checked_sub(1) else { return false };
            *allowance = rest;
            let opened = match open_without_links(CWD, &folder, OFlags::RDONLY | OFlags::DIRECTORY) {
                Ok(opened) => opened,
                Err(error) => {
                    let gone = [Errno::ENOENT, Errno::ENOTDIR, Errno::ELOOP, Errno::ENAMETOOLONG];
                    if !gone.contains(&spawnkeep_sys::errno_of(&error)) {
                        self.found.insert(folder, Kind::Closed);
                    }
                    continue;
                }
            };
            self.watch.add(&folder);
            let tries_all = has_shallow_pattern(&self.rules, &folder);
            let mut entries = RawDir::new(opened, &mut buffer);
            while let Some(Ok(entry)) = entries.next() {
                let (name, kind) = (entry.file_name().to_bytes(), Kind::from_type(entry.file_type()));
                let may_match =
                    tries_all || name.first().is_some_and(|&byte| self.initials[usize::from(byte)]);
                if matches!(name, b"." | b"..") || !may_match && kind.is_some_and(|kind| !kind.is_folder()) {
                    continue;
                }
                let path = folder.join(OsStr::from_bytes(name));
                let Some(kind) = kind.or_else(|| Kind::of(&path)) else { continue };
                if may_match {
                    self.note(&path, kind);
                }
                ahead.extend(kind.is_folder().then_some(path));
            }
        }
        true
    }

    fn note(&mut self, path: &Path, kind: Kind) {
        if self.rules.order().lists_of(path, kind.is_folder()).next().is_some() {
            self.found.insert(path.into(), kind);
        }
    }

    fn is_searched(&self, folder: &Path) -> bool {
        self.rules.order().patterns().any(|(_, pattern)| pattern.looks_inside(folder))
    }
}

/// A pattern without `**` looks into few folders, so there every name is tried.
fn has_shallow_pattern(rules: &Rules, folder: &Path) -> bool {
    rules.order().patterns().any(|(_, pattern)| !pattern.is_deep() && pattern.looks_inside(folder))
}

#[cfg(test)]
mod tests;
