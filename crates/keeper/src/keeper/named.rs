//! A named tree's record, and the sockets of the processes that have attached to it.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use spawnkeep_named::{Caller, Event, MAX_REQUEST_BYTES, Member, Request, Server};
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::keeper::{Action, NamedFiles, Report, Target};
use spawnkeep_protocol::tree::Cause;
use spawnkeep_sys::{Errno, os_failure, socket};

use super::tree::Tree;

/// How soon a write or an `accept` that could not be made is tried again.
const RETRY: Duration = Duration::from_millis(10);

pub struct Named {
    files: NamedFiles,
    /// It holds the lock that claims the name.
    record: File,
    listener: UnixListener,
    /// Set if the last `accept` has failed, as it does when the descriptors run out.
    is_full: bool,
    server: Server<UnixStream>,
}

impl Named {
    /// Takes the first two descriptors.
    pub fn new(files: NamedFiles, fds: &mut VecDeque<OwnedFd>) -> Result<Self, Failure> {
        let (record, listener) = (fds.pop_front().zip(fds.pop_front()))
            .ok_or_else(|| os_failure(Errno::EMFILE, "cannot pass the record to the keeper"))?;
        Ok(Self {
            files,
            record: record.into(),
            listener: listener.into(),
            is_full: false,
            server: Server::default(),
        })
    }

    /// These become readable when there is something to [`serve`](Self::serve).
    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let listener = (self.server.has_started() && !self.is_full).then(|| self.listener.as_fd());
        self.server.callers().iter().map(|caller| caller.connection.as_fd()).chain(listener)
    }

    pub fn deadline(&self) -> Option<Instant> {
        let is_behind =
            self.is_full || self.server.callers().iter().any(|caller| !caller.unsent().is_empty());
        is_behind.then(|| Instant::now() + RETRY)
    }

    /// Takes new callers, and carries out their requests. What happens to the tree goes into `reports`.
    pub fn serve(&mut self, tree: &mut Tree, reports: &mut Vec<Report>) {
        if !self.server.has_started() {
            return;
        }
        self.is_full = loop {
            match self.listener.accept() {
                Ok((socket, _))
                    if socket::is_from_this_user(&socket) && socket.set_nonblocking(true).is_ok() =>
                {
                    self.server.admit(socket);
                }
                Ok(_) => {}
                Err(error) => break error.kind() != ErrorKind::WouldBlock,
            }
        };
        self.server.serve_each(|caller| read(caller, tree, reports));
    }

    /// Records the tree's reports, and passes them on. The host must hear of them only after this,
    /// since it may use the name again as soon as it has the proof.
    pub fn note(&mut self, reports: &[Report]) {
        for report in reports {
            if let Report::Tree(event) = report {
                // If this fails, a later reader finds no proof, and says so.
                let _ = self.record.write_all(&self.server.note(event));
            }
        }
    }

    /// Sends what each caller has room for.
    pub fn flush(&mut self) {
        self.server.serve_each(write);
    }

    /// Frees the name, once the tree is gone or has failed to start.
    pub fn close(mut self) {
        if !self.server.has_started() {
            let _ = fs::remove_file(&self.files.record);
        }
        let _ = fs::remove_file(&self.files.socket);
        // Closing would not do, since the engine or a child on its way to an exec may have a copy.
        let _ = self.record.unlock();
        self.flush();
    }
}

/// Reads once. The result is false if the caller is to be dropped.
fn read(caller: &mut Caller<UnixStream>, tree: &mut Tree, reports: &mut Vec<Report>) -> bool {
    let mut buffer = [0; MAX_REQUEST_BYTES];
    match caller.connection.read(&mut buffer) {
        Ok(count) => {
            caller.receive(&buffer[..count], |request| carry_out(request, tree, reports));
            count > 0
        }
        Err(error) => error.kind() == ErrorKind::WouldBlock,
    }
}

fn write(caller: &mut Caller<UnixStream>) -> bool {
    if !caller.unsent().is_empty() {
        match socket::send(&caller.connection, caller.unsent(), &[]) {
            Ok(count) => caller.note_sent(count),
            // A caller that has gone may have left requests, which are still to be read.
            Err(error) if error.kind() != ErrorKind::WouldBlock => caller.note_sent(caller.unsent().len()),
            Err(_) => {}
        }
    }
    true
}

/// Returns the answer, if the request has one.
fn carry_out(request: Request, tree: &mut Tree, reports: &mut Vec<Report>) -> Option<Event> {
    let action = match request {
        Request::Terminate => Action::Terminate { signal: Signal::SIGTERM as i32, cause: Cause::Terminate },
        Request::Signal { signal, tree } => {
            let target = if tree { Target::Tree } else { Target::Root };
            Action::Signal { signal: signal.parse::<Signal>().ok()? as i32, target }
        }
        Request::Members => Action::List,
        Request::Usage => Action::Measure,
    };
    let (mut news, mut answer) = (Vec::new(), None);
    tree.obey(action, &mut news);
    for report in news {
        match report {
            Report::Members(Ok(members)) => {
                let members = members.iter().map(|it| Member { pid: it.pid, parent: it.parent }).collect();
                answer = Some(Event::Members { members });
            }
            Report::Members(Err(failure)) => answer = Some(Event::Refused { message: failure.message }),
            Report::Usage(used) => answer = Some(Event::Usage { usage: used.into() }),
            report => reports.push(report),
        }
    }
    answer
}
