//! The warden: the process that makes a confinement's namespaces, and looks after them.
//!
//! The nursery forks a warden for each confinement that needs namespaces. It enters new ones, builds
//! the view of the files, and hands the namespaces to each command, which joins them just
//! before its exec. So the warden is no command's parent, and pids, terminals and the grace are
//! those of any other tree.
//!
//! It then stays for as long as a tree or the engine uses the confinement, because a change from
//! outside can take a mount away. It has one thread, blocks every signal, and sleeps in `poll`.

#![cfg(target_os = "linux")]

mod enclosure;
mod guard;
mod mounts;
mod namespace_tasks;
mod namespaces;
mod network;
mod paths;
mod view;
mod watch;

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use borsh::BorshSerialize;
use spawnkeep_keeper::{Control, wait};
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::keeper::encode;
use spawnkeep_protocol::warden::{Admission, Order, Report};
use spawnkeep_sys::process::{self, SingleThread};
use spawnkeep_sys::{Errno, socket};

use self::enclosure::Enclosure;
pub use self::namespace_tasks::{make_sockets, probe};
use self::network::{Forked, Gateway};

/// Serves the engine on `socket` until it has gone, and so has every tree that was admitted. An error
/// ends the warden, and the engine then kills those trees.
pub fn run(process: SingleThread, socket: OwnedFd) -> io::Result<()> {
    process::set_name(c"spawnkeep-ward");
    let mut control = Control::new(socket);
    let plan = loop {
        match control.inbox.pop()? {
            Some(Order::Open(plan)) => break plan,
            None if control.open => control.fill(),
            None | Some(Order::Admit) => return Ok(()),
        }
    };
    if plan.has_directory {
        rustix::process::fchdir(control.fds.pop_front().ok_or(Errno::EMFILE)?)?;
    }
    let gateway = match Gateway::fork(process, &plan.rules)? {
        Forked::Warden(gateway) => gateway,
        Forked::Gateway(lifeline) => {
            drop(control.fds);
            return network::be_gateway(*plan, lifeline, control.socket);
        }
    };
    let mut enclosure = Enclosure::new(process, &plan, gateway.as_ref());
    std::env::set_current_dir("/")?;
    send(&control.socket, &Report::Opened(enclosure.as_ref().map(drop).map_err(Failure::clone)), &[]);
    serve(control, &mut enclosure)
}

fn serve(mut control: Control, enclosure: &mut Result<Enclosure, Failure>) -> io::Result<()> {
    let mut doors: Vec<OwnedFd> = Vec::new();
    loop {
        while let Some(Order::Admit) = control.inbox.pop()? {
            // If this process was out of descriptors the door is lost, and its command sees EOF.
            let Some(door) = control.fds.pop_front() else { continue };
            let admitted = enclosure.as_mut().map_err(|failure| failure.clone()).and_then(Enclosure::admit);
            match admitted {
                Ok((admission, namespaces)) => send(&door, &Ok::<_, Failure>(admission), namespaces),
                Err(failure) => send(&door, &Err::<Admission, _>(failure), &[]),
            }
            doors.push(door);
        }
        if !control.open && doors.is_empty() {
            return Ok(());
        }
        let guard = enclosure.as_mut().ok().and_then(|enclosure| enclosure.guard.as_mut());
        let watch = guard.as_ref().map(|guard| &guard.watch);
        let mut sources = vec![control.source(), watch.and_then(|watch| watch.source())];
        sources.extend(doors.iter().map(|door| Some(door.as_fd())));
        let ready = wait(&sources, watch.and_then(|watch| watch.deadline()));
        if let Some(guard) = guard {
            guard.advance(ready[1]).map_err(io::Error::other)?;
        }
        // Nothing is written to a door, so one that is readable has closed.
        let mut has_closed = ready[2..].iter();
        doors.retain(|_| has_closed.next() == Some(&false));
        if ready[0] {
            control.fill();
        }
    }
}

/// A failure means that the other side has gone, which the next read shows.
fn send(socket: impl AsFd, message: &impl BorshSerialize, fds: &[OwnedFd]) {
    let mut bytes = Vec::new();
    encode(message, &mut bytes);
    let Ok(mut sent) = socket::send(&socket, &bytes, fds) else { return };
    while sent < bytes.len() {
        let Ok(count) = rustix::io::write(&socket, &bytes[sent..]) else { return };
        sent += count;
    }
}
