//! How requests reach a command and its tree, from any thread.

use std::sync::Arc;
use std::time::Duration;

use spawnkeep_platform::Control;
use spawnkeep_protocol::engine::{Cause, Request};
use spawnkeep_termination::GIVE_UP_AFTER;
use tokio::sync::mpsc::UnboundedSender;

use crate::forward::Lookups;

/// How long after the grace an exiting host waits. It leaves a keeper a second to report that it has given up.
pub const KILL_LIMIT: Duration = GIVE_UP_AFTER.saturating_add(Duration::from_secs(1));

/// Dropping it abandons the command.
pub struct Route {
    pub(super) control: Arc<dyn Control>,
    pub(super) task: UnboundedSender<Request>,
    /// The command's grace, unless it carries a link and is left alone when the host exits.
    pub(super) grace_at_exit: Option<Duration>,
    /// How a forward finds the tree's ports.
    pub lookups: Lookups,
}

impl Route {
    /// A route to a task that holds no tree, and that an exiting host does not wait for.
    pub fn without_tree(control: Arc<dyn Control>, task: UnboundedSender<Request>) -> Self {
        Self { control, task, grace_at_exit: None, lookups: Lookups::none() }
    }

    /// Tells the command that the host is exiting. The future waits a bounded time for it to finish.
    pub fn end_for_exit(&self) -> Option<impl Future<Output = ()> + use<>> {
        let (limit, task) = (self.grace_at_exit? + KILL_LIMIT, self.task.clone());
        let _ = task.send(Request::Terminate { signal: "SIGTERM".into(), cause: Cause::HostExit });
        Some(async move { _ = tokio::time::timeout(limit, task.closed()).await })
    }

    /// An order for the tree is given from the caller's thread. That saves a wake-up, and the order
    /// holds even if the host exits on its next line.
    pub fn send(&self, request: Request) {
        // The task is told first, so that it knows of a termination before it sees the effects.
        let tell_task = |request| _ = self.task.send(request);
        match &request {
            Request::Terminate { signal, cause } => {
                tell_task(request.clone());
                self.control.terminate(signal, *cause);
            }
            Request::Signal { signal, tree } => self.control.signal(signal, *tree),
            Request::SetReleased { released } => self.control.set_released(*released),
            // The task confirms a release, so here the tree is told first.
            Request::Release => {
                self.control.set_released(true);
                tell_task(request);
            }
            _ => tell_task(request),
        }
    }
}
