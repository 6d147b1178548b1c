//! What a command may see of processes through `/proc`.
//!
//! The kernel would ask whether the broker may look at a process, and the broker may look at more than the
//! command may: at its user's other processes, and at the keeper itself.

use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::Result;

/// What anyone may read of any process.
const PUBLIC: [&str; 15] = [
    "stat",
    "statm",
    "status",
    "cmdline",
    "comm",
    "cgroup",
    "cpuset",
    "limits",
    "loginuid",
    "sessionid",
    "oom_score",
    "oom_score_adj",
    "mounts",
    "mountinfo",
    "net",
];

/// A process that is further than this from its keeper counts as an outsider.
const MAX_GENERATIONS: usize = 1000;

/// Where in `/proc` a path is.
#[derive(Debug, PartialEq, Eq)]
pub enum Section {
    /// It is about the machine.
    Machine,
    /// It is about this process or thread.
    Process { id: u64, is_public: bool },
}

impl Section {
    /// It fails for a second mount of that file system, whose layout is unknown.
    pub fn of(path: &Path) -> Result<Self> {
        let rest = path.strip_prefix("/proc").map_err(|_| Errno::ACCESS)?;
        let names: Vec<&str> = rest.iter().map(|name| name.to_str().unwrap_or_default()).collect();
        let (id, inner) = match &names[..] {
            [id, "task", _, inner @ ..] | [id, inner @ ..]
                if id.starts_with(|it: char| it.is_ascii_digit()) =>
            {
                (id, inner)
            }
            _ => return Ok(Self::Machine),
        };
        let is_public = matches!(inner, [] | ["task"]) || PUBLIC.contains(&inner[0]);
        Ok(Self::Process { id: id.parse().map_err(|_| Errno::NOENT)?, is_public })
    }
}

/// Tells the processes of a confinement from all others.
#[derive(Clone, Copy)]
pub struct Insiders {
    /// The kernel then refuses the broker every outsider, and the other keepers, which are not dumpable.
    pub shares_domain: bool,
}

impl Insiders {
    pub fn include(self, id: u64) -> bool {
        if self.shares_domain {
            return rustix::fs::stat(format!("/proc/self/task/{id}")).err() == Some(Errno::NOENT);
        }
        let parent = |id: &u64| Fields::read(&format!("/proc/{id}/status")).ok()?.number("PPid", 10).ok();
        let mut ancestors = std::iter::successors(parent(&id), parent).take(MAX_GENERATIONS);
        ancestors.any(|ancestor| ancestor == u64::from(std::process::id()))
    }
}

/// A file of `/proc` with a name and a value on each line.
pub struct Fields(String);

impl Fields {
    pub fn read(path: &str) -> Result<Self> {
        read_small(path).map(Self)
    }

    /// A process chooses its own name, but the kernel escapes any line break in that.
    pub fn number(&self, name: &str, radix: u32) -> Result<u64> {
        let value = self.0.split('\n').find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.and_then(|value| u64::from_str_radix(value.trim(), radix).ok()).ok_or(Errno::IO)
    }
}

pub fn read_small(path: &str) -> Result<String> {
    let mut buffer = [0; 4096];
    let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
    let count = rustix::io::read(file, &mut buffer)?;
    Ok(String::from_utf8_lossy(&buffer[..count]).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_listed_files_of_a_process_are_public() {
        let public = |path: &str| match Section::of(path.as_ref()) {
            Ok(Section::Process { id: 7, is_public }) => Some(is_public),
            _ => None,
        };
        for path in ["/proc/7", "/proc/7/task", "/proc/7/task/8/stat", "/proc/7/net/tcp"] {
            assert_eq!(public(path), Some(true), "{path}");
        }
        for path in ["/proc/7/environ", "/proc/7/task/8/mem", "/proc/7/fd/0", "/proc/7/environ (deleted)"] {
            assert_eq!(public(path), Some(false), "{path}");
        }
        assert_eq!(Section::of("/proc/meminfo".as_ref()), Ok(Section::Machine));
        assert_eq!(Section::of("/mnt/proc/7/environ".as_ref()), Err(Errno::ACCESS));
    }
}
