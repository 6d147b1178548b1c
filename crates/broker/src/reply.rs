//! What comes of a call.

use std::os::fd::OwnedFd;

use rustix::io::Errno;

use crate::Result;
use crate::caller::Caller;

/// Tries once more to finish a call. It gives `None` if the call must go on waiting.
pub type Attempt = Box<dyn FnMut(&Caller) -> Result<Option<Reply>>>;

pub enum Reply {
    /// The call returns 0.
    Done,
    /// The kernel makes the call itself. It reads the arguments again, so this is only for a call that grants nothing.
    LeaveToKernel,
    /// The call returns a new descriptor for this file.
    Descriptor {
        file: OwnedFd,
        closes_on_exec: bool,
        /// Whether the broker's copy must be closed before the caller goes on, which takes a little longer. A
        /// program cannot be run while anyone has it open for writing, for example.
        is_exclusive: bool,
    },
    /// The call blocks. The broker has one thread, so it keeps trying between other calls.
    Later {
        attempt: Attempt,
        /// The error with which a signal ends the wait, if one may.
        interruption: Option<Errno>,
    },
}
