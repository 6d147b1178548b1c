//! How a forward asks a command's task for the listeners of its tree.

use std::task::{Context, Poll};

use spawnkeep_platform::{Later, Listener, Tree};
use spawnkeep_protocol::Failure;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

type Lookup = oneshot::Sender<Later<Vec<Listener>>>;

/// Asks a command's task for its tree's listeners. It closes when the tree has gone.
#[derive(Clone)]
pub struct Lookups(UnboundedSender<Lookup>);

/// The command's end of [`Lookups`].
pub struct LookupQueue(UnboundedReceiver<Lookup>);

impl Lookups {
    pub fn new() -> (Self, LookupQueue) {
        let (sender, receiver) = unbounded_channel();
        (Self(sender), LookupQueue(receiver))
    }

    /// Those of a tree that has gone.
    pub fn none() -> Self {
        Self::new().0
    }

    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    pub async fn closed(&self) {
        self.0.closed().await;
    }

    pub async fn listeners(&self) -> Result<Vec<Listener>, Failure> {
        let (lookup, answer) = oneshot::channel();
        let _ = self.0.send(lookup);
        match answer.await {
            Ok(listeners) => listeners.await,
            Err(_) => Ok(Vec::new()),
        }
    }
}

impl LookupQueue {
    /// Answers those that wait.
    pub fn serve(&mut self, cx: &mut Context<'_>, mut tree: Option<&mut (dyn Tree + 'static)>) {
        if tree.is_none() {
            self.0.close();
        }
        while let Poll::Ready(Some(lookup)) = self.0.poll_recv(cx) {
            if let Some(tree) = &mut tree {
                let _ = lookup.send(tree.listeners());
            }
        }
    }
}
