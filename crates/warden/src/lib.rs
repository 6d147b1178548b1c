//! The warden: the process that makes a confinement's namespaces, and looks after them.
//!
//! The nursery forks a warden for each confinement that needs namespaces. It enters new ones, builds
//! the view of the files, and hands the namespaces to each command, which joins them just
//! before its exec. So the warden is no command's parent, and pids, terminals and the grace are
//! those of any other tree.
//!
//! Where namespaces are refused, it gives each command the terms for a broker instead.
//!
//! It then stays for as long as a tree or the engine uses the confinement, because a change from
//! outside can take a mount away. It has one thread, blocks every signal, and sleeps in `poll`.

#![cfg(target_os = "linux")]

mod brokered;
mod enclosure;
mod landlock;
mod layers;
mod mounts;
mod namespace_tasks;
mod namespaces;
mod network;
mod scratch;
mod terminals;
mod tiers;
mod tmp_folder;
mod view;
mod visits;
mod workplaces;

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::time::Instant;

use borsh::BorshSerialize;
use spawnkeep_keeper::{Control, wait};
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::keeper::encode;
use spawnkeep_protocol::warden::{Order, Report};
use spawnkeep_sys::process::{self, SingleThread};
use spawnkeep_sys::{Errno, socket};

use self::enclosure::Enclosure;
pub use self::namespace_tasks::{make_sockets, probe};
use self::network::{Forked, Gateway};
use self::visits::Visits;

/// Serves the engine on `socket` until it has gone, and so has every tree that was admitted. An error
/// ends the warden, and each keeper then kills its tree.
pub fn run(process: SingleThread, socket: OwnedFd) -> io::Result<()> {
    process::set_name(c"spawnkeep-ward");
    let mut control = Control::new(socket);
    let plan = loop {
        match control.inbox.pop()? {
            Some(Order::Open(plan)) => break plan,
            None if control.open => control.fill(),
            _ => return Ok(()),
        }
    };
    if plan.has_directory {
        rustix::process::fchdir(control.fds.pop_front().ok_or(Errno::EMFILE)?)?;
    }
    // Mounts and terminals take descriptors, and each connection of the gateway takes two.
    process::raise_descriptor_limit();
    let gateway = match Gateway::fork(process, &plan.rules)? {
        Forked::Warden(gateway) => gateway,
        Forked::Gateway(lifeline) => {
            drop(control.fds);
            return network::be_gateway(*plan, lifeline, control.socket);
        }
    };
    let mut enclosure = Enclosure::new(process, &plan, gateway.as_ref());
    std::env::set_current_dir("/")?;
    send(
        &control.socket,
        &Report::Opened(enclosure.as_ref().map(Enclosure::opening).map_err(Failure::clone)),
        &[],
    );
    serve(control, &mut enclosure, gateway.as_ref())
}

fn serve(
    mut control: Control,
    enclosure: &mut Result<Enclosure, Failure>,
    gateway: Option<&Gateway>,
) -> io::Result<()> {
    let mut visits = Visits::default();
    loop {
        while let Some(order) = control.inbox.pop()? {
            obey(order, &mut control, enclosure, &mut visits, gateway)?;
        }
        if !control.open && visits.doors().next().is_none() {
            // The engine takes the closing of the socket for the end of the confinement.
            let _ = enclosure.as_mut().map(Enclosure::remove_folder);
            return Ok(());
        }
        let finder = enclosure.as_ref().ok().and_then(Enclosure::finder);
        let deadline = finder.and_then(|finder| finder.deadline());
        let mut sources =
            vec![control.source(), finder.and_then(|finder| finder.source()), gateway.map(Gateway::source)];
        sources.extend(visits.doors().map(Some));
        let ready = wait(&sources, deadline);
        if ready[2] {
            return Err(io::Error::other("the gateway has died"));
        }
        // Nothing is written to a door, so one that is readable has closed.
        visits.close_doors(&ready[3..]);
        if ready[1] || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            catch_up(enclosure, &mut visits)?;
        }
        if ready[0] {
            control.fill();
        }
    }
}

fn obey(
    order: Order,
    control: &mut Control,
    enclosure: &mut Result<Enclosure, Failure>,
    visits: &mut Visits,
    gateway: Option<&Gateway>,
) -> io::Result<()> {
    match order {
        Order::Open(_) => {}
        Order::Admit { tree, has_terminal } => {
            // If this process was out of descriptors the door is lost, and its command sees EOF.
            let Some(door) = control.fds.pop_front() else { return Ok(()) };
            let terminal = has_terminal.then(|| control.fds.pop_front()).flatten();
            // The command's view is up to date, however lately a file has changed.
            catch_up(enclosure, visits)?;
            let name = enclosure.as_ref().ok().zip(terminal).and_then(|(enclosure, terminal)| {
                visits.free_name_of(&terminal);
                enclosure.name_terminal(&terminal)
            });
            let admitted = enclosure.as_mut().map_err(|failure| failure.clone()).and_then(Enclosure::admit);
            let files = admitted.as_ref().map_or(&[][..], |(_, files)| files);
            send(&door, &admitted.as_ref().map(|(admission, _)| admission), files);
            visits.begin(tree, door, name);
        }
        Order::ListAppeared(tree) => {
            catch_up(enclosure, visits)?;
            for path in visits.take_appeared(tree) {
                send(&control.socket, &Report::Appeared(tree, path), &[]);
            }
            send(&control.socket, &Report::Listed, &[]);
        }
        Order::SetDomains(domains) => gateway.ok_or(Errno::EINVAL)?.set_domains(&domains)?,
        Order::Forget(tree) => visits.forget(tree),
        Order::RemoveFolder => _ = enclosure.as_mut().map(Enclosure::remove_folder),
        Order::ShowSpill { file, has_own_folder } => {
            if let Ok(enclosure) = enclosure {
                enclosure
                    .show_spill(OsStr::from_bytes(&file).as_ref(), has_own_folder)
                    .map_err(io::Error::other)?;
            }
        }
    }
    Ok(())
}

fn catch_up(enclosure: &mut Result<Enclosure, Failure>, visits: &mut Visits) -> io::Result<()> {
    if let Ok(enclosure) = enclosure {
        visits.note_appeared(&enclosure.update().map_err(io::Error::other)?);
    }
    Ok(())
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
