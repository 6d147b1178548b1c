//! Receiving and sending signals.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;

use crate::table::Entry;

/// Blocks every signal, and gives each its default action for children to inherit.
pub(crate) fn block_all() -> nix::Result<()> {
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

/// A signal that has been sent to this process.
#[derive(Debug, Clone, Copy)]
pub struct Received {
    /// Which signal.
    pub signal: Signal,
    /// The process that sent it, where the system says so.
    pub sender: Option<Pid>,
}

/// A descriptor that becomes readable when one of some blocked signals is sent. It serves only the
/// process that made it.
pub struct SignalEvents {
    #[cfg(target_os = "linux")]
    source: nix::sys::signalfd::SignalFd,
    #[cfg(target_os = "macos")]
    source: nix::sys::event::Kqueue,
}

#[cfg(target_os = "linux")]
impl SignalEvents {
    /// Starts to listen.
    pub fn new(signals: impl IntoIterator<Item = Signal>) -> nix::Result<Self> {
        use nix::sys::signalfd::{SfdFlags, SignalFd};
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        Ok(Self { source: SignalFd::with_flags(&signals.into_iter().collect(), flags)? })
    }

    /// The signals since the last call. Call it before reaping, or a SIGCHLD may be missed.
    pub fn take(&self) -> Vec<Received> {
        let received = |info: libc::signalfd_siginfo| {
            let sender = (info.ssi_pid > 0).then(|| Pid::from_raw(info.ssi_pid as i32));
            Some(Received { signal: Signal::try_from(info.ssi_signo as i32).ok()?, sender })
        };
        // Bounded, because a command can send signals as fast as they are read.
        std::iter::from_fn(|| self.source.read_signal().ok()?).take(16).filter_map(received).collect()
    }
}

#[cfg(target_os = "macos")]
impl SignalEvents {
    const NOW: Option<libc::timespec> = Some(libc::timespec { tv_sec: 0, tv_nsec: 0 });

    fn event(signal: Signal) -> nix::sys::event::KEvent {
        use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent};
        KEvent::new(signal as usize, EventFilter::EVFILT_SIGNAL, EvFlags::EV_ADD, FilterFlag::empty(), 0, 0)
    }

    /// Starts to listen.
    pub fn new(signals: impl IntoIterator<Item = Signal>) -> nix::Result<Self> {
        let source = nix::sys::event::Kqueue::new()?;
        source.kevent(&signals.into_iter().map(Self::event).collect::<Vec<_>>(), &mut [], Self::NOW)?;
        Ok(Self { source })
    }

    /// The signals since the last call. Call it before reaping, or a SIGCHLD may be missed.
    pub fn take(&self) -> Vec<Received> {
        let mut events = [Self::event(Signal::SIGCHLD); 16];
        let count = self.source.kevent(&[], &mut events, Self::NOW).unwrap_or(0);
        let signals = events[..count].iter().filter_map(|event| Signal::try_from(event.ident() as i32).ok());
        signals.map(|signal| Received { signal, sender: None }).collect()
    }
}

impl SignalEvents {
    /// Lets go of it in a forked child. A kqueue is not inherited, so its number is not the child's to close.
    pub fn leave_to_parent(self) {
        if cfg!(target_os = "macos") {
            std::mem::forget(self);
        }
    }
}

impl AsFd for SignalEvents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.source.as_fd()
    }
}

/// Has this process ignore `signal`, or gives the signal its default action again.
pub fn set_ignored(signal: Signal, ignored: bool) {
    // SAFETY: neither action installs any code.
    unsafe { libc::signal(signal as libc::c_int, if ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

/// A signal's name. Real-time signals have none of their own, and are called `SIG34` and so on.
pub fn name(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("SIG{number}"), |signal| signal.as_str().to_owned())
}

/// Signals a child that the caller has not reaped, whose id therefore cannot have been reused.
pub fn to_child(pid: Pid, signal: Signal) -> io::Result<()> {
    Ok(nix::sys::signal::kill(refuse_special(pid)?, signal)?)
}

/// Signals a process group. The caller must have just seen a process of its own in that group,
/// because the id of an empty group can be reused.
pub fn to_group(group: Pid, signal: Signal) -> io::Result<()> {
    Ok(nix::sys::signal::killpg(refuse_special(group)?, signal)?)
}

/// Signals the very process that `entry` describes, and never a later owner of its id.
pub fn to_entry(entry: &Entry, signal: Signal) -> io::Result<()> {
    let pid = refuse_special(entry.pid)?;
    // A pidfd keeps pointing at one process. It is opened before the check, since in the other
    // order the id could change hands between the two.
    #[cfg(target_os = "linux")]
    let pinned = rustix::process::Pid::from_raw(pid.as_raw())
        .and_then(|pid| rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()).ok());
    entry.refresh()?.ok_or(Errno::ESRCH)?;
    #[cfg(target_os = "linux")]
    if let Some((pinned, signal)) = pinned.zip(rustix::process::Signal::from_named_raw(signal as i32)) {
        return Ok(rustix::process::pidfd_send_signal(pinned, signal)?);
    }
    Ok(nix::sys::signal::kill(pid, signal)?)
}

/// To `kill`, 0 and below mean many processes, and 1 is init.
fn refuse_special(pid: Pid) -> nix::Result<Pid> {
    if pid.as_raw() > 1 { Ok(pid) } else { Err(Errno::EINVAL) }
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
        let entry = crate::table::entry(Pid::from_raw(child.id() as i32)).unwrap().unwrap();
        let earlier = Entry { born: entry.born - 1, ..entry };
        assert_eq!(crate::errno_of(&to_entry(&earlier, Signal::SIGKILL).unwrap_err()), Errno::ESRCH);
        to_entry(&entry, Signal::SIGTERM).unwrap();
        let status = child.wait().unwrap();
        assert_eq!(std::os::unix::process::ExitStatusExt::signal(&status), Some(libc::SIGTERM));
    }
}
