//! A named tree's record, and the processes that have attached to it.
//!
//! Nothing here ever waits for one of those, so none can hold up the tree or its host.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use spawnkeep_named::{Event, Member, Request, Usage, line, take_line};
use spawnkeep_protocol::engine::Cause;
use spawnkeep_protocol::keeper::{Action, NamedFiles, Report, Target};
use spawnkeep_protocol::{Failure, TreeUsage};
use spawnkeep_sys::{Errno, os_failure, socket};

use super::tree::Tree;

/// How soon a write or an `accept` that could not be made is tried again.
const RETRY: Duration = Duration::from_millis(10);

/// A caller is dropped once it has sent this much without a newline.
const MAX_REQUEST_BYTES: usize = 4096;

/// A caller is dropped once it has left this much unread. The longest list of members takes half of it.
const MAX_UNREAD_BYTES: usize = 8 << 20;

pub struct Named {
    files: NamedFiles,
    /// It holds the lock that claims the name.
    record: File,
    listener: UnixListener,
    /// Set if the last `accept` has failed, as it does when the descriptors run out.
    is_full: bool,
    has_started: bool,
    /// What a caller that comes late has missed.
    history: Vec<u8>,
    callers: Vec<Caller>,
}

struct Caller {
    socket: UnixStream,
    received: Vec<u8>,
    unsent: Vec<u8>,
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
            has_started: false,
            history: Vec::new(),
            callers: Vec::new(),
        })
    }

    /// These become readable when there is something to [`serve`](Self::serve).
    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let listener = (self.has_started && !self.is_full).then(|| self.listener.as_fd());
        self.callers.iter().map(|caller| caller.socket.as_fd()).chain(listener)
    }

    pub fn deadline(&self) -> Option<Instant> {
        let is_behind = self.is_full || self.callers.iter().any(|caller| !caller.unsent.is_empty());
        is_behind.then(|| Instant::now() + RETRY)
    }

    /// Takes new callers, and carries out their requests. What happens to the tree goes into `reports`.
    pub fn serve(&mut self, tree: &mut Tree, reports: &mut Vec<Report>) {
        if !self.has_started {
            return;
        }
        self.is_full = loop {
            match self.listener.accept() {
                Ok((socket, _))
                    if socket::is_from_this_user(&socket) && socket.set_nonblocking(true).is_ok() =>
                {
                    self.callers.push(Caller { socket, received: Vec::new(), unsent: self.history.clone() });
                }
                Ok(_) => {}
                Err(error) => break error.kind() != ErrorKind::WouldBlock,
            }
        };
        self.callers.retain_mut(|caller| caller.serve(tree, reports));
    }

    /// Records the tree's reports, and passes them on. The host must hear of them only after this,
    /// since it may use the name again as soon as it has the proof.
    pub fn note(&mut self, reports: &[Report]) {
        for report in reports {
            let event = match report {
                Report::Started { pid, .. } => Event::Started { pid: *pid },
                Report::Exited { exit, .. } => {
                    Event::Exited { exit_code: exit.exit_code, signal: exit.signal.clone() }
                }
                Report::Gone(used) => Event::Gone { usage: used.map(usage) },
                Report::Survivors => Event::Survivors,
                _ => continue,
            };
            let bytes = line(&event);
            self.has_started = true;
            if event != Event::Survivors {
                // If this fails, a later reader finds no proof, and says so.
                let _ = self.record.write_all(&bytes);
                self.history.extend(&bytes);
            }
            for caller in &mut self.callers {
                caller.unsent.extend(&bytes);
            }
        }
    }

    /// Sends what each caller has room for.
    pub fn flush(&mut self) {
        self.callers.retain_mut(Caller::flush);
    }

    /// Frees the name, once the tree is gone or has failed to start.
    pub fn close(mut self) {
        if !self.has_started {
            let _ = fs::remove_file(&self.files.record);
        }
        let _ = fs::remove_file(&self.files.socket);
        // Closing would not do, since the engine or a child on its way to an exec may have a copy.
        let _ = self.record.unlock();
        self.flush();
    }
}

impl Caller {
    /// Reads once. The result is false if the caller is to be dropped.
    fn serve(&mut self, tree: &mut Tree, reports: &mut Vec<Report>) -> bool {
        let mut buffer = [0; MAX_REQUEST_BYTES];
        match self.socket.read(&mut buffer) {
            Ok(0) => return false,
            Ok(count) => self.received.extend(&buffer[..count]),
            Err(error) => return error.kind() == ErrorKind::WouldBlock,
        }
        while let Some(request) = take_line(&mut self.received) {
            if let Some(answer) = carry_out(request, tree, reports) {
                self.unsent.extend(line(&answer));
            }
        }
        self.received.len() < MAX_REQUEST_BYTES
    }

    fn flush(&mut self) -> bool {
        if !self.unsent.is_empty() {
            match socket::send(&self.socket, &self.unsent, &[]) {
                Ok(count) => _ = self.unsent.drain(..count),
                // A caller that has gone may have left requests, which are still to be read.
                Err(error) if error.kind() != ErrorKind::WouldBlock => self.unsent.clear(),
                Err(_) => {}
            }
        }
        self.unsent.len() < MAX_UNREAD_BYTES
    }
}

/// Returns the answer, if the request has one.
fn carry_out(request: Option<Request>, tree: &mut Tree, reports: &mut Vec<Report>) -> Option<Event> {
    let refusal = |message: &str| Some(Event::Refused { message: message.into() });
    let action = match request {
        Some(Request::Terminate) => {
            Action::Terminate { signal: Signal::SIGTERM as i32, cause: Cause::Request }
        }
        Some(Request::Signal { signal, tree }) => {
            let target = if tree { Target::Tree } else { Target::Root };
            Action::Signal { signal: signal.parse::<Signal>().ok()? as i32, target }
        }
        Some(Request::Members) => Action::List,
        Some(Request::Usage) => Action::Measure,
        None => return refusal("the keeper does not know that request"),
    };
    let (mut news, mut answer) = (Vec::new(), None);
    tree.obey(action, &mut news);
    for report in news {
        match report {
            Report::Members(Ok(members)) => {
                let members = members.iter().map(|it| Member { pid: it.pid, parent: it.parent }).collect();
                answer = Some(Event::Members { members });
            }
            Report::Members(Err(failure)) => answer = refusal(&failure.message),
            Report::Usage(used) => answer = Some(Event::Usage { usage: usage(used) }),
            report => reports.push(report),
        }
    }
    answer
}

fn usage(TreeUsage { cpu_ms, peak_memory_bytes }: TreeUsage) -> Usage {
    Usage { cpu_ms, peak_memory_bytes }
}
