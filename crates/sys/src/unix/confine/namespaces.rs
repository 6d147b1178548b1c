//! The calls on namespaces and mounts that no library wraps safely.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::libc;
use nix::sched::{CloneFlags, setns};
use rustix::net::{AddressFamily, SocketFlags, SocketType};

/// Moves the calling process, which must have one thread, into a namespace of any kind.
pub fn join(namespace: impl AsFd) -> io::Result<()> {
    Ok(setns(namespace, CloneFlags::empty())?)
}

/// The user namespace that owns `namespace`.
pub fn owner(namespace: impl AsFd) -> io::Result<OwnedFd> {
    nix::ioctl_none!(get_user_namespace, 0xb7, 0x1);
    // SAFETY: the request takes no argument, and its result is a new descriptor that nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(get_user_namespace(namespace.as_fd().as_raw_fd())?) })
}

/// Switches on the loopback interface, which is down in a new network namespace.
pub fn raise_loopback() -> io::Result<()> {
    let socket =
        rustix::net::socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    // SAFETY: the request holds only integers and a raw pointer, for which zero is valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    // SAFETY: the kernel reads one `ifreq`, which outlives the call.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) })?;
    Ok(())
}

/// Makes a mount read-only, with all the mounts beneath it.
pub fn make_read_only(mount: impl AsFd) -> io::Result<()> {
    const MOUNT_ATTR_RDONLY: u64 = 1;
    set_attribute(mount, MOUNT_ATTR_RDONLY)
}

/// Keeps the devices on a mount, and on all the mounts beneath it, from being opened.
pub fn close_devices(mount: impl AsFd) -> io::Result<()> {
    const MOUNT_ATTR_NODEV: u64 = 4;
    set_attribute(mount, MOUNT_ATTR_NODEV)
}

fn set_attribute(mount: impl AsFd, attribute: u64) -> io::Result<()> {
    // This is `struct mount_attr`: what to set, what to clear, the propagation and a user namespace.
    let attributes: [u64; 4] = [attribute, 0, 0, 0];
    let (fd, flags) = (mount.as_fd().as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    // SAFETY: the kernel only reads the empty string and the attributes, whose size it is given.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            fd,
            c"".as_ptr(),
            flags,
            &raw const attributes,
            size_of_val(&attributes),
        )
    })?;
    Ok(())
}
