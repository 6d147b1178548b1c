//! Listening sockets, from libproc.

use std::io;
use std::net::{IpAddr, SocketAddr};

use nix::libc;

/// The size of a `struct socket_fdinfo`, the offsets of its fields and their values, from
/// `<sys/proc_info.h>`. They are the same on both architectures.
mod info {
    pub const FLAVOR: i32 = 3;
    pub const SIZE: usize = 792;
    pub const FAMILY: usize = 184;
    pub const KIND: usize = 256;
    pub const LOCAL_PORT: usize = 268;
    pub const LOCAL_ADDRESS: usize = 312;
    pub const TCP_STATE: usize = 344;
    pub const KIND_TCP: i32 = 2;
    pub const STATE_LISTEN: i32 = 1;
}

/// The size of a `struct proc_fdinfo`, which is a descriptor and its type.
const DESCRIPTOR_SIZE: usize = 8;

/// The addresses on which these processes listen. One that has gone, or that this user may not
/// inspect, has none.
pub fn listeners(pids: &[i32]) -> io::Result<Vec<(i32, SocketAddr)>> {
    let of = |&pid: &i32| sockets(pid).into_iter().filter_map(move |fd| Some((pid, listener(pid, fd)?)));
    Ok(pids.iter().flat_map(of).collect())
}

fn sockets(pid: i32) -> Vec<i32> {
    let mut list = vec![0u8; 256 * DESCRIPTOR_SIZE];
    loop {
        // SAFETY: the kernel writes no more than the size that it is given.
        let length = unsafe {
            libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, list.as_mut_ptr().cast(), list.len() as i32)
        };
        let length = usize::try_from(length).unwrap_or(0);
        if length < list.len() {
            let entries = list[..length].chunks(DESCRIPTOR_SIZE);
            let sockets = entries.filter(|entry| number(entry, 4) == Some(libc::PROX_FDTYPE_SOCKET));
            return sockets.filter_map(|entry| number(entry, 0)).collect();
        }
        list.resize(list.len() * 4, 0);
    }
}

fn listener(pid: i32, fd: i32) -> Option<SocketAddr> {
    let mut record = [0u8; info::SIZE];
    // SAFETY: the kernel writes no more than the size that it is given.
    let length =
        unsafe { libc::proc_pidfdinfo(pid, fd, info::FLAVOR, record.as_mut_ptr().cast(), info::SIZE as i32) };
    let field = |offset| number(&record, offset);
    if length <= 0 || field(info::KIND)? != info::KIND_TCP || field(info::TCP_STATE)? != info::STATE_LISTEN {
        return None;
    }
    // An IPv4 address is in the last four bytes of the field.
    let bytes: [u8; 16] = *record[info::LOCAL_ADDRESS..].first_chunk()?;
    let address = match field(info::FAMILY)? {
        libc::AF_INET => IpAddr::from(*bytes.last_chunk::<4>()?),
        _ => IpAddr::from(bytes),
    };
    Some(SocketAddr::new(address, u16::from_be(field(info::LOCAL_PORT)? as u16)))
}

fn number(record: &[u8], offset: usize) -> Option<i32> {
    record.get(offset..)?.first_chunk().map(|bytes| i32::from_ne_bytes(*bytes))
}
