//! How requests reach a command and its keeper, from any thread.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};

use nix::sys::signal::Signal;
use spawnkeep_protocol::Id;
use spawnkeep_protocol::keeper::{Action, Order, encode};
use spawnkeep_protocol::session::Request;
use tokio::sync::mpsc::UnboundedSender;

use crate::pool::Channel;

/// Sends orders about one command. It does not keep the keeper's socket open.
#[derive(Clone)]
pub struct Orders {
    pub id: Id,
    channel: Weak<Channel>,
}

impl Orders {
    pub fn new(id: Id, channel: &Arc<Channel>) -> Self {
        Self { id, channel: Arc::downgrade(channel) }
    }

    /// Does nothing if the keeper has gone, which the command's task finds out by itself.
    pub fn send(&self, action: Action) {
        let _ = self.send_with(action, Vec::new());
    }

    pub fn send_with(&self, action: Action, fds: Vec<OwnedFd>) -> nix::Result<()> {
        let mut message = Vec::new();
        encode(&Order { id: self.id, action }, &mut message);
        self.channel.upgrade().map_or(Ok(()), |channel| channel.send(message, fds))
    }
}

/// Dropping it abandons the command.
pub struct Switchboard {
    pub(super) orders: Orders,
    pub(super) task: UnboundedSender<Request>,
}

impl Switchboard {
    /// What concerns the keeper is in its socket on return. That saves a wake-up, and holds even if
    /// the host exits on its next line.
    pub fn route(&self, request: Request) {
        let number = |name: &str| name.parse::<Signal>().ok().map(|signal| signal as i32);
        let action = match &request {
            Request::Terminate { signal } => {
                Some(Action::Terminate { signal: number(signal).unwrap_or(Signal::SIGTERM as i32) })
            }
            Request::Signal { signal, tree } => {
                number(signal).map(|signal| Action::Signal { signal, tree: *tree })
            }
            Request::Detach { detached } => Some(Action::Detach(*detached)),
            Request::Release => Some(Action::Detach(true)),
            _ => None,
        };
        // The task first, so that it knows of a termination before it sees the effects.
        let _ = self.task.send(request);
        if let Some(action) = action {
            self.orders.send(action);
        }
    }
}
