//! What an engine tells its host of named trees. Their stored form is in `spawnkeep-named`.

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::output_file::OutputFile;

/// A tree that is alive, or has ended within a day.
#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct NamedTree {
    /// The name that it was given.
    pub name: String,
    /// Tells it from other trees that have had that name.
    pub id: String,
    /// The command.
    pub argv: Vec<String>,
    /// The root's id.
    pub pid: i32,
    /// In milliseconds since 1970.
    pub started_at: u64,
    /// Whether its keeper still holds it.
    pub alive: bool,
    /// The file that stdout goes to. A listing leaves it out.
    pub stdout: Option<OutputFile>,
    /// The file that stderr goes to, unless it shares stdout's.
    pub stderr: Option<OutputFile>,
}

/// Which tree to attach to.
#[derive(Debug, Clone, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(deny_unknown_fields)]
pub struct TreeAddress {
    /// See [`NamedTree::name`].
    pub name: String,
    /// See [`NamedTree::id`].
    pub id: String,
}
