//! What a child process inherits from the thread that starts it.
//!
//! A command is a child of a keeper, which may have been forked long ago. To give the command what
//! a child of the host would have now, the host compares these settings before each launch.

use std::io;

use nix::libc;
use rustix::process::{self, Gid, Resource};

/// Settings that a keeper cannot be handed later. Keepers made under other settings are stale.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    ids: [u32; 4],
    groups: Vec<Gid>,
    nice: i32,
    limits: Vec<(Option<u64>, Option<u64>)>,
    /// Whatever else this system has, in a form that is only compared.
    others: Vec<u8>,
}

impl Settings {
    /// Whether both have the same user and groups.
    pub fn has_identity_of(&self, other: &Self) -> bool {
        self.ids == other.ids && self.groups == other.groups
    }

    /// This one's scheduling priority, if the other has another.
    pub fn nice_unlike(&self, other: &Self) -> Option<i32> {
        (self.nice != other.nice).then_some(self.nice)
    }
}

const RESOURCES: &[Resource] = &[
    Resource::Cpu,
    Resource::Fsize,
    Resource::Data,
    Resource::Stack,
    Resource::Core,
    Resource::Nproc,
    Resource::Nofile,
    Resource::Memlock,
    Resource::As,
    #[cfg(target_os = "linux")]
    Resource::Rss,
    #[cfg(target_os = "linux")]
    Resource::Locks,
    #[cfg(target_os = "linux")]
    Resource::Sigpending,
    #[cfg(target_os = "linux")]
    Resource::Msgqueue,
    #[cfg(target_os = "linux")]
    Resource::Nice,
    #[cfg(target_os = "linux")]
    Resource::Rtprio,
    #[cfg(target_os = "linux")]
    Resource::Rttime,
];

/// Reads the settings of the thread that made it.
pub struct Probe {
    /// Reading an open file again costs a fraction of opening it, and this is done for every command.
    #[cfg(target_os = "linux")]
    files: Vec<std::fs::File>,
}

impl Probe {
    /// The settings as they are now, and the file mode mask if the system shows it.
    pub fn read(&self) -> io::Result<(Settings, Option<u32>)> {
        let (others, umask) = self.read_others()?;
        let limits = RESOURCES.iter().map(|&resource| process::getrlimit(resource));
        let settings = Settings {
            ids: [
                process::getuid().as_raw(),
                process::geteuid().as_raw(),
                process::getgid().as_raw(),
                process::getegid().as_raw(),
            ],
            groups: process::getgroups()?,
            nice: process::getpriority_process(None)?,
            limits: limits.map(|limit| (limit.current, limit.maximum)).collect(),
            others,
        };
        Ok((settings, umask))
    }
}

#[cfg(target_os = "linux")]
impl Probe {
    /// The lines of `status` that hold capabilities, system call filters and affinities.
    const STATUS_LINES: [&[u8]; 5] =
        [b"Cap", b"NoNewPrivs", b"Seccomp", b"Cpus_allowed_list", b"Mems_allowed_list"];

    /// Opens what it needs. A file that this kernel lacks describes nothing that could change.
    pub fn new() -> io::Result<Self> {
        let paths = ["/proc/thread-self/status", "/proc/thread-self/cgroup", "/proc/self/oom_score_adj"];
        let files = paths.into_iter().map(std::fs::File::open).filter(|file| {
            !file.as_ref().is_err_and(|error| {
                matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied)
            })
        });
        Ok(Self { files: files.collect::<io::Result<_>>()? })
    }

    fn read_others(&self) -> io::Result<(Vec<u8>, Option<u32>)> {
        let (mut others, mut umask) = (Vec::with_capacity(512), None);
        let mut buffer = [std::mem::MaybeUninit::uninit(); 16 << 10];
        for file in &self.files {
            let (text, _) = rustix::io::pread(file, &mut buffer, 0)?;
            if !text.starts_with(b"Name:") {
                others.extend_from_slice(text);
                continue;
            }
            for line in text.split(|&byte| byte == b'\n') {
                if let Some(mask) = line.strip_prefix(b"Umask:\t") {
                    umask = str::from_utf8(mask).ok().and_then(|mask| u32::from_str_radix(mask, 8).ok());
                } else if Self::STATUS_LINES.iter().any(|start| line.starts_with(start)) {
                    others.extend_from_slice(line);
                }
            }
        }
        const IOPRIO_WHO_PROCESS: libc::c_int = 1;
        // SAFETY: both calls take integers only.
        let scheduling = unsafe {
            [
                libc::syscall(libc::SYS_sched_getscheduler, 0),
                libc::syscall(libc::SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0),
            ]
        };
        others.extend(scheduling.iter().flat_map(|value| value.to_ne_bytes()));
        Ok((others, umask))
    }
}

#[cfg(not(target_os = "linux"))]
impl Probe {
    /// Opens what it needs.
    pub fn new() -> io::Result<Self> {
        Ok(Self {})
    }

    fn read_others(&self) -> io::Result<(Vec<u8>, Option<u32>)> {
        // SAFETY: the call takes integers only.
        let background = unsafe { libc::getpriority(libc::PRIO_DARWIN_PROCESS, 0) };
        Ok((background.to_ne_bytes().into(), None))
    }
}

/// The file mode mask, where [`Probe::read`] does not give it.
///
/// The system call reads the mask only by setting it, and another thread may create a file
/// meanwhile. So this creates a file itself, and sees which permissions that is denied.
pub fn umask() -> u32 {
    use std::os::unix::fs::PermissionsExt;
    let file = tempfile::Builder::new()
        .prefix("spawnkeep-")
        .permissions(PermissionsExt::from_mode(0o777))
        .tempfile();
    file.and_then(|file| file.as_file().metadata()).map_or_else(
        // With nowhere to write, the mask is at least made stricter and not looser for that moment.
        |_| {
            let mask = process::umask(rustix::fs::Mode::from_bits_truncate(0o077));
            process::umask(mask);
            mask.bits() as _
        },
        |made| !made.permissions().mode() & 0o777,
    )
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn both_ways_of_reading_the_mask_agree() {
        assert_eq!(Probe::new().unwrap().read().unwrap().1, Some(umask()));
    }
}
