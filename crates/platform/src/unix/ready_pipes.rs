//! Output pipes that are made while one command starts, so that the next one need not wait for them.

use std::io;
use std::os::fd::OwnedFd;

use rustix::process::{Uid, geteuid};
use spawnkeep_sys::fd;

use super::stream::{self, Kind};
use crate::Reader;

/// One for stdout, and one for stderr.
const KEPT: usize = 2;

/// A pipe for one of a command's outputs.
pub struct OutputPipe {
    pub reader: Box<dyn Reader>,
    /// A copy of the reading end.
    pub for_keeper: OwnedFd,
    pub for_command: OwnedFd,
    /// Only a pipe's owner can open it again as `/dev/stdout`, and the host may change its user.
    owner: Uid,
}

impl OutputPipe {
    fn new() -> io::Result<Self> {
        let (ours, for_command) = fd::pipe()?;
        let for_keeper = ours.try_clone()?;
        Ok(Self { reader: stream::reader(ours, Kind::Pipe)?, for_keeper, for_command, owner: geteuid() })
    }
}

#[derive(Default)]
pub struct ReadyPipes {
    pipes: Vec<OutputPipe>,
    /// How many have been taken since the last refill. A host that pipes nothing keeps none.
    taken: usize,
}

impl ReadyPipes {
    pub fn take(&mut self) -> io::Result<OutputPipe> {
        self.taken += 1;
        self.pipes.pop().filter(|pipe| pipe.owner == geteuid()).map_or_else(OutputPipe::new, Ok)
    }

    /// A failure is left for the command that needs the pipe to report.
    pub fn refill(&mut self) {
        let missing = std::mem::take(&mut self.taken).min(KEPT - self.pipes.len());
        self.pipes.extend((0..missing).map_while(|_| OutputPipe::new().ok()));
    }
}
