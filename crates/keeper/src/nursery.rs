//! The nursery: forks keepers, resumes stopped ones, and ends the trees of dead ones.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;

use nix::fcntl::{OFlag, open};
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use nix::unistd::{self, AccessFlags};
use spawnkeep_protocol::keeper::{Chore, Report, VERSION};
use spawnkeep_protocol::session::Containment;
use spawnkeep_sys::signal::ChildEvents;
use spawnkeep_sys::{Pid, fd, process, signal};
use spawnkeep_tree::{Signaller, Tree, os_failure, own_children};

use crate::control::{Control, report, wait};
use crate::ending::Killing;
use crate::keeper::{Keeper, Setting};

/// Serves the engine on descriptor 0 until it has gone and every keeper has exited.
/// In a forked keeper, this returns when that keeper's work is over.
pub fn run(version: &str, containment: &str) -> io::Result<()> {
    if version != VERSION {
        return Err(io::Error::other(format!("this executable speaks version {VERSION}, not {version}")));
    }
    let containment =
        if containment == "subreaper" { Containment::Subreaper } else { Containment::ProcessGroup };
    let nursery = Nursery::new(containment)?;
    let setting = nursery.setting;
    match nursery.serve()? {
        Some(socket) => Keeper::new(socket, setting)?.serve(),
        None => Ok(()),
    }
}

struct Nursery {
    control: Control,
    children: ChildEvents,
    setting: Setting,
    /// Each keeper's end of its socket, for speaking in its place.
    keepers: HashMap<Pid, UnixStream>,
    /// The sockets of dead keepers whose engines wait for the proof.
    bereaved: Vec<UnixStream>,
    killing: Option<Killing>,
    spill_directory: Option<OsString>,
}

impl Nursery {
    fn new(containment: Containment) -> io::Result<Self> {
        signal::block_all()?;
        fd::close_inherited();
        process::set_name(c"spawnkeep-nurse");
        let control = Control::new(fd::duplicate(0, 3)?);
        let null = File::options().read(true).write(true).open("/dev/null")?;
        unistd::dup2_stdin(&null)?;
        unistd::dup2_stdout(&null)?;
        unistd::dup2_stderr(&null)?;
        // Staying would keep a mount busy. But a directory that this user cannot enter can only be
        // inherited, so there it stays for the sake of the commands.
        if unistd::access(".", AccessFlags::X_OK).is_ok() {
            unistd::chdir("/")?;
        }
        if containment == Containment::Subreaper {
            process::become_subreaper()?;
        }
        Ok(Self {
            control,
            children: ChildEvents::new()?,
            setting: Setting {
                containment,
                signaller: Signaller { host_session: unistd::getsid(None)? },
                host_has_terminal: open("/dev/tty", OFlag::O_NONBLOCK, Mode::empty()).is_ok(),
            },
            keepers: HashMap::new(),
            bereaved: Vec::new(),
            killing: None,
            spill_directory: None,
        })
    }

    /// Returns a socket in each forked keeper, having closed all that is the nursery's.
    fn serve(mut self) -> io::Result<Option<OwnedFd>> {
        while self.control.open || !self.keepers.is_empty() || self.killing.is_some() {
            let deadline = self.killing.as_ref().and_then(Killing::deadline);
            let ready = wait(&[self.control.source(), Some(self.children.as_fd())], deadline);
            if ready[0] {
                self.control.fill();
                while let Some(chore) = self.control.inbox.pop()? {
                    match chore {
                        Chore::RemoveAtExit(path) => self.spill_directory = path.map(OsString::from_vec),
                        Chore::Fork => {
                            if let Some(socket) = self.fork() {
                                return Ok(Some(socket));
                            }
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

    fn fork(&mut self) -> Option<OwnedFd> {
        // If this process was out of descriptors the socket is lost, and the engine sees EOF.
        let socket = self.control.fds.pop_front()?;
        match process::fork() {
            Ok(None) => return Some(socket),
            Ok(Some(keeper)) => _ = self.keepers.insert(keeper, socket.into()),
            Err(errno) => {
                report(&socket.into(), &[Report::Failed(os_failure(errno, "cannot fork a keeper"))])
            }
        }
        None
    }

    fn reap(&mut self) {
        self.children.clear();
        while let Ok(Some(change)) = process::reap(true) {
            if change.status.stopped_signal().is_some() {
                if self.keepers.contains_key(&change.pid) {
                    let _ = signal::to_child(change.pid, Signal::SIGCONT);
                }
            } else if let Some(socket) = self.keepers.remove(&change.pid).filter(|_| !change.status.success())
            {
                report(&socket, &[Report::Lost]);
                // Without a subreaper the orphans went to init, and closing says that no proof comes.
                if self.setting.containment == Containment::Subreaper {
                    self.bereaved.push(socket);
                    self.killing = Some(Killing::new());
                }
            }
        }
    }

    /// Every child that is not a keeper is an orphan of a dead one.
    fn kill_orphans(&mut self) {
        let Some(killing) = &mut self.killing else { return };
        // Living keepers rule out ECHILD, but this list is as good: nothing is reaped while it is
        // read, and every member of a dead keeper's tree descends from an entry in it.
        let mut orphans = own_children();
        if orphans.len() < self.keepers.len() {
            // The list could not be read, which proves nothing.
            return;
        }
        orphans.retain(|child| !self.keepers.contains_key(child));
        if orphans.is_empty() {
            self.killing = None;
            self.bereaved.drain(..).for_each(|socket| report(&socket, &[Report::Gone]));
            return;
        }
        let seen = || orphans.iter().copied().filter_map(spawnkeep_sys::table::entry).collect();
        if killing
            .round(self.setting.signaller, &orphans, || Tree { seen: seen(), ..Tree::default() }.members())
            .is_break()
        {
            self.bereaved.clear();
        }
    }
}
