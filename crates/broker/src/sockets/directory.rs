//! Asks the kernel about one socket, through `sock_diag`.

use std::cell::OnceCell;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;

use nix::libc;
use rustix::io::Errno;
use rustix::net::sockopt::socket_cookie;
use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink, socket_with};

use crate::Result;
use crate::ledger::SocketId;

const BY_FAMILY: u16 = 20;
const HEADER: usize = 16;
const ANY_STATE: [u8; 4] = [0xff; 4];
const ANY_COOKIE: [u8; 8] = [0xff; 8];
const LISTENING: u8 = 10;
/// The loopback has this index in every network.
const LOOPBACK: u32 = 1;
/// Asks for a Unix socket's file, which comes as the attribute [`FILE`].
const SHOW_FILE: u32 = 2;
const FILE: u16 = 1;

/// Its socket is made at the first question, since most commands ask none.
#[derive(Default)]
pub struct Directory(OnceCell<OwnedFd>);

impl Directory {
    /// The cookie of the listener that a connection to this address of the loopback would reach.
    pub fn listener_at(&self, address: SocketAddr) -> Result<Option<u64>> {
        let (family, ip) = match address.ip() {
            IpAddr::V4(ip) => (libc::AF_INET, [&ip.octets()[..], &[0; 12]].concat()),
            IpAddr::V6(ip) => (libc::AF_INET6, ip.octets().into()),
        };
        let (kind, port) = ([family as u8, libc::IPPROTO_TCP as u8, 0, 0], address.port().to_be_bytes());
        let request =
            [&kind[..], &ANY_STATE, &port, &[0; 2], &ip, &[0; 16], &LOOPBACK.to_ne_bytes(), &ANY_COOKIE];
        let answer = self.ask(&request.concat())?.filter(|answer| answer.get(1) == Some(&LISTENING));
        answer.map(|it| Ok(u64::from(word(&it, 44)?) | u64::from(word(&it, 48)?) << 32)).transpose()
    }

    /// The low half of the inode of the file that a Unix socket is bound to, while that socket lives.
    pub fn file_of(&self, socket: SocketId) -> Result<Option<u32>> {
        let Some(answer) = self.ask_about(socket)? else { return Ok(None) };
        // Nothing else was asked for, so it is the first attribute if it is there.
        let is_file = answer.get(18..20) == Some(&FILE.to_ne_bytes());
        is_file.then(|| word(&answer, 20)).transpose()
    }

    /// Whether the kernel answers both kinds of question. One that lacks a module says that there is no such
    /// socket, so this makes one of each kind to ask about.
    pub fn works(&self) -> bool {
        // Where the loopback is down, there is nothing to ask about.
        let knows_ports = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).ok().is_none_or(|listener| {
            listener.local_addr().is_ok_and(|address| matches!(self.listener_at(address), Ok(Some(_))))
        });
        let unix = socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None);
        knows_ports && matches!(unix.and_then(|socket| self.ask_about(id_of(&socket)?)), Ok(Some(_)))
    }

    fn ask_about(&self, (inode, cookie): SocketId) -> Result<Option<Vec<u8>>> {
        let words = [inode, SHOW_FILE, cookie as u32, (cookie >> 32) as u32].map(u32::to_ne_bytes);
        let request = [&[libc::AF_UNIX as u8, 0, 0, 0], &ANY_STATE, words.as_flattened()].concat();
        self.ask(&request)
    }

    fn ask(&self, request: &[u8]) -> Result<Option<Vec<u8>>> {
        let socket = match self.0.get() {
            Some(socket) => socket,
            None => {
                let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
                let made =
                    socket_with(AddressFamily::NETLINK, SocketType::DGRAM, flags, Some(netlink::SOCK_DIAG))?;
                self.0.get_or_init(|| made)
            }
        };
        let (length, flags) = ((HEADER + request.len()) as u32, libc::NLM_F_REQUEST as u16);
        let message =
            [&length.to_ne_bytes()[..], &BY_FAMILY.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], request];
        // The kernel has answered by the time this returns.
        rustix::io::write(socket, &message.concat())?;
        let mut buffer = [0; 1024];
        let count = rustix::io::read(socket, &mut buffer)?;
        let body = buffer.get(HEADER..count).ok_or(Errno::IO)?;
        if buffer[4..6] == BY_FAMILY.to_ne_bytes() {
            return Ok(Some(body.into()));
        }
        match (word(body, 0)? as i32).wrapping_neg() {
            libc::ENOENT | libc::ESTALE => Ok(None),
            _ => Err(Errno::IO),
        }
    }
}

pub fn id_of(socket: &OwnedFd) -> Result<SocketId> {
    Ok((rustix::fs::fstat(socket)?.st_ino as u32, socket_cookie(socket)?))
}

fn word(bytes: &[u8], at: usize) -> Result<u32> {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map(|word| u32::from_ne_bytes(*word)).ok_or(Errno::IO)
}
