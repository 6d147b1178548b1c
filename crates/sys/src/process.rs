//! This process and its children.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::{ForkResult, Pid};

/// Forks, and returns the child's id in the parent. Only for a process with one thread.
pub fn fork() -> nix::Result<Option<Pid>> {
    // SAFETY: the nursery, the only caller, never starts a thread, so no lock is held in the child.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

/// Makes orphaned descendants children of this process.
pub fn become_subreaper() -> nix::Result<()> {
    #[cfg(target_os = "linux")]
    return nix::sys::prctl::set_child_subreaper(true);
    #[cfg(not(target_os = "linux"))]
    Err(Errno::ENOSYS)
}

/// This process's environment, with a NUL after each entry. As with `getenv`, no other thread may
/// be changing it.
pub fn environment() -> Vec<u8> {
    let mut entries = Vec::with_capacity(4096);
    // SAFETY: `environ` is null, or an array of C strings that ends in null.
    unsafe {
        #[cfg(target_os = "linux")]
        let mut next = {
            unsafe extern "C" {
                static environ: *const *mut libc::c_char;
            }
            environ
        };
        #[cfg(target_os = "macos")]
        let mut next = *libc::_NSGetEnviron();
        while !next.is_null() && !(*next).is_null() {
            entries.extend_from_slice(std::ffi::CStr::from_ptr(*next).to_bytes_with_nul());
            next = next.add(1);
        }
    }
    entries
}

/// Sets the name that `ps` and `top` show.
pub fn set_name(name: &std::ffi::CStr) {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_name(name);
    #[cfg(not(target_os = "linux"))]
    let _ = name;
}

/// A child that has exited or stopped.
pub struct Change {
    /// Which child.
    pub pid: Pid,
    /// What became of it.
    pub status: ExitStatus,
    /// User CPU time, with that of the children it waited for.
    pub user_ms: f64,
    /// System CPU time, likewise.
    pub system_ms: f64,
    /// The largest resident set among them.
    pub max_rss_bytes: f64,
}

/// Reaps any one child, or with `stops` reports a stopped one, without waiting.
/// `ECHILD` means that there are no children at all.
pub fn reap(stops: bool) -> nix::Result<Option<Change>> {
    let mut status = 0;
    // SAFETY: `rusage` holds only integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    let flags = libc::WNOHANG | if stops { libc::WUNTRACED } else { 0 };
    // Without this, a child cloned with another exit signal would not count against ECHILD.
    #[cfg(target_os = "linux")]
    let flags = flags | libc::__WALL;
    // SAFETY: both pointers are to locals of the right types.
    let pid = Errno::result(unsafe { libc::wait4(-1, &raw mut status, flags, &raw mut usage) })?;
    let ms = |time: libc::timeval| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3;
    Ok((pid > 0).then(|| Change {
        pid: Pid::from_raw(pid),
        status: ExitStatus::from_raw(status),
        user_ms: ms(usage.ru_utime),
        system_ms: ms(usage.ru_stime),
        max_rss_bytes: usage.ru_maxrss as f64 * if cfg!(target_os = "linux") { 1024.0 } else { 1.0 },
    }))
}

/// What a child inherits and cannot be handed later. When it changes, older keepers are stale.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Credentials {
    ids: [u32; 4],
    nice: i32,
    /// The supplementary groups.
    pub groups: Vec<u32>,
}

impl Credentials {
    /// Those of the calling thread.
    pub fn current() -> Self {
        // SAFETY: these calls take integers, and `getgroups` writes no more than the length given.
        unsafe {
            let mut groups = vec![0; libc::getgroups(0, std::ptr::null_mut()).max(0) as usize];
            let count = libc::getgroups(groups.len() as libc::c_int, groups.as_mut_ptr());
            groups.truncate(count.max(0) as usize);
            let ids = [libc::getuid(), libc::geteuid(), libc::getgid(), libc::getegid()];
            Self { ids, nice: libc::getpriority(libc::PRIO_PROCESS, 0), groups }
        }
    }

    /// Whether the real and effective ids are all these.
    pub fn are(&self, uid: u32, gid: u32) -> bool {
        self.ids == [uid, uid, gid, gid]
    }
}

/// The file mode mask.
pub fn umask() -> u32 {
    // The system call can only swap the mask, and another thread may create a file meanwhile.
    #[cfg(target_os = "linux")]
    if let Some(mask) = crate::table::own_umask() {
        return mask;
    }
    let mask = nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o077));
    nix::sys::stat::umask(mask);
    mask.bits() as _
}
