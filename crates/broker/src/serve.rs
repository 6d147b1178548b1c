//! The broker's thread.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use spawnkeep_sys::confine::Kernel;
use spawnkeep_sys::confine::brokered::Handover;
use spawnkeep_sys::confine::listener::{Listener, Notice};
use spawnkeep_sys::{Pid, process};

use crate::caller::{Caller, read_memory};
use crate::calls::{self, Call};
use crate::charter::Charter;
use crate::files::Files;
use crate::judge::Judge;
use crate::ledger::Ledger;
use crate::paths::Paths;
use crate::processes::{Insiders, read_small};
use crate::reply::{Attempt, Reply};
use crate::sockets::{self, Directory, Sockets};
use crate::{Result, filter, interruptions};

/// A call that blocks is tried again after the first pause, and then after ever longer ones.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(32);

/// What a command gets when it opens a hidden file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Masks {
    /// A mask, since tools crash on a file that they cannot read.
    Shown,
    /// An error that only the file server expects.
    Refused,
}

/// Why no broker could work on this machine, as the end of a sentence.
pub fn obstacle(kernel: Kernel) -> Option<&'static str> {
    let yama = read_small("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let sample = [0];
    if filter::ARCHITECTURE.is_none() {
        Some("it does not know the system calls of this processor")
    } else if !kernel.can_isolate() {
        Some("it needs Linux 5.19 or later")
    } else if !matches!(yama.trim(), "" | "0" | "1") {
        Some("kernel.yama.ptrace_scope is above 1, so it could not read a command's arguments")
    } else if read_memory(Pid::this(), sample.as_ptr() as u64, &mut [0]).is_err() {
        Some("process_vm_readv is refused, so it could not read a command's arguments")
    } else if !Directory::default().works() {
        Some("the kernel does not answer sock_diag, so it could not tell whose a server is")
    } else {
        None
    }
}

/// Starts the broker for a root that has handed its listener over. This process must never fork again.
///
/// If the broker fails, it calls `lost`, and each of the tree's brokered calls gives `ENOSYS` from then on.
pub fn start(handover: Handover, masks: Masks, lost: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // Each caller's own umask is applied instead.
    rustix::process::umask(Mode::empty());
    process::raise_descriptor_limit();
    let work = move || {
        process::set_name(c"spawnkeep-brok");
        if Broker::new(handover, masks).and_then(|broker| Ok(broker.serve()?)).is_err() {
            lost();
        }
    };
    std::thread::Builder::new().spawn(work).map(drop)
}

struct Broker {
    listener: Rc<Listener>,
    files: Files,
    sockets: Sockets,
    blocked: Vec<Blocked>,
}

struct Blocked {
    caller: Caller,
    attempt: Attempt,
    interruption: Option<Errno>,
    pause: Duration,
    due: Instant,
}

impl Broker {
    fn new(handover: Handover, masks: Masks) -> io::Result<Self> {
        let Handover { listener, charter, ledger, descriptors, credentials } = handover;
        credentials.assume()?;
        let (charter, ledger) = (Charter::load(charter)?, Rc::new(Ledger::from(ledger)));
        let judge = Judge::new(&charter).map_err(io::Error::other)?;
        let paths = Paths::new(Insiders { shares_domain: charter.terms.shares_domain })?;
        Ok(Self {
            listener: Rc::new(Listener::new(listener)),
            files: Files::new(judge, paths, ledger.clone(), &charter, masks, descriptors)?,
            sockets: Sockets::new(charter.terms, ledger),
            blocked: Vec::new(),
        })
    }

    /// Returns once the tree has gone.
    fn serve(mut self) -> Result<()> {
        loop {
            if let Some(due) =
                self.blocked.iter().map(|blocked| blocked.due).chain(self.sockets.deadline()).min()
            {
                let pause = due.saturating_duration_since(Instant::now());
                if pause.is_zero() || self.wait(pause + Duration::from_micros(999)).is_empty() {
                    self.try_again();
                    continue;
                }
            }
            match self.listener.receive() {
                Ok(notice) => self.answer(notice),
                Err(Errno::NOENT) if self.wait(Duration::ZERO).contains(PollFlags::POLLHUP) => return Ok(()),
                // The caller has been killed or interrupted.
                Err(Errno::NOENT | Errno::INTR) => {}
                Err(errno) => return Err(errno),
            }
        }
    }

    fn wait(&self, pause: Duration) -> PollFlags {
        let mut source = [PollFd::new(self.listener.as_fd(), PollFlags::POLLIN)];
        let _ = poll(&mut source, PollTimeout::try_from(pause).unwrap_or(PollTimeout::MAX));
        source[0].revents().unwrap_or(PollFlags::empty())
    }

    fn answer(&mut self, Notice { call, thread, number, arguments }: Notice) {
        let caller = Caller { listener: self.listener.clone(), call, thread };
        let call = calls::decode(number, arguments, &caller);
        // Otherwise that memory may have been a stranger's.
        if caller.is_waiting() {
            let result = call.and_then(|call| self.carry_out(&caller, call));
            self.finish(caller, result);
        }
    }

    fn carry_out(&mut self, caller: &Caller, call: Call) -> Result<Reply> {
        let Self { files, sockets, blocked, .. } = self;
        if !matches!(call, Call::Connect { .. }) {
            sockets.let_go();
        }
        // The end of a named pipe that is held for a reader who has been killed would swallow what this one writes.
        if matches!(call, Call::Open { flags, .. } if flags.contains(OFlags::WRONLY)) {
            blocked.retain(|blocked| blocked.caller.is_waiting());
        }
        let done = |()| Reply::Done;
        match call {
            Call::Open { place, flags, mode } => files.open(caller, place, flags, mode),
            Call::Access { place, mode } => files.access(caller, place, mode),
            Call::Status { place, form, buffer } => files.status(caller, place, form, buffer),
            Call::Make { place, thing } => files.make(caller, place, thing).map(done),
            Call::Remove { place, is_folder } => files.remove(caller, place, is_folder).map(done),
            Call::Rename { from, to, flags } => files.rename(caller, from, to, flags).map(done),
            Call::Link { from, to } => files.link(caller, from, to).map(done),
            Call::Change { place, change } => files.change(caller, place, change).map(done),
            Call::Socket { family, kind, protocol } => sockets.create(family, kind, protocol),
            Call::DatagramPair { flags, numbers } => sockets::datagram_pair(caller, flags, numbers),
            Call::Bind { socket, address } => sockets.bind(caller, files, socket, &address),
            Call::Connect { socket, address } => sockets.connect(caller, files, socket, &address),
            Call::HandleChildren { action } => {
                // If the action cannot be read, the kernel says so.
                let _ = interruptions::restart_in_shells(caller, action);
                Ok(Reply::LeaveToKernel)
            }
        }
    }

    fn finish(&mut self, caller: Caller, result: Result<Reply>) {
        let add = |file: OwnedFd, closes_on_exec| self.listener.add(caller.call, file, None, closes_on_exec);
        let outcome = match result {
            Ok(Reply::Done) => Ok(0),
            Ok(Reply::LeaveToKernel) => return self.listener.leave_to_kernel(caller.call),
            Ok(Reply::Descriptor { file, closes_on_exec, is_exclusive: true }) => add(file, closes_on_exec),
            Ok(Reply::Descriptor { file, closes_on_exec, is_exclusive: false }) => {
                let Err(errno) = self.listener.answer_with(caller.call, file, closes_on_exec) else { return };
                Err(errno)
            }
            Ok(Reply::Later { attempt, interruption }) => {
                let (pause, due) = (FIRST_PAUSE, Instant::now() + FIRST_PAUSE);
                return self.blocked.push(Blocked { caller, attempt, interruption, pause, due });
            }
            Err(errno) => Err(errno),
        };
        self.listener.answer(caller.call, outcome);
    }

    fn try_again(&mut self) {
        let now = Instant::now();
        if self.sockets.deadline().is_some_and(|due| due <= now) {
            self.sockets.let_go();
        }
        let due: Vec<Blocked> = self.blocked.extract_if(.., |blocked| blocked.due <= now).collect();
        for mut blocked in due.into_iter().filter(|blocked| blocked.caller.is_waiting()) {
            // Once the broker has taken a call, only a signal that kills can end it without the broker's help.
            let interruption = || blocked.interruption.filter(|_| blocked.caller.has_signal() == Ok(true));
            match (blocked.attempt)(&blocked.caller).transpose().or_else(|| interruption().map(Err)) {
                Some(result) => {
                    drop(blocked.attempt);
                    self.finish(blocked.caller, result);
                }
                None => {
                    blocked.pause = LONGEST_PAUSE.min(blocked.pause * 2);
                    blocked.due = Instant::now() + blocked.pause;
                    self.blocked.push(blocked);
                }
            }
        }
    }
}
