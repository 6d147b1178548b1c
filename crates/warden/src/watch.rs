//! Notices when something new takes the name of a protected path, or of a folder on the way to one.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use nix::unistd::{AccessFlags, access};
use spawnkeep_sys::Errno;

use crate::paths::follow;

/// The watching starts this late, with a look at every path. The shortest commands are over by then.
const FIRST_LOOK: Duration = Duration::from_millis(5);

/// A user may have only 128 inotify instances by default. Without one, the paths are looked at this often.
const BLIND_LOOK: Duration = Duration::from_millis(20);

pub struct Watch {
    inotify: Option<Inotify>,
    /// The names that matter, each with the folder that it is in.
    names: HashSet<(WatchDescriptor, OsString)>,
    due: Option<Instant>,
}

impl Watch {
    pub fn new() -> Self {
        Self { inotify: None, names: HashSet::new(), due: Some(Instant::now() + FIRST_LOOK) }
    }

    /// Becomes readable when there may be news.
    pub fn source(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(AsFd::as_fd)
    }

    /// When to look at the paths even without news.
    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }

    /// Whether it is time to look at the paths, given whether the source is readable.
    pub fn take_news(&mut self, is_ready: bool) -> bool {
        let events =
            self.inotify.as_ref().filter(|_| is_ready).and_then(|inotify| inotify.read_events().ok());
        // An event without a name says that a folder has gone, or that events were lost.
        let mut events = events.into_iter().flatten();
        events.any(|event| event.name.is_none_or(|name| self.names.contains(&(event.wd, name))))
            || self.due.is_some_and(|due| due <= Instant::now())
    }

    /// Watches each folder on the way to these paths, as far as the way leads today.
    pub fn renew<'a>(&mut self, paths: impl Iterator<Item = &'a PathBuf>) {
        if self.inotify.is_none() {
            self.inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok();
        }
        self.names.clear();
        let mut sees_all = true;
        for path in paths {
            let _ = follow(path, |entry| sees_all &= self.add(entry));
        }
        self.due = (!sees_all).then(|| Instant::now() + BLIND_LOOK);
    }

    /// Says whether a new entry of this name will be noticed, if a command could reach it.
    fn add(&mut self, entry: &Path) -> bool {
        let (Some(inotify), Some(folder), Some(name)) = (&self.inotify, entry.parent(), entry.file_name())
        else {
            return false;
        };
        match inotify.add_watch(folder, AddWatchFlags::IN_CREATE | AddWatchFlags::IN_MOVED_TO) {
            Ok(watch) => _ = self.names.insert((watch, name.into())),
            Err(Errno::EACCES) if access(folder, AccessFlags::X_OK).is_err() => {}
            Err(_) => return false,
        }
        true
    }
}
