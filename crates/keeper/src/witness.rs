//! The witness: a process that stays in the host's process group only to notice its signals.
//!
//! A signal to that group, such as Ctrl-C, reaches the commands that share the group directly. A
//! keeper has left the group by then, and the host cannot tell a signal to its group from one to
//! itself. So before a keeper asks its tree to stop, it asks the witness whether that has already
//! been done.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use spawnkeep_protocol::keeper::{GroupSignal, Inbox, encode};
use spawnkeep_sys::process::{self, SingleThread};
use spawnkeep_sys::signal::SignalEvents;
use spawnkeep_sys::{fd, socket, table};

use crate::control::{Control, wait};
use crate::signaller::STOP_SIGNALS;

/// How long a keeper waits for an answer. The witness may have been stopped together with the host.
const ANSWER_LIMIT: Duration = Duration::from_millis(250);

/// Answers the keepers on descriptor 0, until they and the host have all closed that socket.
pub fn run(_: SingleThread) -> io::Result<()> {
    process::set_name(c"spawnkeep-witn");
    let _ = nix::unistd::chdir("/");
    let (mut control, signals) =
        (Control::new(fd::duplicate_above(io::stdin(), 3)?), SignalEvents::new(STOP_SIGNALS)?);
    let mut seen: Vec<GroupSignal> = Vec::new();
    while control.open {
        if wait(&[control.source(), Some(signals.as_fd())], None)[0] {
            control.fill();
        }
        // These are taken after the questions, so an answer covers all that came before its question.
        for signal in signals.take().into_iter().map(|received| received.signal as i32) {
            seen.retain(|earlier| earlier.signal != signal);
            seen.push(GroupSignal {
                signal,
                at_micros: process::monotonic_time().as_micros() as u64,
                table_time: table::now(),
            });
        }
        // A question is a pipe to write the answer to, sent with one byte that means nothing.
        control.inbox = Inbox::default();
        for pipe in control.fds.drain(..) {
            let mut answer = Vec::new();
            encode(&seen, &mut answer);
            let _ = io::PipeWriter::from(pipe).write_all(&answer);
        }
    }
    Ok(())
}

/// The signals that the host's group has been sent, or `None` if the witness does not answer.
pub fn ask(witness: &OwnedFd) -> Option<Vec<GroupSignal>> {
    let (reader, writer) = fd::pipe().ok()?;
    socket::send(witness, &[0], &[writer]).ok()?;
    wait(&[Some(reader.as_fd())], Some(Instant::now() + ANSWER_LIMIT))[0].then_some(())?;
    let (mut bytes, mut inbox) = ([0; 512], Inbox::default());
    let count = io::PipeReader::from(reader).read(&mut bytes).ok()?;
    inbox.push(&bytes[..count]);
    inbox.pop().ok()?
}
