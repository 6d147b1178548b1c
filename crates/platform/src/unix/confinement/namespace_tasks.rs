//! What the host has a short-lived helper do in other namespaces. Both functions block.

use std::os::fd::OwnedFd;
use std::process::{Child, Output, Stdio};

use spawnkeep_protocol::warden::Tier;
use spawnkeep_protocol::{ConfineSupport, Failure};
use spawnkeep_sys::confine::Kernel;
use spawnkeep_sys::{os_failure, socket};
use tokio::net::TcpSocket;

use crate::native::executable::helper_command;
use crate::{Executable, Listener};

/// Only trying tells whether namespaces can be made, and the answer changes with the host's user.
pub fn support(executable: &Executable, tier: Option<Tier>) -> Result<ConfineSupport, Failure> {
    let kernel = Kernel::probe();
    if kernel.lack().is_some() {
        return Ok(ConfineSupport::default());
    }
    let probe =
        |path: &_| helper_command(path).arg("probe").stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
    let found = String::from_utf8_lossy(&finish(executable.spawn(probe)?)?.stdout).into_owned();
    let has = |name, part_of| found.contains(name) && tier.is_none_or(|tier| tier == part_of);
    let [mounts, network] = ["mounts", "network"].map(|name| has(name, Tier::Namespaces));
    Ok(kernel.support(mounts, network, has("broker", Tier::Broker)))
}

/// Unconnected sockets in the network that `listener` is in.
pub fn sockets_beside(
    executable: &Executable,
    listener: Listener,
    count: u8,
) -> Result<Vec<TcpSocket>, Failure> {
    let failure =
        |error| os_failure(error, format_args!("cannot enter the network of process {}", listener.pid));
    let (ours, theirs) = socket::pair().map_err(failure)?;
    let family = if listener.address.is_ipv6() { "6" } else { "4" };
    let Output { stderr, status, .. } = finish(executable.spawn(|path| {
        let mut command = helper_command(path);
        command.args(["sockets", &listener.pid.to_string(), family, &count.to_string()]);
        command.stdin(Stdio::null()).stdout(theirs.try_clone()?).stderr(Stdio::piped()).spawn()
    })?)?;
    drop(theirs);
    if !status.success() {
        return Err(failure(std::io::Error::other(String::from_utf8_lossy(&stderr).trim())));
    }
    let mut sockets: Vec<OwnedFd> = Vec::new();
    socket::receive(ours, &mut [0], &mut sockets).map_err(failure)?;
    Ok(sockets.into_iter().map(|socket| TcpSocket::from_std_stream(socket.into())).collect())
}

fn finish(helper: Child) -> Result<Output, Failure> {
    helper.wait_with_output().map_err(|error| os_failure(error, "cannot wait for spawnkeep-keeper"))
}
