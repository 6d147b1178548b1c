//! A command's way into the namespaces that a warden has made.

use std::os::fd::{BorrowedFd, OwnedFd, RawFd};

use nix::errno::Errno;
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::keeper::Inbox;
use spawnkeep_protocol::warden::Admission;

use super::{cannot_confine, namespaces};
use crate::{os_failure, socket};

/// Joins the namespaces, and returns the answer with the files that are for a broker.
pub fn enter(door: RawFd, keeps_directory: bool) -> Result<(Admission, Vec<OwnedFd>), Failure> {
    // SAFETY: the child never closes a descriptor of the keeper's, and none of its own has this number.
    let (admission, fds) = await_admission(unsafe { BorrowedFd::borrow_raw(door) })?;
    if fds.len() != if admission.brokerage.is_some() { 2 } else { admission.namespaces } {
        return Err(cannot_confine(Errno::EMFILE));
    } else if admission.brokerage.is_some() {
        return Ok((admission, fds));
    }
    // Joining a mount namespace leaves a process in `/`. It must come back by the path, since a
    // descriptor would lead into the old view of the files.
    let directory = (admission.has_mounts && keeps_directory).then(std::env::current_dir).transpose();
    let directory = directory.map_err(|error| os_failure(error, "cwd: cannot name the host's directory"))?;
    fds.iter().try_for_each(namespaces::join).map_err(cannot_confine)?;
    if let Some(directory) = directory {
        let path = directory.display();
        std::env::set_current_dir(&directory).map_err(|error| {
            os_failure(error, format_args!("cwd: cannot enter the directory '{path}' inside the confinement"))
                .at(path.to_string())
        })?;
    }
    Ok((admission, Vec::new()))
}

fn await_admission(door: BorrowedFd<'_>) -> Result<(Admission, Vec<OwnedFd>), Failure> {
    let (mut inbox, mut fds, mut buffer) = (Inbox::default(), Vec::new(), [0; 4096]);
    loop {
        if let Some(answer) = inbox.pop::<Result<Admission, Failure>>().map_err(cannot_confine)? {
            return Ok((answer?, fds));
        }
        match socket::receive(door, &mut buffer, &mut fds) {
            Ok(0) => return Err(os_failure(Errno::EPIPE, "confine: the confinement's warden has gone")),
            Ok(count) => inbox.push(&buffer[..count]),
            Err(error) => return Err(cannot_confine(error)),
        }
    }
}
