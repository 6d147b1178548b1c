//! Descriptors and pipes. Every descriptor made here closes on exec.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::libc;
use rustix::fs::{Mode, OFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Copies the descriptor with this number, which JavaScript has named and Rust does not own.
pub fn duplicate_raw(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: F_DUPFD_CLOEXEC touches no memory, and answers a closed descriptor with EBADF.
    let copy = Errno::result(unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3) })?;
    // SAFETY: the kernel has just made this descriptor, and nothing else knows of it.
    Ok(unsafe { OwnedFd::from_raw_fd(copy) })
}

/// The device and inode behind the descriptor with this number, if it is open.
pub fn inode_of(fd: RawFd) -> Option<(u64, u64)> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: fstat writes only to `status`, all of which it fills on success. A closed descriptor gives EBADF.
    let status = unsafe { (libc::fstat(fd, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    #[allow(clippy::unnecessary_cast, reason = "a device's type differs between systems")]
    Some((status.st_dev as u64, status.st_ino))
}

/// Copies `fd` to a number of at least `lowest`.
pub fn duplicate_above(fd: impl AsFd, lowest: RawFd) -> io::Result<OwnedFd> {
    Ok(rustix::io::fcntl_dupfd_cloexec(fd, lowest)?)
}

/// Whether `fd` is a socket.
pub fn is_socket(fd: impl AsFd) -> bool {
    rustix::fs::fstat(fd).is_ok_and(|stat| rustix::fs::FileType::from_raw_mode(stat.st_mode).is_socket())
}

/// A pipe's reading and writing ends.
pub fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

/// Makes `fd` non-blocking, and registers it with the current tokio runtime.
pub fn watch(fd: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    rustix::io::ioctl_fionbio(&fd, true)?;
    // SAFETY: an `OwnedFd` stays open, and stays the same descriptor, for as long as it is owned.
    Ok(unsafe { AsyncFd::register_with_interest(fd, interest) }?)
}

/// Asks for a pipe to hold `bytes`. Only Linux can do this.
pub fn resize_pipe(pipe: impl AsFd, bytes: usize) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::pipe::fcntl_setpipe_size(pipe, bytes).map(drop)?);
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (pipe, bytes);
        Err(Errno::ENOSYS.into())
    }
}

/// Moves up to `limit` bytes without copying them, and without waiting. Only Linux can do this.
pub fn move_between_pipes(from: impl AsFd, to: impl AsFd, limit: usize) -> io::Result<usize> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::pipe::splice(from, None, to, None, limit, rustix::pipe::SpliceFlags::NONBLOCK)?);
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (from, to, limit);
        Err(Errno::ENOSYS.into())
    }
}

/// Reads into memory that need not be initialised, and says how many bytes came.
pub fn read_uninit(fd: impl AsFd, memory: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    Ok(rustix::io::read(fd, memory)?.0.len())
}

/// Appends up to `limit` bytes to `buffer`, without zeroing the space for them first.
pub fn read_into(fd: impl AsFd, buffer: &mut Vec<u8>, limit: usize) -> io::Result<usize> {
    buffer.reserve_exact(limit);
    let count = read_uninit(fd, &mut buffer.spare_capacity_mut()[..limit])?;
    // SAFETY: the kernel has initialised `count` more bytes.
    unsafe { buffer.set_len(buffer.len() + count) };
    Ok(count)
}

/// The working directory, for `fchdir`.
pub fn working_directory() -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    let access = OFlags::PATH;
    // This needs no right to read the directory. Before macOS 13 it is ignored, and does need that.
    #[cfg(target_os = "macos")]
    let access = OFlags::from_bits_retain(libc::O_SEARCH as _);
    Ok(rustix::fs::open(c".", access | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)
}
