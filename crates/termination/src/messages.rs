//! What goes into the machine, and what comes out.

use spawnkeep_protocol::tree::{Cause, TreeEvent};

/// A reading of a monotonic clock of the keeper's choice.
pub type Time = std::time::Duration;

/// A signal's number. The machine knows only the two below, whose numbers are the same everywhere.
pub type Signal = i32;

/// Always means "stop".
pub const TERM: Signal = 15;

/// Leaves no time to clean up, so a termination with it has no grace.
pub const KILL: Signal = 9;

/// What the machine needs to know of a process to tell whether an earlier signal reached it.
pub trait Member: Clone {
    /// Its id.
    fn pid(&self) -> i32;
    /// Its parent's id.
    fn parent(&self) -> i32;
    /// The id of its process group.
    fn group(&self) -> i32;
    /// When it began, in the unit of [`StopRequest::table_time`].
    fn born(&self) -> u64;
    /// Whether `signal` does nothing to it.
    fn ignores(&self, signal: Signal) -> bool;
}

/// One request to stop.
#[derive(Debug, Clone, Copy)]
pub struct StopRequest {
    /// TERM, or another signal with which programs are asked to stop.
    pub signal: Signal,
    /// Who got it.
    pub reach: Reach,
    /// When it was sent.
    pub at: Time,
    /// The same moment, in the unit of the process table.
    pub table_time: u64,
}

/// Who a request reached, and how that is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// The keeper sent it to this process.
    Process(i32),
    /// The keeper sent it to this group, or the witness saw it sent there.
    Group(i32),
    /// The keeper sent it to every member.
    Tree,
    /// The keeper was sent it from outside the tree. A tool that walks the process table does that, and
    /// signals the members too, but the keeper may also have been the only one.
    Keeper,
    /// The keeper was sent it by a process that can no longer be found, and may have been a member.
    Unknown,
    /// The root died of it. Unless another request explains that, its sender may have signalled others.
    KilledRoot,
}

/// Something that has happened.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Input<M> {
    /// The tree is to be ended, beginning with `signal`.
    Terminate { signal: Signal, cause: Cause },
    /// The host says whether the tree is to outlive it. That cannot take a termination back.
    Release(bool),
    /// The root never reached its program, so there is nobody to ask.
    StartFailed,
    /// Some members have been asked to stop, and not by this machine.
    Signalled(StopRequest),
    /// The kernel says that no member is left.
    Empty,
    /// The keeper has woken, for whatever reason.
    Tick,
    /// Answers [`Output::List`], with parents before their children.
    Listed { members: Vec<M>, released: Vec<M> },
    /// Answers [`Output::Ask`]. If nobody can have heard, there is no point in a grace.
    Asked { heard: bool },
    /// Answers a thorough [`Output::Kill`], with whether the kernel took any of the signals.
    Killed { accepted: bool },
    /// Answers [`Output::CheckForReleased`], if it is so.
    OnlyReleasedLeft,
}

/// Something for the keeper to do.
///
/// A member can be a spawnkeep host itself. With `except_released`, the trees that it has released are
/// to be left alone.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Output<M> {
    /// List the living members.
    List { except_released: bool },
    /// Send `signal` to `members`. Those in `asked_before` only need to be running to act on an
    /// earlier request, and those in `released` must get nothing.
    Ask { signal: Signal, members: Vec<M>, asked_before: Vec<M>, released: Vec<M> },
    /// Send TERM to each of these that is still there, and to nobody else.
    AskLate(Vec<M>),
    /// Kill the members that are at hand or, if `thorough`, all that a search finds.
    Kill { thorough: bool, except_released: bool },
    /// See whether released trees are all that is left.
    CheckForReleased,
    /// [`Termination::is_released`](crate::Termination::is_released) has changed to this.
    Released(bool),
    /// Tell the host.
    Report(TreeEvent),
}
