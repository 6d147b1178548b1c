//! The frames between the host and the server. `ts/files/protocol.ts` has the host's side of these types.
//!
//! A frame is the length of its payload and its call's id, each in four little-endian bytes, then one byte
//! for its kind, and then the payload. The frames of different calls are interleaved.

use serde::{Deserialize, Serialize};

/// The length of a frame's header.
pub const HEADER_BYTES: usize = 9;

/// The most that one frame carries.
pub const MAX_PAYLOAD_BYTES: usize = 256 << 10;

/// What a frame's payload is. Only the host sends the last three.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// JSON: from the host a request, which begins a call, and from the server an [`Answer`].
    Message,
    /// Some of a file's contents.
    Data,
    /// The data of a write is complete.
    Commit,
    /// Allows a read more data. The number of bytes is in four little-endian bytes.
    Credit,
    /// Ends a read, or gives a write up.
    Cancel,
}

/// The header of a frame.
pub fn header(id: u32, kind: Kind, length: usize) -> [u8; HEADER_BYTES] {
    let ([a, b, c, d], [e, f, g, h]) = ((length as u32).to_le_bytes(), id.to_le_bytes());
    [a, b, c, d, e, f, g, h, kind as u8]
}

/// A header's id, kind and length, unless it is malformed.
pub fn parse_header([a, b, c, d, e, f, g, h, kind]: [u8; HEADER_BYTES]) -> Option<(u32, Kind, usize)> {
    let kinds = [Kind::Message, Kind::Data, Kind::Commit, Kind::Credit, Kind::Cancel];
    let (kind, length) = (*kinds.get(usize::from(kind))?, u32::from_le_bytes([a, b, c, d]) as usize);
    (length <= MAX_PAYLOAD_BYTES).then_some((u32::from_le_bytes([e, f, g, h]), kind, length))
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// The directory from which relative paths start. A shell's need not be UTF-8.
    pub base: Vec<u8>,
    pub path: String,
    pub operation: Operation,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Operation {
    /// Sends up to `length` bytes from `start`, as the credit allows. A file over `max_bytes` is refused unread.
    Read {
        start: u64,
        length: Option<u64>,
        max_bytes: Option<u64>,
        credit: u64,
    },
    Write,
    Stat,
    Readdir,
    Mkdir {
        recursive: bool,
    },
    Rename {
        to: String,
    },
    Rm {
        recursive: bool,
        force: bool,
    },
}

/// What the server says. `Done`, `Stat` and `Failed` each end a call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Answer {
    /// One frame of a write's data has been stored.
    Stored,
    /// Some of a directory's entries.
    Entries {
        /// In the order of their names' bytes.
        entries: Vec<Entry>,
    },
    /// The call has succeeded.
    Done,
    /// What a path leads to.
    Stat {
        /// Its type.
        kind: FileType,
        /// Its length in bytes.
        size: u64,
        /// Its type and permissions, as `st_mode` has them.
        mode: u32,
        /// When it was last changed, in milliseconds since 1970.
        mtime_ms: f64,
    },
    /// The call has failed.
    Failed {
        /// The code that Node would give, such as `ENOENT`.
        code: String,
        /// The cause in words, where the code alone would mislead.
        reason: Option<String>,
        /// The names on the way from the call's path to the entry at fault.
        within: Vec<String>,
        /// How many names to take off the call's path, if a folder above it is at fault.
        above: u16,
    },
}

/// One entry of a directory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// Its name, without a path.
    pub name: String,
    /// Its own type, and not that of what it links to.
    #[serde(rename = "type")]
    pub kind: FileType,
}

/// The types of file that callers tell apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FileType {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
    /// A pipe, a socket or a device.
    Other,
}

impl From<std::fs::FileType> for FileType {
    fn from(kind: std::fs::FileType) -> Self {
        match (kind.is_symlink(), kind.is_dir(), kind.is_file()) {
            (true, ..) => Self::Symlink,
            (_, true, _) => Self::Directory,
            (_, _, true) => Self::File,
            _ => Self::Other,
        }
    }
}
