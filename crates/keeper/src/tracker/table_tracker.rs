//! The tracker for a keeper that is not handed orphans, and must recognise them in the process table.
//!
//! A process is a member if it carries any one of these signs:
//!
//! - its parent is a member, or it was a member at the last look;
//! - it is in the root's session;
//! - its original parent was a member, which only macOS records, in its [`Lineage`];
//! - it has the tree's marker in its environment;
//! - its stdin, stdout or stderr is a pipe or terminal that was made for this command.
//!
//! The first three can only be inherited. The last two can also be handed to a stranger, such as a
//! tmux server or an ssh multiplexer. So they count only for a process that could be an orphan of this
//! tree, and whose whole session is younger than the root.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use spawnkeep_sys::forks::ForkEvents;
use spawnkeep_sys::process::{self, Reaped};
use spawnkeep_sys::table::{Entry, Lineage, State};
use spawnkeep_sys::{Pid, fd};

use super::Tracker;
use crate::kernel::Kernel;
use crate::walk;

/// Nothing announces the death of an orphan, so the keeper looks, ever less often.
const LOOK_SOONEST: Duration = Duration::from_millis(5);
const LOOK_LATEST: Duration = Duration::from_millis(250);

/// After a look that a fork has caused, the next waits this many times as long as that one took.
const REST_AFTER_LOOK: u32 = 20;

const INIT: Pid = Pid::from_raw(1);

pub struct TableTracker<K> {
    kernel: K,
    /// A time that is not after the root's birth.
    began: u64,
    /// The root, until it has been reaped.
    root: Option<Pid>,
    /// The root's session if it has its own, for as long as that id is certain to be the tree's.
    session: Option<Pid>,
    /// The host's session, if the root shares it.
    shared_session: Option<Pid>,
    marker: String,
    /// The command's own pipes or terminal, by its descriptor numbers.
    files: Vec<(u8, Vec<u8>)>,
    /// The members at the last look, each with the time of its birth.
    seen: HashSet<(Pid, u64)>,
    /// Every serial number and every version that a member has been seen to have.
    serials: HashSet<u64>,
    versions: HashSet<u32>,
    /// Who adopts the tree's orphans, if that has had to be found out.
    adopter: Option<Pid>,
    find_adopter: Box<dyn Fn() -> io::Result<Pid>>,
    forks: ForkEvents,
    resting_until: Option<Instant>,
    pause: Option<Duration>,
}

/// What one reading of the table says about the processes that are not members.
struct Surroundings {
    /// The sessions that hold a process which is older than the tree.
    old_sessions: HashSet<Pid>,
    /// The keeper's ancestors, any of which may adopt orphans.
    ancestors: HashSet<Pid>,
    init: Option<Lineage>,
}

impl<K: Kernel> TableTracker<K> {
    pub fn new(kernel: K, find_adopter: impl Fn() -> io::Result<Pid> + 'static) -> Self {
        Self {
            kernel,
            began: kernel.now(),
            root: None,
            session: None,
            shared_session: None,
            // Each tree has a name of its own, so that a tree within a tree carries both markers.
            marker: format!("SPAWNKEEP_TREE_{}_{:X}=1", Pid::this(), process::monotonic_time().as_nanos()),
            files: Vec::new(),
            seen: HashSet::new(),
            serials: HashSet::new(),
            versions: HashSet::new(),
            adopter: None,
            find_adopter: Box::new(find_adopter),
            forks: ForkEvents::default(),
            resting_until: None,
            pause: None,
        }
    }

    /// Notes that the keeper's descriptor `fd` is the command's own file with this `number`.
    pub fn note_own_descriptor(&mut self, number: u8, fd: i32) {
        if let Ok(Some(identity)) = self.kernel.file_identity(self.kernel.this(), fd) {
            self.files.push((number, identity));
        }
    }

    /// Reads the root's numbers. The last chance is just before it is reaped, and a quick root's
    /// orphans may have no other sign.
    pub fn note_lineage_of_root(&mut self) {
        if let Some(lineage) = self.root.and_then(|root| self.kernel.lineage(root)) {
            self.remember(lineage);
        }
    }

    /// Says that the root's id may now pass to a stranger.
    pub fn note_root_reaped(&mut self) {
        self.root = None;
    }

    fn remember(&mut self, lineage: Lineage) {
        self.serials.insert(lineage.serial);
        self.versions.insert(lineage.version);
    }

    /// The processes that are members by their own signs, whoever their parents are.
    fn recognise(&mut self, table: &[Entry]) -> io::Result<HashSet<Pid>> {
        let keeper = self.kernel.this();
        let parents: HashMap<Pid, Pid> = table.iter().map(|entry| (entry.pid, entry.parent)).collect();
        let old = table.iter().filter(|entry| entry.born < self.began);
        let surroundings = Surroundings {
            old_sessions: old.map(|entry| entry.session.unwrap_or(entry.group)).collect(),
            ancestors: std::iter::successors(Some(keeper), |pid| parents.get(pid).copied())
                .take(table.len())
                .collect(),
            init: self.kernel.lineage(INIT),
        };
        let mut found = HashSet::new();
        for entry in table.iter().filter(|entry| entry.state != State::Dead && entry.pid != keeper) {
            let is_known = entry.parent == keeper
                || self.session.is_some_and(|session| is_in(entry, session))
                || self.seen.contains(&(entry.pid, entry.born));
            if is_known || (entry.born >= self.began && self.is_lost_member(entry, &surroundings)?) {
                found.insert(entry.pid);
            }
        }
        Ok(found)
    }

    /// Whether a process that is younger than the tree, and has not been seen in it, belongs to it.
    fn is_lost_member(&mut self, entry: &Entry, around: &Surroundings) -> io::Result<bool> {
        let lineage = self.kernel.lineage(entry.pid);
        let had_member_as_parent = lineage.is_some_and(|lineage| {
            self.serials.contains(&lineage.parent_serial)
                || lineage.parent_version.is_some_and(|version| self.versions.contains(&version))
        });
        if had_member_as_parent {
            return Ok(true);
        }
        let Some(session) = entry.session else { return Ok(false) };
        let is_with_host = Some(session) == self.shared_session;
        let may_be_orphan = (entry.parent == INIT || around.ancestors.contains(&entry.parent))
            && (is_with_host || !around.old_sessions.contains(&session));
        // launchd starts an application with the environment of whoever asked for it, and so with the
        // marker. Where the original parent is not recorded, such an application looks like an orphan
        // that has run another program since. It is never in the host's session, though.
        let may_be_application = !is_with_host
            && lineage.zip(around.init).is_some_and(|(own, init)| match own.parent_version {
                Some(version) => version == init.version,
                None => own.parent_serial == init.serial,
            });
        Ok(may_be_orphan
            && (self.has_own_file(entry.pid)? || (!may_be_application && self.has_marker(entry.pid)?))
            && self.is_adopter(entry.parent)?)
    }

    fn has_own_file(&self, pid: Pid) -> io::Result<bool> {
        // A descriptor that a process receives lands above these three, which it already has.
        for fd in 0..=2 {
            let held = self.kernel.file_identity(pid, fd)?;
            if held.is_some_and(|held| self.files.iter().any(|(_, own)| *own == held)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn has_marker(&self, pid: Pid) -> io::Result<bool> {
        Ok(self
            .kernel
            .environment(pid)?
            .split(|&byte| byte == 0)
            .any(|entry| entry == self.marker.as_bytes()))
    }

    /// Orphans go to init, unless one of the keeper's ancestors has asked for them.
    fn is_adopter(&mut self, pid: Pid) -> io::Result<bool> {
        if pid != INIT && self.adopter.is_none() {
            self.adopter = Some((self.find_adopter)()?);
        }
        Ok(pid == INIT || Some(pid) == self.adopter)
    }
}

impl<K: Kernel> Tracker for TableTracker<K> {
    fn marker(&self) -> Option<&str> {
        Some(&self.marker)
    }

    fn note_own_file(&mut self, number: u8, file: BorrowedFd<'_>, is_held: bool) {
        // The identity of a pipe or a terminal can be reused once it is closed. That of a socket
        // cannot, where it has one.
        if is_held || fd::is_socket(file) {
            self.note_own_descriptor(number, file.as_raw_fd());
        }
    }

    fn note_file_closed(&mut self, number: u8) {
        self.files.retain(|&(own, _)| own != number);
    }

    fn note_root(&mut self, root: Pid, shared_session: Option<Pid>) {
        (self.session, self.shared_session) = (shared_session.is_none().then_some(root), shared_session);
        self.root = Some(root);
        self.note_lineage_of_root();
        self.forks.watch(root);
    }

    fn processes(&mut self) -> io::Result<Vec<Entry>> {
        let table = self.kernel.all()?;
        // The kernel reuses the root's id only once its session is empty. From then on, a session
        // with that id is a stranger's.
        self.session.take_if(|&mut id| {
            self.root.is_none()
                && (table.iter().any(|entry| entry.pid == id) || !table.iter().any(|entry| is_in(entry, id)))
        });
        let found = self.recognise(&table)?;
        let members = walk::with_descendants(table, |entry| found.contains(&entry.pid));
        for member in &members {
            // The id may have passed to a stranger since the table was read.
            let is_same = |_: &Lineage| matches!(self.kernel.refresh(member), Ok(Some(_)));
            if let Some(lineage) = self.kernel.lineage(member.pid).filter(is_same) {
                self.remember(lineage);
            }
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

    fn reap(&mut self) -> Reaped {
        // On this tier the root is the keeper's only child.
        if self.root.is_some_and(|root| !process::has_exited(root)) {
            return Reaped::Nothing;
        }
        self.note_lineage_of_root();
        let reaped = process::reap(false);
        // A root that asked to be traced reports its stops too.
        if matches!(&reaped, Reaped::Child(change) if change.status.stopped_signal().is_none()) {
            self.note_root_reaped();
        }
        reaped
    }

    fn loses_orphans(&self) -> bool {
        true
    }
}

/// A process whose session cannot be read may still show it, by being in the leader's group.
fn is_in(entry: &Entry, session: Pid) -> bool {
    entry.session.unwrap_or(entry.group) == session
}
