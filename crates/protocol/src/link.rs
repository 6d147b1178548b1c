//! The conversation with an engine, carried over a byte stream. Each [`frame`](crate::frame) holds one Borsh [`Packet`].
//!
//! `docs/protocol.md` describes the whole exchange.

#![allow(missing_docs, reason = "each variant's comment covers its fields")]

use std::io;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::engine::{Event, Query, Request, Start};
use crate::{Id, Program, frame};

/// Changes with the handshake or the framing. The messages need no version, since the far side's
/// executable is named by its hash, and so is always the host's own build.
pub const VERSION: u32 = 1;

/// The largest packet from the far side. Lists of processes are cut to fit.
pub const MAX_DOWN_BYTES: usize = 4 << 20;

/// The largest packet from the host: a whole program, and a little more.
pub const MAX_UP_BYTES: usize = Program::MAX_BYTES + (1 << 20);

/// The line that the far side prints before its first frame.
pub fn greeting(nonce: &str) -> String {
    format!("{nonce} serving {VERSION}")
}

/// A numbered message. Each direction counts from 0.
#[derive(Debug, BorshSerialize, BorshDeserialize)]
pub struct Packet<T> {
    pub sequence: u64,
    pub message: T,
}

impl<T: BorshSerialize> Packet<T> {
    /// Appends this packet to `buffer`, as one frame.
    pub fn write(&self, buffer: &mut Vec<u8>) {
        // Writing to a vector fails only for a NaN, which no message holds.
        frame::encode(&borsh::to_vec(self).unwrap_or_default(), buffer);
    }
}

impl<T: BorshDeserialize> Packet<T> {
    /// Parses a decoded frame.
    pub fn read(frame: &[u8]) -> io::Result<Self> {
        borsh::from_slice(frame)
    }
}

/// From the host to the far side.
#[derive(Debug, BorshSerialize, BorshDeserialize)]
pub enum Up {
    /// The first message.
    Hello { max_spill_bytes: u64, resumable: bool },
    /// Starts a command, or something else that has an id.
    Start { id: Id, start: Start },
    /// Asks something of a command.
    Request { id: Id, request: Request },
    /// Asks something about the machine.
    Query { id: Id, query: Query },
    /// Every packet before this number has arrived. Also the heartbeat.
    Ack { next: u64 },
    /// Asks for `Paused`, and then silence until `Resume`.
    Pause,
    /// Asks for an empty line, and then every packet from this number on.
    Resume { next: u64 },
    /// Ends the conversation. The far side cleans up and prints the completion line.
    Close,
    /// This many bytes of input have been sent in all. Answered by `Reached`.
    Mark { bytes: u64 },
    /// The far side's `Mark` with this count has arrived.
    Reached { bytes: u64 },
}

/// From the far side to the host.
#[derive(Debug, BorshSerialize, BorshDeserialize)]
pub enum Down {
    /// Something has happened to a command.
    Event { id: Id, event: Event },
    /// Bytes for the host's copy of a collector. An offset past its end leaves a gap.
    Collected { id: Id, fd: u8, offset: u64, bytes: Vec<u8>, spill: Option<String> },
    /// This spill file has been removed to make room.
    Evicted { path: String },
    /// The far side is alive.
    Heartbeat,
    /// Nothing more comes until `Resume`.
    Paused,
    /// This many bytes of output have been sent in all. Answered by `Reached`.
    Mark { bytes: u64 },
    /// The host's `Mark` with this count has arrived.
    Reached { bytes: u64 },
}
