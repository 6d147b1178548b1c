//! What may be done at each path. It makes no system call, and every path is absolute and has no links.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use spawnkeep_rules::{List, Order, Pattern, Places, Verdict};

use crate::charter::{Charter, Entry, path_of};

/// Past this many, the remembered verdicts of folders are forgotten.
const MAX_REMEMBERED: usize = 4096;

/// What a command finds at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sight<'a> {
    /// What is really there.
    Real,
    /// The text that `contents` gives.
    Text(&'a str),
    /// This text, in place of a hidden file's own.
    Mask(&'a str),
    /// Nothing, since it is a file in a hidden folder.
    Absent,
    /// A hidden folder, which looks empty.
    Empty,
    /// Something that `read` does not cover.
    Closed,
}

/// Answers for one command.
pub struct Judge {
    read: Option<Places>,
    write: Option<Places>,
    exact: Spelling,
    /// A file system that ignores letter case would open `.env` under the name `.ENV`.
    folded: Spelling,
    /// These and the keys of `contents` are folded.
    links_to_keep: HashSet<PathBuf>,
    contents: HashMap<PathBuf, (PathBuf, String)>,
    names_of_contents: HashSet<OsString>,
    /// The last names of the plain paths in `hide`.
    hidden_names: HashSet<OsString>,
    /// The places that the rules name one by one, as folded and as they are.
    named: Vec<(PathBuf, PathBuf)>,
}

/// The rules, with their paths spelled in one way.
struct Spelling {
    joined: Order,
    firm: Order,
    old: HashSet<PathBuf>,
    folders: RefCell<HashMap<OsString, Verdict>>,
}

impl Judge {
    /// The error is the end of a sentence.
    pub fn new(charter: &Charter) -> Result<Self, &'static str> {
        let paths = |list: &Vec<Vec<u8>>| list.iter().map(|path| path_of(&path[..])).collect::<HashSet<_>>();
        let contents = charter.contents.iter().map(|(path, text)| (path_of(&path[..]), text.clone()));
        let contents: HashMap<_, _> = contents.map(|(path, text)| (fold(&path), (path, text))).collect();
        let (exact, links) = (Spelling::new(charter, Path::to_owned)?, paths(&charter.links_to_keep));
        let named = exact.joined.plain_paths().chain(&exact.old).chain(&links);
        let named = named.chain(contents.values().map(|(path, _)| path));
        let hidden = exact.joined.rules().filter(|(list, rule)| *list == List::Hide && rule.is_plain());
        Ok(Self {
            hidden_names: hidden.flat_map(|(_, rule)| rule.base.file_name()).map(Into::into).collect(),
            read: charter.read.as_ref().map(paths).map(Places),
            write: charter.write.as_ref().map(paths).map(Places),
            named: named.map(|path| (fold(path), path.clone())).collect(),
            exact,
            folded: Spelling::new(charter, fold)?,
            links_to_keep: links.iter().map(|path| fold(path)).collect(),
            names_of_contents: contents
                .values()
                .flat_map(|(path, _)| path.file_name())
                .map(Into::into)
                .collect(),
            contents,
        })
    }

    /// The stricter of what the two spellings say.
    pub fn verdict(&self, path: &Path, is_folder: bool) -> Verdict {
        self.exact.verdict(path, is_folder).max(self.folded.verdict(&fold(path), is_folder))
    }

    /// What a command gets if it opens the path for reading.
    pub fn sight(&self, path: &Path, is_folder: bool) -> Sight<'_> {
        if let Some(text) = self.text(path) {
            return text;
        }
        let is_in_hidden = || path.parent().is_some_and(|it| self.verdict(it, true) == Verdict::Hidden);
        match self.verdict(path, is_folder) {
            Verdict::Hidden if !is_folder && is_in_hidden() => Sight::Absent,
            _ if !self.may_read(path) => Sight::Closed,
            Verdict::Hidden if is_folder => Sight::Empty,
            Verdict::Hidden => Sight::Mask(""),
            Verdict::Open | Verdict::ReadOnly => Sight::Real,
        }
    }

    /// What `contents` puts at this path.
    pub fn text(&self, path: &Path) -> Option<Sight<'_>> {
        let (given, text) = self.contents.get(&fold(path))?;
        let is_mask = self.exact.joined.lists_of(given, false).any(|list| list == List::Hide);
        Some(if is_mask { Sight::Mask(text) } else { Sight::Text(text) })
    }

    /// Whether any file of `contents` has this name.
    pub fn may_be_text(&self, name: &[u8]) -> bool {
        self.names_of_contents.contains(OsStr::from_bytes(name))
    }

    /// Whether a rule hides or replaces anything that has this very name, wherever that is.
    pub fn may_be_covered(&self, name: &[u8]) -> bool {
        self.may_be_text(name)
            || self.hidden_names.contains(OsStr::from_bytes(name))
            || self.exact.joined.patterns().any(|(list, rule)| list == List::Hide && rule.may_end_in(name))
    }

    /// Whether what is there may be written, or have its mode, owner, times or attributes changed.
    pub fn may_change(&self, path: &Path, is_folder: bool) -> bool {
        self.may_write(path) && self.verdict(path, is_folder) == Verdict::Open && self.text(path).is_none()
    }

    /// Whether something may be made there, if nothing is. That may be something hidden, such as a first `.env`.
    pub fn may_create(&self, path: &Path, is_folder: bool) -> bool {
        path.parent().is_some_and(|folder| self.may_change(folder, true))
            && self.verdict(path, is_folder) != Verdict::ReadOnly
            && self.text(path).is_none()
    }

    /// Whether the name may be taken away. A folder must also hold nothing that [is fixed](Self::is_fixed).
    pub fn may_remove(&self, path: &Path, is_folder: bool) -> bool {
        path.parent().is_some_and(|folder| self.may_change(folder, true)) && !self.is_fixed(path, is_folder)
    }

    /// Whether what is there must keep its path.
    pub fn is_fixed(&self, path: &Path, is_folder: bool) -> bool {
        let folded = fold(path);
        self.verdict(path, is_folder) != Verdict::Open
            || self.links_to_keep.contains(&folded)
            || self.contents.contains_key(&folded)
    }

    /// The places in a folder that may be fixed although no pattern of `hide` matches them.
    pub fn named_inside(&self, folder: &Path) -> impl Iterator<Item = &Path> {
        let folder = fold(folder);
        let inside = self.named.iter().filter(move |(path, _)| *path != folder && path.starts_with(&folder));
        inside.map(|(_, path)| path.as_path())
    }

    /// Whether a pattern of `hide` may match something in this folder, at any depth.
    pub fn may_hide_inside(&self, folder: &Path) -> bool {
        [(&self.exact, folder), (&self.folded, &fold(folder))].into_iter().any(|(spelling, folder)| {
            spelling.joined.patterns().any(|(list, it)| list == List::Hide && it.looks_inside(folder))
        })
    }

    fn may_write(&self, path: &Path) -> bool {
        self.write.as_ref().is_none_or(|write| write.cover(path))
    }

    fn may_read(&self, path: &Path) -> bool {
        self.read.as_ref().is_none_or(|read| read.cover(path))
            || self.write.as_ref().is_some_and(|write| write.cover(path))
    }
}

impl Spelling {
    fn new(charter: &Charter, spell: fn(&Path) -> PathBuf) -> Result<Self, &'static str> {
        let order = |entries: &[Entry]| {
            let mut order = Order::default();
            for Entry { list, base, tail } in entries {
                let mut pattern = Pattern::parse(&spell(tail.as_ref()).to_string_lossy())?;
                pattern.base = spell(&path_of(&base[..]));
                order.add(*list, pattern);
            }
            Ok::<_, &str>(order)
        };
        Ok(Self {
            joined: order(&charter.orders[0])?,
            firm: order(&charter.orders[1])?,
            old: charter.old.iter().map(|path| spell(&path_of(&path[..]))).collect(),
            folders: RefCell::default(),
        })
    }

    /// A path that no rule matches is as its folder is, and most paths are of that kind.
    fn verdict(&self, path: &Path, is_folder: bool) -> Verdict {
        let is_matched =
            [&self.joined, &self.firm].iter().any(|it| it.lists_of(path, is_folder).next().is_some());
        let Some(folder) = path.parent().filter(|_| !is_matched) else {
            let verdict = |order: &Order| order.verdict(path, is_folder, Some(&self.old));
            return verdict(&self.joined).max(verdict(&self.firm));
        };
        if let Some(&known) = self.folders.borrow().get(folder.as_os_str()) {
            return known;
        }
        let verdict = self.verdict(folder, true);
        let mut folders = self.folders.borrow_mut();
        if folders.len() >= MAX_REMEMBERED {
            folders.clear();
        }
        folders.insert(folder.into(), verdict);
        verdict
    }
}

/// Going through upper case also brings together such letters as `s` and `ſ`.
fn fold(path: &Path) -> PathBuf {
    let bytes = path.as_os_str().as_bytes();
    if bytes.is_ascii() {
        return path_of(bytes.to_ascii_lowercase());
    }
    let mut folded = Vec::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        let letters = chunk.valid().chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
        folded.extend(letters.collect::<String>().bytes());
        folded.extend(chunk.invalid());
    }
    path_of(folded)
}

#[cfg(test)]
mod tests;
