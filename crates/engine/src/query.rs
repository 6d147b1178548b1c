//! Questions about this machine.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{self, Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::session::{Answer, Containment, Query};
use spawnkeep_sys::{Errno, errno_of};
use spawnkeep_tree::{candidates, os_failure};

pub fn answer(query: Query, containment: Containment) -> Answer {
    match query {
        Query::Capabilities => Answer::Capabilities { containment },
        Query::Resolve { command, path, inherit } => {
            let inherited = || inherit.then(|| std::env::var_os("PATH")).flatten().map(OsString::into_vec);
            match resolve(&command, path.map(String::into_bytes).or_else(inherited).as_deref()) {
                Ok(file) => Answer::Resolved { path: file.to_string_lossy().into_owned() },
                Err(failure) => Answer::Refused { failure: failure.at(command) },
            }
        }
    }
}

fn resolve(command: &str, path: Option<&[u8]>) -> Result<PathBuf, Failure> {
    let mut errno = Errno::ENOENT;
    for file in candidates(command, path).into_iter().map(|file| PathBuf::from(OsString::from_vec(file))) {
        match check(&file) {
            Ok(()) => return Ok(path::absolute(&file).unwrap_or(file)),
            Err(cause) => errno = cause,
        }
    }
    Err(if command.contains('/') {
        os_failure(errno, format_args!("'{command}' is not an executable file"))
    } else {
        Failure::new("ENOENT", format!("'{command}' was not found on PATH"))
    })
}

fn check(file: &Path) -> nix::Result<()> {
    let is_file = file.metadata().map_err(|error| errno_of(&error))?.is_file();
    if is_file { access(file, AccessFlags::X_OK) } else { Err(Errno::EACCES) }
}
