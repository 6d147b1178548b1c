//! Listening sockets, from libproc.

use std::io;
use std::net::SocketAddr;

use nix::libc;
use nix::unistd::Pid;

use crate::unix::{libproc, xnu};

/// The addresses on which these processes listen. One that has gone, or that this user may not
/// inspect, has none.
pub fn listeners(pids: &[i32]) -> io::Result<Vec<(i32, SocketAddr)>> {
    let listener = |pid, fd| xnu::listener(&libproc::descriptor_info(pid, fd, xnu::SOCKET_INFO)?);
    let of = |&id: &i32| {
        let pid = Pid::from_raw(id);
        sockets(pid).into_iter().filter_map(move |fd| Some((id, listener(pid, fd)?)))
    };
    Ok(pids.iter().flat_map(of).collect())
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
