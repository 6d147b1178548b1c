//! Listening sockets, from libproc.

use std::io;
use std::net::SocketAddr;

use nix::libc;
use nix::unistd::Pid;

use crate::unix::{libproc, xnu};

/// The addresses on which these processes listen, each with its process and descriptor. A process that
/// has gone, or that this user may not inspect, has none.
pub fn listeners(pids: &[i32]) -> io::Result<Vec<(i32, i32, SocketAddr)>> {
    let of = |&pid: &i32| {
        sockets(Pid::from_raw(pid)).into_iter().filter_map(move |fd| Some((pid, fd, listener_at(pid, fd)?)))
    };
    Ok(pids.iter().flat_map(of).collect())
}

/// The address on which one descriptor listens.
pub fn listener_at(pid: i32, fd: i32) -> Option<SocketAddr> {
    xnu::listener(&libproc::descriptor_info(Pid::from_raw(pid), fd, xnu::SOCKET_INFO)?)
}

fn sockets(pid: Pid) -> Vec<i32> {
    let mut capacity = 2048;
    loop {
        let list = libproc::process_info(pid, libc::PROC_PIDLISTFDS, 0, capacity).unwrap_or_default();
        if list.len() < capacity {
            // Each entry is two words: a descriptor and its type.
            let entries = list.as_chunks().0.as_chunks().0.iter().map(|words| words.map(i32::from_ne_bytes));
            return entries.filter(|&[_, kind]| kind == libc::PROX_FDTYPE_SOCKET).map(|[fd, _]| fd).collect();
        }
        capacity *= 4;
    }
}
