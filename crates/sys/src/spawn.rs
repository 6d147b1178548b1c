//! From fork to exec.
//!
//! The child may share the keeper's memory until it execs, so it only reads a prepared [`Plan`]
//! and makes system calls. It neither allocates nor unwinds.

use std::convert::Infallible;
use std::ffi::{CStr, CString, c_char, c_int};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::libc;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::SigSet;
use nix::unistd::{self, Gid, Pid, Uid};

/// One thing that the child does before it execs.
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
    },
    /// Makes descriptor 0 the controlling terminal.
    TakeTerminal,
    /// Writes a value to a kernel file that must exist.
    WriteFile(CString, Vec<u8>),
    /// Sets the scheduling priority.
    Nice(i32),
    /// Sets a soft and hard limit.
    Limit(Resource, u64),
    /// Sets the supplementary groups.
    Groups(Vec<u32>),
    /// Drops the supplementary groups if that is allowed, as libuv does.
    TryClearGroups,
    /// Sets the group id.
    Gid(u32),
    /// Sets the user id, and drops ambient capabilities.
    Uid(u32),
    /// Enters the directory behind a descriptor.
    EnterDescriptor(RawFd),
    /// Enters a directory.
    Enter(CString),
    /// Sets the file mode mask.
    Umask(u32),
}

/// Everything that the child needs.
pub struct Plan<'a> {
    /// Done in order.
    pub steps: &'a [Step],
    /// The files to try, in order, as `execvp` would.
    pub candidates: &'a [CString],
    /// The arguments, from the zeroth.
    pub argv: &'a [CString],
    /// `NAME=value` entries.
    pub env: &'a [&'a CStr],
    /// Hands a file in no known format to `/bin/sh`.
    pub shell_fallback: bool,
    /// The command's descriptors are all below this number.
    pub descriptors: RawFd,
}

/// Where a launch stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Before there was a child.
    Fork,
    /// At the step with this index.
    Step(usize),
    /// At the exec.
    Exec,
}

/// Runs the plan in a new child, and returns once that has reached its program or been reaped.
/// Only for a process with one thread, and all signals blocked.
pub fn spawn(plan: &Plan<'_>) -> Result<Pid, (Stage, Errno)> {
    let before = |errno| (Stage::Fork, errno);
    let (verdict, mut report) = crate::fd::pipe().map_err(before)?;
    if report.as_raw_fd() < plan.descriptors {
        report = crate::fd::duplicate(report.as_raw_fd(), plan.descriptors).map_err(before)?;
    }
    let shell = [c"/bin/sh".as_ptr(), std::ptr::null()];
    let mut child = Child {
        plan,
        argv: pointers(plan.argv),
        env: pointers(plan.env),
        shell_argv: shell.into_iter().chain(pointers(plan.argv.get(1..).unwrap_or_default())).collect(),
        report,
    };
    let pid = child.start().map_err(before)?;
    drop(child);

    // A successful exec closes the pipe with nothing written.
    let mut bytes = [0; 8];
    if unistd::read(&verdict, &mut bytes) != Ok(bytes.len()) {
        return Ok(pid);
    }
    let _ = nix::sys::wait::waitpid(pid, None);
    let verdict = u64::from_ne_bytes(bytes);
    let (index, errno) = ((verdict >> 32) as usize, Errno::from_raw(verdict as i32));
    Err((if index < plan.steps.len() { Stage::Step(index) } else { Stage::Exec }, errno))
}

fn pointers(strings: &[impl AsRef<CStr>]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ref().as_ptr()).chain([std::ptr::null()]).collect()
}

struct Child<'a> {
    plan: &'a Plan<'a>,
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    /// `/bin/sh`, a place for the file, and the arguments.
    shell_argv: Vec<*const c_char>,
    report: OwnedFd,
}

impl Child<'_> {
    fn start(&mut self) -> nix::Result<Pid> {
        // The kernel ties dumpability and the OOM score to memory, so a child that changes them
        // needs its own. Every other child borrows the keeper's, which is faster.
        #[cfg(target_os = "linux")]
        if !self
            .plan
            .steps
            .iter()
            .any(|step| matches!(step, Step::Uid(_) | Step::Gid(_) | Step::WriteFile(..)))
        {
            extern "C" fn enter(child: *mut libc::c_void) -> c_int {
                // SAFETY: this is the `Child` below, whose owner sleeps until the exec or the exit.
                unsafe { &mut *child.cast::<Child<'_>>() }.run()
            }
            let mut stack = std::mem::MaybeUninit::<[u128; 2048]>::uninit();
            let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
            // SAFETY: CLONE_VFORK suspends this thread while the child uses `stack` and `self`.
            // The stack is aligned and grows down from its end, and no signal handler exists.
            let pid = unsafe {
                libc::clone(enter, stack.as_mut_ptr().add(1).cast(), flags, (&raw mut *self).cast())
            };
            return Errno::result(pid).map(Pid::from_raw);
        }
        crate::process::fork()?.map_or_else(|| self.run(), Ok)
    }

    fn run(&mut self) -> ! {
        let Err((index, errno)) = self.prepare_and_exec();
        let _ = unistd::write(&self.report, &((index as u64) << 32 | errno as u64).to_ne_bytes());
        // SAFETY: `_exit` runs none of the keeper's exit handlers.
        unsafe { libc::_exit(127) }
    }

    fn prepare_and_exec(&mut self) -> Result<Infallible, (usize, Errno)> {
        for (index, step) in self.plan.steps.iter().enumerate() {
            take(step).map_err(|errno| (index, errno))?;
        }
        let _ = SigSet::empty().thread_set_mask();
        Err((self.plan.steps.len(), self.exec()))
    }

    fn exec(&mut self) -> Errno {
        let (mut last, mut denied) = (Errno::ENOENT, false);
        for file in self.plan.candidates {
            // SAFETY: both arrays end in null, and their strings outlive the call.
            unsafe { libc::execve(file.as_ptr(), self.argv.as_ptr(), self.env.as_ptr()) };
            last = Errno::last();
            if last == Errno::ENOEXEC && self.plan.shell_fallback {
                self.shell_argv[1] = file.as_ptr();
                // SAFETY: as above.
                unsafe { libc::execve(self.shell_argv[0], self.shell_argv.as_ptr(), self.env.as_ptr()) };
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

fn take(step: &Step) -> nix::Result<()> {
    let check = |result: c_int| Errno::result(result).map(drop);
    // SAFETY: each call takes integers, or pointers into `step` with their true lengths. The
    // descriptors that are replaced belong to the child's own copy of the table.
    unsafe {
        match step {
            Step::NewSession => unistd::setsid().map(drop),
            Step::Redirect { from, to } => {
                check(libc::dup2(*from, *to))?;
                if *to <= 2 {
                    // Node leaves its own stdio non-blocking, which few programs expect.
                    let _ = crate::fd::set_nonblocking(std::os::fd::BorrowedFd::borrow_raw(*to), false);
                }
                Ok(())
            }
            Step::TakeTerminal => check(libc::ioctl(0, libc::TIOCSCTTY as _, 0)),
            Step::WriteFile(path, value) => {
                let file = Errno::result(libc::open(path.as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC))?;
                Errno::result(libc::write(file, value.as_ptr().cast(), value.len())).map(drop)
            }
            Step::Nice(nice) => check(libc::setpriority(libc::PRIO_PROCESS, 0, *nice)),
            Step::Limit(resource, value) => setrlimit(*resource, *value, *value),
            Step::Groups(groups) => check(libc::setgroups(groups.len() as _, groups.as_ptr())),
            Step::TryClearGroups => check(libc::setgroups(0, std::ptr::null())).or(Ok(())),
            Step::Gid(gid) => unistd::setgid(Gid::from_raw(*gid)),
            Step::Uid(uid) => {
                #[cfg(target_os = "linux")]
                libc::prctl(libc::PR_CAP_AMBIENT, libc::PR_CAP_AMBIENT_CLEAR_ALL, 0usize, 0usize, 0usize);
                unistd::setuid(Uid::from_raw(*uid))
            }
            Step::EnterDescriptor(fd) => check(libc::fchdir(*fd)),
            Step::Enter(path) => check(libc::chdir(path.as_ptr())),
            Step::Umask(mask) => {
                libc::umask(*mask as libc::mode_t);
                Ok(())
            }
        }
    }
}
