//! What a keeper is asked on its socket, and what it says there and in the record.

#![allow(missing_docs, reason = "each variant's comment covers its fields")]

use serde::{Deserialize, Serialize};

/// From an attached process to the keeper.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "camelCase")]
pub enum Request {
    /// Asks the tree to stop, waits out its own grace, and kills what is left. The keeper finishes
    /// this even if the caller goes.
    Terminate,
    /// Sends one signal, such as `SIGHUP`, to the root or to the whole tree.
    Signal { signal: String, tree: bool },
    /// Is answered by `Members` or `Refused`.
    Members,
    /// Is answered by `Usage`.
    Usage,
}

/// From the keeper. The first three kinds also go into the record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    /// The root is running. Its id is only for showing, and is never signalled.
    Started { pid: i32 },
    /// The root has exited.
    Exited { exit_code: Option<u32>, signal: Option<String> },
    /// The proof. Nothing follows it.
    Gone { usage: Option<Usage> },
    /// KILL has not ended the tree.
    Survivors,
    /// The living members, parents first.
    Members { members: Vec<Member> },
    /// What the tree has used so far.
    Usage { usage: Usage },
    /// A request could not be carried out.
    Refused { message: String },
    /// A reader has found the keeper gone without the proof. It writes this into the record.
    Lost,
}

/// A living member of the tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub pid: i32,
    pub parent: i32,
}

/// What the whole tree has used.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub cpu_ms: f64,
    pub peak_memory_bytes: f64,
}

/// One message, with its newline.
pub fn line(message: &impl Serialize) -> Vec<u8> {
    // None of these types has a value that JSON cannot hold.
    let mut bytes = serde_json::to_vec(message).unwrap_or_default();
    bytes.push(b'\n');
    bytes
}

/// Takes the first whole line out of `buffer`. The inner `None` is a line that is not understood.
pub fn take_line<T: for<'a> Deserialize<'a>>(buffer: &mut Vec<u8>) -> Option<Option<T>> {
    let end = buffer.iter().position(|&byte| byte == b'\n')?;
    let message = serde_json::from_slice(&buffer[..end]).ok();
    buffer.drain(..=end);
    Some(message)
}
