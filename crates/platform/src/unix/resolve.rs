//! Finding an executable.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{self, Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use spawnkeep_keeper::candidates;
use spawnkeep_protocol::Failure;
use spawnkeep_sys::{Errno, errno_of, os_failure};

pub fn resolve(command: &str, path: Option<String>, inherit: bool) -> Result<String, Failure> {
    let inherited = || inherit.then(|| std::env::var_os("PATH")).flatten().map(OsString::into_vec);
    let found = search(command, path.map(String::into_bytes).or_else(inherited).as_deref());
    found.map(|file| file.to_string_lossy().into_owned()).map_err(|failure| failure.at(command))
}

fn search(command: &str, path: Option<&[u8]>) -> Result<PathBuf, Failure> {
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
        Failure::system("ENOENT", format!("'{command}' was not found on PATH"))
    })
}

fn check(file: &Path) -> nix::Result<()> {
    let is_file = file.metadata().map_err(|error| errno_of(&error))?.is_file();
    if is_file { access(file, AccessFlags::X_OK) } else { Err(Errno::EACCES) }
}
