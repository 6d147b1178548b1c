//! What goes into the machine, and what comes out.

use spawnkeep_protocol::TreeLimit;
use spawnkeep_protocol::engine::Cause;

use crate::earlier::StopRequest;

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

/// Something that has happened.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Input<M> {
    /// The host wants the tree ended, beginning with `signal`.
    Terminate { signal: Signal, cause: Cause },
    /// The host says whether the tree is to outlive it. That cannot take a termination back.
    Release(bool),
    /// The host has gone without a word.
    HostGone,
    /// The tree has used more than it may.
    LimitPassed(TreeLimit),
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
#[derive(Debug, Clone, PartialEq, Eq)]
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
    Report(News),
}

/// What the host is told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum News {
    /// The grace has run out.
    Escalated,
    /// The tree is being killed for passing this limit.
    OverLimit(TreeLimit),
    /// Killing has been given up. Another termination tries again.
    Survivors,
    /// The host is exiting, and what is left of the tree is released and runs on.
    LeftRunning,
    /// The proof, which is the last output.
    Gone,
}
