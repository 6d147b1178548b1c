//! The addresses of sockets, to and from the bytes that the kernel takes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use nix::libc;
use rustix::io::Errno;

use crate::Result;

/// The room for a Unix socket's name.
pub const MAX_NAME: usize = 108;

/// What a Unix socket is called.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UnixName<'a> {
    /// The kernel is to choose.
    Unnamed,
    /// A path, without its NUL.
    Path(&'a [u8]),
    /// A name that is in no folder, without the NUL that it begins with.
    Abstract(&'a [u8]),
}

impl<'a> UnixName<'a> {
    /// Reads it as the kernel would.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        match split(bytes)? {
            (libc::AF_UNIX, []) => Ok(Self::Unnamed),
            (libc::AF_UNIX, name) if name.len() > MAX_NAME => Err(Errno::INVAL),
            (libc::AF_UNIX, [0, name @ ..]) => Ok(Self::Abstract(name)),
            (libc::AF_UNIX, path) => Ok(Self::Path(path.split(|&byte| byte == 0).next().unwrap_or(path))),
            _ => Err(Errno::INVAL),
        }
    }

    /// The bytes for `bind` or `connect`.
    pub fn encode(self) -> Vec<u8> {
        let family = &(libc::AF_UNIX as u16).to_ne_bytes()[..];
        match self {
            Self::Unnamed => family.into(),
            Self::Path(path) => [family, path].concat(),
            Self::Abstract(name) => [family, &[0], name].concat(),
        }
    }
}

/// Reads an address of IPv4 or IPv6. Its scope and flow label are left out, since the loopback has no use for them.
pub fn parse_ip(bytes: &[u8]) -> Result<SocketAddr> {
    let (family, rest) = split(bytes)?;
    let (port, rest) = rest.split_first_chunk().ok_or(Errno::INVAL)?;
    let address = match family {
        libc::AF_INET => rest.first_chunk::<4>().filter(|_| rest.len() >= 12).map(|it| IpAddr::from(*it)),
        libc::AF_INET6 => rest.get(4..).and_then(|it| it.first_chunk::<16>()).map(|it| IpAddr::from(*it)),
        _ => return Err(Errno::AFNOSUPPORT),
    };
    Ok(SocketAddr::new(address.ok_or(Errno::INVAL)?, u16::from_be_bytes(*port)))
}

/// The bytes for `bind` or `connect`.
pub fn encode_ip(address: SocketAddr) -> Vec<u8> {
    let (family, rest) = match address.ip() {
        IpAddr::V4(ip) => (libc::AF_INET, [&ip.octets()[..], &[0; 8]].concat()),
        IpAddr::V6(ip) => (libc::AF_INET6, [&[0; 4], &ip.octets()[..], &[0; 4]].concat()),
    };
    [&(family as u16).to_ne_bytes()[..], &address.port().to_be_bytes(), &rest].concat()
}

/// The address of the loopback that a connection to `ip` would arrive at, in the same form as `ip`.
pub fn on_loopback(ip: IpAddr) -> Option<IpAddr> {
    match (ip, ip.to_canonical()) {
        (_, plain) if plain.is_loopback() => Some(ip),
        (_, plain) if !plain.is_unspecified() => None,
        (IpAddr::V4(_), _) => Some(Ipv4Addr::LOCALHOST.into()),
        (IpAddr::V6(_), IpAddr::V4(_)) => Some(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into()),
        (IpAddr::V6(_), IpAddr::V6(_)) => Some(Ipv6Addr::LOCALHOST.into()),
    }
}

fn split(bytes: &[u8]) -> Result<(i32, &[u8])> {
    let (family, rest) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
    Ok((u16::from_ne_bytes(*family).into(), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_loopback_and_the_wildcards_lead_to_the_loopback() {
        let lead = |ip: &str| ip.parse().ok().and_then(on_loopback).map(|ip| ip.to_string());
        for (ip, to) in [("0.0.0.0", "127.0.0.1"), ("::", "::1"), ("::ffff:0.0.0.0", "::ffff:127.0.0.1")] {
            assert_eq!([lead(ip).as_deref(), lead(to).as_deref()], [Some(to); 2]);
        }
        assert_eq!(
            ["192.0.2.1", "::ffff:192.0.2.1", "::127.0.0.1", "fe80::1"].map(lead),
            [const { None }; 4]
        );
    }
}
