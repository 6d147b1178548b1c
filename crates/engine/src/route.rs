//! How requests reach a command and its tree, from any thread.

use std::sync::Arc;
use std::time::Duration;

use spawnkeep_platform::Control;
use spawnkeep_protocol::engine::Request;
use spawnkeep_protocol::tree::Cause;
use spawnkeep_termination::GIVE_UP_AFTER;
use tokio::sync::mpsc::UnboundedSender;

use crate::lookups::Lookups;

/// How long after the grace an exiting host waits. It leaves a keeper a second to report that it has given up.
pub const KILL_LIMIT: Duration = GIVE_UP_AFTER.saturating_add(Duration::from_secs(1));

/// Dropping it abandons the command.
pub struct Route {
    /// There is none without a tree. The task then gets every request.
    pub control: Option<Arc<dyn Control>>,
    pub task: UnboundedSender<Request>,
    /// The command's grace, unless it carries a link and is left alone when the host exits.
    pub grace_at_exit: Option<Duration>,
    /// How a forward finds the tree's ports.
    pub lookups: Lookups,
}

impl Route {
    /// A route to a task that holds no tree, and that an exiting host does not wait for.
    pub fn without_tree(task: UnboundedSender<Request>) -> Self {
        Self { control: None, task, grace_at_exit: None, lookups: Lookups::none() }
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
        // The task is told first, so that it knows of an order before it sees the effects.
        let tell_task = |request| _ = self.task.send(request);
        let Some(control) = &self.control else { return tell_task(request) };
        match &request {
            Request::Terminate { signal, cause } => {
                tell_task(request.clone());
                control.terminate(signal, *cause);
            }
            Request::Release => {
                tell_task(request);
                control.set_released(true);
            }
            Request::Signal { signal, tree } => control.signal(signal, *tree),
            Request::SetReleased { released } => control.set_released(*released),
            _ => tell_task(request),
        }
    }
}
