//! Confining a process, and all that it starts.
//!
//! A command takes two steps. It installs a seccomp filter, and [joins](Confinement::join) the
//! namespaces that a warden has made for it, if its rules need any. Later, as its own user, it
//! [restricts](Confinement::restrict) itself with Landlock, and gives up its privileges. Where namespaces
//! are refused, it then also hands its calls to a broker.

#[cfg(target_os = "linux")]
pub mod brokered;
#[cfg(target_os = "linux")]
mod calls;
#[cfg(target_os = "linux")]
mod door;
#[cfg(target_os = "linux")]
mod files;
#[cfg(target_os = "linux")]
pub mod listener;
#[cfg(target_os = "linux")]
pub mod namespaces;
mod needs;
#[cfg(target_os = "linux")]
mod privileges;

use std::cell::OnceCell;
use std::os::fd::{OwnedFd, RawFd};

use spawnkeep_protocol::warden::Admission;
#[cfg(target_os = "linux")]
use spawnkeep_protocol::warden::Places;
use spawnkeep_protocol::{Confine, Failure};

#[cfg(target_os = "linux")]
pub use self::brokered::isolate as isolate_brokered;
#[cfg(target_os = "linux")]
pub use self::files::isolate;
pub use self::needs::{Kernel, Needs, unsupported};

/// A confinement, with what it must know about its command.
#[derive(Debug)]
pub struct Confinement {
    /// What was asked for.
    pub rules: Confine,
    /// The command's own descriptors. It may open the files behind them again.
    pub descriptors: Vec<RawFd>,
    /// Whether it has a terminal of the host's, as its controlling one or behind a descriptor.
    pub shares_terminal: bool,
    /// The socket on which its warden admits it, if it has one.
    pub door: Option<RawFd>,
    /// The socket on which it gives its keeper what a broker needs. It has one if it has a door.
    pub handover: Option<RawFd>,
    /// Whether its working directory is, or starts from, the one that it has inherited.
    pub keeps_directory: bool,
    /// The warden's answer, and the files that came with it for a broker. It starts empty.
    pub admitted: OnceCell<(Admission, Vec<OwnedFd>)>,
}

#[cfg(target_os = "linux")]
impl Confinement {
    /// Waits for the warden, and moves the calling process into its namespaces.
    pub(crate) fn join(&self) -> Result<(), Failure> {
        // The filter needs nothing of the warden's, so it is installed while that is still at work.
        calls::restrict(self)?;
        if let Some(door) = self.door {
            let _ = self.admitted.set(door::enter(door, self.keeps_directory)?);
        }
        Ok(())
    }

    /// Confines the calling process for good. Relative paths start from its working directory.
    pub(crate) fn restrict(&self) -> Result<(), Failure> {
        let kernel = Kernel::probe();
        let needs_warden = kernel.needs(&self.rules)?.any();
        let as_bytes = |paths: &Vec<String>| paths.iter().map(|path| path.as_bytes().to_vec()).collect();
        let places = match self.admitted.get() {
            Some((admission, _)) => admission.places.clone(),
            None if needs_warden => return Err(cannot_confine(nix::errno::Errno::EINVAL)),
            None => Some(Places {
                read: self.rules.read.as_ref().map(as_bytes),
                write: self.rules.write.as_ref().map(as_bytes),
                ..Places::default()
            }),
        };
        // A domain of its own would hide its descriptors from the confinement's other commands, and
        // `lsof` could not find their servers. Only Landlock keeps it from opening a file that it was
        // given for another purpose, though.
        let stays_in_domain = self.rules.arranged.shares_domain && !files::is_given_a_file(self);
        let broker = self.admitted.get().and_then(|(it, files)| Some((it.brokerage.as_ref()?, files)));
        if let Some(bounds) = broker.and_then(|(brokerage, _)| brokerage.bounds.as_ref()) {
            brokered::restrict(bounds, kernel, self.rules.own_signals)?;
        } else if let Some(places) = places.filter(|_| !stays_in_domain) {
            files::restrict(self, &places, kernel, self.rules.own_sockets && broker.is_none())?;
        }
        privileges::hide_until_exec().map_err(cannot_confine)?;
        privileges::restrict(broker.is_some()).map_err(cannot_confine)?;
        broker.map_or(Ok(()), |(brokerage, files)| brokered::hand_over(self, brokerage, files))
    }
}

#[cfg(not(target_os = "linux"))]
impl Confinement {
    pub(crate) fn join(&self) -> Result<(), Failure> {
        self.restrict()
    }

    pub(crate) fn restrict(&self) -> Result<(), Failure> {
        Kernel::probe().needs(&self.rules).map(drop)
    }
}

/// Only Linux can do this.
#[cfg(not(target_os = "linux"))]
pub fn isolate(_sockets: bool, _signals: bool) -> Result<(), Failure> {
    Err(unsupported("signals", "only Linux can confine a command"))
}

/// Only Linux has a broker.
#[cfg(not(target_os = "linux"))]
pub fn isolate_brokered(_: &spawnkeep_protocol::warden::Bounds, signals: bool) -> Result<(), Failure> {
    isolate(false, signals)
}

/// The failure for a path in one of the lists of `confine` that cannot be opened.
pub fn unreachable_path(error: std::io::Error, list: &str, path: impl std::fmt::Display) -> Failure {
    let verb = if error.kind() == std::io::ErrorKind::NotFound { "find" } else { "reach" };
    crate::os_failure(error, format_args!("confine.{list}: cannot {verb} '{path}'")).at(path.to_string())
}

#[cfg(target_os = "linux")]
fn cannot_confine(error: impl Into<std::io::Error>) -> Failure {
    crate::os_failure(error, "confine: cannot confine the command")
}

/// A failure with the errno at the bottom of a library's error.
#[cfg(target_os = "linux")]
fn cause(error: impl std::error::Error + 'static) -> Failure {
    let mut chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let errno = chain.find_map(|error| error.downcast_ref()).map(crate::errno_of);
    cannot_confine(errno.unwrap_or(nix::errno::Errno::ENOSYS))
}
