//! A command's processes, as the engine sees them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use spawnkeep_protocol::engine::{Cause, Exit, Process};
use spawnkeep_protocol::{Failure, RefusedConnection, SignalName, Size, TreeLimit, TreeUsage};
use tokio::time::Instant;

use crate::{Later, SpillGuard};

/// A root process and all its descendants.
///
/// The engine drops a tree after its last report. Dropping it earlier means that the host has gone:
/// the tree is then terminated, unless it is released.
pub trait Tree: Send {
    /// A handle for signalling this tree from any thread.
    fn control(&self) -> Arc<dyn Control>;

    /// The next report, when there is one.
    fn poll_report(&mut self, cx: &mut Context<'_>) -> Poll<Report>;

    /// The next report if it is waiting, even if the runtime has not noticed it yet. The engine asks
    /// before it acts on a timeout, because after the host has been stopped its timers fire first.
    fn try_report(&mut self) -> Option<Report>;

    /// The living members, parents first. The future finishes in a bounded time, as long as reports
    /// are being polled. Its list is empty if the tree goes meanwhile.
    fn members(&mut self) -> Later<Vec<Process>>;

    /// The TCP addresses on which members listen.
    fn listeners(&mut self) -> Later<Vec<Listener>>;

    /// What the proxy of its confinement has turned down so far.
    fn refused_connections(&self) -> Vec<RefusedConnection> {
        Vec::new()
    }

    /// The paths that its confinement protects and that have come to exist, up to this moment.
    fn list_appeared(&self) -> Later<Vec<String>> {
        Box::pin(std::future::ready(Ok(Vec::new())))
    }

    /// All of those, once it is `Gone`.
    fn appeared(&self) -> Vec<String> {
        Vec::new()
    }

    /// What makes its spill files, if it is confined.
    fn spill_guard(&self) -> Option<Arc<dyn SpillGuard>> {
        None
    }

    /// What the tree has used so far, or nothing if it goes meanwhile.
    fn usage(&mut self) -> Later<Option<TreeUsage>>;

    /// What the tree has used in all, once it is `Gone`. That is not known if it was `Lost`.
    fn final_usage(&self) -> Option<TreeUsage>;

    /// Finishes, in a bounded time, once a tree that has just been released can outlive the host. It is
    /// `None` if that is so already.
    fn pending_release(&mut self) -> Option<Later<()>> {
        None
    }

    /// Says that the engine has closed this output, so that the tree's writes to it should fail.
    fn close_output(&mut self, fd: u8);

    /// Resizes the command's terminal. After the root's exit, or without a terminal, it does nothing.
    fn resize(&mut self, size: Size) -> Result<(), Failure>;

    /// Describes the terminal's foreground job, after sending it `signal` if there is one. There is
    /// no such job after the root's exit, or without a terminal.
    fn foreground(&mut self, signal: Option<SignalName>) -> Later<Option<Foreground>>;
}

/// Gives orders to a tree, from any thread and at any time, even before the start.
///
/// An order has left the host, or been carried out, when its method returns. So it holds even if
/// the host exits on its next line. An order for a tree that has gone does nothing.
pub trait Control: Send + Sync {
    /// Asks the tree to stop with `signal`, waits out the grace, and then kills what is left. A start
    /// that has stalled is ended too, and its program never runs. While one termination is under
    /// way, another does nothing; after [`Report::Survivors`] it tries again. If the cause is the
    /// host's exit, a released tree is left running.
    fn terminate(&self, signal: &str, cause: Cause);

    /// Sends one signal to the root, or to every member.
    fn signal(&self, signal: &str, whole_tree: bool);

    /// Sets whether the tree outlives the host. It does nothing once a termination has begun.
    fn set_released(&self, released: bool);
}

/// What happens to a tree. `Failed`, `Cancelled`, `Gone`, `Unproven` and `LeftRunning` are last reports.
#[derive(Debug, Clone, PartialEq)]
pub enum Report {
    /// The root is running its program, or has been killed on the way to it.
    Started {
        /// The root's id.
        pid: i32,
    },
    /// The launch failed, and nothing is running.
    Failed(Failure),
    /// The command was terminated before it had a process.
    Cancelled,
    /// The grace has run out, and the tree is being killed.
    Escalated,
    /// The tree has passed one of its limits, and is being killed.
    OverLimit(TreeLimit),
    /// The root has exited. This comes after `Started`, and before `Gone` unless the tree is `Lost`.
    Exited {
        /// How it ended.
        exit: Exit,
        /// When it ended.
        at: Instant,
    },
    /// Killing has not ended the tree, and has been given up. `Gone` may still follow.
    Survivors,
    /// Whatever held the tree has failed, and the tree is being killed. The root's status will never
    /// be known, but the proof may still follow.
    Lost(Failure),
    /// The proof that no member is left.
    Gone,
    /// Whatever held the tree has failed, and nothing can prove that the tree is gone.
    Unproven(Failure),
    /// The host is exiting, and all that is left of the tree is released, by this host or by one inside it.
    LeftRunning,
}

/// The job that a terminal's input goes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Foreground {
    /// Its process group.
    pub group: i32,
    /// Whether it is known to be blocked until the terminal has input.
    pub input_waiting: bool,
}

/// A TCP socket on which a member of a tree listens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Listener {
    /// The member.
    pub pid: i32,
    /// Its address, in the member's own network.
    pub address: SocketAddr,
    /// Whether that is another network than this process's.
    pub isolated: bool,
}
