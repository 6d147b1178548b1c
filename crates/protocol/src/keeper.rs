//! The conversation between an engine and its keepers and nursery.
//!
//! Each message is a little-endian `u32` length and a Borsh body. Descriptors travel beside the
//! first byte of their message.

#![allow(missing_docs, reason = "each variant's comment covers its fields")]

use std::io;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::tree::{Cause, TreeEvent};
use crate::warden::Bounds;
use crate::{Failure, Id, Program, TreeUsage};

/// Changes with any message here. An executable of another version refuses to be a nursery.
pub const VERSION: &str = "8";

/// The most descriptors that one message carries; Linux allows 253.
pub const MAX_DESCRIPTORS: usize = 250;

const MAX_MESSAGE_BYTES: usize = 2 * Program::MAX_BYTES;

/// From an engine to its nursery. EOF means that the host has gone.
#[derive(Debug, BorshSerialize, BorshDeserialize)]
pub enum NurseryOrder {
    /// Forks a keeper for the socket that comes with this message. The answer is one byte.
    Fork,
    /// Names the spill directory to remove at EOF, or none.
    RemoveAtExit(Option<Vec<u8>>),
    /// Like `Fork`, but the child becomes a [`warden`](crate::warden).
    ForkWarden,
    /// Isolates the nursery, with all that it forks from now on. If that fails, the nursery exits.
    Isolate(Isolation),
    /// The same, for a confinement whose files are brokered.
    IsolateBrokered { bounds: Bounds, signals: bool },
}

/// What a family of processes may reach only among themselves.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Isolation {
    pub sockets: bool,
    pub signals: bool,
}

/// From an engine to a keeper. EOF ends the tree, unless it is released.
///
/// Keepers are reused, so an order names its command, and a late one does nothing.
#[derive(Debug, BorshSerialize, BorshDeserialize)]
pub struct Order {
    pub id: Id,
    pub action: Action,
}

/// What an [`Order`] asks for.
#[derive(Debug, BorshSerialize, BorshDeserialize)]
pub enum Action {
    /// Starts a command.
    Launch(Box<Launch>),
    /// Sends this signal to the tree, waits out the grace, then kills what is left.
    Terminate { signal: i32, cause: Cause },
    /// Sends one signal, with no escalation.
    Signal { signal: i32, target: Target },
    /// Whether the tree outlives the engine.
    SetReleased(bool),
    /// Closes the keeper's copy of an output, so that writers get `EPIPE`.
    CloseOutput { fd: u8 },
    /// Asks for a `Members` report. None comes if the tree is gone by then.
    List,
    /// Asks for a `Usage` report, on the same terms.
    Measure,
}

/// Which members of a tree get a signal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Target {
    Root,
    Tree,
    /// Those in this process group.
    Group(i32),
}

/// A command. Its descriptors come in this order: the directory, the passed slots, the outputs,
/// the door of its confinement, the socket of the witness.
#[derive(Debug, Clone, BorshSerialize, BorshDeserialize)]
pub struct Launch {
    pub program: Program,
    pub placement: Placement,
    pub umask: u32,
    /// Whether the host's directory is passed. If not, the program does not need it, or the nursery was
    /// started in it.
    pub directory: bool,
    /// One for each of the command's descriptors, from 0 up.
    pub slots: Vec<Slot>,
    /// The outputs whose reading ends are passed. The keeper empties them once the engine has
    /// gone, so that neither a cleanup handler nor a released tree dies of `SIGPIPE`.
    pub outputs: Vec<u8>,
    /// Whether a door to the warden of its confinement is passed.
    pub door: bool,
    /// Whether a socket to the witness of the host's process group is passed.
    pub witness: bool,
    /// Set if the tree has a name. Its record and its listening socket then come before all other descriptors.
    pub named: Option<NamedFiles>,
}

/// The paths of a named tree's files, which its keeper removes.
#[derive(Debug, Clone, BorshSerialize, BorshDeserialize)]
pub struct NamedFiles {
    pub record: String,
    pub socket: String,
}

/// Where the root stands among sessions and groups.
#[derive(Debug, Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Placement {
    /// A new session, without a terminal.
    Session,
    /// A new session, whose controlling terminal is descriptor 0.
    Terminal,
    /// The host's group, and with it the host's terminal. Its id is 0 if the group was made outside
    /// this pid namespace.
    HostGroup(i32),
}

/// One of the command's descriptors.
#[derive(Debug, Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Slot {
    /// `/dev/null` for descriptors 0 to 2; closed above them.
    Empty,
    /// Passed, and made for this command, so its user may own it.
    Fresh,
    /// Passed, and the host's own.
    Borrowed,
    /// Passed, and a file that the keeper must empty first.
    ToEmpty,
    /// The same as descriptor 1.
    Stdout,
}

impl Slot {
    /// Whether a descriptor comes with the order for it.
    pub fn is_passed(self) -> bool {
        matches!(self, Self::Fresh | Self::Borrowed | Self::ToEmpty)
    }
}

/// From a keeper to its engine, or from the nursery on behalf of a dead keeper.
#[derive(Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub enum Report {
    /// The keeper's first report. Until it has sent this, it has launched nothing.
    Ready,
    /// Something has happened to the tree.
    Tree(TreeEvent),
    /// Comes just before `Started`. A process that has the root's pid and began after this is a stranger.
    BornBy(u64),
    /// Comes just before `Exited`, with the monotonic clock in microseconds. The engine may hear of the
    /// exit much later, if its process is stopped.
    ExitedAt(u64),
    /// The keeper has left the host's session or has become a broker, and must get no other command.
    Retiring,
    /// The answer to `List`: the living members, parents first.
    Members(Result<Vec<Member>, Failure>),
    /// The answer to `Measure`.
    Usage(TreeUsage),
}

/// From the witness to a keeper: the last time that a signal was sent to the host's process group.
#[derive(Debug, Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct GroupSignal {
    pub signal: i32,
    /// A reading of the monotonic clock.
    pub at_micros: u64,
    /// The same moment, in the unit of the process table.
    pub table_time: u64,
}

/// A living member of a tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Member {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
}

impl Member {
    /// The most that are listed. Termination still reaches any others.
    pub const MAX_LISTED: usize = 100_000;
}

/// Appends one message to `buffer`.
pub fn encode(message: &impl BorshSerialize, buffer: &mut Vec<u8>) {
    let start = buffer.len();
    buffer.extend([0; 4]);
    // Writing to a vector fails only for a NaN, which no message holds.
    let _ = message.serialize(buffer);
    let length = (buffer.len() - start - 4) as u32;
    buffer[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Cuts a byte stream into messages.
#[derive(Debug, Default)]
pub struct Inbox {
    buffer: Vec<u8>,
}

impl Inbox {
    /// Adds bytes from the socket.
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// Takes the next message, if all of it has arrived.
    pub fn pop<T: BorshDeserialize>(&mut self) -> io::Result<Option<T>> {
        let Some((length, rest)) = self.buffer.split_first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes(*length) as usize;
        if length > MAX_MESSAGE_BYTES {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "oversized message"));
        }
        let Some((body, rest)) = rest.split_at_checked(length) else { return Ok(None) };
        let message = borsh::from_slice(body)?;
        // A fresh vector, so that an idle keeper does not sit on a large command's memory.
        self.buffer = rest.to_vec();
        Ok(Some(message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_survive_any_split() {
        let reports = [
            Report::Ready,
            Report::Members(Err(Failure::system("EIO", "why"))),
            Report::Tree(TreeEvent::GONE),
        ];
        let mut bytes = Vec::new();
        for report in &reports {
            encode(report, &mut bytes);
        }
        for size in 1..=bytes.len() {
            let mut inbox = Inbox::default();
            let mut seen = Vec::new();
            for chunk in bytes.chunks(size) {
                inbox.push(chunk);
                while let Some(report) = inbox.pop::<Report>().unwrap() {
                    seen.push(report);
                }
            }
            assert_eq!(seen, reports);
        }
    }

    #[test]
    fn an_oversized_length_is_refused_before_its_body() {
        let mut inbox = Inbox::default();
        inbox.push(&u32::MAX.to_le_bytes());
        assert!(inbox.pop::<Report>().is_err());
    }
}
