//! A warden, as the host sees it. The warden crate says what it is for.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use spawnkeep_protocol::keeper::Inbox;
use spawnkeep_protocol::warden::{Opening, Order, Plan, Report};
use spawnkeep_protocol::{Domain, ErrorCode, Failure, Id, RefusedConnection};
use spawnkeep_sys::{Errno, os_failure, socket};
use tokio::sync::{oneshot, watch};

use crate::Later;
use crate::native::channel::{Attachment, Channel};

/// How long to wait for a warden to exit. A stopped one must not hold up the host.
const EXIT_LIMIT: Duration = Duration::from_secs(2);

/// How long to wait for a warden to say what has appeared. A stopped one must not hold up the proof.
const ANSWER_LIMIT: Duration = Duration::from_secs(2);

/// This many reads empty a socket. There is a limit because a command can keep filling it.
const READS_TO_CATCH_UP: usize = 64;

/// Dropping it lets the warden exit, once its trees have gone.
pub struct Warden {
    reports: Arc<Reports>,
    /// Whether it looks out for paths that appear.
    has_protections: bool,
    /// Whether it has a folder that is to go with its only tree.
    has_passing_folder: bool,
}

/// A tree's time in a confinement. It lasts until this is dropped.
pub struct Membership {
    warden: Arc<Warden>,
    tree: Arc<ConfinedTree>,
}

struct ConfinedTree {
    id: Id,
    refused: Mutex<Vec<RefusedConnection>>,
    appeared: Mutex<Vec<String>>,
}

#[derive(Clone)]
enum Phase {
    Opening,
    Opened(Result<Opening, Failure>),
    Gone,
}

/// Reads what the warden says, and acts on it.
struct Reports {
    channel: Arc<Channel>,
    inbox: Mutex<Inbox>,
    trees: Mutex<Vec<Weak<ConfinedTree>>>,
    /// Those who wait for `Listed`, in the order in which they asked.
    listings: Mutex<VecDeque<oneshot::Sender<()>>>,
    phase: watch::Sender<Phase>,
    /// Those who wait for `DomainsSet`, in the order in which they asked.
    awaiting_domains: Mutex<VecDeque<oneshot::Sender<()>>>,
}

impl Warden {
    /// Gives a new warden its plan, without waiting for the outcome.
    pub fn open(channel: Arc<Channel>, plan: Plan, directory: Option<OwnedFd>) -> Result<Self, Failure> {
        let has_protections = !plan.rules.hide.is_empty() || !plan.rules.read_only.is_empty();
        let has_passing_folder = plan.rules.folder_tmp && !plan.is_shared;
        let attachment = Attachment { fds: directory.into_iter().collect(), hold: false };
        channel.send(&Order::Open(Box::new(plan)), attachment).map_err(unreachable)?;
        let phase = watch::Sender::new(Phase::Opening);
        let reports = Arc::new(Reports {
            channel,
            inbox: Mutex::default(),
            trees: Mutex::default(),
            listings: Mutex::default(),
            phase,
            awaiting_domains: Mutex::default(),
        });
        tokio::spawn(reports.clone().follow());
        Ok(Self { reports, has_protections, has_passing_folder })
    }

    /// Resolves once the confinement has been built.
    pub fn opened(&self) -> impl Future<Output = Result<(), Failure>> + use<> {
        let mut phase = self.reports.phase.subscribe();
        async move {
            match phase.wait_for(|phase| !matches!(phase, Phase::Opening)).await.as_deref() {
                Ok(Phase::Opened(outcome)) => outcome.clone().map(drop),
                _ => Err(unreachable(Errno::EPIPE)),
            }
        }
    }

    /// What has been built. It fails before [`opened`](Self::opened) has resolved.
    pub fn opening(&self) -> Result<Opening, Failure> {
        match &*self.reports.phase.borrow() {
            Phase::Opened(outcome) => outcome.clone(),
            Phase::Opening => Err(unreachable(Errno::EAGAIN)),
            Phase::Gone => Err(unreachable(Errno::EPIPE)),
        }
    }

    /// Waits a bounded time for the warden to exit.
    pub fn exit(&self) -> impl Future<Output = ()> + use<> {
        let mut phase = self.reports.phase.subscribe();
        async move {
            _ = tokio::time::timeout(EXIT_LIMIT, phase.wait_for(|phase| matches!(phase, Phase::Gone))).await
        }
    }

    pub fn set_domains(&self, domains: Vec<Domain>) -> Result<Later<()>, Failure> {
        let (sender, answer) = oneshot::channel();
        let mut awaiting = self.reports.awaiting_domains.lock();
        self.reports.channel.send(&Order::SetDomains(domains), Attachment::default()).map_err(unreachable)?;
        awaiting.push_back(sender);
        Ok(answer.map(|answer| answer.map_err(|_| unreachable(Errno::EPIPE))).boxed())
    }

    /// Announces a command. The socket is its door, and is for its keeper.
    pub fn admit(
        self: Arc<Self>,
        id: Id,
        terminal: Option<OwnedFd>,
    ) -> Result<(Membership, OwnedFd), Failure> {
        let (door, other_end) = socket::pair().map_err(unreachable)?;
        self.reports.catch_up();
        let tree = Arc::new(ConfinedTree { id, refused: Mutex::default(), appeared: Mutex::default() });
        {
            let mut trees = self.reports.trees.lock();
            trees.retain(|tree| tree.strong_count() > 0);
            trees.push(Arc::downgrade(&tree));
        }
        let order = Order::Admit { tree: id, has_terminal: terminal.is_some() };
        let attachment = Attachment { fds: [other_end].into_iter().chain(terminal).collect(), hold: false };
        self.reports.channel.send(&order, attachment).map_err(unreachable)?;
        Ok((Membership { warden: self, tree }, door))
    }

    /// Does nothing if the warden has gone, which its socket shows.
    pub fn tell(&self, order: &Order) {
        let _ = self.reports.channel.send(order, Attachment::default());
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

    /// The protected paths that have come to exist since the tree was admitted, up to this moment.
    pub fn list_appeared(&self) -> impl Future<Output = Vec<String>> + use<> {
        let (sender, listed) = oneshot::channel();
        {
            let reports = &self.warden.reports;
            let mut listings = reports.listings.lock();
            if !matches!(*reports.phase.borrow(), Phase::Gone) {
                listings.push_back(sender);
                self.warden.tell(&Order::ListAppeared(self.tree.id));
            }
        }
        let tree = self.tree.clone();
        tokio::time::timeout(ANSWER_LIMIT, listed).map(move |_| tree.appeared.lock().clone())
    }

    /// Those that have been listed so far.
    pub fn appeared(&self) -> Vec<String> {
        self.tree.appeared.lock().clone()
    }

    /// For a tree that has gone. It gives what is left to wait for, if anything is.
    pub fn part(&self) -> Option<BoxFuture<'static, ()>> {
        let Warden { has_protections, has_passing_folder, .. } = *self.warden;
        if has_passing_folder {
            self.warden.tell(&Order::RemoveFolder);
        }
        (has_protections || has_passing_folder).then(|| self.list_appeared().map(drop).boxed())
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.warden.tell(&Order::Forget(self.tree.id));
    }
}

impl Reports {
    async fn follow(self: Arc<Self>) {
        while poll_fn(|cx| self.read(Some(cx))).await {
            tokio::task::yield_now().await;
        }
        self.phase.send_replace(Phase::Gone);
        self.awaiting_domains.lock().clear();
        self.listings.lock().clear();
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
                Report::DomainsSet => {
                    _ = self.awaiting_domains.lock().pop_front().map(|waiter| waiter.send(()))
                }
                Report::Refused(connection) => self.note_refusal(&connection),
                Report::Appeared(id, path) => {
                    if let Some(tree) =
                        self.trees.lock().iter().filter_map(Weak::upgrade).find(|tree| tree.id == id)
                    {
                        tree.appeared.lock().push(path);
                    }
                }
                Report::Listed => _ = self.listings.lock().pop_front().map(|listing| listing.send(())),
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
    let error = error.into();
    match spawnkeep_sys::errno_of(&error) {
        Errno::EPIPE | Errno::ECONNRESET => Failure::new(
            ErrorCode::KeeperLost,
            "confine: the confinement's warden or gateway has died, so nothing more can run in it; make a new one",
        ),
        _ => os_failure(error, "confine: cannot reach the confinement's warden"),
    }
}
