//! Trees that another spawnkeep host, running inside this tree, has released.
//!
//! With spawnkeep in `NODE_OPTIONS`, `npm run` is a host and so is the script that it starts. A daemon
//! that the script keeps on purpose stays under its own keeper, and that keeper is a member of npm's
//! tree. The two keepers share no socket. So the inner one marks itself in a way that shows in the
//! process table and changes nothing else: it ignores a signal that it has blocked anyway.

use std::collections::HashSet;

use nix::sys::signal::Signal;
use spawnkeep_sys::signal;
use spawnkeep_sys::table::Entry;

const MARK: Signal = Signal::SIGVTALRM;

/// Shows to outer keepers whether this keeper's tree is released. A child would inherit the mark, so
/// it must be taken off before the next launch.
pub fn set_mark(released: bool) {
    signal::set_ignored(MARK, released);
}

/// Whether this is the keeper of a released tree.
pub fn is_marked(member: &Entry) -> bool {
    member.is_helper && member.ignored.contains(MARK)
}

/// Divides `members`, which come after their parents, into those to end and those that are released.
/// Helpers are not among the first: they exit by themselves once they have nothing left to hold.
pub fn divide(members: Vec<Entry>) -> (Vec<Entry>, Vec<Entry>) {
    let mut ids = HashSet::new();
    let (released, mut to_end): (Vec<_>, Vec<_>) = members
        .into_iter()
        .partition(|member| (is_marked(member) || ids.contains(&member.parent)) && ids.insert(member.pid));
    to_end.retain(|member| !member.is_helper);
    (to_end, released)
}
