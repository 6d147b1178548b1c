//! What named trees need of Unix: a folder, a lock and a socket.

use std::fs::{self, File, Metadata, TryLockError};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;
use spawnkeep_named::Member;
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::engine::OutputFile;
use spawnkeep_protocol::keeper::{self as wire, NamedFiles};
use spawnkeep_protocol::tree::Process;
use spawnkeep_sys::{os_failure, socket};

use super::stream::{self, Kind};
pub use super::tree::listeners;
use crate::named::Claim;
use crate::{LaunchError, Reader};

/// It depends on no variable, so that every process of the user finds it. Unlike `/tmp` and `/run`, it
/// outlasts a restart, and unlike a home folder it belongs to one machine.
pub fn usual_folder() -> PathBuf {
    let parent = if Path::new("/var/tmp").is_dir() { "/var/tmp" } else { "/tmp" };
    format!("{parent}/spawnkeep-named-{}", geteuid()).into()
}

/// Why a folder cannot be trusted, if it cannot.
pub fn fault_of(folder: &Metadata) -> Option<&'static str> {
    if folder.uid() != geteuid().as_raw() {
        return Some("belongs to another user");
    }
    (folder.mode() & 0o077 != 0).then_some("is open to other users")
}

/// Opens or makes a file, and locks it. It gives nothing if another process has the lock.
pub fn open_locked(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    if is_refused(file.try_lock())? {
        return Ok(None);
    }
    // Whoever had the lock before may have renamed or removed the file.
    let locked = file.metadata()?;
    Ok(fs::metadata(path)
        .is_ok_and(|there| (there.dev(), there.ino()) == (locked.dev(), locked.ino()))
        .then_some(file))
}

/// A shared lock is enough to find out, and readers then never take each other for a keeper.
pub fn is_held(file: &File, _path: &Path) -> io::Result<bool> {
    Ok(is_refused(file.try_lock_shared())? || file.unlock().map(|()| false)?)
}

fn is_refused(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Publishes the record, and gives what the keeper needs: the paths, the record and the listening socket.
pub fn publish(
    claim: Claim,
    argv: &[String],
    files: &[(u8, OutputFile)],
) -> Result<(NamedFiles, [OwnedFd; 2]), LaunchError> {
    let [record, socket] = [claim.record(), &claim.socket()].map(|path| path.display().to_string());
    // The record comes first, so that there is never a socket which no record names.
    let file = claim.publish(argv, files)?;
    let listener = UnixListener::bind(&socket).and_then(|it| it.set_nonblocking(true).map(|()| it));
    let listener = listener
        .map_err(|error| os_failure(error, format_args!("cannot listen at '{socket}'")).at(&socket))?;
    Ok((NamedFiles { record, socket }, [file.into(), listener.into()]))
}

/// The way to a keeper.
pub struct Sender(OwnedFd);

impl Sender {
    /// A keeper that has stopped reading is given up on, which the reading side then reports.
    pub fn send(&self, bytes: &[u8]) {
        if socket::send(&self.0, bytes, &[]).ok() != Some(bytes.len()) {
            let _ = rustix::net::shutdown(&self.0, rustix::net::Shutdown::Both);
        }
    }
}

pub fn connect(path: &Path) -> io::Result<(Box<dyn Reader>, Sender)> {
    let socket = socket::connect_now(path)?;
    Ok((stream::reader(socket.try_clone()?, Kind::Socket)?, Sender(socket)))
}

pub async fn describe(members: Vec<Member>) -> Result<Vec<Process>, Failure> {
    let members = members.into_iter().map(|Member { pid, parent }| wire::Member { pid, parent, group: 0 });
    Ok(super::describe::describe(members.collect()).await)
}
