//! One entry of `hide`, `readOnly` or `except`.
//!
//! Only `*` and `**` are special, so a general glob library would have to be told to ignore most of
//! its syntax, and would compile a regular expression in every warden.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The folders that `**` does not enter. They are known by name alone, since a command could put a
/// marker such as `CACHEDIR.TAG` beside a secret.
const SKIPPED: [&[u8]; 2] = [b"node_modules", b".git"];

/// The positions in a pattern are the bits of one integer.
const MAX_PARTS: usize = 62;

/// A fixed path, and what must match beneath it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pattern {
    /// All that comes before the first name with a `*`.
    pub base: PathBuf,
    parts: Vec<Part>,
    /// Has bit `n` set if part `n` is `**`.
    depths: u64,
    only_folders: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Part {
    /// `**`: any number of folders.
    AnyDepth,
    /// One name, as the pieces between its stars.
    Name(Vec<Vec<u8>>),
}

impl Pattern {
    /// The error is the end of a sentence.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let mut base = PathBuf::from(if text.starts_with('/') { "/" } else { "" });
        let mut parts = Vec::new();
        for name in text.split('/').filter(|name| !matches!(*name, "" | ".")) {
            match &pieces(name)[..] {
                _ if name == "**" => parts.push(Part::AnyDepth),
                [plain] if parts.is_empty() => base.push(OsStr::from_bytes(plain)),
                _ if name == ".." => return Err("has '..' after a '*'"),
                pieces => parts.push(Part::Name(pieces.to_vec())),
            }
        }
        if parts.last() == Some(&Part::AnyDepth) {
            parts.push(Part::Name(pieces("*")));
        }
        if parts.len() > MAX_PARTS {
            return Err("has too many parts");
        }
        parts.dedup_by(|one, other| *one == Part::AnyDepth && one == other);
        let depths =
            parts.iter().enumerate().map(|(index, part)| u64::from(*part == Part::AnyDepth) << index).sum();
        Ok(Self { base, parts, depths, only_folders: text.ends_with('/') })
    }

    /// Matches that one path.
    pub fn plain(base: PathBuf) -> Self {
        Self { base, parts: Vec::new(), depths: 0, only_folders: false }
    }

    /// The text that [`parse`](Self::parse) turns into this pattern, apart from its base.
    pub fn tail(&self) -> String {
        let escaped = |piece: &Vec<u8>| String::from_utf8_lossy(piece).replace('*', r"\*");
        let names = self.parts.iter().map(|part| match part {
            Part::AnyDepth => "/**".into(),
            Part::Name(pieces) => format!("/{}", Vec::from_iter(pieces.iter().map(escaped)).join("*")),
        });
        format!(".{}{}", String::from_iter(names), if self.only_folders { "/" } else { "" })
    }

    /// Whether it has no `*`.
    pub fn is_plain(&self) -> bool {
        self.parts.is_empty()
    }

    /// Whether it has a `**`.
    pub fn is_deep(&self) -> bool {
        self.depths != 0
    }

    /// Whether it matches this very path.
    pub fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let bytes = path.as_os_str().as_bytes();
        let fits_name = bytes.starts_with(self.base.as_os_str().as_bytes())
            && bytes.rsplit(|&byte| byte == b'/').next().is_none_or(|name| self.may_end_in(name));
        fits_name && (is_folder || !self.only_folders) && self.positions(path) >> self.parts.len() != 0
    }

    /// Whether its last part, if it has any, matches this name.
    pub fn may_end_in(&self, name: &[u8]) -> bool {
        !matches!(self.parts.last(), Some(Part::Name(pieces)) if !fits(pieces, name))
    }

    /// Whether it may match something in this folder, at any depth.
    pub fn looks_inside(&self, folder: &Path) -> bool {
        self.positions(folder) & !(1 << self.parts.len()) != 0
    }

    /// The byte with which the name of every match begins, if there is one.
    pub fn initial(&self) -> Option<u8> {
        match self.parts.last()? {
            Part::Name(pieces) => pieces.first()?.first().copied(),
            Part::AnyDepth => None,
        }
    }

    /// Has bit `n` set if the first `n` parts can match `path`, which must be in its shortest form.
    fn positions(&self, path: &Path) -> u64 {
        let base = self.base.as_os_str().as_bytes();
        let rest = path.as_os_str().as_bytes().strip_prefix(base.strip_suffix(b"/").unwrap_or(base));
        let Some(rest) = rest.filter(|rest| matches!(rest.first(), None | Some(b'/'))) else { return 0 };
        let names = rest.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
        names.fold(self.with_empty_depths(1), |positions, name| {
            let reached = self.parts.iter().enumerate().filter(|(index, _)| positions >> index & 1 == 1);
            self.with_empty_depths(reached.fold(0, |next, (index, part)| match part {
                Part::AnyDepth if !SKIPPED.contains(&name) => next | 1 << index,
                Part::Name(pieces) if fits(pieces, name) => next | 2 << index,
                Part::AnyDepth | Part::Name(_) => next,
            }))
        })
    }

    /// A `**` may also stand for no folder at all.
    fn with_empty_depths(&self, positions: u64) -> u64 {
        positions | (positions & self.depths) << 1
    }
}

/// Splits a name at each star that has no backslash before it.
fn pieces(name: &str) -> Vec<Vec<u8>> {
    let mut pieces: Vec<Vec<u8>> = Vec::new();
    let mut is_escaped = false;
    for text in name.split('*') {
        match pieces.last_mut().filter(|_| is_escaped) {
            Some(last) => {
                last.pop();
                last.push(b'*');
                last.extend(text.bytes());
            }
            None => pieces.push(text.into()),
        }
        is_escaped = text.ends_with('\\');
    }
    pieces
}

/// Taking each inner piece at its first chance is always right, so nothing is tried twice.
fn fits(pieces: &[Vec<u8>], name: &[u8]) -> bool {
    let [first, inner @ .., last] = pieces else { return pieces.first().is_some_and(|only| only == name) };
    let between = name.strip_prefix(&first[..]).and_then(|rest| rest.strip_suffix(&last[..]));
    let after = |rest: &'_ [u8], piece: &Vec<u8>| {
        rest.windows(piece.len()).position(|window| window == piece).map(|at| at + piece.len())
    };
    between.is_some_and(|between| {
        let mut inner = inner.iter().filter(|piece| !piece.is_empty());
        inner.try_fold(between, |rest, piece| Some(&rest[after(rest, piece)?..])).is_some()
    })
}

#[cfg(test)]
mod tests;
