//! A keeper, as the host sees it.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use spawnkeep_protocol::keeper::{Inbox, Report};

use super::channel::Channel;
use super::witness::Witness;

/// Dropping it closes the socket, which ends the keeper and any tree that it holds.
pub struct KeeperProcess {
    pub channel: Arc<Channel>,
    /// Whether it has sent its first report. Before that, the nursery may not have forked it yet.
    pub is_ready: bool,
    pub witness: Arc<Witness>,
    inbox: Inbox,
}

impl KeeperProcess {
    pub fn new(channel: Arc<Channel>, witness: Arc<Witness>) -> Self {
        Self { channel, is_ready: false, witness, inbox: Inbox::default() }
    }

    /// The next report, or `None` if no more will come. Without `cx`, no wake-up is arranged.
    pub fn next_report(&mut self, mut cx: Option<&mut Context<'_>>) -> Poll<Option<Report>> {
        loop {
            match self.inbox.pop() {
                Ok(Some(Report::Ready)) => self.is_ready = true,
                Ok(Some(report)) => return Poll::Ready(Some(report)),
                Ok(None) => match &ready!(self.channel.receive(cx.as_deref_mut()))[..] {
                    [] => return Poll::Ready(None),
                    bytes => self.inbox.push(bytes),
                },
                Err(_) => return Poll::Ready(None),
            }
        }
    }
}
