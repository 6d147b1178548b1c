//! Finding descendants in the process table.

use std::collections::{HashMap, HashSet};
use std::io;

use spawnkeep_sys::table::{self, Entry, State};
use spawnkeep_sys::{Errno, Pid};

/// Leaves out the zombies.
pub fn living(mut processes: Vec<Entry>) -> Vec<Entry> {
    processes.retain(|process| process.state != State::Dead);
    processes
}

/// The processes in `table` that `is_member` picks, and their descendants. Parents come before
/// their children.
pub fn with_descendants(table: Vec<Entry>, is_member: impl Fn(&Entry) -> bool) -> Vec<Entry> {
    let (mut members, others): (Vec<_>, Vec<_>) = table.into_iter().partition(is_member);
    members.sort_by_key(|member| (member.born, member.pid));
    let mut by_parent: HashMap<Pid, Vec<Entry>> = HashMap::new();
    for entry in others {
        by_parent.entry(entry.parent).or_default().push(entry);
    }
    let mut next = 0;
    while let Some(&parent) = members.get(next) {
        // The table was not read in one instant. A child that is older than its parent belonged to
        // an earlier process with the same id.
        let children = by_parent.remove(&parent.pid).unwrap_or_default();
        members.extend(children.into_iter().filter(|child| child.born >= parent.born));
        next += 1;
    }
    members
}

/// This process's descendants, parents first.
pub fn own_descendants() -> io::Result<Vec<Entry>> {
    let own = own_entry()?;
    match follow_lists(own)? {
        Some(found) => Ok(found),
        None => Ok(with_descendants(table::all()?, |entry| entry.parent == own.pid)),
    }
}

/// Follows the kernel's lists of children, if it keeps them. That is far quicker than reading the
/// whole table.
fn follow_lists(top: Entry) -> io::Result<Option<Vec<Entry>>> {
    let mut members: Vec<Entry> = Vec::new();
    let mut known = HashSet::from([top.pid]);
    let mut next = 0;
    // A member that exits during the walk hands its children to the top, so that is read twice.
    for _ in 0..2 {
        let mut current = Some(top);
        while let Some(parent) = current {
            let Some(children) = children_of(&parent)? else { return Ok(None) };
            for child in children {
                if known.contains(&child) {
                    continue;
                }
                // The id may have been reused since the list was read, so the parent is checked.
                let entry = match table::entry(child)? {
                    Some(entry) => Some(entry).filter(|entry| known.contains(&entry.parent)),
                    None => parent.hidden_child(child).map_or(Ok(None), |hidden| hidden.refresh())?,
                };
                members.extend(entry.inspect(|entry| _ = known.insert(entry.pid)));
            }
            current = members.get(next).copied();
            next += usize::from(current.is_some());
        }
    }
    Ok(Some(members))
}

fn children_of(parent: &Entry) -> io::Result<Option<Vec<Pid>>> {
    if parent.state != State::Hidden {
        return table::children(parent.pid);
    }
    // A hidden process's list of children is hidden too, but the children may be in the table. They
    // count only if the parent's id has not passed to another process during that search.
    let children =
        table::all()?.into_iter().filter(|entry| entry.parent == parent.pid).map(|entry| entry.pid).collect();
    Ok(Some(if parent.refresh()?.is_some() { children } else { Vec::new() }))
}

/// This process's children, zombies included. The list is complete if nothing else reaps them.
pub fn own_children() -> io::Result<Vec<Pid>> {
    let own = own_entry()?.pid;
    match table::children(own)? {
        Some(children) => Ok(children),
        None => Ok(table::all()?.iter().filter(|entry| entry.parent == own).map(|entry| entry.pid).collect()),
    }
}

/// A table that does not even show this process cannot be believed about any other.
fn own_entry() -> io::Result<Entry> {
    table::entry(Pid::this())?.ok_or_else(|| Errno::ENOENT.into())
}

#[cfg(test)]
pub mod tests {
    use spawnkeep_sys::table::Signals;

    use super::*;

    pub fn entry(pid: i32, parent: i32, session: i32, born: u64) -> Entry {
        let [pid, parent, session] = [pid, parent, session].map(Pid::from_raw);
        let (ignored, handled) = (Signals::default(), Signals::default());
        Entry {
            pid,
            parent,
            group: session,
            session: Some(session),
            born,
            state: State::Waiting,
            ignored,
            handled,
            is_helper: false,
        }
    }

    #[test]
    fn descendants_are_found_but_not_the_child_of_an_earlier_owner_of_an_id() {
        let table = vec![
            entry(15, 14, 15, 6),
            entry(14, 1, 14, 4),
            entry(13, 1, 11, 3),
            entry(12, 11, 12, 2),
            entry(11, 10, 11, 1),
            entry(20, 1, 20, 9),
            entry(21, 13, 21, 0),
        ];
        let members = with_descendants(table, |entry| [11, 14].contains(&entry.group.as_raw()));
        assert_eq!(
            members.iter().map(|member| member.pid.as_raw()).collect::<Vec<_>>(),
            [11, 13, 14, 12, 15]
        );
    }
}
