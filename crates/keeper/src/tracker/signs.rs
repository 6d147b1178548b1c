//! The tracker for a keeper that is not handed orphans, and must recognise them in the process table.
//!
//! A process is a member if it carries any one of these signs:
//!
//! - its parent is a member, or it was a member at the last look;
//! - it is in the root's session;
//! - its original parent was a member, which only macOS records;
//! - it has the tree's marker in its environment;
//! - its stdin, stdout or stderr is a pipe or terminal that was made for this command.
//!
//! The first three can only be inherited. The last two can also be handed to a stranger, such as a
//! tmux server or an ssh multiplexer. So they count only for a process that could be an orphan of this
//! tree, and whose whole session is younger than the root.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use spawnkeep_sys::forks::ForkEvents;
use spawnkeep_sys::process::{self, SingleThread};
use spawnkeep_sys::table::{self, Entry, State};
use spawnkeep_sys::{Pid, fd};

use super::Tracker;
use crate::walk;

/// Nothing announces the death of an orphan, so the keeper looks, ever less often.
const LOOK_SOONEST: Duration = Duration::from_millis(5);
const LOOK_LATEST: Duration = Duration::from_millis(250);

/// After a look that a fork has caused, the next waits this many times as long as that one took.
const REST_AFTER_LOOK: u32 = 20;

const INIT: Pid = Pid::from_raw(1);

pub struct Signs {
    process: SingleThread,
    /// A time that is not after the root's birth.
    began: u64,
    root_reaped: bool,
    /// The root's session if it has its own, for as long as that id is certain to be the tree's.
    session: Option<Pid>,
    /// The host's session, if the root shares it.
    shared_session: Option<Pid>,
    marker: String,
    /// The command's own pipes or terminal, by its descriptor numbers.
    files: Vec<(u8, Vec<u8>)>,
    /// The members at the last look, each with the time of its birth.
    seen: HashSet<(Pid, u64)>,
    /// Every version that a member has been seen to have.
    versions: HashSet<u32>,
    /// Who adopts the tree's orphans, if that has had to be found out.
    adopter: Option<Pid>,
    forks: ForkEvents,
    resting_until: Option<Instant>,
    pause: Option<Duration>,
}

impl Signs {
    pub fn new(process: SingleThread) -> Self {
        Self {
            process,
            began: table::now(),
            root_reaped: false,
            session: None,
            shared_session: None,
            // Each tree has a name of its own, so that a tree within a tree carries both markers.
            marker: format!("SPAWNKEEP_TREE_{}_{:X}=1", Pid::this(), process::monotonic_time().as_nanos()),
            files: Vec::new(),
            seen: HashSet::new(),
            versions: HashSet::new(),
            adopter: None,
            forks: ForkEvents::default(),
            resting_until: None,
            pause: None,
        }
    }

    /// The processes that are members by their own signs, whoever their parents are.
    fn recognise(&mut self, table: &[Entry]) -> io::Result<HashSet<Pid>> {
        let keeper = Pid::this();
        let old_sessions: HashSet<Pid> =
            table.iter().filter(|entry| entry.born < self.began).map(|entry| entry.session).collect();
        let parents: HashMap<Pid, Pid> = table.iter().map(|entry| (entry.pid, entry.parent)).collect();
        let ancestors: HashSet<Pid> =
            std::iter::successors(Some(keeper), |pid| parents.get(pid).copied()).take(table.len()).collect();
        let of_init = table::lineage(INIT).map(|init| init.version);
        let mut found = HashSet::new();
        for entry in table.iter().filter(|entry| entry.state != State::Dead && entry.pid != keeper) {
            let is_known = entry.parent == keeper
                || Some(entry.session) == self.session
                || self.seen.contains(&(entry.pid, entry.born));
            let is_member = is_known
                || entry.born >= self.began && {
                    let origin = table::lineage(entry.pid).map(|lineage| lineage.parent_version);
                    // launchd starts an application with the environment of whoever asked for it.
                    let may_be_orphan = (entry.parent == INIT || ancestors.contains(&entry.parent))
                        && (origin.is_none() || origin != of_init)
                        && (Some(entry.session) == self.shared_session
                            || !old_sessions.contains(&entry.session));
                    origin.is_some_and(|origin| self.versions.contains(&origin))
                        || (may_be_orphan
                            && self.has_marker_or_file(entry.pid)?
                            && self.is_adopter(entry.parent)?)
                };
            found.extend(is_member.then_some(entry.pid));
        }
        Ok(found)
    }

    fn has_marker_or_file(&self, pid: Pid) -> io::Result<bool> {
        // A descriptor that a process receives lands above these three, which it already has.
        for fd in 0..=2 {
            if table::file_identity(pid, fd)?
                .is_some_and(|held| self.files.iter().any(|(_, own)| *own == held))
            {
                return Ok(true);
            }
        }
        Ok(table::environment(pid)?.split(|&byte| byte == 0).any(|entry| entry == self.marker.as_bytes()))
    }

    /// Orphans go to init, unless one of the keeper's ancestors has asked for them.
    fn is_adopter(&mut self, pid: Pid) -> io::Result<bool> {
        if pid != INIT && self.adopter.is_none() {
            self.adopter = Some(self.process.find_adopter()?);
        }
        Ok(pid == INIT || Some(pid) == self.adopter)
    }
}

impl Tracker for Signs {
    fn marker(&self) -> Option<&str> {
        Some(&self.marker)
    }

    fn note_own_file(&mut self, number: u8, file: BorrowedFd<'_>, is_held: bool) {
        // The identity of a pipe or a terminal can be reused once it is closed. That of a socket cannot.
        if is_held || fd::is_socket(file) {
            self.files.extend(
                table::file_identity(Pid::this(), file.as_raw_fd()).ok().flatten().map(|file| (number, file)),
            );
        }
    }

    fn note_file_closed(&mut self, number: u8) {
        self.files.retain(|&(own, _)| own != number);
    }

    fn note_root(&mut self, root: Pid, shared_session: Option<Pid>) {
        (self.session, self.shared_session) = (shared_session.is_none().then_some(root), shared_session);
        self.forks.watch(root);
    }

    fn processes(&mut self) -> io::Result<Vec<Entry>> {
        let table = table::all()?;
        // The kernel reuses the root's id only once its session is empty. From then on, a session
        // with that id is a stranger's.
        self.session.take_if(|&mut id| {
            self.root_reaped
                && (table.iter().any(|entry| entry.pid == id)
                    || table.iter().all(|entry| entry.session != id))
        });
        let found = self.recognise(&table)?;
        let members = walk::with_descendants(table, |entry| found.contains(&entry.pid));
        for member in &members {
            self.versions.extend(table::lineage(member.pid).map(|lineage| lineage.version));
            if !self.seen.contains(&(member.pid, member.born)) {
                self.forks.watch(member.pid);
            }
        }
        self.seen = members.iter().map(|member| (member.pid, member.born)).collect();
        Ok(members)
    }

    fn is_gone(&mut self) -> bool {
        self.pause = Some(self.pause.map_or(LOOK_SOONEST, |pause| LOOK_LATEST.min(pause * 2)));
        // One pass misses a member that forks and exits while the table is read, so there are two.
        (0..2).all(|_| self.members().is_ok_and(|members| members.is_empty()))
    }

    fn source(&self) -> Option<BorrowedFd<'_>> {
        self.forks.source().filter(|_| self.resting_until.is_none())
    }

    fn next_look(&self) -> Option<Instant> {
        self.pause.map(|pause| Instant::now() + pause).into_iter().chain(self.resting_until).min()
    }

    fn advance(&mut self) {
        let now = Instant::now();
        self.resting_until.take_if(|&mut until| until <= now);
        if self.resting_until.is_none() && self.forks.take() {
            let _ = self.members();
            self.resting_until = Some(Instant::now() + now.elapsed() * REST_AFTER_LOOK);
        }
    }

    fn expect_exits(&mut self) {
        // Children are noted now, while their parents still show whose they are.
        let _ = self.members();
        self.pause = self.pause.and(Some(LOOK_SOONEST));
    }

    fn note_root_reaped(&mut self) {
        self.root_reaped = true;
    }
}
