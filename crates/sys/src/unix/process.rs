//! This process and its children.

use std::io;
use std::marker::PhantomData;
use std::os::fd::RawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::{ForkResult, Pid};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Shows that this process has one thread and no signal handlers, which makes it safe to fork.
#[derive(Debug, Clone, Copy)]
pub struct SingleThread(PhantomData<*const ()>);

impl SingleThread {
    /// Gives the process a known state: every signal is blocked and has its default action, and
    /// every descriptor above 2 is closed.
    ///
    /// # Safety
    ///
    /// No value may own a descriptor above 2 yet. The process must have one thread, and must never
    /// install a signal handler, or fork once it has started another.
    pub unsafe fn take_over_process() -> io::Result<Self> {
        crate::signal::block_all()?;
        let listing = ["/proc/self/fd", "/dev/fd"].into_iter().find_map(|path| std::fs::read_dir(path).ok());
        let names = listing.into_iter().flatten().flatten().map(|entry| entry.file_name());
        let open: Vec<RawFd> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
        for fd in open.into_iter().filter(|&fd| fd > 2) {
            // SAFETY: the caller promises that nothing owns these. The listing's own descriptor is
            // among them, but it is closed by now, so that call fails with EBADF.
            unsafe { libc::close(fd) };
        }
        Ok(Self(PhantomData))
    }

    /// The process that adopts this one's orphaned descendants. No call names it, so this makes an
    /// orphan, which reports its new parent and exits.
    pub fn find_adopter(self) -> io::Result<Pid> {
        let ((mut answer, mut report), (mut parent_has_gone, lifeline)) = (io::pipe()?, io::pipe()?);
        let Some(child) = self.fork()? else {
            drop(lifeline);
            if let Ok(None) = self.fork() {
                let _ = io::Read::read(&mut parent_has_gone, &mut [0]);
                let _ = io::Write::write(&mut report, &nix::unistd::getppid().as_raw().to_ne_bytes());
            }
            // SAFETY: `_exit` runs none of the keeper's exit handlers.
            unsafe { libc::_exit(0) }
        };
        drop(report);
        // Once the child has been reaped, its own child has certainly been given to another parent.
        nix::sys::wait::waitpid(child, None)?;
        drop(lifeline);
        let mut bytes = [0; 4];
        io::Read::read_exact(&mut answer, &mut bytes)?;
        Ok(Pid::from_raw(i32::from_ne_bytes(bytes)))
    }

    /// Forks, and returns the child's id in the parent.
    pub fn fork(self) -> io::Result<Option<Pid>> {
        // SAFETY: there is no other thread, so the child cannot inherit a lock that is held.
        Ok(match unsafe { nix::unistd::fork() }? {
            ForkResult::Parent { child } => Some(child),
            ForkResult::Child => None,
        })
    }
}

/// Makes orphaned descendants children of this process.
pub fn become_subreaper() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    return Ok(nix::sys::prctl::set_child_subreaper(true)?);
    #[cfg(not(target_os = "linux"))]
    Err(Errno::ENOSYS.into())
}

/// Whether [`become_subreaper`] would work, here and in a child. Some sandboxes refuse it.
pub fn may_become_subreaper() -> bool {
    // Setting the value that it already has tests the call, and changes nothing in the host.
    #[cfg(target_os = "linux")]
    return nix::sys::prctl::get_child_subreaper().and_then(nix::sys::prctl::set_child_subreaper).is_ok();
    #[cfg(not(target_os = "linux"))]
    false
}

/// Sets the name that `ps` and `top` show. Only Linux can do this.
pub fn set_name(name: &std::ffi::CStr) {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_name(name);
    #[cfg(not(target_os = "linux"))]
    let _ = name;
}

/// Lets this process open as many descriptors as its hard limit allows. If that is refused, the old limit stays.
pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// A reading of the monotonic clock. Unlike an `Instant`, it can be sent to another process.
pub fn monotonic_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::Monotonic).try_into().unwrap_or_default()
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

/// The outcome of [`reap`].
pub enum Reaped {
    /// This child has exited or stopped.
    Child(Change),
    /// No child has anything to report.
    Nothing,
    /// The kernel says that this process has no children at all.
    NoChildren,
}

/// Whether a child has exited. It is left to be reaped, so the table still describes it.
pub fn has_exited(child: Pid) -> bool {
    use rustix::process::{WaitId, WaitIdOptions, waitid};
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    rustix::process::Pid::from_raw(child.as_raw())
        .is_none_or(|child| !matches!(waitid(WaitId::Pid(child), options), Ok(None)))
}

/// Reaps any one child, or with `stops` reports a stopped one, without waiting.
pub fn reap(stops: bool) -> Reaped {
    let mut status = 0;
    // SAFETY: `rusage` holds only integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    let flags = libc::WNOHANG | if stops { libc::WUNTRACED } else { 0 };
    // Without this, a child cloned with another exit signal would not count against ECHILD.
    #[cfg(target_os = "linux")]
    let flags = flags | libc::__WALL;
    let ms = |time: libc::timeval| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3;
    // SAFETY: both pointers are to locals of the right types.
    match Errno::result(unsafe { libc::wait4(-1, &raw mut status, flags, &raw mut usage) }) {
        Ok(pid @ 1..) => Reaped::Child(Change {
            pid: Pid::from_raw(pid),
            status: ExitStatus::from_raw(status),
            user_ms: ms(usage.ru_utime),
            system_ms: ms(usage.ru_stime),
            max_rss_bytes: usage.ru_maxrss as f64 * if cfg!(target_os = "linux") { 1024.0 } else { 1.0 },
        }),
        Err(Errno::ECHILD) => Reaped::NoChildren,
        _ => Reaped::Nothing,
    }
}

/// Has `handler` called when this process exits normally, while its other threads still run.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler is a safe function, and the addon that holds it is never unloaded.
    unsafe { libc::atexit(handler) };
}
