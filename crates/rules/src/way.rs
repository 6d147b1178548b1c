//! Follows a path as the kernel would, and remembers how it went.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{Mode, OFlags, ResolveFlags};

/// The kernel gives up after following this many links.
const MAX_LINKS: usize = 40;

/// The way along an absolute path.
#[derive(Debug, Default)]
pub struct Way {
    /// Where it leads, or would lead if nothing were missing.
    pub target: PathBuf,
    /// The links that it has followed.
    pub links: Vec<PathBuf>,
    /// The first entry that is not there, or cannot be looked at.
    pub missing: Option<PathBuf>,
}

impl Way {
    /// Follows every link.
    pub fn to(path: &Path) -> Self {
        Self::trusting(path, &mut HashSet::new(), |_| true)
    }

    /// Takes a link that it does not trust for a plain name. `plain` holds the entries that are known to
    /// exist and be no links, since many paths begin alike.
    pub fn trusting(path: &Path, plain: &mut HashSet<PathBuf>, trusts: impl Fn(&Path) -> bool) -> Self {
        let reversed = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<OsString>>();
        let (mut way, mut ahead, mut has_stopped) = (Self::default(), reversed(path), false);
        while let Some(name) = ahead.pop() {
            match name.as_bytes() {
                b"/" => way.target.push("/"),
                b"." => {}
                b".." => _ = way.target.pop(),
                _ => {
                    way.target.push(name);
                    if has_stopped || plain.contains(&way.target) {
                        continue;
                    }
                    match fs::read_link(&way.target) {
                        Ok(_) if !trusts(&way.target) => has_stopped = true,
                        Ok(text) if way.links.len() < MAX_LINKS => {
                            way.links.push(way.target.clone());
                            way.target.pop();
                            ahead.extend(reversed(&text));
                        }
                        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                            plain.insert(way.target.clone());
                        }
                        _ => (way.missing, has_stopped) = (Some(way.target.clone()), true),
                    }
                }
            }
        }
        way
    }
}

/// Fails with `ELOOP` if there is a link on the way, so a path that has been judged cannot be led elsewhere.
pub fn open_without_links(from: impl AsFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let mode = Mode::from_raw_mode(if flags.contains(OFlags::CREATE) { 0o666 } else { 0 });
    Ok(rustix::fs::openat2(from, path, flags | OFlags::CLOEXEC, mode, ResolveFlags::NO_SYMLINKS)?)
}
