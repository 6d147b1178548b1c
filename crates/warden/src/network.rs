//! The warden's gateway: a child that stays in the machine's network, and serves sockets that listen
//! in the private one.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::signal::Signal;
use spawnkeep_protocol::keeper::encode;
use spawnkeep_protocol::warden::Plan;
use spawnkeep_protocol::{Confine, Domain, Failure, PrivateNetwork};
use spawnkeep_sys::process::{self, SingleThread};
use spawnkeep_sys::{Pid, os_failure, signal, socket};

/// How long a new list of domains may wait for room on the lifeline.
const WRITE_LIMIT: Duration = Duration::from_secs(1);

/// Dropping it ends the process, once that has passed on what its clients had sent.
pub struct Gateway {
    pid: Pid,
    /// It carries the listeners and then lists of domains. Its EOF tells the gateway to exit.
    lifeline: UnixStream,
}

/// Which process has returned from [`Gateway::fork`].
pub enum Forked {
    Warden(Option<Gateway>),
    Gateway(UnixStream),
}

impl Gateway {
    /// Forks a gateway, if the rules have any way out of a private network.
    pub fn fork(process: SingleThread, rules: &Confine) -> io::Result<Forked> {
        if rules.private_network.as_ref().is_none_or(|network| ports(network).next().is_none()) {
            return Ok(Forked::Warden(None));
        }
        let (lifeline, other_end) = UnixStream::pair()?;
        Ok(match process.fork()? {
            Some(pid) => Forked::Warden(Some(Self { pid, lifeline })),
            None => Forked::Gateway(other_end),
        })
    }

    /// Listens in this process's network, and hands the sockets over.
    pub fn listen(&self, network: &PrivateNetwork) -> Result<(), Failure> {
        let mut listeners = Vec::new();
        for port in ports(network) {
            let bind = |address: IpAddr| TcpListener::bind((address, port)).map(OwnedFd::from);
            let failure =
                |error| os_failure(error, format_args!("confine.network: cannot listen on port {port}"));
            listeners.push(bind(Ipv4Addr::LOCALHOST.into()).map_err(failure)?);
            // The kernel may have no IPv6.
            listeners.extend(bind(Ipv6Addr::LOCALHOST.into()));
        }
        self.serve(&listeners)
    }

    /// Hands over sockets that are listening already.
    pub fn serve(&self, listeners: &[OwnedFd]) -> Result<(), Failure> {
        let sent = socket::send(&self.lifeline, &[0], listeners);
        sent.map(drop).map_err(|error| os_failure(error, "confine.network: cannot start the gateway"))
    }

    /// Becomes readable when the gateway has died.
    pub fn source(&self) -> BorrowedFd<'_> {
        self.lifeline.as_fd()
    }

    /// The gateway answers the engine itself.
    pub fn set_domains(&self, domains: &Vec<Domain>) -> io::Result<()> {
        let mut bytes = Vec::new();
        encode(domains, &mut bytes);
        self.signal(Signal::SIGCONT);
        self.lifeline.set_write_timeout(Some(WRITE_LIMIT))?;
        (&self.lifeline).write_all(&bytes)
    }

    /// A command may have stopped it. It is an unreaped child, so the id is still its own.
    fn signal(&self, signal: Signal) {
        let _ = signal::to_child(self.pid, signal);
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.lifeline.shutdown(Shutdown::Write);
        self.signal(Signal::SIGCONT);
        // Its exit closes the lifeline.
        if self.lifeline.set_read_timeout(Some(spawnkeep_gateway::DRAIN_LIMIT)).is_ok() {
            let _ = self.lifeline.read(&mut [0]);
        }
        self.signal(Signal::SIGKILL);
        let _ = nix::sys::wait::waitpid(self.pid, None);
    }
}

/// A socket for the proxy on the machine's own loopback, in case there turn out to be no namespaces.
pub fn listen_for_broker(network: &PrivateNetwork) -> io::Result<TcpListener> {
    let mut unfit = Vec::new();
    loop {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        if !network.host_ports.contains(&listener.local_addr()?.port()) {
            return Ok(listener);
        }
        unfit.push(listener);
    }
}

fn ports(network: &PrivateNetwork) -> impl Iterator<Item = u16> {
    network.host_ports.iter().copied().chain(network.proxy_port())
}

/// The whole life of a gateway. It starts threads to resolve names, and so must never fork.
pub fn be_gateway(plan: Plan, lifeline: UnixStream, engine: UnixStream) -> io::Result<()> {
    process::set_name(c"spawnkeep-gate");
    std::env::set_current_dir("/")?;
    let mut listeners: Vec<OwnedFd> = Vec::new();
    socket::receive(&lifeline, &mut [0], &mut listeners)?;
    let network = plan.rules.private_network.unwrap_or_default();
    spawnkeep_gateway::run(
        network,
        &plan.upstream,
        listeners.into_iter().map(Into::into).collect(),
        lifeline,
        engine,
    )
}
