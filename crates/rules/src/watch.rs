//! Notices when a name comes or goes in a folder.

use std::collections::{HashMap, HashSet};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use nix::unistd::{AccessFlags, access};
use spawnkeep_sys::Errno;

/// This many reads empty a full queue. There is a limit because a command can keep filling it.
const READS_TO_CATCH_UP: usize = 2048;

pub struct Watch {
    /// A user may have only 128 instances by default, and a limited number of watches.
    inotify: Option<Inotify>,
    is_needed: bool,
    /// A folder that has left keeps its old path here, where it only causes a needless look.
    folders: HashMap<WatchDescriptor, PathBuf>,
}

impl Watch {
    /// One that is not needed takes nothing from the user's allowance, and never has news.
    pub fn new(is_needed: bool) -> Self {
        let inotify =
            is_needed.then(|| Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok()).flatten();
        Self { inotify, is_needed, folders: HashMap::new() }
    }

    /// Whether changes go unnoticed.
    pub fn is_blind(&self) -> bool {
        self.is_needed && self.inotify.is_none()
    }

    /// Becomes readable when there may be news.
    pub fn source(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(AsFd::as_fd)
    }

    /// If the folder cannot be watched, the whole watch is given up, which frees it for the user's other programs.
    pub fn add(&mut self, folder: &Path) {
        let events = AddWatchFlags::IN_CREATE
            | AddWatchFlags::IN_DELETE
            | AddWatchFlags::IN_MOVE
            | AddWatchFlags::IN_ONLYDIR
            | AddWatchFlags::IN_DONT_FOLLOW;
        match self.inotify.as_ref().map(|inotify| inotify.add_watch(folder, events)) {
            Some(Ok(watch)) => _ = self.folders.insert(watch, folder.into()),
            None | Some(Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP | Errno::ENAMETOOLONG)) => {}
            // No command can reach what is in it.
            Some(Err(Errno::EACCES)) if access(folder, AccessFlags::X_OK).is_err() => {}
            Some(Err(_)) => (self.inotify, self.folders) = (None, HashMap::new()),
        }
    }

    /// The entries that have come or gone and that are `wanted`, given whether they are folders. It is
    /// `None` if some may have been missed.
    pub fn take_news(&mut self, wanted: impl Fn(&Path, bool) -> bool) -> Option<HashSet<PathBuf>> {
        let Some(inotify) = &self.inotify else { return (!self.is_needed).then(HashSet::new) };
        let (mut news, mut is_complete) = (HashSet::new(), true);
        for event in (0..READS_TO_CATCH_UP).map_while(|_| inotify.read_events().ok()).flatten() {
            is_complete &= !event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW);
            if event.mask.contains(AddWatchFlags::IN_IGNORED) {
                self.folders.remove(&event.wd);
            }
            let entry = self.folders.get(&event.wd).zip(event.name).map(|(folder, name)| folder.join(name));
            news.extend(entry.filter(|entry| wanted(entry, event.mask.contains(AddWatchFlags::IN_ISDIR))));
        }
        is_complete.then_some(news)
    }
}
