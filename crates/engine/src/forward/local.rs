//! A forward on the host's own machine, whose bytes never pass through JavaScript.

use std::io;
use std::net::Ipv4Addr;

use spawnkeep_platform::os_failure;
use spawnkeep_protocol::engine::{Answer, Event};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;

use super::{Dialer, Task};

/// How many connections may wait to be accepted.
const BACKLOG: u32 = 1024;

/// Answers with the port, and relays until the first request, which closes everything at once. When
/// the tree goes it stops listening, and its clients still get all that the tree had sent.
pub async fn listen(Task { id, sink, mut requests, dialer, port }: Task, local_port: u16) -> Vec<Event> {
    let (listener, local_port) = match bind(local_port) {
        Ok(bound) => bound,
        Err(error) => {
            let failure = os_failure(error, format_args!("forward: cannot listen on port {local_port}"));
            return Event::failed(failure);
        }
    };
    sink.emit(id, vec![Event::Answer { answer: Answer::Listening { port: local_port } }]);
    let mut connections = JoinSet::new();
    let serve = async {
        loop {
            tokio::select! {
                biased;
                () = dialer.tree_gone() => break,
                Some(_) = connections.join_next() => {}
                client = spawnkeep_relay::accept(&listener) => drop(connections.spawn(relay(client, dialer.clone(), port))),
            }
        }
        drop(listener);
        while connections.join_next().await.is_some() {}
    };
    tokio::select! {
        () = serve => {}
        _ = requests.recv() => {}
    }
    connections.shutdown().await;
    vec![Event::Closed]
}

fn bind(port: u16) -> io::Result<(TcpListener, u16)> {
    // macOS and Windows would let the loopback's port lie over a server that listens on every address.
    if !cfg!(target_os = "linux") && port != 0 {
        bound_to(Ipv4Addr::UNSPECIFIED, port)?;
    }
    let socket = bound_to(Ipv4Addr::LOCALHOST, port)?;
    let port = socket.local_addr()?.port();
    Ok((socket.listen(BACKLOG)?, port))
}

fn bound_to(address: Ipv4Addr, port: u16) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    // On Windows this option would let it take a port that is in use.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind((address, port).into()).map(|()| socket)
}

async fn relay(client: TcpStream, dialer: Dialer, port: u16) {
    match dialer.connect(port, client.local_addr().ok()).await {
        Ok(server) => spawnkeep_relay::join_for_server(client, server, dialer.tree_gone()).await,
        Err(_) => spawnkeep_relay::reset(client),
    }
}
