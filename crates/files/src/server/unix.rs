//! What the server needs of Linux and macOS.

use std::ffi::OsString;
use std::fs::{self, File, Metadata, OpenOptions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::libc;
use rustix::fs::{StatVfs, StatVfsMountFlags, XattrFlags};
use spawnkeep_protocol::warden::HIDDEN_ERRNO;

/// Gives stdin and stdout without their buffers.
pub fn take_standard_streams() -> io::Result<(File, File)> {
    // It was started from a descriptor, and would have that number for a name.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(c"spawnkeep-files");
    Ok((io::stdin().as_fd().try_clone_to_owned()?.into(), io::stdout().as_fd().try_clone_to_owned()?.into()))
}

/// It only saves time, so a refusal does not matter.
#[cfg(target_os = "linux")]
pub fn set_pipe_size(pipe: &File, bytes: usize) {
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, bytes);
}

#[cfg(not(target_os = "linux"))]
pub fn set_pipe_size(_pipe: &File, _bytes: usize) {}

pub fn path_from(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

pub fn code_of(error: &io::Error) -> String {
    match error.raw_os_error().map(Errno::from_raw) {
        None | Some(Errno::UnknownErrno) => "EIO".into(),
        Some(errno) => format!("{errno:?}"),
    }
}

pub fn mode_of(found: &Metadata) -> u32 {
    found.mode()
}

pub fn is_pipe(found: &Metadata) -> bool {
    found.file_type().is_fifo() || found.file_type().is_socket()
}

pub fn without_waiting(options: &mut OpenOptions) -> &mut OpenOptions {
    options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
}

pub fn remove_entry(path: &Path, _found: &Metadata) -> io::Result<()> {
    fs::remove_file(path)
}

/// Whether this is what a confinement shows in the place of something hidden.
pub fn is_mask(file: &File, found: &Metadata) -> bool {
    is_marked(found) && rustix::fs::fstatvfs(file).is_ok_and(is_read_only)
}

pub fn is_mask_at(path: &Path) -> bool {
    let Ok(found) = fs::metadata(path) else { return false };
    is_marked(&found) && rustix::fs::statvfs(path).is_ok_and(is_read_only)
        || (is_marked(&found) && found.is_file() || found.is_dir())
            && File::open(path).is_err_and(|error| says_hidden(&error))
}

/// Whether a broker has refused something because it is hidden.
pub fn says_hidden(error: &io::Error) -> bool {
    cfg!(target_os = "linux") && error.raw_os_error() == Some(HIDDEN_ERRNO)
}

/// The warden gives each mask the sticky bit and no write bit, which together mean nothing otherwise.
fn is_marked(found: &Metadata) -> bool {
    found.mode() & 0o1222 == 0o1000
}

fn is_read_only(mount: StatVfs) -> bool {
    mount.f_flag.contains(StatVfsMountFlags::RDONLY)
}

/// Whether `path` leads to `file`, and no other name does.
pub fn is_only_name(path: &Path, file: &File) -> bool {
    let identity = |found: Metadata| (found.nlink() == 1).then(|| (found.dev(), found.ino()));
    let opened = file.metadata().ok().and_then(identity);
    opened.is_some() && opened == fs::symlink_metadata(path).ok().and_then(identity)
}

/// Gives `new` the owner, the extended attributes and the mode of `old`.
pub fn copy_attributes(old: &File, new: &File) -> io::Result<()> {
    let (found, made) = (old.metadata()?, new.metadata()?);
    if (found.uid(), found.gid()) != (made.uid(), made.gid()) {
        fchown(new, Some(found.uid()), Some(found.gid()))?;
    }
    let mut names = [0; 4096];
    let length = match rustix::fs::flistxattr(old, &mut names) {
        Err(rustix::io::Errno::NOTSUP) => 0,
        listed => listed?,
    };
    // Any write takes a program's capabilities away.
    let is_kept = |name: &&[u8]| !name.is_empty() && *name != b"security.capability";
    for name in names[..length].split(|&byte| byte == 0).filter(is_kept) {
        let mut value = vec![0; 64 << 10];
        let length = rustix::fs::fgetxattr(old, name, &mut value[..])?;
        rustix::fs::fsetxattr(new, name, &value[..length], XattrFlags::empty())?;
    }
    new.set_permissions(found.permissions())
}

/// On Linux it has the mode that a new file would get there, and can be given a name later.
pub fn nameless_file(folder: &Path) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    if let Ok(file) = File::options().read(true).write(true).custom_flags(libc::O_TMPFILE).open(folder) {
        return Ok(file);
    }
    // This makes the error that creating a file there would. `tempfile`'s own would lack the errno.
    let name = folder.join(format!(".spawnkeep-{}-{:?}", std::process::id(), std::thread::current().id()));
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&name)?;
    fs::remove_file(name).map(|()| file)
}

#[cfg(target_os = "linux")]
pub fn give_name(file: &File, name: &Path) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, linkat};
    Ok(linkat(CWD, format!("/proc/self/fd/{}", file.as_raw_fd()), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(not(target_os = "linux"))]
pub fn give_name(_file: &File, _name: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
