//! The paths of a confinement, as they stand before anything is mounted.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use spawnkeep_protocol::Failure;
use spawnkeep_protocol::warden::{Places, Plan};
use spawnkeep_sys::confine::unreachable_path;
use spawnkeep_sys::os_failure;

/// The kernel gives up after following this many links.
const MAX_LINKS: usize = 40;

/// All are absolute.
pub struct Paths {
    /// Canonical.
    pub read: Option<Vec<PathBuf>>,
    /// Canonical.
    pub write: Option<Vec<PathBuf>>,
    /// Each as it was given, since a link on the way must be kept in place too, and as it resolves.
    pub read_only: Vec<PathBuf>,
    /// Likewise, for those that exist.
    pub hide: Vec<PathBuf>,
    /// The folders that are replaced with empty ones. Canonical.
    pub private: Vec<PathBuf>,
    /// The command's working directory, if there is one command and it exists. Canonical.
    pub cwd: Option<PathBuf>,
}

impl Paths {
    /// Relative paths start from the plan's `cwd`, and that from this process's directory.
    pub fn resolve(Plan { rules, cwd, .. }: &Plan) -> Result<Self, Failure> {
        let base = Path::new(cwd.as_deref().unwrap_or("/"));
        let absolute = |list, given: &String| {
            std::path::absolute(base.join(given)).map_err(|error| unreachable_path(error, list, given))
        };
        let canonical = |list, given: &String| {
            fs::canonicalize(base.join(given)).map_err(|error| match fs::metadata(base) {
                Err(error) if Path::new(given).is_relative() => {
                    let path = base.display();
                    os_failure(error, format_args!("cwd: cannot enter the directory '{path}'"))
                        .at(path.to_string())
                }
                _ => unreachable_path(error, list, given),
            })
        };
        let all_canonical = |list, paths: &Option<Vec<String>>| {
            paths.as_ref().map(|paths| paths.iter().map(|path| canonical(list, path)).collect()).transpose()
        };
        let (read, write) = (all_canonical("read", &rules.read)?, all_canonical("write", &rules.write)?);
        let (mut read_only, mut hide) = (Vec::new(), Vec::new());
        for given in &rules.read_only {
            read_only.extend([absolute("readOnly", given)?, canonical("readOnly", given)?]);
        }
        for given in &rules.hide {
            let path = absolute("hide", given)?;
            let target = path.exists().then(|| fs::canonicalize(&path).ok()).flatten();
            if target.as_deref() == Some("/".as_ref()) {
                return Err(Failure::system(
                    "EINVAL",
                    format!("confine.hide: '{given}' is the whole machine"),
                )
                .at(given));
            }
            hide.extend([path].into_iter().chain(target));
        }
        read_only.dedup();
        hide.dedup();
        let private = ["/tmp", "/dev/shm"].iter().filter(|_| rules.private_tmp);
        Ok(Self {
            read,
            write,
            read_only,
            hide,
            private: private.filter_map(|path| fs::canonicalize(path).ok()).collect(),
            cwd: cwd.as_ref().and_then(|cwd| fs::canonicalize(cwd).ok()),
        })
    }

    /// Whether `write` lets the command change this canonical path.
    pub fn may_write(&self, path: &Path) -> bool {
        self.write.as_ref().is_none_or(|places| is_within(path, places))
    }

    /// Whether `read` and `write` let the command read this canonical path.
    pub fn may_read(&self, path: &Path) -> bool {
        self.read.as_ref().is_none_or(|places| is_within(path, places))
            || self.write.as_ref().is_some_and(|places| is_within(path, places))
    }

    /// Whether none of these canonical paths is inside a place that may be written, or holds one.
    pub fn are_out_of_write(&self, paths: &[PathBuf]) -> bool {
        !paths.iter().any(|path| self.may_write(path))
            && !self.write.iter().flatten().any(|place| is_within(place, paths))
    }

    /// What each hidden path leads to, or the first thing on its way that does not exist.
    pub fn hidden_targets(&self) -> Vec<PathBuf> {
        self.hide.iter().map(|path| follow(path, |_| {}).unwrap_or_else(|missing| missing)).collect()
    }

    /// What Landlock is to allow, and to `hide`. A place inside a hidden folder is left out.
    pub fn for_landlock(&self, hide: &[PathBuf]) -> Places {
        let bytes = |path: &PathBuf| path.as_os_str().as_bytes().to_vec();
        let visible = |places: &Vec<PathBuf>| {
            places
                .iter()
                .filter(|place| !is_within(place, &self.hide))
                .chain(&self.private)
                .map(bytes)
                .collect()
        };
        Places {
            read: self.read.as_ref().map(visible),
            write: self.write.as_ref().map(visible),
            hide: hide.iter().map(bytes).collect(),
        }
    }
}

pub fn is_within(path: &Path, places: &[PathBuf]) -> bool {
    places.iter().any(|place| path.starts_with(place))
}

/// Resolves an absolute path as the kernel would, and shows `visit` each folder, link and file on the
/// way just before looking at it. The error is the entry at which the way ends too soon.
pub fn follow(path: &Path, mut visit: impl FnMut(&Path)) -> Result<PathBuf, PathBuf> {
    let reversed = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<OsString>>();
    let (mut here, mut ahead, mut links) = (PathBuf::new(), reversed(path), 0);
    while let Some(name) = ahead.pop() {
        match name.as_bytes() {
            b"/" => here.push("/"),
            b"." => {}
            b".." => _ = here.pop(),
            _ => {
                here.push(name);
                visit(&here);
                match fs::read_link(&here) {
                    Ok(target) if links < MAX_LINKS => {
                        links += 1;
                        here.pop();
                        ahead.extend(reversed(&target));
                    }
                    // It is there, and is no link.
                    Err(error) if error.kind() == std::io::ErrorKind::InvalidInput => {}
                    _ => return Err(here),
                }
            }
        }
    }
    Ok(here)
}
