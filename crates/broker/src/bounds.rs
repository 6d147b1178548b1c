//! Where a command may run programs from.
//!
//! A Landlock rule covers all that is beneath its folder, so the way to leave a place out is to allow each of
//! its siblings. What is made later beside such a place then has no rule. So where the command may write, only
//! a hidden place that holds a program is left out. A script needs no such care, since its interpreter has
//! to open it.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, OFlags};
use spawnkeep_protocol::warden::Bounds;
use spawnkeep_rules::{Finder, Kind, Rules, Verdict, open_without_links};

use crate::charter::bytes_of;

/// A hidden folder with more entries than this is taken to hold a program.
const MAX_ENTRIES: usize = 2000;

/// The hidden places from which nothing may be run.
pub fn closed_places(finder: &Finder) -> BTreeSet<PathBuf> {
    let rules = finder.rules();
    let is_closed = |path: &Path, kind: Kind| match kind {
        Kind::Link | Kind::Special => false,
        _ if rules.may_write(path) => holds_a_program(path),
        Kind::File => fs::symlink_metadata(path).is_ok_and(|found| is_executable(&found)),
        Kind::Folder | Kind::Closed => true,
    };
    let hidden = finder.found().iter().filter(|(path, kind)| {
        rules.verdict(path, kind.is_folder()) == Verdict::Hidden && !is_in_hidden(rules, path)
    });
    hidden.filter(|(path, kind)| is_closed(path, **kind)).map(|(path, _)| path.clone()).collect()
}

/// All that may be read, apart from `closed`.
pub fn around(finder: &Finder, closed: &BTreeSet<PathBuf>) -> Bounds {
    let rules = finder.rules();
    let mut tops: BTreeSet<PathBuf> = match &rules.read {
        Some(read) => read.0.iter().chain(rules.write.iter().flat_map(|it| &it.0)).cloned().collect(),
        None => ["/".into()].into(),
    };
    tops.extend(finder.found().keys().filter(|it| rules.may_read(it) && is_in_hidden(rules, it)).cloned());
    tops.retain(|path| rules.verdict(path, path.is_dir()) != Verdict::Hidden);
    let (mut ahead, mut runnable) = (Vec::from_iter(tops), Vec::new());
    while let Some(path) = ahead.pop() {
        match closed.range(path.clone()..).next() {
            Some(place) if *place == path => {}
            Some(place) if place.starts_with(&path) => {
                let entries = fs::read_dir(&path).into_iter().flatten().flatten();
                let useful = entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir() || it.is_file()));
                ahead.extend(useful.map(|entry| entry.path()));
            }
            _ => runnable.push(bytes_of(&path)),
        }
    }
    let writable = match &rules.write {
        Some(write) => write.0.iter().map(|place| bytes_of(place)).collect(),
        None => vec!["/".into()],
    };
    Bounds { runnable, writable }
}

fn is_in_hidden(rules: &Rules, path: &Path) -> bool {
    path.parent().is_some_and(|folder| rules.verdict(folder, true) == Verdict::Hidden)
}

/// What cannot be looked into may hold one.
fn holds_a_program(top: &Path) -> bool {
    let (mut ahead, mut count) = (vec![top.to_owned()], 0);
    while let Some(path) = ahead.pop() {
        let Ok(found) = fs::symlink_metadata(&path) else { continue };
        if found.is_dir() {
            let Ok(entries) = fs::read_dir(&path) else { return true };
            ahead.extend(entries.flatten().take(MAX_ENTRIES + 1).map(|entry| entry.path()));
        } else if found.is_file() && is_executable(&found) && may_be_machine_code(&path) {
            return true;
        }
        count += 1;
        if count + ahead.len() > MAX_ENTRIES {
            return true;
        }
    }
    false
}

fn is_executable(found: &Metadata) -> bool {
    found.mode() & 0o111 != 0
}

fn may_be_machine_code(path: &Path) -> bool {
    let mut start = [0; 4];
    let Ok(file) = open_without_links(CWD, path, OFlags::RDONLY | OFlags::NONBLOCK) else { return true };
    rustix::io::read(file, &mut start).is_err() || start == *b"\x7fELF"
}
