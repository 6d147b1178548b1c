//! The keeper's copies of a tree's outputs, which it empties once the engine has gone.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::termios::{QueueSelector, tcflush};
use spawnkeep_sys::Errno;

/// The reading ends, each with the number that the command writes to.
pub struct Outputs(pub Vec<(u8, OwnedFd)>);

impl Outputs {
    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.0.iter().map(|(_, output)| output.as_fd())
    }

    /// Throws away what has been written to those of the sources that are `ready`, and returns the
    /// numbers of those that have ended.
    pub fn discard(&self, ready: &[bool]) -> Vec<u8> {
        let is_open =
            |output| matches!(nix::unistd::read(output, &mut [0; 16 << 10]), Ok(1..) | Err(Errno::EAGAIN));
        let ended = self.0.iter().zip(ready).filter(|&((_, output), &ready)| ready && !is_open(output));
        ended.map(|(&(number, _), _)| number).collect()
    }

    /// Throws away what waits in a terminal, and undoes a Ctrl-S.
    pub fn flush_terminal(&self) {
        for output in self.sources() {
            let _ = tcflush(output, QueueSelector::OFlush);
        }
    }

    pub fn close(&mut self, fd: u8) {
        self.0.retain(|&(number, _)| number != fd);
    }
}
