//! Descriptors and pipes. Every descriptor made here closes on exec.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl, open};
use nix::libc;
use nix::sys::stat::Mode;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Copies descriptor `fd`, whoever owns it, to a number of at least `lowest`.
pub fn duplicate(fd: RawFd, lowest: RawFd) -> nix::Result<OwnedFd> {
    // SAFETY: F_DUPFD_CLOEXEC touches no memory, and answers a closed descriptor with EBADF.
    let copy = Errno::result(unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, lowest) })?;
    // SAFETY: the kernel has just made this descriptor, and nothing else knows of it.
    Ok(unsafe { OwnedFd::from_raw_fd(copy) })
}

/// A pipe's reading and writing ends.
pub fn pipe() -> nix::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = std::io::pipe().map_err(|error| crate::errno_of(&error))?;
    Ok((reader.into(), writer.into()))
}

/// Turns `O_NONBLOCK` on or off.
pub fn set_nonblocking(fd: impl AsFd, on: bool) -> nix::Result<()> {
    let on = libc::c_int::from(on);
    // SAFETY: FIONBIO reads one int, which outlives the call.
    Errno::result(unsafe { libc::ioctl(fd.as_fd().as_raw_fd(), libc::FIONBIO, &raw const on) }).map(drop)
}

/// Makes `fd` non-blocking, and registers it with the current tokio runtime.
pub fn watch(fd: OwnedFd, interest: Interest) -> nix::Result<AsyncFd<OwnedFd>> {
    set_nonblocking(&fd, true)?;
    // SAFETY: an `OwnedFd` stays open, and stays the same descriptor, for as long as it is owned.
    unsafe { AsyncFd::register_with_interest(fd, interest) }.map_err(|error| crate::errno_of(&error.into()))
}

/// Asks for a pipe to hold `bytes`. Only Linux can.
pub fn resize_pipe(pipe: impl AsFd, bytes: usize) -> nix::Result<()> {
    #[cfg(target_os = "linux")]
    return fcntl(pipe, FcntlArg::F_SETPIPE_SZ(bytes as libc::c_int)).map(drop);
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (pipe, bytes);
        Err(Errno::ENOSYS)
    }
}

/// Moves up to `limit` bytes without copying them, and without waiting. Only Linux can.
pub fn move_between_pipes(from: impl AsFd, to: impl AsFd, limit: usize) -> nix::Result<usize> {
    #[cfg(target_os = "linux")]
    return nix::fcntl::splice(from, None, to, None, limit, nix::fcntl::SpliceFFlags::SPLICE_F_NONBLOCK);
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (from, to, limit);
        Err(Errno::ENOSYS)
    }
}

/// Reads into memory that need not be initialised.
pub fn read_uninit(fd: impl AsFd, memory: &mut [MaybeUninit<u8>]) -> nix::Result<usize> {
    // SAFETY: `memory` is writable for its whole length.
    let count = unsafe { libc::read(fd.as_fd().as_raw_fd(), memory.as_mut_ptr().cast(), memory.len()) };
    Errno::result(count).map(|count| count as usize)
}

/// Reads into the spare capacity of `buffer`, up to `limit` bytes, without zeroing it first.
pub fn read_into(fd: impl AsFd, buffer: &mut Vec<u8>, limit: usize) -> nix::Result<usize> {
    let spare = buffer.spare_capacity_mut();
    let limit = limit.min(spare.len());
    let count = read_uninit(fd, &mut spare[..limit])?;
    // SAFETY: the kernel has initialised `count` more bytes.
    unsafe { buffer.set_len(buffer.len() + count) };
    Ok(count)
}

/// The working directory, for `fchdir`.
pub fn working_directory() -> nix::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    let access = OFlag::O_PATH;
    #[cfg(not(target_os = "linux"))]
    let access = OFlag::O_RDONLY;
    open(".", access | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())
}

/// Closes every descriptor above 2. Call it first thing in `main`, while no value owns one.
pub fn close_inherited() {
    let listing = ["/proc/self/fd", "/dev/fd"].into_iter().find_map(|path| std::fs::read_dir(path).ok());
    let names = listing.into_iter().flatten().flatten().map(|entry| entry.file_name());
    let open: Vec<RawFd> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|&fd| fd > 2) {
        // SAFETY: nothing owns these; the listing's own descriptor is already closed, and gives EBADF.
        unsafe { libc::close(fd) };
    }
}

/// Marks `fd` to close on exec, where it could not be made that way.
pub(crate) fn close_on_exec(fd: impl AsFd) -> nix::Result<()> {
    fcntl(fd, FcntlArg::F_SETFD(nix::fcntl::FdFlag::FD_CLOEXEC)).map(drop)
}
