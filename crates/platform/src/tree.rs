//! A command's processes, as the engine sees them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use spawnkeep_protocol::tree::{Cause, Process, TreeEvent};
use spawnkeep_protocol::{Failure, RefusedConnection, SignalName, Size, TreeUsage};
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
    fn poll_report(&mut self, cx: &mut Context<'_>) -> Poll<TreeEvent>;

    /// The next report if it is waiting, even if the runtime has not noticed it yet. The engine asks
    /// before it acts on a timeout, because after the host has been stopped its timers fire first.
    fn try_report(&mut self) -> Option<TreeEvent>;

    /// The living members, parents first. The future finishes in a bounded time, as long as reports
    /// are being polled. Its list is empty only if the tree is proven gone meanwhile.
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

    /// What makes its spill files, if it is confined.
    fn spill_guard(&self) -> Option<Arc<dyn SpillGuard>> {
        None
    }

    /// What the tree has used so far, or nothing if it goes meanwhile.
    fn usage(&mut self) -> Later<Option<TreeUsage>>;

    /// When the root exited, once that has been reported. A host that was stopped hears of it much later.
    fn exited_at(&self) -> Instant {
        Instant::now()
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
    /// way, another does nothing; after [`TreeEvent::Survivors`] it tries again. If the cause is the
    /// host's exit, a released tree is left running.
    fn terminate(&self, signal: &str, cause: Cause);

    /// Sends one signal to the root, or to every member.
    fn signal(&self, signal: &str, whole_tree: bool);

    /// Sets whether the tree outlives the host. The tree confirms a release with [`TreeEvent::Released`],
    /// unless a termination has begun, which a release cannot take back.
    fn set_released(&self, released: bool);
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
    /// The member's descriptor for it, where the system tells.
    pub descriptor: Option<i32>,
}
