//! Finding an executable that runs. Packages lose execute bits, bundlers leave files behind, and
//! any one directory may be read-only or `noexec`.

use std::fs::{self, DirBuilder, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use spawnkeep_protocol::{ErrorCode, Failure};
use spawnkeep_sys::{Errno, errno_of, os_failure};

use crate::Executable;

/// With these options the standard library uses `posix_spawn`, which copies none of the host's memory.
pub fn helper_command(path: &Path) -> Command {
    let mut command = Command::new(path);
    command.arg0("spawnkeep-keeper").env_clear().stdout(Stdio::null()).stderr(Stdio::null());
    command
}

impl Executable {
    pub(super) fn spawn(&self, spawn: impl Fn(&Path) -> io::Result<Child>) -> Result<Child, Failure> {
        let mut causes = Vec::new();
        let mut shortage = None;
        let mut note = |place: &dyn std::fmt::Display, attempt: io::Result<Child>| {
            let error = attempt.as_ref().err();
            causes.extend(error.map(|error| format!("{place}: {error}")));
            shortage = shortage.or(error.map(errno_of).filter(|errno| {
                matches!(errno, Errno::EAGAIN | Errno::EMFILE | Errno::ENFILE | Errno::ENOMEM)
            }));
            attempt.ok()
        };
        let child = match self {
            // Not by its own path, which a racing upload or a cleaner of caches may have unlinked.
            Self::Current => note(&"this program", spawn(Path::new("/proc/self/exe"))),
            Self::At(path) => note(&path.display(), spawn(path)),
            Self::Embedded { bytes, beside, cache } => note(&beside.display(), spawn(beside))
                .or_else(|| {
                    cache.as_ref().and_then(|dir| {
                        note(&dir.display(), cached(dir, bytes).and_then(|path| spawn(&path)))
                    })
                })
                .or_else(|| note(&"memfd", from_memory(bytes, &spawn))),
        };
        child.ok_or_else(|| match shortage {
            Some(errno) => os_failure(errno, "cannot start spawnkeep-keeper"),
            None => Failure::new(
                ErrorCode::Unsupported,
                format!("cannot run spawnkeep-keeper ({})", causes.join("; ")),
            ),
        })
    }
}

/// A copy under its hash, in a directory that nobody else can write to.
fn cached(directory: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let found = fs::symlink_metadata(directory)?;
    if !found.is_dir() || found.uid() != nix::unistd::geteuid().as_raw() || found.mode() & 0o022 != 0 {
        return Err(io::Error::other("the directory is not private"));
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    // macOS names a process after its file, and an outer keeper knows a helper by that name.
    let path = directory.join(format!("spawnkeep-keeper-{:016x}", hasher.finish()));
    if !fs::read(&path).is_ok_and(|contents| contents == bytes) {
        let mut copy =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempfile_in(directory)?;
        copy.write_all(bytes)?;
        copy.persist(&path)?;
    }
    Ok(path)
}

#[cfg(target_os = "linux")]
fn from_memory(bytes: &[u8], spawn: impl Fn(&Path) -> io::Result<Child>) -> io::Result<Child> {
    use std::os::fd::AsRawFd;

    // glibc has had this call only since 2.27, and rustix makes it directly.
    use rustix::fs::{MemfdFlags, memfd_create};
    let mut file = fs::File::from(memfd_create("spawnkeep-keeper", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    spawn(Path::new(&format!("/proc/self/fd/{}", file.as_raw_fd())))
}

#[cfg(not(target_os = "linux"))]
fn from_memory(_bytes: &[u8], _spawn: impl Fn(&Path) -> io::Result<Child>) -> io::Result<Child> {
    Err(io::ErrorKind::Unsupported.into())
}
