//! Receiving and sending signals.

use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;

use crate::{Entry, table};

/// Blocks every signal, and gives each its default action for children to inherit.
pub fn block_all() -> nix::Result<()> {
    SigSet::all().thread_block()?;
    for signal in 1..=64 {
        // SAFETY: SIG_DFL installs no code. Numbers that cannot be changed give EINVAL.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    // glibc's `posix_spawn` leaves its two private signals ignored, and its `signal` refuses them.
    #[cfg(target_os = "linux")]
    for signal in [32, 33] {
        let default = [0u64; 4];
        // SAFETY: all zeros is the kernel's `sigaction` for SIG_DFL, and no old action is asked for.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, default.as_ptr(), 0usize, 8usize) };
    }
    Ok(())
}

/// Makes this thread's failed writes return errors, whatever the process does with their signals.
pub fn block_write_errors() {
    let _ = (Signal::SIGPIPE | Signal::SIGXFSZ).thread_block();
}

/// A descriptor that becomes readable at SIGCHLD. It serves only the process that made it.
pub struct ChildEvents {
    #[cfg(target_os = "linux")]
    source: nix::sys::signalfd::SignalFd,
    #[cfg(target_os = "macos")]
    source: nix::sys::event::Kqueue,
}

#[cfg(target_os = "linux")]
impl ChildEvents {
    /// Starts to listen. SIGCHLD must be blocked.
    pub fn new() -> nix::Result<Self> {
        use nix::sys::signalfd::{SfdFlags, SignalFd};
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        Ok(Self { source: SignalFd::with_flags(&Signal::SIGCHLD.into(), flags)? })
    }

    /// Forgets the events so far. Do it before reaping, or one may be missed.
    pub fn clear(&self) {
        let _ = self.source.read_signal();
    }
}

#[cfg(target_os = "macos")]
impl ChildEvents {
    const NOW: Option<libc::timespec> = Some(libc::timespec { tv_sec: 0, tv_nsec: 0 });

    fn event() -> nix::sys::event::KEvent {
        use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent};
        KEvent::new(
            Signal::SIGCHLD as usize,
            EventFilter::EVFILT_SIGNAL,
            EvFlags::EV_ADD,
            FilterFlag::empty(),
            0,
            0,
        )
    }

    /// Starts to listen.
    pub fn new() -> nix::Result<Self> {
        let source = nix::sys::event::Kqueue::new()?;
        source.kevent(&[Self::event()], &mut [], Self::NOW)?;
        Ok(Self { source })
    }

    /// Forgets the events so far. Do it before reaping, or one may be missed.
    pub fn clear(&self) {
        let _ = self.source.kevent(&[], &mut [Self::event()], Self::NOW);
    }
}

impl AsFd for ChildEvents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.source.as_fd()
    }
}

/// Signals a child that the caller has not reaped, whose id therefore cannot have been reused.
pub fn to_child(pid: Pid, signal: Signal) -> nix::Result<()> {
    nix::sys::signal::kill(refuse_special(pid)?, signal)
}

/// Signals a process group.
pub fn to_group(group: Pid, signal: Signal) -> nix::Result<()> {
    nix::sys::signal::killpg(refuse_special(group)?, signal)
}

/// Signals the very process that `entry` describes, and never a later owner of its id.
pub fn to_entry(entry: &Entry, signal: Signal) -> nix::Result<()> {
    let pid = refuse_special(entry.pid)?;
    #[cfg(target_os = "linux")]
    let pinned = pidfd::open(pid);
    // Checked after pinning: the other order leaves time for the id to change hands.
    if table::entry(pid).is_none_or(|now| now.born != entry.born) {
        return Err(Errno::ESRCH);
    }
    #[cfg(target_os = "linux")]
    if let Ok(pinned) = pinned {
        return pidfd::send(&pinned, signal);
    }
    nix::sys::signal::kill(pid, signal)
}

/// To `kill`, 0 and below mean many processes, and 1 is init.
fn refuse_special(pid: Pid) -> nix::Result<Pid> {
    if pid.as_raw() > 1 { Ok(pid) } else { Err(Errno::EINVAL) }
}

#[cfg(target_os = "linux")]
mod pidfd {
    use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

    use super::{Errno, Pid, Signal, libc};

    pub fn open(pid: Pid) -> nix::Result<OwnedFd> {
        // SAFETY: pidfd_open takes two integers.
        let fd = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), 0) })?;
        // SAFETY: the kernel has just made this descriptor, and nothing else knows of it.
        Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
    }

    pub fn send(pidfd: &OwnedFd, signal: Signal) -> nix::Result<()> {
        let (fd, signal) = (pidfd.as_raw_fd(), signal as libc::c_int);
        // SAFETY: a null `siginfo` is allowed, and the rest are integers.
        Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_send_signal, fd, signal, 0usize, 0) }).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn special_ids_are_refused() {
        for id in [-1, 0, 1] {
            assert_eq!(refuse_special(Pid::from_raw(id)), Err(Errno::EINVAL));
        }
    }

    #[test]
    fn a_later_owner_of_an_id_is_spared() {
        let mut child = Command::new("sleep").arg("20").spawn().unwrap();
        let entry = table::entry(Pid::from_raw(child.id() as i32)).unwrap();
        let earlier = Entry { born: entry.born - 1, ..entry };
        assert_eq!(to_entry(&earlier, Signal::SIGKILL), Err(Errno::ESRCH));
        assert_eq!(to_entry(&entry, Signal::SIGTERM), Ok(()));
        let status = child.wait().unwrap();
        assert_eq!(std::os::unix::process::ExitStatusExt::signal(&status), Some(libc::SIGTERM));
    }
}
