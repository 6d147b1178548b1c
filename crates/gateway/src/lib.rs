//! The gateway: the only ways out of a private network.
//!
//! It is a process in the machine's own network, which accepts on sockets that were bound in the private
//! one. A connection to one of the `host_ports` is relayed to the same port of the machine's loopback,
//! and a connection to the proxy's port gets the HTTP proxy.

#![cfg(target_os = "linux")]

mod addresses;
mod policy;
mod proxy;
#[cfg(test)]
mod tests;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use spawnkeep_protocol::PrivateNetwork;
use spawnkeep_protocol::warden::Upstream;
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::Semaphore;

use self::policy::Policy;
use self::proxy::Proxy;

/// The most connections that the proxy serves at once, and likewise all the host's ports together.
/// Further ones wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 512;

/// The most names that are looked up at once.
const MAX_LOOKUPS: usize = 16;

/// Serves `listeners` until `lifeline` closes, and tells `engine` what the proxy refuses.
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
        let proxy_port = network.proxy_port();
        let policy =
            Policy::new(network.domains.unwrap_or_default(), upstream, addresses::resolve, addresses::own);
        let proxy = Arc::new(Proxy::new(policy, UnixStream::from_std(engine)?));
        let [proxy_room, port_room] = [(); 2].map(|()| Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        for listener in listeners {
            listener.set_nonblocking(true)?;
            let (port, listener) = (listener.local_addr()?.port(), TcpListener::from_std(listener)?);
            if Some(port) == proxy_port {
                let proxy = proxy.clone();
                tokio::spawn(serve(listener, proxy_room.clone(), move |client| proxy.clone().serve(client)));
            } else {
                tokio::spawn(serve(listener, port_room.clone(), move |client| relay_to_host(client, port)));
            }
        }
        UnixStream::from_std(lifeline)?.readable().await
    });
    runtime.shutdown_background();
    result
}

async fn serve<Served>(listener: TcpListener, room: Arc<Semaphore>, serve_one: impl Fn(TcpStream) -> Served)
where
    Served: Future<Output = ()> + Send + 'static,
{
    loop {
        let client = spawnkeep_relay::accept(&listener).await;
        let place = room.clone().acquire_owned().await;
        let served = serve_one(client);
        tokio::spawn(async move {
            served.await;
            drop(place);
        });
    }
}

async fn relay_to_host(client: TcpStream, port: u16) {
    let mut addresses = loopback(port);
    // The client's own version of IP is tried first, since another server may have the other.
    if client.local_addr().is_ok_and(|address| address.is_ipv6()) {
        addresses.reverse();
    }
    match TcpStream::connect(&addresses[..]).await {
        Ok(server) => spawnkeep_relay::join(client, server).await,
        Err(_) => spawnkeep_relay::reset(client),
    }
}

fn loopback(port: u16) -> [SocketAddr; 2] {
    [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
}
