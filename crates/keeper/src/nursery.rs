//! The nursery: forks keepers, resumes stopped ones, and ends the trees of dead ones.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;
use nix::unistd::{self, AccessFlags};
use spawnkeep_protocol::keeper::{Isolation, NurseryOrder, Report, VERSION};
use spawnkeep_protocol::tree::TreeEvent;
use spawnkeep_protocol::{ErrorCode, Failure};
use spawnkeep_sys::process::{self, Reaped, SingleThread};
use spawnkeep_sys::signal::SignalEvents;
use spawnkeep_sys::{Pid, confine, fd, os_failure, signal, table};
use spawnkeep_termination::Killing;

use crate::control::{Control, instant_of, report, wait};
use crate::keeper::{Context, Keeper};
use crate::signaller::Signaller;
use crate::tracker::Tier;
use crate::walk;

/// Serves the engine on descriptor 0 until it has gone and every keeper has exited.
/// In a forked keeper, this returns when that keeper's work is over. A forked warden runs `warden`.
pub fn run(
    process: SingleThread,
    version: &str,
    tier: &str,
    warden: fn(SingleThread, OwnedFd) -> io::Result<()>,
) -> io::Result<()> {
    let Some(tier) = Tier::from_name(tier).filter(|_| version == VERSION) else {
        return Err(io::Error::other(format!("this executable speaks version {VERSION}, not {version}")));
    };
    let nursery = Nursery::new(process, tier)?;
    let context = nursery.context;
    match nursery.serve()? {
        Some((Role::Keeper, socket)) => Keeper::new(socket, context)?.serve(),
        Some((Role::Warden, socket)) => warden(process, socket),
        None => Ok(()),
    }
}

/// What a child of the nursery becomes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Keeper,
    Warden,
}

struct Nursery {
    control: Control,
    children: SignalEvents,
    context: Context,
    /// Whether the tree of a dead keeper comes to the nursery.
    adopts_orphans: bool,
    /// Each keeper's end of its socket, for reporting in its place. Wardens are here too, without one.
    keepers: HashMap<Pid, Option<UnixStream>>,
    /// The sockets of dead keepers whose engines wait for the proof.
    awaiting_proof: Vec<UnixStream>,
    /// Set from a keeper's death until its tree has gone. Once nobody waits for the proof, only the
    /// orphans that turn up are killed.
    killing: Option<Killing>,
    spill_directory: Option<OsString>,
}

impl Nursery {
    fn new(process: SingleThread, tier: Tier) -> io::Result<Self> {
        process::set_name(c"spawnkeep-nurse");
        let control = Control::new(fd::duplicate_above(io::stdin(), 3)?);
        let null = File::options().read(true).write(true).open("/dev/null")?;
        unistd::dup2_stdin(&null)?;
        unistd::dup2_stdout(&null)?;
        unistd::dup2_stderr(&null)?;
        // Staying would keep a mount busy. But a directory that this user cannot enter can only be
        // inherited, so there it stays for the sake of the commands.
        if unistd::access(".", AccessFlags::X_OK).is_ok() {
            unistd::chdir("/")?;
        }
        Ok(Self {
            control,
            children: SignalEvents::new([Signal::SIGCHLD])?,
            adopts_orphans: tier.adopt_orphans()?,
            context: Context { process, tier, signaller: Signaller::for_parent()? },
            keepers: HashMap::new(),
            awaiting_proof: Vec::new(),
            killing: None,
            spill_directory: None,
        })
    }

    /// Returns a socket in each forked keeper, having closed all that is the nursery's.
    fn serve(mut self) -> io::Result<Option<(Role, OwnedFd)>> {
        while self.control.open || !self.keepers.is_empty() || !self.awaiting_proof.is_empty() {
            let killing = self.killing.filter(|_| !self.awaiting_proof.is_empty());
            let deadline = killing.map(|killing| instant_of(killing.next_round()));
            let ready = wait(&[self.control.source(), Some(self.children.as_fd())], deadline);
            if ready[0] {
                self.control.fill();
                while let Some(order) = self.control.inbox.pop()? {
                    match order {
                        NurseryOrder::RemoveAtExit(path) => {
                            self.spill_directory = path.map(OsString::from_vec)
                        }
                        NurseryOrder::Isolate(Isolation { sockets, signals }) => {
                            confine::isolate(sockets, signals).map_err(io::Error::other)?
                        }
                        NurseryOrder::IsolateBrokered { bounds, signals } => {
                            confine::isolate_brokered(&bounds, signals).map_err(io::Error::other)?
                        }
                        NurseryOrder::Fork | NurseryOrder::ForkWarden => {
                            let role =
                                if let NurseryOrder::Fork = order { Role::Keeper } else { Role::Warden };
                            if let Some(socket) = self.fork(role) {
                                self.children.leave_to_parent();
                                return Ok(Some((role, socket)));
                            }
                            let _ = io::Write::write(&mut self.control.socket, &[0]);
                        }
                    }
                }
                if let Some(directory) = self.spill_directory.take_if(|_| !self.control.open) {
                    let _ = fs::remove_dir_all(directory);
                }
            }
            if ready[1] {
                self.reap();
            }
            self.kill_orphans();
        }
        Ok(None)
    }

    fn fork(&mut self, role: Role) -> Option<OwnedFd> {
        // If this process was out of descriptors the socket is lost, and the engine sees EOF.
        let socket = self.control.fds.pop_front()?;
        match self.context.process.fork() {
            Ok(None) => return Some(socket),
            Ok(Some(keeper)) => {
                _ = self.keepers.insert(keeper, (role == Role::Keeper).then(|| socket.into()))
            }
            Err(_) if role == Role::Warden => {}
            Err(errno) => {
                let failure = os_failure(errno, "cannot fork a keeper");
                report(&socket.into(), &[Report::Tree(TreeEvent::Failed { failure })])
            }
        }
        None
    }

    fn reap(&mut self) {
        self.children.take();
        while let Reaped::Child(change) = process::reap(true) {
            if change.status.stopped_signal().is_some() {
                if self.keepers.contains_key(&change.pid) {
                    let _ = signal::to_child(change.pid, Signal::SIGCONT);
                }
            } else if let Some(socket) =
                self.keepers.remove(&change.pid).flatten().filter(|_| !change.status.success())
            {
                // If the orphans have gone elsewhere, closing the socket tells the engine so.
                if self.adopts_orphans {
                    let failure = Failure::new(ErrorCode::KeeperLost, "the command's keeper was killed");
                    report(&socket, &[Report::Tree(TreeEvent::Lost { failure })]);
                    self.awaiting_proof.push(socket);
                    self.killing = Some(Killing::new(process::monotonic_time()));
                }
            }
        }
    }

    /// Every child that is not a keeper is an orphan of a dead one.
    fn kill_orphans(&mut self) {
        let Some(killing) = &mut self.killing else { return };
        // Living keepers rule out ECHILD, but this list is as good: nothing is reaped while it is
        // read, and every member of a dead keeper's tree descends from an entry in it.
        let mut orphans = walk::own_children();
        if let Ok(orphans) = &mut orphans {
            orphans.retain(|child| !self.keepers.contains_key(child));
        }
        if orphans.as_ref().is_ok_and(Vec::is_empty) {
            self.killing = None;
            self.awaiting_proof
                .drain(..)
                .for_each(|socket| report(&socket, &[Report::Tree(TreeEvent::GONE)]));
            return;
        }
        // A list that cannot be read proves nothing. The rounds go on, until they are given up.
        let orphans = orphans.unwrap_or_default();
        let signaller = self.context.signaller;
        let mut accepted = signaller.kill_children(&orphans);
        if self.awaiting_proof.is_empty() || process::monotonic_time() < killing.next_round() {
            return;
        }
        let is_orphan = |entry: &table::Entry| orphans.contains(&entry.pid);
        let members = walk::living(walk::with_descendants(table::all().unwrap_or_default(), is_orphan));
        accepted |= signaller.kill_each(&members);
        if killing.note_round(process::monotonic_time(), accepted).is_break() {
            self.awaiting_proof.clear();
        }
    }
}
