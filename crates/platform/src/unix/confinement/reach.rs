//! Opens files for a confined command. The host may write where the command may not, so it must not
//! be led there by a link that a confined command has made.

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use parking_lot::Mutex;
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use spawnkeep_protocol::{Confine, Occupant};
use spawnkeep_rules::{Rules, Verdict, Way, open_without_links};

/// Past this many, the places are forgotten, so that a host with ever new workspaces does not grow.
const MAX_WRITTEN: usize = 4096;

/// The places that this runtime's confined commands have been allowed to write. A command that may
/// only read a workspace must not be led astray by one that could write it.
pub type Written = Mutex<HashSet<PathBuf>>;

/// Where a confinement's commands may write.
pub struct Reach {
    rules: Confine,
    occupant: Occupant,
    written: Arc<Written>,
}

impl Reach {
    pub fn new(rules: Confine, occupant: Occupant, written: &Arc<Written>) -> Self {
        let mut known = written.lock();
        if known.len() > MAX_WRITTEN {
            known.clear();
        }
        let cwd = Path::new(occupant.cwd.as_deref().unwrap_or("."));
        known.extend(rules.write.iter().flatten().filter_map(|place| path::absolute(cwd.join(place)).ok()));
        Self { rules, occupant, written: written.clone() }
    }

    /// A refusal is an error without an errno.
    pub fn open(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let target = self.judge(path)?;
        if target.starts_with("/proc") {
            return Ok(rustix::fs::open(target, flags, Mode::from_raw_mode(0o666))?);
        }
        open_without_links(CWD, &target, flags)
    }

    /// Opens a folder, after making it and its parents if they are not there.
    pub fn ensure_folder(&self, path: &Path) -> io::Result<OwnedFd> {
        let flags = OFlags::PATH | OFlags::DIRECTORY;
        self.judge(path)?.iter().skip(1).try_fold(
            open_without_links(CWD, "/".as_ref(), flags)?,
            |parent, name| {
                let made = rustix::fs::mkdirat(&parent, name, Mode::RWXU);
                open_without_links(parent, name.as_ref(), flags).map_err(|error| {
                    made.err().filter(|errno| *errno != Errno::EXIST).map_or(error, Into::into)
                })
            },
        )
    }

    /// Where the path leads. The links in `/proc`, as behind `/dev/stdout`, are left to the kernel.
    fn judge(&self, path: &Path) -> io::Result<PathBuf> {
        let is_ordinary = |link: &Path| !link.starts_with("/proc");
        let Way { target, links, .. } =
            Way::trusting(&path::absolute(path)?, &mut HashSet::new(), is_ordinary);
        let links: Vec<&PathBuf> =
            links.iter().filter(|link| link.parent() != Some("/dev".as_ref())).collect();
        if links.is_empty() || target == Path::new("/dev/null") {
            return Ok(target);
        }
        let mut confine = self.rules.clone();
        if let Some(account) = self.occupant.user.as_deref().and_then(spawnkeep_keeper::Account::find) {
            confine.expand_home(&account.home);
        }
        let rules = Rules::resolve(&confine, self.occupant.cwd.as_deref()).map_err(io::Error::other)?;
        let written: Vec<PathBuf> = self.written.lock().iter().cloned().collect();
        let is_suspect = |link: &&PathBuf| {
            rules.may_write(link) || written.iter().any(|place| link.starts_with(Way::to(place).target))
        };
        match links.into_iter().filter(is_suspect).find(|link| !self.may_lead(&rules, link, &target)) {
            None => Ok(target),
            Some(link) => Err(io::Error::other(format!(
                "the link '{}' leads to a place that the command may not write, and a confined command could have made it",
                link.display()
            ))),
        }
    }

    /// Whether the command could write `target` itself.
    fn may_lead(&self, rules: &Rules, link: &Path, target: &Path) -> bool {
        let private =
            ["/tmp", "/dev/shm"].into_iter().find(|it| self.rules.private_tmp && target.starts_with(it));
        let is_put_back = |private: &str| {
            target.ancestors().take_while(|it| *it != Path::new(private)).any(|it| rules.named.contains(it))
        };
        // Root opens the file, and the command may be another user.
        let owner = |path: &Path| fs::symlink_metadata(path).ok().map(|found| found.uid());
        let is_theirs = self.occupant.user.is_none()
            || owner(link) == Some(0)
            || target.ancestors().find_map(owner) == owner(link);
        rules.may_write(target)
            && rules.verdict(target, target.is_dir()) == Verdict::Open
            && !rules.overlay.cover(target)
            && !rules.contents.contains_key(target)
            && !target.starts_with("/proc")
            && private.is_none_or(is_put_back)
            && is_theirs
    }
}
