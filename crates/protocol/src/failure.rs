//! The one error type that crosses process boundaries, and every code that an error can have.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};
use serde::Serialize;
use ts_rs::TS;

/// The `code` of an error. TypeScript raises some of these by itself, and its type for them is
/// generated from this list. A test checks that `docs/api.md` explains each one.
#[derive(Debug, Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, TS)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ErrorCode {
    /// A spec or an argument has the wrong type.
    ErrInvalidArgType,
    /// A spec or an argument has a value that makes no sense, or a key that is not known.
    ErrInvalidArgValue,
    /// A number is outside its range.
    ErrOutOfRange,
    /// Node's permission model forbids child processes.
    ErrAccessDenied,
    /// Members of the tree were still alive after KILL.
    Survivors,
    /// A keeper died before its tree did.
    KeeperLost,
    /// The link to another machine failed.
    TransportLost,
    /// The runtime has been disposed of.
    Disposed,
    /// This machine cannot do what was asked.
    Unsupported,
    /// The owner has no job with that id.
    UnknownJob,
    /// The owner already has as many running jobs as it may.
    JobLimit,
    /// A stream of frames is malformed.
    BadFrame,
    /// The tree ended, or the time ran out, before it was ready.
    NotReady,
    /// A checked command did not exit with 0 by itself.
    CommandFailed,
    /// A command's output passed a cap that it was not allowed to pass.
    OutputLimit,
    /// A tree of that name is alive.
    NameTaken,
    /// The operating system refused a step. This holds the name of the errno, such as `ENOENT`.
    #[serde(untagged)]
    System(#[ts(type = "`E${string}`")] String),
}

/// An error on its way to becoming a JavaScript `Error`.
#[derive(Debug, Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, TS)]
pub struct Failure {
    /// The kind of error.
    pub code: ErrorCode,
    /// Names the step that failed and the cause.
    pub message: String,
    /// The file or directory at fault.
    pub path: Option<String>,
}

impl Failure {
    /// A failure that concerns no path.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), path: None }
    }

    /// A failure whose code is the name of an errno, such as `ENOENT`.
    pub fn system(errno: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(ErrorCode::System(errno.into()), message)
    }

    /// Names the path at fault.
    #[must_use]
    pub fn at(self, path: impl Into<String>) -> Self {
        Self { path: Some(path.into()), ..self }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
