//! Two short jobs that the host cannot do itself, since a process with threads cannot change its user namespace.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;

use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use spawnkeep_sys::confine::namespaces::{join, make_read_only, owner};
use spawnkeep_sys::confine::{Kernel, Needs};
use spawnkeep_sys::process::SingleThread;
use spawnkeep_sys::socket;

use crate::{brokered, mounts, namespaces};

/// Tries the namespaces of a confinement, and the broker, and prints `mounts`, `network` and `broker` for
/// those that work.
pub fn probe(process: SingleThread) -> io::Result<()> {
    let has_broker = brokered::obstacle(Kernel::probe(), true).is_none();
    let has_mounts = namespaces::enter(process, Needs { mounts: Some(""), ..Needs::default() }).is_ok()
        && mounts::open("/").and_then(mounts::copy).and_then(make_read_only).is_ok();
    let has_network = namespaces::enter(process, Needs { network: Some(""), ..Needs::default() }).is_ok();
    let found = [("mounts", has_mounts), ("network", has_network), ("broker", has_broker)];
    found.iter().filter(|(_, works)| *works).try_for_each(|(name, _)| writeln!(io::stdout(), "{name}"))
}

/// Makes TCP sockets in the network of the process `pid`, and sends them to the socket that is stdout.
/// A socket stays in the network in which it was made, whoever connects it.
pub fn make_sockets(pid: &str, family: &str, count: &str) -> io::Result<()> {
    let network = File::open(format!("/proc/{pid}/ns/net"))?;
    let user = File::from(owner(&network)?);
    if user.metadata()?.ino() != fs::metadata("/proc/self/ns/user")?.ino() {
        join(user)?;
    }
    join(network)?;
    let family = if family == "6" { AddressFamily::INET6 } else { AddressFamily::INET };
    let sockets = (0..count.parse::<u8>().map_err(io::Error::other)?)
        .map(|_| socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None));
    socket::send(io::stdout(), &[0], &sockets.collect::<Result<Vec<_>, _>>()?).map(drop)
}
