//! The calls on sockets.
//!
//! The broker makes each socket, and keeps a copy until it is bound or connected. So it can do either on the
//! command's very socket, with its options and its place in any `epoll`, without the right to take a descriptor.

mod connecting;
mod directory;
mod loopback;
mod unix;

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::socket::{setsockopt, sockopt::BindToDevice};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;
use rustix::net::{AddressFamily, Protocol, SocketFlags, SocketType, socket_with, socketpair};
use spawnkeep_sys::confine::listener;

pub use self::directory::Directory;
use crate::Result;
use crate::address::parse_ip;
use crate::caller::Caller;
use crate::charter::Terms;
use crate::files::Files;
use crate::ledger::Ledger;
use crate::reply::Reply;

/// The broker cannot tell when an unused socket is closed, so past this many it forgets the oldest.
const MAX_KNOWN: usize = 2048;

/// How long the broker keeps a socket that it has bound, if the tree makes no other call.
const AFTER_BIND: Duration = Duration::from_millis(10);

pub struct Sockets {
    terms: Terms,
    ledger: Rc<Ledger>,
    directory: Rc<Directory>,
    /// Those that can still be connected, oldest first.
    known: VecDeque<Known>,
    /// The inode and copy of the socket that the last call has bound, in case the next one connects it.
    just_bound: Option<(u64, OwnedFd, Instant)>,
}

/// The arguments of `socket`, without its flags.
#[derive(Clone, Copy)]
struct Sort {
    family: i32,
    kind: i32,
    protocol: i32,
}

struct Known {
    inode: u64,
    sort: Sort,
    /// It is given up once the socket has an address, which would otherwise stay taken after a `close`.
    copy: Option<OwnedFd>,
    /// The address of IP that the command asked to bind it to.
    local: Option<Vec<u8>>,
}

impl Sort {
    fn is_ip(self) -> bool {
        matches!(self.family, libc::AF_INET | libc::AF_INET6)
    }

    fn has_connections(self) -> bool {
        matches!(self.kind, libc::SOCK_STREAM | libc::SOCK_SEQPACKET)
    }
}

impl Sockets {
    pub fn new(terms: Terms, ledger: Rc<Ledger>) -> Self {
        Self { terms, ledger, directory: Rc::default(), known: VecDeque::new(), just_bound: None }
    }

    pub fn create(&mut self, family: i32, kind: i32, protocol: i32) -> Result<Reply> {
        let sort = Sort { family, kind: kind & !(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC), protocol };
        let socket = self.make(sort)?;
        rustix::io::ioctl_fionbio(&socket, kind & libc::SOCK_NONBLOCK != 0)?;
        let file = rustix::io::fcntl_dupfd_cloexec(&socket, 0)?;
        if self.known.len() >= MAX_KNOWN {
            self.known.pop_front();
        }
        self.known.push_back(Known { inode: fstat(&socket)?.st_ino, sort, copy: Some(socket), local: None });
        Ok(Reply::Descriptor { file, closes_on_exec: kind & libc::SOCK_CLOEXEC != 0, is_exclusive: false })
    }

    pub fn bind(&mut self, caller: &Caller, files: &Files, number: i32, address: &[u8]) -> Result<Reply> {
        let index = self.position(caller, number)?.ok_or(Errno::INVAL)?;
        let Known { sort, copy: Some(socket), .. } = &self.known[index] else { return Err(Errno::INVAL) };
        match &self.terms.network {
            _ if sort.family == libc::AF_UNIX => self.bind_unix(caller, files, socket, address)?,
            Some(_) if sort.is_ip() && !sort.has_connections() => return Err(Errno::ACCESS),
            Some(network) if sort.is_ip() => self.bind_on_loopback(network, socket, parse_ip(address)?)?,
            _ => listener::bind(socket, address)?,
        }
        let known = &mut self.known[index];
        known.local = Some(address.into()).filter(|_| known.sort.is_ip());
        self.just_bound = known.copy.take().map(|socket| (known.inode, socket, Instant::now() + AFTER_BIND));
        Ok(Reply::Done)
    }

    pub fn connect(&mut self, caller: &Caller, files: &Files, number: i32, address: &[u8]) -> Result<Reply> {
        let index = self.position(caller, number)?.ok_or(Errno::ISCONN)?;
        let sort = self.known[index].sort;
        let just_bound = self.just_bound.take().filter(|(inode, ..)| *inode == self.known[index].inode);
        let copy = self.known[index].copy.take().or(just_bound.map(|(_, socket, _)| socket));
        let socket = Rc::new(copy.map_or_else(|| self.revive(caller, number, index), Ok)?);
        let result = match &self.terms.network {
            _ if sort.family == libc::AF_UNIX => self.connect_unix(caller, files, socket.clone(), address),
            Some(network) if sort.is_ip() => parse_ip(address).and_then(|address| {
                self.connect_on_loopback(caller, network, (number, sort, &socket), address)
            }),
            _ => connecting::start(socket.clone(), address),
        };
        match result {
            Ok(_) | Err(Errno::INPROGRESS) if sort.has_connections() => _ = self.known.remove(index),
            Ok(_) => {}
            Err(_) => {
                self.known[index].copy = Rc::into_inner(socket).filter(|_| self.known[index].local.is_none())
            }
        }
        result
    }

    /// When to call [`let_go`](Self::let_go), if no other call comes first.
    pub fn deadline(&self) -> Option<Instant> {
        self.just_bound.as_ref().map(|&(.., due)| due)
    }

    /// Gives up the copy of the socket that has just been bound.
    pub fn let_go(&mut self) {
        self.just_bound = None;
    }

    /// Puts a new socket in the place of one whose copy has been given up. The old one keeps its port until
    /// the call returns, so this fails if the command has asked for that very port.
    fn revive(&mut self, caller: &Caller, number: i32, index: usize) -> Result<OwnedFd> {
        let socket = self.make(self.known[index].sort)?;
        caller.replace(number, &socket)?;
        self.known[index].inode = fstat(&socket)?.st_ino;
        match (&self.known[index].local, &self.terms.network) {
            (Some(local), Some(network)) => self.bind_on_loopback(network, &socket, parse_ip(local)?)?,
            (Some(local), None) => listener::bind(&socket, local)?,
            (None, _) => {}
        }
        Ok(socket)
    }

    /// If the caller has put something else under that number meanwhile, the broker still acts on its own copy.
    fn position(&self, caller: &Caller, number: i32) -> Result<Option<usize>> {
        let status = if number < 0 { Err(Errno::BADF) } else { caller.status_of(number) }?;
        if !FileType::from_raw_mode(status.st_mode).is_socket() {
            return Err(Errno::NOTSOCK);
        }
        Ok(self.known.iter().rposition(|known| known.inode == status.st_ino))
    }

    fn make(&self, sort: Sort) -> Result<OwnedFd> {
        let is_allowed = match (sort.family, sort.kind, sort.protocol) {
            // A datagram socket can send anywhere, with no call that the broker would see.
            (libc::AF_UNIX, ..) => sort.has_connections(),
            _ if self.terms.network.is_none() => true,
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => true,
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => true,
            (libc::AF_NETLINK, _, libc::NETLINK_ROUTE | libc::NETLINK_SOCK_DIAG) => true,
            _ => false,
        };
        if !is_allowed {
            return Err(Errno::ACCESS);
        }
        let socket = socket_with(
            AddressFamily::from_raw(sort.family.try_into().map_err(|_| Errno::AFNOSUPPORT)?),
            SocketType::from_raw(sort.kind as u32),
            SocketFlags::CLOEXEC,
            (sort.protocol as u32).try_into().ok().map(Protocol::from_raw),
        )?;
        if sort.is_ip() && self.terms.network.is_some() {
            // Whatever it is bound to, no other machine can reach it. Undoing this takes `CAP_NET_RAW`.
            setsockopt(&socket, BindToDevice, &"lo".into())
                .map_err(|it| Errno::from_raw_os_error(it as i32))?;
            if !sort.has_connections() {
                loopback::silence(&socket)?;
            }
        }
        Ok(socket)
    }
}

/// A datagram socket could send to any path. A pair of this other kind also keeps its messages apart, and can
/// send only to itself.
pub fn datagram_pair(caller: &Caller, flags: i32, numbers: u64) -> Result<Reply> {
    let flags = SocketFlags::from_bits_retain(flags as u32);
    let pair = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags | SocketFlags::CLOEXEC, None)?;
    let add = |end| caller.listener.add(caller.call, end, None, flags.contains(SocketFlags::CLOEXEC));
    let added = [add(pair.0)?, add(pair.1)?].map(i32::to_ne_bytes);
    caller.write(numbers, added.as_flattened()).map(|()| Reply::Done)
}
