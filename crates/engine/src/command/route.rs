//! How requests reach a command and its tree, from any thread.

use std::sync::Arc;

use spawnkeep_platform::Control;
use spawnkeep_protocol::session::Request;
use tokio::sync::mpsc::UnboundedSender;

/// Dropping it abandons the command.
pub struct Route {
    pub(super) control: Arc<dyn Control>,
    pub(super) task: UnboundedSender<Request>,
}

impl Route {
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
            Request::Detach { detached } => {
                tell_task(request.clone());
                self.control.detach(*detached);
            }
            // The task confirms a release, so here the tree is told first.
            Request::Release => {
                self.control.detach(true);
                tell_task(request);
            }
            _ => tell_task(request),
        }
    }
}
