//! How a keeper knows the members of its tree. This is the only thing in which the tiers differ.

mod subreaper;
pub(crate) mod table_tracker;

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Instant;

use spawnkeep_protocol::engine::Containment;
use spawnkeep_protocol::{ErrorCode, Failure};
use spawnkeep_sys::Pid;
use spawnkeep_sys::process::{self, Reaped, SingleThread};
use spawnkeep_sys::table::{self, Entry};

use crate::kernel::Native;

/// Follows one tree. A tracker that the kernel does the work for needs only the first two methods.
pub trait Tracker {
    /// The members and their zombies, parents before their children. A member that forks or exits
    /// meanwhile can be missed, so an empty list is no proof.
    fn processes(&mut self) -> io::Result<Vec<Entry>>;

    /// Whether the tree is gone, given that the keeper has no children left.
    fn is_gone(&mut self) -> bool;

    /// The living members.
    fn members(&mut self) -> io::Result<Vec<Entry>> {
        self.processes().map(crate::walk::living)
    }

    /// A `NAME=value` entry to add to the command's environment.
    fn marker(&self) -> Option<&str> {
        None
    }

    /// Shows the command's end of a pipe, socket or terminal that was made for it alone, and says
    /// whether the keeper holds the other end.
    fn note_own_file(&mut self, _number: u8, _file: BorrowedFd<'_>, _is_held: bool) {}

    /// Says that the keeper no longer holds the other end.
    fn note_file_closed(&mut self, _number: u8) {}

    /// Names the root, and the host's session if the root stays in that.
    fn note_root(&mut self, _root: Pid, _shared_session: Option<Pid>) {}

    /// Becomes readable when [`advance`](Self::advance) has something to do.
    fn source(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Catches up with the tree. The keeper calls this each time that it wakes.
    fn advance(&mut self) {}

    /// When the keeper should wake, if nothing else wakes it first.
    fn next_look(&self) -> Option<Instant> {
        None
    }

    /// Says that members are about to be signalled, and may then exit and leave orphans.
    fn expect_exits(&mut self) {}

    /// Reaps one of the keeper's children, if any has exited.
    fn reap(&mut self) -> Reaped {
        process::reap(false)
    }

    /// Whether orphans are reaped by somebody else, so that their usage is lost unless it is read in time.
    fn loses_orphans(&self) -> bool {
        false
    }
}

/// A way of containing trees.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tier {
    /// The kernel hands every orphan to the keeper.
    Subreaper,
    /// Orphans go elsewhere, and the keeper recognises them by the signs that they carry.
    Table,
}

impl Tier {
    /// The best tier that works here, unless another is `asked` for in `SPAWNKEEP_CONTAINMENT`.
    pub fn probe(asked: Option<String>) -> Result<Self, Failure> {
        let unsupported =
            |why: &str| Failure::new(ErrorCode::Unsupported, format!("cannot keep processes: {why}"));
        table::check().map_err(unsupported)?;
        let best = if process::may_become_subreaper() { Self::Subreaper } else { Self::Table };
        let asked = asked.unwrap_or_default();
        let found = [best, Self::Table].into_iter().find(|tier| asked.is_empty() || asked == tier.name());
        found.ok_or_else(|| unsupported(&format!("SPAWNKEEP_CONTAINMENT={asked} is not available here")))
    }

    /// Its name in `SPAWNKEEP_CONTAINMENT`, and on the nursery's command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Subreaper => "subreaper",
            Self::Table => "process-group",
        }
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        [Self::Subreaper, Self::Table].into_iter().find(|tier| tier.name() == name)
    }

    /// What `capabilities()` calls it.
    pub fn containment(self) -> Containment {
        match self {
            Self::Subreaper => Containment::Subreaper,
            Self::Table => Containment::ProcessGroup,
        }
    }

    /// Has this process adopt its orphaned descendants if the tier allows, and says whether it does.
    pub(crate) fn adopt_orphans(self) -> io::Result<bool> {
        match self {
            Self::Subreaper => process::become_subreaper().map(|()| true),
            Self::Table => Ok(false),
        }
    }

    /// A tracker for a command that is about to be started.
    pub(crate) fn track(self, process: SingleThread) -> Box<dyn Tracker> {
        match self {
            Self::Subreaper => Box::new(subreaper::Subreaper),
            Self::Table => Box::new(table_tracker::TableTracker::new(Native, move || process.find_adopter())),
        }
    }
}
