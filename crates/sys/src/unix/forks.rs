//! Being told when another process forks or executes a program. Only macOS offers this to any user.

#[cfg(target_os = "macos")]
pub use kqueue::ForkEvents;
#[cfg(not(target_os = "macos"))]
pub use silent::ForkEvents;

#[cfg(target_os = "macos")]
mod kqueue {
    use std::os::fd::{AsFd, BorrowedFd};

    use nix::libc::timespec;
    use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};
    use nix::unistd::Pid;

    const NOW: Option<timespec> = Some(timespec { tv_sec: 0, tv_nsec: 0 });

    /// Watches processes until they exit.
    pub struct ForkEvents(Option<Kqueue>);

    impl Default for ForkEvents {
        fn default() -> Self {
            Self(Kqueue::new().ok())
        }
    }

    impl ForkEvents {
        /// Adds a process, unless it has exited or this user may not watch it.
        pub fn watch(&self, pid: Pid) {
            let _ = self.0.as_ref().map(|queue| queue.kevent(&[event(pid)], &mut [], NOW));
        }

        /// Becomes readable at an event.
        pub fn source(&self) -> Option<BorrowedFd<'_>> {
            self.0.as_ref().map(AsFd::as_fd)
        }

        /// Forgets the events so far, and says whether there were any.
        pub fn take(&self) -> bool {
            let mut events = [event(Pid::from_raw(0)); 64];
            self.0
                .as_ref()
                .is_some_and(|queue| queue.kevent(&[], &mut events, NOW).is_ok_and(|count| count > 0))
        }
    }

    fn event(pid: Pid) -> KEvent {
        let (flags, notes) =
            (EvFlags::EV_ADD | EvFlags::EV_CLEAR, FilterFlag::NOTE_FORK | FilterFlag::NOTE_EXEC);
        KEvent::new(pid.as_raw() as usize, EventFilter::EVFILT_PROC, flags, notes, 0, 0)
    }
}

#[cfg(not(target_os = "macos"))]
mod silent {
    use std::os::fd::BorrowedFd;

    use nix::unistd::Pid;

    /// Never has an event.
    #[derive(Default)]
    pub struct ForkEvents(());

    impl ForkEvents {
        /// Does nothing.
        pub fn watch(&self, _pid: Pid) {}

        /// There is nothing to wait on.
        pub fn source(&self) -> Option<BorrowedFd<'_>> {
            None
        }

        /// Always false.
        pub fn take(&self) -> bool {
            false
        }
    }
}
