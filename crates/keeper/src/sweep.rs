//! The last resort, for a tree whose keeper has died and which no nursery will inherit.

use std::collections::HashSet;

use nix::sys::signal::Signal;
use spawnkeep_sys::{Pid, signal, table};

use crate::walk;

/// Kills what can still be found of the tree: the root, its session and their descendants. This
/// runs in the host, and proves nothing.
///
/// With its keeper gone, the root is reaped by init, and its id may have passed to a stranger since.
/// So nothing is signalled unless the process with that id was born by `born_by`.
pub fn sweep(root: Pid, born_by: u64) {
    let mut found = HashSet::new();
    // Members are stopped first, so that none forks a child that the second search would miss.
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        let table = table::all().unwrap_or_default();
        // While the root exists, a session with its id can only be its own.
        let has_root = table::entry(root).is_ok_and(|entry| entry.is_some_and(|entry| entry.born <= born_by));
        let members = walk::with_descendants(table, |entry| {
            (has_root && (entry.pid == root || entry.session == Some(root)))
                || found.contains(&(entry.pid, entry.born))
        });
        for member in members.iter() {
            _ = signal::to_entry(member, signal);
        }
        found = members.iter().map(|member| (member.pid, member.born)).collect();
    }
}
