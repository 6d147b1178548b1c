//! Confining a process, and all that it starts, to some files and away from the network.

#[cfg(target_os = "linux")]
mod calls;
#[cfg(target_os = "linux")]
mod files;
#[cfg(target_os = "linux")]
mod privileges;

use std::os::fd::RawFd;

use nix::errno::Errno;
use spawnkeep_protocol::Confine;

/// A confinement, with what it must know about its command.
#[derive(Debug)]
pub struct Confinement {
    /// What was asked for.
    pub rules: Confine,
    /// The command's own descriptors. It may open the files behind them again.
    pub descriptors: Vec<RawFd>,
    /// Whether it has a terminal of the host's, as its controlling one or behind a descriptor.
    pub shares_terminal: bool,
}

/// Says why this machine cannot confine a command, if it cannot.
pub fn check() -> Result<(), &'static str> {
    #[cfg(target_os = "linux")]
    return files::check().and_then(|()| calls::check());
    #[cfg(not(target_os = "linux"))]
    Err("only Linux can confine a command")
}

impl Confinement {
    /// Confines the calling process for good. Relative paths start from its working directory.
    pub(crate) fn enter(&self) -> Result<(), Errno> {
        #[cfg(target_os = "linux")]
        return files::restrict(self)
            .and_then(|()| calls::restrict(self))
            .and_then(|()| privileges::restrict().map_err(|errno| Errno::from_raw(errno.raw_os_error())));
        #[cfg(not(target_os = "linux"))]
        Err(Errno::ENOSYS)
    }
}

/// The errno at the bottom of a library's error.
#[cfg(target_os = "linux")]
fn cause(error: impl std::error::Error + 'static) -> Errno {
    let mut chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    chain.find_map(|error| error.downcast_ref()).map_or(Errno::ENOSYS, crate::errno_of)
}
