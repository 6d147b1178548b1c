//! A file that a command writes to, and that the host can read back.

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// A regular file that one of a command's outputs goes to.
#[derive(Debug, Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, Deserialize, TS)]
#[serde(deny_unknown_fields)]
pub struct OutputFile {
    /// It is absolute.
    pub path: String,
    /// Tells this file from another that takes its place.
    pub identity: String,
    /// The offset at which the command began to write.
    pub start: u64,
}
