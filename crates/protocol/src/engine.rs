//! The conversation between the host and an engine, here or on the far side.
//!
//! A command's events are those of its tree, and those of its streams. The last is `Closed`. Requests for
//! a command that has closed are ignored.

#![allow(missing_docs, reason = "each variant's comment covers its fields")]

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::named::{NamedTree, TreeAddress};
pub use crate::output_file::OutputFile;
use crate::tree::{Cause, Process, TreeEvent};
use crate::{
    Confine, ConfineSupport, Domain, Failure, Id, Occupant, RefusedConnection, SignalName, Size, Spec,
    TreeUsage,
};

/// Extra credit that every output gets at `Exited` and again at `Gone`. It is more than a pipe
/// holds, so a stalled reader cannot hide the end of the output.
pub const EXIT_CREDIT: u64 = (1 << 20) + 1;

/// What the host starts under an id. Whichever it is, it then gets requests and gives events.
#[derive(Debug, Clone, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Start {
    /// A new tree.
    Command(Box<Spec>),
    /// Follows a named tree, which does not end with this host.
    Attach(TreeAddress),
    /// One connection to a port of the command `tree`. It is read and written as descriptor 0, whose
    /// first credit is `window`.
    Connect { tree: Id, port: u16, window: u32 },
    /// Listens on a port of the engine's loopback, or on any for 0, and relays to a port of the command
    /// `tree`. Answered by `Listening`.
    Listen { tree: Id, port: u16, local_port: u16 },
}

impl From<Spec> for Start {
    fn from(spec: Spec) -> Self {
        Self::Command(Box::new(spec))
    }
}

/// What the host asks of a running command.
#[derive(Debug, Clone, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(tag = "type", deny_unknown_fields, rename_all = "camelCase")]
pub enum Request {
    /// Sends `signal` to the tree, waits out the grace, then kills what is left.
    Terminate { signal: SignalName, cause: Cause },
    /// Signals the root, or the whole tree.
    Signal { signal: SignalName, tree: bool },
    /// Lets the tree outlive the host, or takes that back. Nothing else changes.
    SetReleased { released: bool },
    /// Releases the tree for good, ends the timeouts and stops collecting. The tree confirms
    /// that with `Released`, unless it is being terminated.
    Release,
    /// Writes to an input. Answered by `Written`.
    #[serde(skip)]
    Write { fd: u8, bytes: Vec<u8> },
    /// Closes an input, after the writes before it.
    EndInput { fd: u8 },
    /// Allows this many more bytes of `Output`.
    Credit { fd: u8, bytes: u32 },
    /// Closes an output that the host has stopped reading.
    CloseOutput { fd: u8 },
    /// Also sends a collected output as `Output`, from this offset on; or stops doing so.
    Tee {
        fd: u8,
        #[ts(optional)]
        from: Option<u64>,
    },
    /// Asks a question. Each gets one `Answer`, in order.
    Ask { question: Question },
}

/// A request that has an answer.
#[derive(Debug, Clone, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(tag = "type", deny_unknown_fields, rename_all = "camelCase")]
pub enum Question {
    /// Lists the tree.
    Processes,
    /// Resizes the terminal.
    Resize { size: Size },
    /// Describes the terminal's foreground group, after sending it `signal` if there is one.
    Foreground {
        #[ts(optional)]
        signal: Option<SignalName>,
    },
    /// Lists the TCP ports on which the tree listens.
    Ports,
    /// Brings the host's copy of the emulated screen up to date, with a `Screen` event if it has changed.
    Screen,
    /// Brings the collectors up to date, with a `Transcribed` event for each transcript that is open.
    Flush,
    /// Adds up what the tree has used so far.
    Usage,
    /// Lists what the proxy of the tree's confinement has turned down.
    RefusedConnections,
    /// Lists the protected paths that have come to exist since the tree started.
    Appeared,
}

/// A question about the engine's machine. It has an id of its own, and gets `Answer` then `Closed`.
#[derive(Debug, Clone, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(tag = "type", deny_unknown_fields, rename_all = "camelCase")]
pub enum Query {
    /// Which containment is in force.
    Capabilities,
    /// Finds an executable in `path`; without one, in the engine's `PATH` if `inherit` is set.
    Resolve {
        command: String,
        #[ts(optional)]
        path: Option<String>,
        inherit: bool,
    },
    /// Reads some of a command's output file. This works after the command has closed, too.
    ReadFile { file: OutputFile, offset: u64 },
    /// Names the directory that only this user can enter, and that is removed once the host has gone.
    PrivateDirectory,
    /// Builds a confinement for the commands that name `key`.
    ShareConfinement { key: String, confine: Box<Confine>, occupant: Occupant },
    /// Replaces what that confinement's proxy lets through.
    SetDomains { key: String, domains: Vec<Domain> },
    /// Forgets that confinement. It ends with its last tree.
    CloseConfinement { key: String },
    /// Lists the symbolic links that these absolute patterns of a confinement match.
    FindLinks { patterns: Vec<String> },
    /// Finds the tree of this name or, without one, lists all that have a name.
    NamedTrees {
        #[ts(optional)]
        name: Option<String>,
    },
}

/// The reply to a [`Question`] or a [`Query`].
#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize, Serialize, TS)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Answer {
    Nothing,
    Refused {
        failure: Failure,
    },
    Processes {
        processes: Vec<Process>,
    },
    Foreground {
        process_group_id: i32,
        input_waiting: bool,
    },
    Capabilities {
        capabilities: Capabilities,
        confine: ConfineSupport,
        #[ts(type = "NodeJS.Platform")]
        platform: String,
    },
    Resolved {
        path: String,
    },
    Ports {
        ports: Vec<Port>,
    },
    Flushed,
    NamedTrees {
        trees: Vec<NamedTree>,
    },
    FileBytes {
        #[serde(serialize_with = "as_base64")]
        #[ts(type = "string")]
        bytes: Vec<u8>,
        size: u64,
    },
    RefusedConnections {
        connections: Vec<RefusedConnection>,
    },
    Appeared {
        paths: Vec<String>,
    },
    Links {
        paths: Vec<String>,
    },
    Listening {
        port: u16,
    },
    Usage {
        usage: TreeUsage,
    },
}

/// What happens to a command.
#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize, Serialize, TS)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Event {
    /// Bytes of an output, at this offset in its stream.
    #[serde(skip)]
    Output { fd: u8, offset: u64, bytes: Vec<u8> },
    /// A collector that somebody is watching has changed.
    Grew { fd: u8 },
    /// An output has ended. With a failure, it could not be read to its end.
    OutputEnded { fd: u8, failure: Option<Failure> },
    /// The oldest unanswered `Write` has gone through, or has failed.
    Written { fd: u8, failure: Option<Failure> },
    /// The root has exited, and its output has ended or had its time.
    Done { leftovers: Vec<Process> },
    /// The reply to the oldest unanswered question.
    Answer { answer: Answer },
    /// The last event.
    Closed,
    /// A transcript has been flushed, on request or because its output has ended.
    Transcribed { stream: u8, progress: Transcribed },
    /// The emulated screen, on request or as the command leaves it.
    Screen { screen: Screen },
    /// The first rows of the next `Screen`, if it has too many for one event.
    ScreenRows { rows: Vec<ScreenRow> },
    /// The last `Screen` is out of date. This comes at most once after each.
    ScreenChanged,
    /// These names of the base environment were not passed on.
    DroppedEnv { names: Vec<String> },
    /// This output goes to a file that can be read back. It comes before `Started`.
    WritesToFile { fd: u8, file: OutputFile },
    /// A collected output is still held by some process, and will not be read to its own end.
    OutputCut { fd: u8 },
    /// Something has happened to its tree.
    #[serde(untagged)]
    Tree(TreeEvent),
}

impl From<TreeEvent> for Event {
    fn from(event: TreeEvent) -> Self {
        Self::Tree(event)
    }
}

impl Event {
    /// The last events of a start that has come to nothing.
    pub fn failed(failure: Failure) -> Vec<Self> {
        vec![TreeEvent::Failed { failure }.into(), Self::Closed]
    }

    /// The events of a command that is called off while it waits for its launch.
    pub fn cancelled(cause: Cause) -> Vec<Self> {
        vec![TreeEvent::Terminating { cause }.into(), TreeEvent::Cancelled.into(), Self::Closed]
    }
}

fn as_base64<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&base64::display::Base64Display::new(bytes, &base64::prelude::BASE64_STANDARD))
}

/// How far a transcript has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Transcribed {
    /// How many bytes of the output it covers.
    pub source_bytes: u64,
    pub lines: u64,
    /// How many characters have been clipped from long lines, and how many lines were cleared away.
    pub left_out: u64,
    /// How many bytes have been left out as binary data.
    pub binary_bytes: u64,
    /// How many bytes there was no time to render.
    pub skipped_bytes: u64,
}

/// What an emulated screen shows, and the cursor's place on it.
#[derive(Debug, Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Screen {
    /// The rows that have joined the history since the last `Screen`, and then those that it shows.
    pub rows: Vec<ScreenRow>,
    pub height: u16,
    /// How many of the newest rows the history holds now.
    pub history_length: u32,
    pub row: u16,
    pub col: u16,
    pub alternate: bool,
    /// Whether the program has asked for the cursor keys' application sequences.
    pub application_keys: bool,
    /// Whether the program has asked for pasted text to be marked as such.
    pub bracketed_paste: bool,
}

/// One row of a screen or of its history.
#[derive(Debug, Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, TS)]
pub struct ScreenRow {
    pub text: String,
    /// `length,foreground,background,attributes;` for each stretch of the text, such as `5,1,#ff8000,bu;`. Lengths
    /// are in UTF-16. This is one string so that a host which wants no styles spends next to no time on them.
    pub styles: String,
    /// Whether it continues the row above, which was too long.
    pub continues: bool,
}

impl ScreenRow {
    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.text.len() + self.styles.len()
    }
}

/// A TCP port on which a member of a tree listens.
#[derive(Debug, Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, TS)]
pub struct Port {
    pub port: u16,
    pub address: String,
    pub pid: i32,
    /// Whether it is in another network than the engine.
    pub isolated: bool,
}

/// What a machine can promise about the trees that run on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Capabilities {
    pub containment: Containment,
    pub survives_host_kill: bool,
}

/// How the members of a tree are known.
#[derive(Debug, Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum Containment {
    /// Every orphan comes back to the keeper, and `ECHILD` is the proof.
    Subreaper,
    /// The root's session, and whatever descendants can be seen.
    ProcessGroup,
    /// A Windows Job object holds every member, and the kernel counts them.
    JobObject,
}
