//! The gateway: the only ways out of a private network.
//!
//! It is a process in the machine's own network, which accepts on sockets that were bound in the private
//! one. A connection to one of the `host_ports` is relayed to the same port of the machine's loopback,
//! and a connection to any other gets the HTTP proxy. Under a broker it is only that proxy, on the machine's loopback.

#![cfg(target_os = "linux")]

mod addresses;
mod policy;
mod proxy;
mod room;
#[cfg(test)]
mod tests;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use spawnkeep_protocol::PrivateNetwork;
use spawnkeep_protocol::keeper::Inbox;
use spawnkeep_protocol::warden::Upstream;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::policy::Policy;
use self::proxy::Proxy;
pub use self::room::DRAIN_LIMIT;
use self::room::{Departure, Room};

/// The most connections that the proxy serves at once. The host's ports together have as many.
const MAX_CONNECTIONS: usize = 512;

/// The most names that are looked up at once.
const MAX_LOOKUPS: usize = 16;

/// Serves `listeners`, and tells `engine` what the proxy refuses. `lifeline` brings new lists of domains.
/// When that closes, it finishes passing on what the clients had sent, for at most [`DRAIN_LIMIT`].
pub fn run(
    network: PrivateNetwork,
    upstream: &Upstream,
    listeners: Vec<std::net::TcpListener>,
    lifeline: std::os::unix::net::UnixStream,
    engine: std::os::unix::net::UnixStream,
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_LOOKUPS)
        .build()?;
    let result = runtime.block_on(async {
        lifeline.set_nonblocking(true)?;
        engine.set_nonblocking(true)?;
        let policy =
            Policy::new(network.domains.unwrap_or_default(), upstream, addresses::resolve, addresses::own);
        let proxy = Arc::new(Proxy::new(policy, UnixStream::from_std(engine)?));
        let [proxy_room, port_room] = [(); 2].map(|()| Room::new(MAX_CONNECTIONS));
        let (close, closing) = watch::channel(false);
        let mut servers = JoinSet::new();
        for listener in listeners {
            listener.set_nonblocking(true)?;
            let (port, listener) = (listener.local_addr()?.port(), TcpListener::from_std(listener)?);
            let (proxy, closing) = (proxy.clone(), Departure(closing.clone()));
            if !network.host_ports.contains(&port) {
                let serve_one = move |client, departure| proxy.clone().serve(client, departure);
                servers.spawn(proxy_room.clone().serve(listener, closing, serve_one));
            } else {
                let serve_one = move |client, departure| relay_to_host(client, port, departure);
                servers.spawn(port_room.clone().serve(listener, closing, serve_one));
            }
        }
        let (mut lifeline, mut inbox, mut buffer) =
            (UnixStream::from_std(lifeline)?, Inbox::default(), [0; 4096]);
        while let count @ 1.. = lifeline.read(&mut buffer).await.unwrap_or(0) {
            inbox.push(&buffer[..count]);
            while let Some(domains) = inbox.pop()? {
                proxy.set_domains(domains).await;
            }
        }
        close.send_replace(true);
        let _ = tokio::time::timeout(DRAIN_LIMIT, servers.join_all()).await;
        Ok(())
    });
    runtime.shutdown_background();
    result
}

async fn relay_to_host(client: TcpStream, port: u16, departure: Departure) {
    let mut addresses = loopback(port);
    // The client's own version of IP is tried first, since another server may have the other.
    if client.local_addr().is_ok_and(|address| address.is_ipv6()) {
        addresses.reverse();
    }
    match TcpStream::connect(&addresses[..]).await {
        Ok(server) => spawnkeep_relay::join_for_client(client, server, departure.happened()).await,
        Err(_) => spawnkeep_relay::reset(client),
    }
}

fn loopback(port: u16) -> [SocketAddr; 2] {
    [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
}
