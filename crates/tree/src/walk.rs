//! Finding the members of a tree.

use std::collections::{HashMap, HashSet};

use spawnkeep_protocol::session::Process;
use spawnkeep_sys::{Entry, Pid, table};

/// The most that a listing holds of one command line.
const MAX_COMMAND_LINE_BYTES: usize = 64 << 10;

/// The most that a listing holds of all command lines. Later processes get an empty `argv`.
const MAX_LISTING_BYTES: usize = 2 << 20;

/// The most processes in a listing.
const MAX_LISTED: usize = 100_000;

/// Where to look for a tree's members.
#[derive(Debug, Clone, Default)]
pub struct Tree {
    /// Its descendants are members.
    pub keeper: Option<Pid>,
    /// Its members and their descendants are members. Only needed without a subreaper.
    pub session: Option<Pid>,
    /// Those that still live, and their descendants, are members. Only needed without a subreaper.
    pub seen: Vec<Entry>,
}

impl Tree {
    /// The living members, parents before their children.
    pub fn members(&self) -> Vec<Entry> {
        let listed = self.keeper.filter(|_| self.session.is_none() && self.seen.is_empty());
        let mut members = listed.and_then(descend).unwrap_or_else(|| self.search(table::all()));
        members.retain(|member| !member.dead);
        members
    }

    /// The living members, with their command lines.
    pub fn describe(&self) -> Vec<Process> {
        let mut budget = MAX_LISTING_BYTES;
        let describe = |member: Entry| {
            let line = table::command_line(member.pid, MAX_COMMAND_LINE_BYTES);
            let words = line.strip_suffix(b"\0").unwrap_or(&line).split(|&byte| byte == 0);
            let mut argv: Vec<String> =
                words.map(|word| String::from_utf8_lossy(word).into_owned()).collect();
            match budget.checked_sub(argv.iter().map(|word| word.len() + 4).sum()) {
                Some(left) => budget = left,
                None => argv.clear(),
            }
            Process { pid: member.pid.as_raw(), ppid: member.parent.as_raw(), argv }
        };
        self.members().into_iter().take(MAX_LISTED).map(describe).collect()
    }

    /// Picks the members out of the whole table.
    fn search(&self, table: Vec<Entry>) -> Vec<Entry> {
        let seen: HashSet<_> = self.seen.iter().map(|entry| (entry.pid, entry.born)).collect();
        let (mut members, others): (Vec<_>, Vec<_>) = table.into_iter().partition(|entry| {
            Some(entry.parent) == self.keeper
                || Some(entry.session) == self.session
                || seen.contains(&(entry.pid, entry.born))
        });
        members.sort_by_key(|member| (member.born, member.pid));
        let mut by_parent: HashMap<Pid, Vec<Entry>> = HashMap::new();
        others.into_iter().for_each(|entry| by_parent.entry(entry.parent).or_default().push(entry));
        let mut next = 0;
        while let Some(&parent) = members.get(next) {
            // The table was not read in one instant: a child older than its parent had another one.
            let children = by_parent.remove(&parent.pid).unwrap_or_default();
            members.extend(children.into_iter().filter(|child| child.born >= parent.born));
            next += 1;
        }
        members
    }
}

/// Follows the kernel's lists of children, if it keeps them.
fn descend(keeper: Pid) -> Option<Vec<Entry>> {
    let mut members: Vec<Entry> = Vec::new();
    let mut known = HashSet::from([keeper]);
    let mut next = 0;
    // Twice from the top: a member that exits during the walk hands its children to the keeper.
    for _ in 0..2 {
        let mut parent = Some(keeper);
        while let Some(pid) = parent {
            for child in table::children(pid)? {
                // An id may have been reused since the list was read, so the parent is checked.
                let fresh = (!known.contains(&child)).then(|| table::entry(child)).flatten();
                if let Some(entry) = fresh.filter(|entry| known.contains(&entry.parent)) {
                    known.insert(child);
                    members.push(entry);
                }
            }
            parent = members.get(next).map(|member| member.pid);
            next += usize::from(parent.is_some());
        }
    }
    Some(members)
}

/// This process's children, zombies included. Complete, as long as the caller is their only reaper.
pub fn own_children() -> Vec<Pid> {
    let own = Pid::this();
    table::children(own).unwrap_or_else(|| {
        table::all().into_iter().filter(|entry| entry.parent == own).map(|entry| entry.pid).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(pid: i32, parent: i32, session: i32, born: u64) -> Entry {
        let [pid, parent, session] = [pid, parent, session].map(Pid::from_raw);
        Entry { pid, parent, group: session, session, born, dead: false, wants_hangup: false }
    }

    #[test]
    fn a_search_finds_descendants_the_session_and_those_seen_but_no_stranger() {
        let tree = Tree {
            keeper: Some(Pid::from_raw(10)),
            session: Some(Pid::from_raw(11)),
            seen: vec![entry(14, 11, 14, 4), entry(20, 11, 20, 5)],
        };
        let table = vec![
            entry(15, 14, 15, 6),
            entry(14, 1, 14, 4),
            entry(13, 1, 11, 3),
            entry(12, 11, 12, 2),
            entry(11, 10, 11, 1),
            // A later owner of a seen id, and a child of an earlier owner of a member's id.
            entry(20, 1, 20, 9),
            entry(21, 13, 21, 0),
        ];
        let found: Vec<i32> = tree.search(table).iter().map(|member| member.pid.as_raw()).collect();
        assert_eq!(found, [11, 13, 14, 12, 15]);
    }
}
