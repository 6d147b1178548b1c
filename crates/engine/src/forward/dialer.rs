//! Connects to a tree's ports.
//!
//! It looks for the listener anew each time, so a port that the tree has given up never leads to
//! the stranger who took it. Connections that arrive together share one look.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll};

use spawnkeep_platform::{Later, Listener, Platform, Tree, os_failure};
use spawnkeep_protocol::Failure;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

/// The most connections that share a look. One message can carry a socket for each.
const BATCH: usize = 200;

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

    async fn listeners(&self) -> Result<Vec<Listener>, Failure> {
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

/// A socket in the right network, and the address to connect it to.
type Way = Result<(TcpSocket, SocketAddr), Failure>;

#[derive(Clone)]
pub struct Dialer {
    tree: Lookups,
    calls: UnboundedSender<(u16, oneshot::Sender<Way>)>,
}

impl Dialer {
    pub fn start(tree: Lookups, platform: Arc<dyn Platform>) -> Self {
        let (calls, mut queue) = unbounded_channel();
        let dialer = Self { tree: tree.clone(), calls };
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while tokio::select! { count = queue.recv_many(&mut batch, BATCH) => count > 0, () = tree.0.closed() => false }
            {
                let listeners = tree.listeners().await;
                let mut by_port = BTreeMap::<u16, Vec<_>>::new();
                for (port, caller) in batch.drain(..) {
                    by_port.entry(port).or_default().push(caller);
                }
                for (port, callers) in by_port {
                    answer(&*platform, &listeners, port, callers).await;
                }
            }
        });
        dialer
    }

    pub fn has_tree(&self) -> bool {
        !self.tree.0.is_closed()
    }

    pub async fn tree_gone(&self) {
        self.tree.0.closed().await;
    }

    pub async fn connect(&self, port: u16) -> Result<TcpStream, Failure> {
        let (caller, way) = oneshot::channel();
        let _ = self.calls.send((port, caller));
        let (socket, address) = way.await.unwrap_or_else(|_| Err(not_listening(port)))?;
        socket
            .connect(address)
            .await
            .map_err(|error| os_failure(error, format_args!("cannot connect to {address}")))
    }
}

async fn answer(
    platform: &dyn Platform,
    listeners: &Result<Vec<Listener>, Failure>,
    port: u16,
    callers: Vec<oneshot::Sender<Way>>,
) {
    let found = async {
        let on_port = listeners
            .as_ref()
            .map_err(Failure::clone)?
            .iter()
            .filter(|listener| listener.address.port() == port);
        let listener = *on_port.min_by_key(|listener| listener.address).ok_or_else(|| not_listening(port))?;
        let address = SocketAddr::new(reachable(listener.address.ip()), port);
        let sockets = if listener.isolated {
            platform.sockets_beside(listener, callers.len() as u8).await?
        } else {
            let new = if address.is_ipv6() { TcpSocket::new_v6 } else { TcpSocket::new_v4 };
            let sockets = callers.iter().map(|_| new()).collect::<Result<_, _>>();
            sockets.map_err(|error| os_failure(error, "cannot make a socket"))?
        };
        Ok::<_, Failure>((sockets, address))
    };
    match found.await {
        Ok((sockets, address)) => {
            for (caller, socket) in callers.into_iter().zip(sockets) {
                let _ = caller.send(Ok((socket, address)));
            }
        }
        Err(failure) => {
            for caller in callers {
                let _ = caller.send(Err(failure.clone()));
            }
        }
    }
}

/// A server that listens on every address is called on the loopback.
fn reachable(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        address => address,
    }
}

fn not_listening(port: u16) -> Failure {
    Failure::system("ECONNREFUSED", format!("the tree does not listen on port {port}"))
}
