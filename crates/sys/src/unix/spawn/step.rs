//! The things that a child does before it executes its program.

use std::ffi::{CStr, CString};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::rc::Rc;

use nix::errno::Errno;
use nix::unistd;
use rustix::fs::{CWD, Mode, OFlags};
use rustix::process::{self, Resource, Rlimit, Uid};

use super::Reason;
use crate::confine::Confinement;

/// One thing that the child does before it executes its program.
#[derive(Debug)]
pub enum Step {
    /// Starts a session.
    NewSession,
    /// Makes `to` a blocking, inheritable copy of `from`. No later step may read a `to` above 2.
    Redirect {
        /// The descriptor to copy.
        from: RawFd,
        /// Its number in the command.
        to: RawFd,
        /// A user to give it to, so that the command can open it again as `/dev/stdout`.
        owner: Option<u32>,
    },
    /// Makes descriptor 0 the controlling terminal.
    TakeTerminal,
    /// Joins the cgroup v2 with this directory. Any other directory gives `EINVAL`.
    JoinCgroup(CString),
    /// Sets the bias of the out-of-memory killer to this number, written in decimal.
    OomScore(String),
    /// Sets the scheduling priority.
    Nice(i32),
    /// Sets a soft and hard limit.
    Limit(Resource, u64),
    /// Changes the user.
    Become(Identity),
    /// Enters the directory behind a descriptor.
    EnterDescriptor(RawFd),
    /// Enters a directory.
    Enter(CString),
    /// Sets the file mode mask.
    Umask(u32),
    /// Joins the namespaces of a confinement. That can take privileges.
    Join(Rc<Confinement>),
    /// Confines the child, and all that it starts.
    Confine(Rc<Confinement>),
}

/// Who a command runs as. What is `None` stays as it is.
#[derive(Debug, Default)]
pub struct Identity {
    /// The user id. Setting it also drops ambient capabilities.
    pub uid: Option<u32>,
    /// The group id.
    pub gid: Option<u32>,
    /// The supplementary groups. An empty list is applied only if that is allowed, as libuv does.
    pub groups: Option<Vec<u32>>,
}

impl Step {
    /// The kernel ties dumpability, the OOM score and memory accounting to a process's memory, so a
    /// child that changes them needs memory of its own. So does one that allocates, as confining does.
    /// Only such steps may use the C library.
    pub(super) fn can_share_memory(&self) -> bool {
        // No wildcard, so that a new step does not compile until someone has decided.
        match self {
            Self::Become(_) | Self::OomScore(_) | Self::JoinCgroup(_) | Self::Join(_) | Self::Confine(_) => {
                false
            }
            Self::NewSession
            | Self::Redirect { .. }
            | Self::TakeTerminal
            | Self::Nice(_)
            | Self::Limit(..)
            | Self::EnterDescriptor(_)
            | Self::Enter(_)
            | Self::Umask(_) => true,
        }
    }

    pub(super) fn take(&self) -> Result<(), Reason> {
        // SAFETY: the child has its own copy of the keeper's descriptors and never closes one. A
        // number that is not open gives EBADF.
        let borrow = |fd: RawFd| unsafe { BorrowedFd::borrow_raw(fd) };
        let result = match self {
            Self::Become(identity) => return identity.assume().map_err(Reason::Errno),
            Self::Join(confinement) => return confinement.join().map_err(Reason::Told),
            Self::Confine(confinement) => return confinement.restrict().map_err(Reason::Told),
            Self::NewSession => process::setsid().map(drop),
            Self::Redirect { from, to, owner } => redirect(borrow(*from), *to, *owner),
            Self::TakeTerminal => process::ioctl_tiocsctty(borrow(0)),
            Self::JoinCgroup(directory) => join_cgroup(directory),
            Self::OomScore(score) => write_file(CWD, c"/proc/self/oom_score_adj", score.as_bytes()),
            Self::Nice(nice) => process::setpriority_process(None, *nice),
            Self::Limit(resource, value) => {
                process::setrlimit(*resource, Rlimit { current: Some(*value), maximum: Some(*value) })
            }
            Self::EnterDescriptor(fd) => process::fchdir(borrow(*fd)),
            Self::Enter(path) => process::chdir(path.as_c_str()),
            Self::Umask(mask) => {
                process::umask(Mode::from_bits_truncate(*mask as _));
                Ok(())
            }
        };
        result.map_err(|errno| Reason::Errno(Errno::from_raw(errno.raw_os_error())))
    }
}

fn redirect(from: BorrowedFd<'_>, to: RawFd, owner: Option<u32>) -> rustix::io::Result<()> {
    // SAFETY: `dup2` only needs the number, and the value is never dropped.
    let mut target = ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(to) });
    rustix::io::dup2(from, &mut target)?;
    if to <= 2 {
        // Node leaves its own stdio non-blocking, which few programs expect.
        let _ = rustix::io::ioctl_fionbio(from, false);
    }
    if let Some(owner) = owner {
        // Without the right to do this, the change of user fails too, and with a better message.
        let _ = rustix::fs::fchown(from, Some(Uid::from_raw(owner)), None);
    }
    Ok(())
}

fn write_file(directory: impl AsFd, path: &CStr, value: &[u8]) -> rustix::io::Result<()> {
    let file = rustix::fs::openat(directory, path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::io::write(file, value).map(drop)
}

fn join_cgroup(directory: &CStr) -> rustix::io::Result<()> {
    const CGROUP2_SUPER_MAGIC: u64 = 0x6367_7270;
    // Any directory with a file named `cgroup.procs` would take the write, and confine nothing.
    if rustix::fs::statfs(directory)?.f_type as u64 != CGROUP2_SUPER_MAGIC {
        return Err(rustix::io::Errno::INVAL);
    }
    write_file(rustix::fs::open(directory, OFlags::CLOEXEC, Mode::empty())?, c"cgroup.procs", b"0")
}

#[cfg(target_os = "linux")]
fn set_groups(groups: &[u32], _uid: Option<u32>) -> Result<(), Errno> {
    unistd::setgroups(&groups.iter().map(|&id| id.into()).collect::<Vec<_>>())
}

/// macOS stores 16 groups at most. Given the user's id as well, the kernel asks the directory
/// service about any others, which plain `setgroups` would turn off.
#[cfg(target_os = "macos")]
fn set_groups(groups: &[u32], uid: Option<u32>) -> Result<(), Errno> {
    const SYS_INITGROUPS: nix::libc::c_int = 243;
    let count = groups.len().min(16) as nix::libc::c_int;
    // SAFETY: the pointer is to at least `count` group ids.
    let result = unsafe {
        match uid.filter(|_| count > 0) {
            Some(uid) => nix::libc::syscall(SYS_INITGROUPS, count, groups.as_ptr(), uid),
            None => nix::libc::setgroups(count, groups.as_ptr()),
        }
    };
    Errno::result(result).map(drop)
}

impl Identity {
    fn assume(&self) -> Result<(), Errno> {
        if let Some(groups) = &self.groups {
            set_groups(groups, self.uid)
                .or_else(|errno| if groups.is_empty() { Ok(()) } else { Err(errno) })?;
        }
        if let Some(gid) = self.gid {
            unistd::setgid(gid.into())?;
        }
        if let Some(uid) = self.uid {
            #[cfg(target_os = "linux")]
            let _ = rustix::thread::clear_ambient_capability_set();
            unistd::setuid(uid.into())?;
        }
        Ok(())
    }
}
