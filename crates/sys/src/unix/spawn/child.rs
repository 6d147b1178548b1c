//! The code that runs in a new child, up to its exec.
//!
//! Most children share the keeper's memory until then, because copying it would add a fifth to the
//! time of a short command. Both processes run at once. So such a child only reads its [`Child`]:
//! it never allocates or unwinds, and it avoids the C library, whose `errno` is shared too.

use std::convert::Infallible;
use std::ffi::{CStr, c_char};
use std::os::fd::{BorrowedFd, RawFd};
use std::rc::Rc;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::SigSet;

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub use self::portable::*;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use self::sharing::*;
use super::{Preparation, Reason, Recipe, Stage};

/// A recipe, with the arrays that `execve` takes.
pub struct Child {
    recipe: Rc<Recipe>,
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    /// `/bin/sh`, a place for the file, and the arguments.
    shell_argv: Vec<*const c_char>,
    /// Where to write the reason for a failure.
    report: RawFd,
}

impl Child {
    pub fn new(recipe: Rc<Recipe>, report: RawFd) -> Self {
        fn pointers<'a>(strings: impl Iterator<Item = &'a CStr>) -> Vec<*const c_char> {
            strings.map(CStr::as_ptr).chain([std::ptr::null()]).collect()
        }
        let arguments = || recipe.argv.iter().map(AsRef::as_ref);
        let entries = recipe.env.split_inclusive(|&byte| byte == 0);
        Self {
            argv: pointers(arguments()),
            env: pointers(entries.filter_map(|entry| CStr::from_bytes_with_nul(entry).ok())),
            shell_argv: pointers([c"/bin/sh", c""].into_iter().chain(arguments().skip(1))),
            recipe,
            report,
        }
    }

    fn run(&mut self) -> ! {
        let Err((stage, reason)) = self.prepare_and_exec();
        fail(self.report, stage, &reason)
    }

    fn prepare_and_exec(&mut self) -> Result<Infallible, (Stage, Reason)> {
        for (index, step) in (0..=u16::MAX).zip(&self.recipe.steps) {
            step.take().map_err(|reason| (Stage::Step(index), reason))?;
        }
        Err((Stage::Exec, Reason::Errno(self.exec())))
    }

    fn exec(&mut self) -> Errno {
        let (mut last, mut denied) = (Errno::ENOENT, false);
        for file in &self.recipe.candidates {
            // SAFETY: both arrays end in null, and their strings outlive the call.
            last = unsafe { execve(file.as_ptr(), self.argv.as_ptr(), self.env.as_ptr()) };
            if last == Errno::ENOEXEC && self.recipe.shell_fallback {
                self.shell_argv[1] = file.as_ptr();
                // SAFETY: as above.
                unsafe { execve(self.shell_argv[0], self.shell_argv.as_ptr(), self.env.as_ptr()) };
            }
            match last {
                Errno::EACCES => denied = true,
                Errno::ENOENT | Errno::ENOTDIR => {}
                _ => return last,
            }
        }
        if denied { Errno::EACCES } else { last }
    }
}

/// The whole life of a child that was made by `fork`.
pub fn run_in_own_memory(recipe: Rc<Recipe>, preparation: Option<Preparation<'_>>, report: RawFd) -> ! {
    unblock_signals();
    match preparation.map_or(Some(recipe), |prepare| prepare().map(Rc::new)) {
        Some(recipe) => Child::new(recipe, report).run(),
        None => fail(report, Stage::Preparation, &Reason::Errno(Errno::ENOENT)),
    }
}

/// This comes first, so that a TERM ends a child that stalls at any later step.
fn unblock_signals() {
    // `pthread_sigmask` returns its error, and so leaves `errno` alone.
    let _ = SigSet::empty().thread_set_mask();
}

fn fail(report: RawFd, stage: Stage, reason: &Reason) -> ! {
    // SAFETY: no step closes or replaces this descriptor, as it is above all of the command's.
    let report = unsafe { BorrowedFd::borrow_raw(report) };
    let _ = match reason {
        Reason::Errno(errno) => rustix::io::write(report, &stage.encode(*errno)),
        Reason::Told(failure) => {
            let mut bytes = stage.encode(Errno::EINVAL).to_vec();
            spawnkeep_protocol::keeper::encode(failure, &mut bytes);
            rustix::io::write(report, &bytes)
        }
    };
    // SAFETY: `_exit` runs none of the keeper's exit handlers.
    unsafe { libc::_exit(127) }
}

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod sharing {
    use std::arch::asm;
    use std::ffi::{c_char, c_int, c_void};
    use std::mem::MaybeUninit;

    use nix::errno::Errno;
    use nix::libc;
    use nix::unistd::Pid;

    use super::{Child, unblock_signals};
    use crate::process::SingleThread;

    type Stack = MaybeUninit<[u128; 2048]>;

    /// Memory that a running child uses. Dropping this leaks it, which is always safe.
    pub struct SharedMemory(*mut Child, *mut Stack);

    impl SharedMemory {
        /// Frees the memory.
        ///
        /// # Safety
        ///
        /// The child must have executed its program or exited.
        pub unsafe fn free(self) {
            // SAFETY: both came from `Box::into_raw`, and the caller promises that they are unused.
            drop(unsafe { (Box::from_raw(self.0), Box::from_raw(self.1)) });
        }
    }

    /// Runs `child` in a new process that shares this one's memory. Gives `None` if the kernel
    /// refuses, as emulators do, and then a fork may still work.
    pub fn start_in_shared_memory(_: SingleThread, child: Child) -> Option<(Pid, SharedMemory)> {
        extern "C" fn enter(child: *mut c_void) -> c_int {
            unblock_signals();
            // SAFETY: this is the `Child` in the memory below, which the keeper does not touch meanwhile.
            unsafe { &mut *child.cast::<Child>() }.run()
        }
        let memory = SharedMemory(Box::into_raw(Box::new(child)), Box::into_raw(Box::new_uninit()));
        // SAFETY: the stack is aligned and grows down from its end. It and the child stay allocated
        // until that memory is freed. `SingleThread` shows that no signal handler can run on it.
        let pid = unsafe {
            libc::clone(enter, memory.1.add(1).cast(), libc::CLONE_VM | libc::SIGCHLD, memory.0.cast())
        };
        if pid > 0 {
            return Some((Pid::from_raw(pid), memory));
        }
        // SAFETY: there is no child.
        unsafe { memory.free() };
        None
    }

    /// The bare system call, since the C library's would write `errno`, and rustix has none.
    ///
    /// # Safety
    ///
    /// `file` must be a C string, and the other two arrays of C strings that end in null.
    pub(super) unsafe fn execve(
        file: *const c_char,
        argv: *const *const c_char,
        env: *const *const c_char,
    ) -> Errno {
        let result: libc::c_long;
        // SAFETY: these are the registers of Linux's calling convention, and the kernel only reads
        // the memory that the caller vouches for.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("syscall", inlateout("rax") libc::SYS_execve => result, in("rdi") file, in("rsi") argv,
                in("rdx") env, lateout("rcx") _, lateout("r11") _, options(nostack));
            #[cfg(target_arch = "aarch64")]
            asm!("svc 0", in("x8") libc::SYS_execve, inlateout("x0") file => result, in("x1") argv,
                in("x2") env, options(nostack));
        }
        Errno::from_raw(-result as i32)
    }
}

/// Elsewhere every child is forked, and may use the C library.
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod portable {
    use super::{Child, Errno, c_char, libc};

    pub enum SharedMemory {}

    impl SharedMemory {
        pub unsafe fn free(self) {}
    }

    pub fn start_in_shared_memory(
        _: crate::process::SingleThread,
        _: Child,
    ) -> Option<(crate::Pid, SharedMemory)> {
        None
    }

    pub(super) unsafe fn execve(
        file: *const c_char,
        argv: *const *const c_char,
        env: *const *const c_char,
    ) -> Errno {
        // SAFETY: the caller passes a C string, and two arrays of C strings that end in null.
        unsafe { libc::execve(file, argv, env) };
        Errno::last()
    }
}
