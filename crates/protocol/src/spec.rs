//! What to run, and how. TypeScript has validated these values and filled in the defaults.
//!
//! Every type here refuses a field that it does not know, so that a limit which only TypeScript has
//! heard of fails the start instead of being dropped.

use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use serde::Deserialize;
use ts_rs::TS;

use crate::tree::Cause;
use crate::{Confine, Environment, Failure, TreeLimits};

/// A command, with everything that the engine does around it.
#[derive(Debug, Clone, Default, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct Spec {
    /// The part that the keeper carries out.
    pub program: Program,
    /// The name by which other processes can find the tree.
    pub name: Option<String>,
    /// One entry for each of the command's descriptors, from 0 up.
    pub stdio: Vec<Stdio>,
    /// Puts a terminal of this size behind descriptors 0 to 2, in place of pipes.
    pub terminal: Option<Size>,
    /// Runs in the host's process group, with its terminal, instead of a new session.
    #[ts(as = "Option<_>", optional)]
    pub share_group: bool,
    /// Terminates the tree this long after the call, even if it has not started by then.
    pub timeout_ms: Option<u32>,
    /// Terminates the tree after this long without output.
    pub idle_timeout_ms: Option<u32>,
    /// How long after the root's exit its output may stay open before the command is done.
    pub drain_ms: u32,
    /// Ends the drain sooner, once the output has been silent for this long.
    pub drain_idle_ms: Option<u32>,
    /// What becomes of processes that outlive the drain.
    #[ts(as = "Option<_>", optional)]
    pub leftovers: Leftovers,
    /// Ends the timeouts with the drain, even if those processes are kept.
    #[ts(as = "Option<_>", optional)]
    pub timeouts_spare_leftovers: bool,
    /// An output that only the root writes to. It ends with the root, whoever has inherited it.
    pub root_only_fd: Option<u8>,
    /// Whether to describe those processes, which costs a walk.
    #[ts(as = "Option<_>", optional)]
    pub list_leftovers: bool,
    /// Whether the command carries a link. It must then outlast the far side's trees when the host exits.
    #[ts(as = "Option<_>", optional)]
    pub carries_link: bool,
    /// Each output's first credit, in bytes.
    #[ts(as = "Option<_>", optional)]
    pub window: u32,
    /// Keeps an emulated screen for the terminal, which also answers the program's queries.
    #[ts(as = "Option<_>", optional)]
    pub screen: bool,
    /// How many rows of history that screen keeps.
    #[ts(as = "Option<_>", optional)]
    pub scrollback: u32,
    /// The outputs that are also collected as text.
    #[ts(as = "Option<_>", optional)]
    pub transcripts: Vec<Transcript>,
    /// Whether to report the names that were dropped from the environment.
    #[ts(as = "Option<_>", optional)]
    pub list_dropped_env: bool,
}

impl Spec {
    /// The time limit that a command which cannot start passes first, and the cause that names it.
    pub fn first_time_limit(&self) -> Option<(Duration, Cause)> {
        let limits = [(self.timeout_ms, Cause::Timeout), (self.idle_timeout_ms, Cause::Idle)];
        let set =
            limits.into_iter().filter_map(|(ms, cause)| Some((Duration::from_millis(ms?.into()), cause)));
        set.min_by_key(|&(limit, _)| limit)
    }

    /// How each of the command's streams is collected, if it is. The descriptors come first, and the
    /// transcripts are numbered after them.
    pub fn collected(&self) -> impl Iterator<Item = Option<&Collect>> {
        let descriptors =
            self.stdio.iter().map(|stdio| if let Stdio::Collect(keep) = stdio { Some(keep) } else { None });
        descriptors.chain(self.transcripts.iter().map(|transcript| Some(&transcript.keep)))
    }
}

/// The text of stdout or stderr, in a collector of its own. The raw bytes go their usual way too.
#[derive(Debug, Clone, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct Transcript {
    /// The output's descriptor.
    pub fd: u8,
    /// The WHATWG label of the output's encoding, unless that is UTF-8.
    pub encoding: Option<String>,
    /// Renders plain text, with lines clipped to this length.
    pub max_line_chars: Option<u32>,
    /// How much of the text to keep.
    pub keep: Collect,
}

/// A process to launch.
#[derive(Debug, Clone, Default, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct Program {
    /// A path, or a name to find in the command's `PATH`.
    pub file: String,
    /// Runs spawnkeep's own executable in place of `file`, wherever that is.
    #[ts(as = "Option<_>", optional)]
    pub own_executable: bool,
    /// The arguments, from the zeroth.
    #[ts(type = "readonly string[]")]
    pub argv: Vec<String>,
    /// What a named tree's record shows in place of `argv`, such as the script of a shell that loads it.
    #[ts(type = "readonly string[]", optional)]
    pub shown_argv: Option<Vec<String>>,
    /// Absolute, or relative to the host's directory.
    pub cwd: Option<String>,
    /// The layers of the environment.
    pub env: Environment,
    /// From TERM to KILL.
    pub grace_ms: u32,
    /// Keeps the habits of `execvp`: a file without `#!` goes to `/bin/sh`, and a name that is not
    /// found gives `EACCES` if some directory of `PATH` could not be searched.
    #[ts(as = "Option<_>", optional)]
    pub like_execvp: bool,
    /// On Windows, joins the arguments as they are, without quoting them.
    #[ts(as = "Option<_>", optional)]
    pub windows_verbatim_arguments: bool,
    /// On Windows, hides a graphical program's first window, and keeps the command off the host's console.
    #[ts(as = "Option<_>", optional)]
    pub windows_hide: bool,
    /// When the host exits normally, leaves running any tree that a spawnkeep host within this one has released.
    #[ts(as = "Option<_>", optional)]
    pub honours_inner_releases: bool,
    /// An account's name or decimal id.
    pub user: Option<String>,
    /// A bare user id, as Node's `uid` option.
    pub uid: Option<u32>,
    /// A bare group id, as Node's `gid` option.
    pub gid: Option<u32>,
    /// The scheduling priority.
    pub nice: Option<i32>,
    /// The bias of the out-of-memory killer.
    pub oom_score_adj: Option<i32>,
    /// Limits for each process.
    #[ts(as = "Option<_>", optional)]
    pub limits: Limits,
    /// A cgroup v2 directory to start in.
    pub cgroup: Option<String>,
    /// Limits for the whole tree.
    pub tree_limits: Option<TreeLimits>,
    /// What the tree may touch.
    pub confine: Option<Confine>,
}

impl Program {
    /// No kernel takes more than this in arguments and environment, so it is refused unsent.
    pub const MAX_BYTES: usize = 8 << 20;

    /// Whether its directory is the host's, or starts from there. This is for Unix.
    pub fn keeps_directory(&self) -> bool {
        !self.cwd.as_ref().is_some_and(|cwd| cwd.starts_with('/'))
    }

    /// The arguments that others are shown.
    pub fn listed_argv(&self) -> &[String] {
        self.shown_argv.as_ref().unwrap_or(&self.argv)
    }

    /// Refuses a program that is too large to send.
    pub fn check_size(&self) -> Result<(), Failure> {
        let lists = self.argv.iter().chain(&self.env.overrides).chain(&self.env.drop).chain(&self.env.keep);
        let lists = lists.chain(self.confine.iter().flat_map(Confine::texts));
        let strings = lists.chain([&self.file]).chain(&self.cwd).chain(&self.user).chain(&self.cgroup);
        let total = self.env.base.len() + strings.map(|text| text.len() + 4).sum::<usize>();
        if total <= Self::MAX_BYTES {
            return Ok(());
        }
        let longest = self.argv.iter().map(String::len).enumerate().max_by_key(|&(_, length)| length);
        let (index, length) = longest.unwrap_or_default();
        let message = format!(
            "argv and env take {total} bytes, over the limit of {}; the longest argument is argv[{index}], \
             with {length} bytes",
            Self::MAX_BYTES
        );
        Err(Failure::system("E2BIG", message))
    }
}

/// Resource limits. Each becomes both the soft and the hard limit.
#[derive(Debug, Clone, Default, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct Limits {
    /// `RLIMIT_CPU`.
    pub cpu_seconds: Option<u64>,
    /// `RLIMIT_NOFILE`.
    pub open_files: Option<u64>,
    /// `RLIMIT_FSIZE`.
    pub file_bytes: Option<u64>,
    /// `RLIMIT_DATA`.
    pub data_bytes: Option<u64>,
}

/// What one of the command's descriptors is connected to.
#[derive(Debug, Clone, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(tag = "type", deny_unknown_fields, rename_all = "camelCase")]
pub enum Stdio {
    /// `/dev/null` for descriptors 0 to 2; closed above them.
    Ignore,
    /// One of the host's own descriptors.
    Host {
        /// Its number in the host.
        fd: i32,
        /// Whether the host made it for this command alone, as it does for a drop-in child's pipes.
        #[serde(default)]
        #[ts(as = "Option<_>", optional)]
        fresh: bool,
    },
    /// A pipe that the host writes to.
    Input,
    /// A pipe whose bytes go to the host, as its credit allows.
    Output,
    /// A pipe whose bytes go to a collector.
    Collect(Collect),
    /// A socket that is both an `Input` and an `Output`.
    Duplex,
    /// Whatever descriptor 1 is.
    Stdout,
    /// A file that the command writes to directly.
    File {
        /// Absolute, or relative to the host's directory.
        path: String,
        /// Whether to keep what the file already holds.
        append: bool,
    },
}

/// How much of an output to keep.
#[derive(Debug, Clone, Default, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct Collect {
    /// The size of the tail.
    pub max_bytes: u32,
    /// The size of the head.
    pub head_bytes: u32,
    /// Also sends every byte to the host, as its credit allows.
    #[ts(as = "Option<_>", optional)]
    pub tee: bool,
    /// Keeps the whole stream in a file.
    pub spill: Option<Spill>,
}

/// When and where to write a spill file.
#[derive(Debug, Clone, Default, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct Spill {
    /// The file starts once the stream is longer than this.
    pub after_bytes: u32,
    /// It also starts once the stream has more lines than this.
    pub after_lines: Option<u32>,
    /// The file is given up once the stream is longer than this.
    pub max_bytes: u64,
    /// The caller's directory, whose files outlive the runtime.
    pub dir: Option<String>,
}

/// A terminal's size, in characters.
#[derive(Debug, Clone, Copy, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(deny_unknown_fields)]
pub struct Size {
    /// The height.
    pub rows: u16,
    /// The width.
    pub cols: u16,
}

/// What becomes of processes that outlive the root and the drain.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Leftovers {
    /// They live until the tree is terminated or its runtime ends.
    #[default]
    Keep,
    /// They are terminated at once.
    Terminate,
    /// They outlive the runtime.
    Release,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_field_is_refused_at_every_depth() {
        let specs = [
            r#"{"FIELD": 1}"#,
            r#"{"program": {"FIELD": 1}}"#,
            r#"{"program": {"env": {"FIELD": 1}}}"#,
            r#"{"program": {"limits": {"FIELD": 1}}}"#,
            r#"{"program": {"treeLimits": {"FIELD": 1}}}"#,
            r#"{"program": {"confine": {"FIELD": 1}}}"#,
            r#"{"terminal": {"rows": 1, "cols": 1, "FIELD": 1}}"#,
            r#"{"stdio": [{"type": "host", "fd": 1, "FIELD": 1}]}"#,
            r#"{"stdio": [{"type": "collect", "FIELD": 1}]}"#,
            r#"{"stdio": [{"type": "collect", "spill": {"FIELD": 1}}]}"#,
        ];
        for spec in specs {
            let error = serde_json::from_str::<Spec>(spec).unwrap_err().to_string();
            assert!(error.contains("unknown field `FIELD`"), "{spec}: {error}");
        }
    }
}
