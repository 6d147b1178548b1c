//! A way to this executable, for a command that runs it.

use std::fs::File;
use std::io;

/// The path to execute, and a file that must stay open until the fork.
///
/// The executable may lie in a folder that the command's confinement hides, or that its user cannot enter, or
/// it may have no file at all. A copy in memory is subject to none of that.
#[cfg(target_os = "linux")]
pub fn locate() -> io::Result<(String, Option<File>)> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{MemfdFlags, Mode, SealFlags, fchmod, fcntl_add_seals, memfd_create};

    const ITSELF: &str = "/proc/self/exe";
    let copy = || -> io::Result<File> {
        let mut copy =
            File::from(memfd_create("spawnkeep", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        // This fails where a policy forbids running such a copy.
        fchmod(&copy, Mode::from_raw_mode(0o555))?;
        io::copy(&mut File::open(ITSELF)?, &mut copy)?;
        fcntl_add_seals(&copy, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
        Ok(copy)
    };
    Ok(copy()
        .map_or((ITSELF.into(), None), |copy| (format!("/proc/self/fd/{}", copy.as_raw_fd()), Some(copy))))
}

/// The path to execute. Nothing is confined here.
#[cfg(not(target_os = "linux"))]
pub fn locate() -> io::Result<(String, Option<File>)> {
    let path = std::env::current_exe()?.into_os_string().into_string();
    Ok((path.map_err(|_| io::Error::other("its path is not UTF-8"))?, None))
}
