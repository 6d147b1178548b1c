//! Finding the helper's executable. A bundler may have left its file behind.

use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use spawnkeep_protocol::{ErrorCode, Failure};
use spawnkeep_sys::windows::private;

use crate::Executable;

/// Fails if the user has named an executable that is not there.
pub fn check(executable: &Executable) -> Result<(), Failure> {
    let Executable::At(path) = executable else { return Ok(()) };
    fs::metadata(path).map(drop).map_err(|error| {
        Failure::new(
            ErrorCode::Unsupported,
            format!("cannot run spawnkeep-keeper ({}: {error})", path.display()),
        )
    })
}

/// The path to start it by.
pub fn locate(executable: &Executable) -> io::Result<PathBuf> {
    match executable {
        Executable::Current => env::current_exe(),
        Executable::At(path) => Ok(path.clone()),
        Executable::Embedded { beside, .. } if beside.is_file() => Ok(beside.clone()),
        Executable::Embedded { bytes, cache, .. } => {
            match cache.as_ref().map(|cache| copy_into(cache, bytes)) {
                Some(Ok(path)) => Ok(path),
                _ => {
                    // The temporary directory may be shared, so no directory that is already there will do.
                    let mut builder = tempfile::Builder::new();
                    let made = builder
                        .prefix("spawnkeep-keeper-")
                        .disable_cleanup(true)
                        .make(private::create_directory)?;
                    copy_into(made.path(), bytes)
                }
            }
        }
    }
}

/// A copy for a helper that may outlive its host. Windows cannot delete a program that is running, so one
/// that ran from `node_modules` would make the next `npm ci` fail.
pub fn outside_package(executable: &Executable) -> Option<PathBuf> {
    let Executable::Embedded { bytes, cache: Some(cache), .. } = executable else { return None };
    copy_into(cache, bytes).ok()
}

/// A copy under its hash, in a directory of this user's own.
fn copy_into(directory: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    let path = directory.join(format!("spawnkeep-keeper-{:016x}.exe", hasher.finish()));
    let is_whole = || fs::read(&path).is_ok_and(|contents| contents == bytes);
    if !is_whole() {
        fs::create_dir_all(directory)?;
        let mut copy = tempfile::Builder::new().make_in(directory, private::create_file)?;
        copy.write_all(bytes)?;
        // Another host may have got there first, and a file that is running cannot be replaced.
        copy.into_temp_path()
            .persist(&path)
            .or_else(|failed| if is_whole() { Ok(()) } else { Err(failed.error) })?;
    }
    Ok(path)
}
