//! Finds, describes and signals the members of a tree. Keepers and engines both use it.
//!
//! A walk is never proof of anything: it can miss a process that moves while it is read.

#[cfg(target_os = "linux")]
mod input_wait;
mod signal;
mod walk;

#[cfg(target_os = "linux")]
pub use input_wait::waits_for_input;
pub use signal::{Signaller, signal_name};
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::session::Containment;
use spawnkeep_sys::Errno;
pub use walk::{Tree, own_children};

/// Whether a process is blocked waiting for a terminal's input. This kernel won't say.
#[cfg(not(target_os = "linux"))]
pub fn waits_for_input(_pid: spawnkeep_sys::Pid, _terminal: u64) -> bool {
    false
}

/// The containment that this machine gives, unless `SPAWNKEEP_CONTAINMENT` asks for less.
pub fn containment() -> Result<Containment, Failure> {
    let unsupported = |why: &str| Failure::new(Failure::UNSUPPORTED, format!("cannot keep processes: {why}"));
    spawnkeep_sys::table::check().map_err(unsupported)?;
    match std::env::var("SPAWNKEEP_CONTAINMENT").unwrap_or_default().as_str() {
        "" | "subreaper" if cfg!(target_os = "linux") => Ok(Containment::Subreaper),
        "" | "process-group" => Ok(Containment::ProcessGroup),
        other => Err(unsupported(&format!("SPAWNKEEP_CONTAINMENT={other} is not available here"))),
    }
}

/// A failure with the errno as its code, and `what` before the errno's description.
pub fn os_failure(errno: Errno, what: impl std::fmt::Display) -> Failure {
    Failure::new(format!("{errno:?}"), format!("{what}: {} ({errno:?})", errno.desc().to_lowercase()))
}

/// The files that `command` may mean, in the order of `path`.
pub fn candidates(command: &str, path: Option<&[u8]>) -> Vec<Vec<u8>> {
    if command.contains('/') {
        return vec![command.into()];
    }
    let directories = path.unwrap_or(b"/usr/local/bin:/usr/bin:/bin").split(|&byte| byte == b':');
    directories
        .map(|dir| [if dir.is_empty() { b"." } else { dir }, b"/", command.as_bytes()].concat())
        .collect()
}
