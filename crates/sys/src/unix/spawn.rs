//! From fork to exec.
//!
//! The keeper does not wait for its child to reach the exec, since that can stall for as long as a
//! file server does, and the command must still be able to time out. Instead the child holds a pipe
//! that closes at the exec, and writes the reason to it if it fails.

mod child;
mod step;

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::rc::Rc;

use nix::errno::Errno;
use nix::unistd::Pid;
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::keeper::Inbox;

use self::child::Child;
pub use self::step::{Identity, Step};
use crate::fd;
use crate::process::SingleThread;

/// Everything that the child needs, prepared so that it has nothing to allocate.
#[derive(Debug)]
pub struct Recipe {
    /// What to do before the exec, in order.
    pub steps: Vec<Step>,
    /// The files to try, in order, as `execvp` would.
    pub candidates: Vec<CString>,
    /// The arguments, from the zeroth.
    pub argv: Vec<CString>,
    /// `NAME=value` entries, each ended by NUL.
    pub env: Vec<u8>,
    /// Hands a file in no known format to `/bin/sh`.
    pub shell_fallback: bool,
    /// The command's descriptors are all below this number.
    pub descriptors: RawFd,
}

/// Work that may stall, such as looking up a user, and is therefore done in the child. It gives the
/// recipe to follow in place of the first one, with the same steps in the same places.
pub type Preparation<'a> = &'a dyn Fn() -> Option<Recipe>;

/// Where a child stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// The preparation gave no recipe.
    Preparation,
    /// At the step with this index.
    Step(u16),
    /// At the exec.
    Exec,
}

/// Why a child stopped.
#[derive(Debug)]
pub enum Reason {
    /// A call failed, and the keeper is to find the words.
    Errno(Errno),
    /// The child has its own words for it. Only one with memory of its own can.
    Told(Failure),
}

impl Stage {
    fn encode(self, errno: Errno) -> [u8; 8] {
        let index = match self {
            Self::Step(index) => index.into(),
            Self::Preparation => u32::MAX - 1,
            Self::Exec => u32::MAX,
        };
        (u64::from(index) << 32 | errno as u64).to_ne_bytes()
    }

    fn decode(bytes: [u8; 8]) -> (Self, Errno) {
        let word = u64::from_ne_bytes(bytes);
        let stage = match (word >> 32) as u32 {
            u32::MAX => Self::Exec,
            index => u16::try_from(index).map_or(Self::Preparation, Self::Step),
        };
        (stage, Errno::from_raw(word as i32))
    }
}

/// A child that is on its way to its program.
pub struct Spawning {
    pid: Pid,
    recipe: Rc<Recipe>,
    /// Readable once the child has failed, and at EOF once it has left the keeper's memory.
    verdict: OwnedFd,
    /// What has been read from it: nothing, or a stage and perhaps a failure.
    said: Vec<u8>,
    /// Memory that the child is using. It may be freed only after that EOF.
    shared: Option<child::SharedMemory>,
}

impl Spawning {
    /// Starts a child that follows `recipe`, or the one that `preparation` gives. The caller must reap it.
    pub fn new(
        process: SingleThread,
        recipe: Recipe,
        preparation: Option<Preparation<'_>>,
    ) -> io::Result<Self> {
        let (verdict, mut report) = fd::pipe()?;
        rustix::io::ioctl_fionbio(&verdict, true)?;
        if report.as_raw_fd() < recipe.descriptors {
            report = fd::duplicate_above(report, recipe.descriptors)?;
        }
        let recipe = Rc::new(recipe);
        let sharing = (preparation.is_none() && recipe.steps.iter().all(Step::can_share_memory))
            .then(|| child::start_in_shared_memory(process, Child::new(recipe.clone(), report.as_raw_fd())))
            .flatten();
        let (pid, shared) = match sharing {
            Some((pid, memory)) => (pid, Some(memory)),
            None => match process.fork()? {
                Some(pid) => (pid, None),
                None => child::run_in_own_memory(recipe, preparation, report.as_raw_fd()),
            },
        };
        Ok(Self { pid, recipe, verdict, said: Vec::new(), shared })
    }

    /// The child's id.
    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// What the child was given.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// `None` while the child is still on its way. `Ok` means that it did not fail: it has reached its
    /// program, or has been killed first.
    pub fn outcome(&mut self) -> Option<Result<(), (Stage, Reason)>> {
        loop {
            let mut bytes = [0; 512];
            match rustix::io::read(&self.verdict, &mut bytes) {
                Ok(0) => {
                    if let Some(memory) = self.shared.take() {
                        // SAFETY: the kernel closes the child's end of the pipe only after the child
                        // has stopped using this process's memory, both at an exec and at an exit.
                        unsafe { memory.free() }
                    }
                    return Some(self.failure().map_or(Ok(()), Err));
                }
                Ok(count) => self.said.extend(&bytes[..count]),
                Err(_) => return None,
            }
        }
    }

    fn failure(&self) -> Option<(Stage, Reason)> {
        let (head, words) = self.said.split_first_chunk()?;
        let ((stage, errno), mut inbox) = (Stage::decode(*head), Inbox::default());
        inbox.push(words);
        Some((stage, inbox.pop().ok().flatten().map_or(Reason::Errno(errno), Reason::Told)))
    }
}

/// Becomes readable when there may be an [`outcome`](Spawning::outcome).
impl AsFd for Spawning {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.verdict.as_fd()
    }
}
