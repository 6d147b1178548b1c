//! The contents of a record: a header, and then one line for each event.

use serde::{Deserialize, Serialize};

use crate::{Event, Usage, VERSION, line};

/// The spaces after the header, which the events replace. A disk that fills up later cannot refuse them.
const ROOM_FOR_EVENTS: usize = 512;

/// The first line of a record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    /// Every version has this key, in its first line.
    pub version: u32,
    /// The name that the tree was given.
    pub name: String,
    /// Sixteen hexadecimal digits, which tell this tree from others that have had its name.
    pub id: String,
    /// The command.
    pub argv: Vec<String>,
    /// In milliseconds since 1970.
    pub started_at: u64,
    /// The file that stdout goes to, if it does.
    pub stdout: Option<LogFile>,
    /// The file that stderr goes to, if it has one of its own.
    pub stderr: Option<LogFile>,
}

/// A regular file that an output goes to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LogFile {
    /// It is absolute.
    pub path: String,
    /// Tells this file from another that takes its place: `device:inode`, or on Windows its volume and index.
    pub identity: String,
    /// The offset at which the command began to write.
    pub start: u64,
}

impl Header {
    /// A new record, and the offset at which its first event goes.
    pub fn to_bytes(&self) -> (Vec<u8>, u64) {
        let mut bytes = line(self);
        let end = bytes.len();
        bytes.resize(end + ROOM_FOR_EVENTS, b' ');
        (bytes, end as u64)
    }
}

/// What a record says.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    /// Its first line.
    pub header: Header,
    /// The root's id, once it has started.
    pub pid: Option<i32>,
    /// The root's exit code and signal, once it has exited.
    pub outcome: Option<(Option<u32>, Option<String>)>,
    /// Set with the proof, to what the tree has used.
    pub gone: Option<Option<Usage>>,
    /// Whether a reader has noted that the keeper was lost.
    pub is_lost: bool,
}

/// Why a record cannot be used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unreadable {
    /// A later release has written it, in this version.
    TooNew(u64),
    /// Its header makes no sense.
    Damaged,
}

impl Record {
    /// An event that is damaged, or only partly written, is skipped. That can lose a proof, but never makes one.
    pub fn parse(bytes: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let mut lines = bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        let first = lines.next().ok_or(Unreadable::Damaged)?;
        if let Ok(Versioned { version }) = serde_json::from_slice(first)
            && version > VERSION.into()
        {
            return Err(Unreadable::TooNew(version));
        }
        let header: Header = serde_json::from_slice(first).map_err(|_| Unreadable::Damaged)?;
        // The id becomes part of a path.
        if header.version == 0
            || header.id.len() != 16
            || !header.id.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            return Err(Unreadable::Damaged);
        }
        let mut record = Self { header, pid: None, outcome: None, gone: None, is_lost: false };
        for event in lines.filter_map(|line| serde_json::from_slice(line).ok()) {
            match event {
                Event::Started { pid } if pid > 0 => record.pid = Some(pid),
                Event::Exited { exit_code, signal } if exit_code.is_some() != signal.is_some() => {
                    record.outcome = Some((exit_code, signal));
                }
                Event::Gone { usage } if record.outcome.is_some() => record.gone = Some(usage),
                Event::Lost => record.is_lost = true,
                _ => {}
            }
        }
        Ok(record)
    }
}
