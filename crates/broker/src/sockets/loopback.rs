//! A private network, on the machine's own loopback.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{Shutdown, getsockname, shutdown};
use spawnkeep_sys::confine::listener;

use super::{Sockets, Sort, connecting};
use crate::Result;
use crate::address::{encode_ip, on_loopback};
use crate::caller::Caller;
use crate::charter::Network;
use crate::reply::Reply;

/// How long a caller waits for a server whose queue is full, which is time for the kernel to try three more times.
/// It waits even if its socket does not block, and so may be keeping that very server from accepting.
const PATIENCE: Duration = Duration::from_millis(7500);

impl Sockets {
    pub(super) fn bind_on_loopback(
        &self,
        network: &Network,
        socket: &OwnedFd,
        address: SocketAddr,
    ) -> Result<()> {
        on_loopback(address.ip()).ok_or(Errno::ADDRNOTAVAIL)?;
        if way_out(network, address.port()).is_some() {
            return Err(Errno::ADDRINUSE);
        }
        self.ledger.add_port(sockopt::socket_cookie(socket)?)?;
        listener::bind(socket, &encode_ip(address))
    }

    pub(super) fn connect_on_loopback(
        &self,
        caller: &Caller,
        network: &Network,
        (number, sort, socket): (i32, Sort, &Rc<OwnedFd>),
        asked: SocketAddr,
    ) -> Result<Reply> {
        let ip = on_loopback(asked.ip()).ok_or(Errno::NETUNREACH)?;
        if !sort.has_connections() {
            return connecting::start(socket.clone(), &encode_ip((ip, asked.port()).into()));
        }
        let server = SocketAddr::new(ip.to_canonical(), asked.port());
        if let Some(port) = way_out(network, asked.port()) {
            // The proxy listens on IPv4 only, and the same port of IPv6 could be anyone's.
            let is_listed = server.ip() == Ipv4Addr::LOCALHOST
                || server.ip() == IpAddr::V6(Ipv6Addr::LOCALHOST)
                    && network.host_ports.contains(&asked.port());
            let address = is_listed.then(|| encode_ip((ip, port).into())).ok_or(Errno::CONNREFUSED)?;
            return connecting::start(socket.clone(), &address);
        }

        // The port could pass to an outsider at any moment. So a socket that the command does not have is
        // connected, and is handed over only if the port is still not an outsider's.
        let (ledger, directory) = (self.ledger.clone(), self.directory.clone());
        let is_own = move || Ok(directory.listener_at(server)?.map(|cookie| ledger.has_port(cookie)));
        if is_own()? != Some(true) {
            return Err(Errno::CONNREFUSED);
        }
        let fresh = self.make(sort)?;
        copy_options(socket, &fresh)?;
        copy_address(socket, &fresh)?;
        match connecting::begin(&fresh, &encode_ip((ip, asked.port()).into()))? {
            (_, Ok(()) | Err(Errno::INPROGRESS)) => {}
            (_, Err(errno)) => return Err(errno),
        }
        let began = Instant::now();
        let attempt = move |caller: &Caller| match (connecting::has_connected(&fresh)?, is_own()?) {
            // A server may well stop listening as soon as it has its one client.
            (true, Some(true) | None) => caller.replace(number, &fresh).map(|()| Some(Reply::Done)),
            (false, Some(true)) if began.elapsed() < PATIENCE => Ok(None),
            (false, Some(true)) => Err(Errno::TIMEDOUT),
            (_, Some(false)) | (false, None) => Err(Errno::CONNREFUSED),
        };
        Ok(attempt(caller)?
            .unwrap_or_else(|| Reply::Later { attempt: Box::new(attempt), interruption: None }))
    }
}

/// Makes every send on a UDP socket fail, since the broker would not see where it goes. Such a socket is still
/// needed: musl resolves not even `localhost` unless it can connect one, and Java lists the interfaces with one.
pub fn silence(socket: &OwnedFd) -> Result<()> {
    // The kernel complains that it is not connected, and does it all the same.
    match shutdown(socket, Shutdown::Write) {
        Err(Errno::NOTCONN) => Ok(()),
        result => result,
    }
}

/// The port of the machine that this one stands for, if it leads out of the private network.
fn way_out(network: &Network, port: u16) -> Option<u16> {
    let proxy = network.proxy.filter(|&(shown, _)| shown == port).map(|(_, real)| real);
    proxy.or(network.host_ports.contains(&port).then_some(port))
}

/// The options that programs set before they connect.
fn copy_options(from: &OwnedFd, to: &OwnedFd) -> Result<()> {
    sockopt::set_tcp_nodelay(to, sockopt::tcp_nodelay(from)?)?;
    sockopt::set_socket_keepalive(to, sockopt::socket_keepalive(from)?)?;
    sockopt::set_socket_linger(to, sockopt::socket_linger(from)?)?;
    [Timeout::Recv, Timeout::Send]
        .into_iter()
        .try_for_each(|which| sockopt::set_socket_timeout(to, which, sockopt::socket_timeout(from, which)?))
}

/// The old socket keeps its port until the call returns, so for a moment both must be willing to share it.
fn copy_address(from: &OwnedFd, to: &OwnedFd) -> Result<()> {
    let address = SocketAddr::try_from(getsockname(from)?)?;
    if address.port() == 0 {
        return Ok(());
    }
    let set_sharing =
        |shares| [from, to].into_iter().try_for_each(|it| sockopt::set_socket_reuseaddr(it, shares));
    let shares = sockopt::socket_reuseaddr(from)?;
    set_sharing(true)?;
    listener::bind(to, &encode_ip(address)).and(set_sharing(shares))
}
