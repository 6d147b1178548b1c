//! The tracker for a keeper that is not handed orphans, and must look for them in the process table.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use spawnkeep_sys::Pid;
use spawnkeep_sys::table::{self, Entry};

use super::Tracker;
use crate::walk;

/// Nothing announces the death of an orphan, so the keeper looks, ever less often.
const LOOK_SOONEST: Duration = Duration::from_millis(5);
const LOOK_LATEST: Duration = Duration::from_millis(250);

pub struct Signs {
    root_reaped: bool,
    /// The root's session, for as long as its id is certain to be the tree's.
    session: Option<Pid>,
    /// The members at the last look, each with the time of its birth.
    seen: HashSet<(Pid, u64)>,
    pause: Option<Duration>,
}

impl Signs {
    pub fn new(root: Pid, has_own_session: bool) -> Self {
        Self {
            root_reaped: false,
            session: has_own_session.then_some(root),
            seen: HashSet::new(),
            pause: None,
        }
    }
}

impl Tracker for Signs {
    fn members(&mut self) -> io::Result<Vec<Entry>> {
        let (table, keeper) = (table::all()?, Pid::this());
        // The kernel reuses the root's id only once its session is empty. From then on, a session
        // with that id is a stranger's.
        self.session.take_if(|&mut id| {
            self.root_reaped
                && (table.iter().any(|entry| entry.pid == id)
                    || table.iter().all(|entry| entry.session != id))
        });
        let members = walk::with_descendants(table, |entry| {
            entry.parent == keeper
                || Some(entry.session) == self.session
                || self.seen.contains(&(entry.pid, entry.born))
        });
        self.seen = members.iter().map(|member| (member.pid, member.born)).collect();
        Ok(members)
    }

    fn is_gone(&mut self) -> bool {
        self.pause = Some(self.pause.map_or(LOOK_SOONEST, |pause| LOOK_LATEST.min(pause * 2)));
        // One pass misses a member that forks and exits while the table is read, so there are two.
        (0..2).all(|_| self.members().is_ok_and(|members| members.is_empty()))
    }

    fn next_look(&self) -> Option<Instant> {
        self.pause.map(|pause| Instant::now() + pause)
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
