//! A keeper, as the engine sees it.

use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use spawnkeep_protocol::keeper::{Inbox, Report};
use spawnkeep_sys::Pid;

use super::Channel;

/// Dropping it closes the socket, which ends the keeper and any tree that it holds.
pub struct Keeper {
    pub channel: Arc<Channel>,
    /// Known from its first report on.
    pub pid: Option<Pid>,
    pub(super) nursery: Weak<Channel>,
    inbox: Inbox,
}

impl Keeper {
    pub(super) fn new(channel: Arc<Channel>, nursery: &Arc<Channel>) -> Self {
        Self { channel, pid: None, nursery: Arc::downgrade(nursery), inbox: Inbox::default() }
    }

    /// The reports that have arrived together, or `None` if no more will.
    pub fn poll_reports(&mut self, cx: &mut Context<'_>) -> Poll<Option<Vec<Report>>> {
        let mut reports = Vec::new();
        while reports.is_empty() {
            let bytes = ready!(self.channel.poll_receive(cx));
            if bytes.is_empty() {
                return Poll::Ready(None);
            }
            self.inbox.push(&bytes);
            loop {
                match self.inbox.pop() {
                    Ok(Some(Report::Ready { keeper })) => self.pid = Some(Pid::from_raw(keeper)),
                    Ok(Some(report)) => reports.push(report),
                    Ok(None) => break,
                    Err(_) => return Poll::Ready(None),
                }
            }
        }
        Poll::Ready(Some(reports))
    }
}
