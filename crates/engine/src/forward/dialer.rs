//! Connects to a tree's ports.
//!
//! It makes sure of the listener each time, so a port that the tree has given up never leads to
//! the stranger who took it. Connections that arrive together share one look.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use spawnkeep_platform::{Listener, Platform, os_failure};
use spawnkeep_protocol::Failure;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

use crate::lookups::Lookups;

/// The most connections that share a look. One message can carry a socket for each.
const BATCH: usize = 200;

/// A socket in the right network, the address to connect it to, and whether that network is another than ours.
type Way = Result<(TcpSocket, SocketAddr, bool), Failure>;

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
            let (mut batch, mut known) = (Vec::new(), BTreeMap::new());
            while tokio::select! { count = queue.recv_many(&mut batch, BATCH) => count > 0, () = tree.closed() => false }
            {
                let mut by_port = BTreeMap::<u16, Vec<_>>::new();
                for (port, caller) in batch.drain(..) {
                    by_port.entry(port).or_default().push(caller);
                }
                for (port, callers) in by_port {
                    let listener = find(&*platform, &tree, known.remove(&port), port).await;
                    known.extend(listener.as_ref().map(|listener| (port, *listener)));
                    answer(&*platform, listener, callers).await;
                }
            }
        });
        dialer
    }

    pub fn has_tree(&self) -> bool {
        !self.tree.is_closed()
    }

    pub async fn tree_gone(&self) {
        self.tree.closed().await;
    }

    /// Never connects to `own`, the forward's own address. On macOS and Windows that can lie over a server
    /// which listens on every address, and the forward would call itself without end.
    pub async fn connect(&self, port: u16, own: Option<SocketAddr>) -> Result<TcpStream, Failure> {
        let (caller, way) = oneshot::channel();
        let _ = self.calls.send((port, caller));
        let (socket, address, is_isolated) = way.await.unwrap_or_else(|_| Err(not_listening(port)))?;
        if !is_isolated && own == Some(address) {
            return Err(Failure::system("EADDRINUSE", format!("the forward itself listens on {address}")));
        }
        socket
            .connect(address)
            .await
            .map_err(|error| os_failure(error, format_args!("cannot connect to {address}")))
    }
}

/// Listing all of a tree's sockets costs more with each connection, so the last listener is tried first.
async fn find(
    platform: &dyn Platform,
    tree: &Lookups,
    last: Option<Listener>,
    port: u16,
) -> Result<Listener, Failure> {
    if let Some(listener) = last
        && platform.still_listens(listener).await?
    {
        return Ok(listener);
    }
    let on_port = tree.listeners().await?.into_iter().filter(|listener| listener.address.port() == port);
    on_port.min_by_key(|listener| listener.address).ok_or_else(|| not_listening(port))
}

async fn answer(
    platform: &dyn Platform,
    listener: Result<Listener, Failure>,
    callers: Vec<oneshot::Sender<Way>>,
) {
    let found = async {
        let listener = listener?;
        let address = SocketAddr::new(reachable(listener.address.ip()), listener.address.port());
        let sockets = if listener.isolated {
            platform.sockets_beside(listener, callers.len() as u8).await?
        } else {
            let new = if address.is_ipv6() { TcpSocket::new_v6 } else { TcpSocket::new_v4 };
            let sockets = callers.iter().map(|_| new()).collect::<Result<_, _>>();
            sockets.map_err(|error| os_failure(error, "cannot make a socket"))?
        };
        Ok::<_, Failure>((sockets, address, listener.isolated))
    };
    match found.await {
        Ok((sockets, address, is_isolated)) => {
            for (caller, socket) in callers.into_iter().zip(sockets) {
                let _ = caller.send(Ok((socket, address, is_isolated)));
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
