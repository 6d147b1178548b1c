//! What a warden keeps for each tree that it has admitted.

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use spawnkeep_protocol::{Id, MAX_APPEARED};

use crate::terminals::{Name, number_of};

#[derive(Default)]
pub struct Visits {
    /// Each is open for as long as its tree lives, and comes with the name of the tree's terminal.
    doors: Vec<(OwnedFd, Option<Name>)>,
    /// What has appeared since each tree was admitted, and how much of that the engine has been told.
    appeared: HashMap<Id, (Vec<PathBuf>, usize)>,
}

impl Visits {
    pub fn begin(&mut self, tree: Id, door: OwnedFd, terminal: Option<Name>) {
        self.doors.push((door, terminal));
        self.appeared.insert(tree, Default::default());
    }

    pub fn forget(&mut self, tree: Id) {
        self.appeared.remove(&tree);
    }

    pub fn doors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.doors.iter().map(|(door, _)| door.as_fd())
    }

    /// Takes one answer for each of the [`doors`](Self::doors).
    pub fn close_doors(&mut self, have_closed: &[bool]) {
        let mut have_closed = have_closed.iter();
        self.doors.retain(|_| have_closed.next() == Some(&false));
    }

    /// A tree can outlive its terminal, whose number then goes to another.
    pub fn free_name_of(&mut self, terminal: impl AsFd) {
        let number = number_of(terminal).ok();
        for (_, name) in &mut self.doors {
            name.take_if(|name| Some(name.number) == number);
        }
    }

    pub fn note_appeared(&mut self, paths: &[PathBuf]) {
        for (known, _) in self.appeared.values_mut() {
            for path in paths {
                if known.len() < MAX_APPEARED && !known.contains(path) {
                    known.push(path.clone());
                }
            }
        }
    }

    /// The paths that have not been taken yet.
    pub fn take_appeared(&mut self, tree: Id) -> Vec<String> {
        let Some((known, told)) = self.appeared.get_mut(&tree) else { return Vec::new() };
        let new = &known[std::mem::replace(told, known.len())..];
        new.iter().map(|path| path.to_string_lossy().into_owned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tree_is_told_once_of_the_first_paths_that_appeared_in_its_time() -> std::io::Result<()> {
        let mut visits = Visits::default();
        visits.begin(1, std::io::pipe()?.0.into(), None);
        visits.note_appeared(&["/a".into()]);
        visits.begin(2, std::io::pipe()?.0.into(), None);
        visits.note_appeared(&["/a".into(), "/b".into()]);
        assert_eq!(visits.take_appeared(1), ["/a", "/b"]);
        visits.note_appeared(&Vec::from_iter((0..200).map(|number| format!("/{number}").into())));
        assert_eq!(
            [1, 2, 2].map(|tree| visits.take_appeared(tree).len()),
            [MAX_APPEARED - 2, MAX_APPEARED, 0]
        );
        Ok(())
    }
}
