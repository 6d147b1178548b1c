//! A warden, as the host sees it. The warden crate says what it is for.

use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use spawnkeep_protocol::engine::Cause;
use spawnkeep_protocol::keeper::Inbox;
use spawnkeep_protocol::warden::{Order, Plan, Report};
use spawnkeep_protocol::{Failure, RefusedConnection};
use spawnkeep_sys::{Errno, os_failure, socket};
use tokio::sync::watch;

use crate::Control;
use crate::native::channel::{Attachment, Channel};

/// How long to wait for a warden to exit. A stopped one must not hold up the host.
const EXIT_LIMIT: Duration = Duration::from_secs(2);

/// This many reads empty a socket. There is a limit because a command can keep filling it.
const READS_TO_CATCH_UP: usize = 64;

/// Dropping it lets the warden exit, once its trees have gone.
pub struct Warden {
    reports: Arc<Reports>,
}

/// A tree's time in a confinement. It lasts until this is dropped.
pub struct Membership {
    warden: Arc<Warden>,
    tree: Arc<ConfinedTree>,
}

struct ConfinedTree {
    control: Arc<dyn Control>,
    refused: Mutex<Vec<RefusedConnection>>,
}

#[derive(Clone)]
enum Phase {
    Opening,
    Opened(Result<(), Failure>),
    Gone,
}

/// Reads what the warden says, and acts on it.
struct Reports {
    channel: Arc<Channel>,
    inbox: Mutex<Inbox>,
    trees: Mutex<Vec<Weak<ConfinedTree>>>,
    phase: watch::Sender<Phase>,
}

impl Warden {
    /// Gives a new warden its plan, without waiting for the outcome.
    pub fn open(channel: Arc<Channel>, plan: Plan, directory: Option<OwnedFd>) -> Result<Self, Failure> {
        let attachment = Attachment { fds: directory.into_iter().collect(), hold: false };
        channel.send(&Order::Open(Box::new(plan)), attachment).map_err(unreachable)?;
        let phase = watch::Sender::new(Phase::Opening);
        let reports = Arc::new(Reports { channel, inbox: Mutex::default(), trees: Mutex::default(), phase });
        tokio::spawn(reports.clone().follow());
        Ok(Self { reports })
    }

    /// Resolves once the confinement has been built.
    pub fn opened(&self) -> impl Future<Output = Result<(), Failure>> + use<> {
        let mut phase = self.reports.phase.subscribe();
        async move {
            match phase.wait_for(|phase| !matches!(phase, Phase::Opening)).await.as_deref() {
                Ok(Phase::Opened(outcome)) => outcome.clone(),
                _ => Err(unreachable(Errno::EPIPE)),
            }
        }
    }

    /// Waits a bounded time for the warden to exit.
    pub fn exit(&self) -> impl Future<Output = ()> + use<> {
        let mut phase = self.reports.phase.subscribe();
        async move {
            _ = tokio::time::timeout(EXIT_LIMIT, phase.wait_for(|phase| matches!(phase, Phase::Gone))).await
        }
    }

    /// Announces the command that `control` belongs to. The socket is its door, and is for its keeper.
    pub fn admit(self: Arc<Self>, control: Arc<dyn Control>) -> Result<(Membership, OwnedFd), Failure> {
        let (door, other_end) = socket::pair().map_err(unreachable)?;
        self.reports.catch_up();
        let tree = Arc::new(ConfinedTree { control, refused: Mutex::default() });
        {
            let mut trees = self.reports.trees.lock();
            trees.retain(|tree| tree.strong_count() > 0);
            trees.push(Arc::downgrade(&tree));
        }
        let attachment = Attachment { fds: vec![other_end], hold: false };
        self.reports.channel.send(&Order::Admit, attachment).map_err(unreachable)?;
        Ok((Membership { warden: self, tree }, door))
    }
}

impl Drop for Warden {
    fn drop(&mut self) {
        self.reports.channel.hang_up();
    }
}

impl Membership {
    /// What the proxy has refused since the tree was admitted, up to this moment.
    pub fn refused_connections(&self) -> Vec<RefusedConnection> {
        self.warden.reports.catch_up();
        self.tree.refused.lock().clone()
    }
}

impl Reports {
    async fn follow(self: Arc<Self>) {
        while poll_fn(|cx| self.read(Some(cx))).await {
            tokio::task::yield_now().await;
        }
        // Nothing would put a lost mount back now. A command that was never admitted fails by itself.
        if let Phase::Opened(Ok(())) = self.phase.send_replace(Phase::Gone) {
            for tree in self.trees.lock().iter().filter_map(Weak::upgrade) {
                tree.control.terminate("SIGKILL", Cause::Request);
            }
        }
    }

    fn catch_up(&self) {
        let _ = (0..READS_TO_CATCH_UP).all(|_| self.read(None) == Poll::Ready(true));
    }

    /// Reads once, and says whether the warden is still there.
    fn read(&self, cx: Option<&mut Context<'_>>) -> Poll<bool> {
        let mut inbox = self.inbox.lock();
        let bytes = ready!(self.channel.receive(cx));
        inbox.push(&bytes);
        while let Ok(Some(report)) = inbox.pop() {
            match report {
                Report::Opened(outcome) => _ = self.phase.send_replace(Phase::Opened(outcome)),
                Report::Refused(connection) => self.note_refusal(&connection),
            }
        }
        Poll::Ready(!bytes.is_empty())
    }

    fn note_refusal(&self, connection: &RefusedConnection) {
        for tree in self.trees.lock().iter().filter_map(Weak::upgrade) {
            let mut refused = tree.refused.lock();
            if refused.len() < RefusedConnection::MAX_LISTED && !refused.contains(connection) {
                refused.push(connection.clone());
            }
        }
    }
}

fn unreachable(error: impl Into<std::io::Error>) -> Failure {
    os_failure(error, "confine: cannot reach the confinement's warden")
}
