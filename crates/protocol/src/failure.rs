//! The one error type that crosses process boundaries.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};
use serde::Serialize;

/// An error on its way to becoming a JavaScript `Error`.
#[derive(Debug, Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize)]
pub struct Failure {
    /// An errno's name, such as `ENOENT`, or one of the constants below.
    pub code: String,
    /// Names the step that failed and the cause.
    pub message: String,
    /// The file or directory at fault.
    pub path: Option<String>,
}

impl Failure {
    /// A keeper died before its tree did.
    pub const KEEPER_LOST: &str = "KEEPER_LOST";
    /// This machine cannot run keepers.
    pub const UNSUPPORTED: &str = "UNSUPPORTED";

    /// A failure that concerns no path.
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), path: None }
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
