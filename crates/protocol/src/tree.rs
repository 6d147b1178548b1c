//! What happens to a tree. The same events travel from its keeper to the engine, and on to the host.

#![allow(missing_docs, reason = "each variant's comment covers its fields")]

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::{Failure, RefusedConnection, SignalName, TreeUsage};

/// Something that has happened to a tree. Nothing follows `Failed`, `Cancelled`, `Gone`, `Unproven` or
/// `LeftRunning`.
#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize, Serialize, TS)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum TreeEvent {
    /// The root is running its program, or has been killed on the way to it.
    Started { pid: i32 },
    /// The launch failed, and nothing is running.
    Failed { failure: Failure },
    /// The command was terminated before it had a process. It has not run, and never will.
    Cancelled,
    /// The tree will outlive the host. A tree that is being terminated never says this.
    Released,
    /// The tree is being ended. This comes once for each cause, in the order in which they arose.
    Terminating { cause: Cause },
    /// The grace has run out, and the tree is being killed.
    Escalated,
    /// The root has exited. This comes after `Started`, and before `Gone` unless the tree is `Lost`.
    Exited { exit: Exit },
    /// Killing has been given up, and may be requested again. `Gone` may still follow. The engine lists
    /// the processes.
    Survivors { processes: Vec<Process> },
    /// Whatever held the tree has failed, and the tree is being killed. The root's status will never
    /// be known, but the proof may still follow.
    Lost { failure: Failure },
    /// The proof that no member is left. What the tree has used is not known if it was `Lost`. The lists
    /// have what its proxy has turned down, and the protected paths that came to exist while it lived.
    Gone { usage: Option<TreeUsage>, refused: Vec<RefusedConnection>, appeared: Vec<String> },
    /// Whatever held the tree has failed, and nothing can prove that the tree is gone.
    Unproven { failure: Failure },
    /// The host is exiting, and all that is left of the tree is released, by this host or by one inside it.
    LeftRunning,
}

impl TreeEvent {
    /// The proof, before anything has been added to it.
    pub const GONE: Self = Self::gone(None);

    /// That killing has been given up, before the processes have been listed.
    pub const SURVIVORS: Self = Self::Survivors { processes: Vec::new() };

    /// The proof, with what the tree has used.
    pub const fn gone(usage: Option<TreeUsage>) -> Self {
        Self::Gone { usage, refused: Vec::new(), appeared: Vec::new() }
    }
}

/// Why a tree is being terminated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// A caller has asked for it, in the host or in a process that has attached.
    Terminate,
    /// The spec's signal has aborted.
    Abort,
    /// The command's time has run out.
    Timeout,
    /// It has been silent for too long.
    Idle,
    /// It has printed more than it may.
    Output,
    /// It has passed its limit on memory.
    Memory,
    /// It has passed its limit on processor time.
    Cpu,
    /// It has passed its limit on processes.
    Processes,
    /// The root has exited by itself, and the spec has the rest of the tree ended.
    Leftovers,
    /// The root was told to stop and has exited, and the rest of its tree is to follow it.
    Cleanup,
    /// The host is exiting normally.
    HostExit,
    /// The host has gone without a word.
    HostGone,
    /// A process that upholds the tree's confinement has died.
    ConfinementLost,
}

/// How the root ended, and what it and the children that it waited for used.
#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Exit {
    pub exit_code: Option<u32>,
    #[ts(type = "NodeJS.Signals | null")]
    pub signal: Option<SignalName>,
    pub user_ms: f64,
    pub system_ms: f64,
    pub max_rss_bytes: f64,
}

/// A living member of a tree.
#[derive(Debug, Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, TS)]
pub struct Process {
    pub pid: i32,
    pub ppid: i32,
    pub argv: Vec<String>,
}
