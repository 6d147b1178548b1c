//! Unix stream sockets that carry descriptors.

use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};

/// Two connected sockets.
pub fn pair() -> nix::Result<(OwnedFd, OwnedFd)> {
    let (one, other) = UnixStream::pair().map_err(|error| crate::errno_of(&error))?;
    Ok((one.into(), other.into()))
}

/// Sends as much of `bytes` as fits now. If any byte goes, all of `fds` go with it.
pub fn send(socket: impl AsFd, bytes: &[u8], fds: &[OwnedFd]) -> nix::Result<usize> {
    let raw: Vec<RawFd> = fds.iter().map(AsRawFd::as_raw_fd).collect();
    let rights = [ControlMessage::ScmRights(&raw)];
    let control = if raw.is_empty() { &[][..] } else { &rights };
    let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::from_bits_retain(nix::libc::MSG_NOSIGNAL);
    sendmsg::<()>(socket.as_fd().as_raw_fd(), &[IoSlice::new(bytes)], control, flags, None)
}

/// Receives bytes, and adds the descriptors that came with them to `fds`.
///
/// A process that is out of descriptors gets the bytes alone, and must notice what is missing.
pub fn receive(socket: impl AsFd, buffer: &mut [u8], fds: &mut impl Extend<OwnedFd>) -> nix::Result<usize> {
    #[cfg(target_os = "linux")]
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = MsgFlags::empty();
    let mut control = nix::cmsg_space!([RawFd; 253]);
    let mut buffers = [IoSliceMut::new(buffer)];
    let message = recvmsg::<()>(socket.as_fd().as_raw_fd(), &mut buffers, Some(&mut control), flags)?;
    for part in message.cmsgs().into_iter().flatten() {
        let ControlMessageOwned::ScmRights(received) = part else { continue };
        for fd in received {
            // SAFETY: the kernel has just installed this descriptor, and nothing else knows of it.
            let fd = unsafe { OwnedFd::from_raw_fd(fd) };
            if flags.is_empty() {
                crate::fd::close_on_exec(&fd)?;
            }
            fds.extend([fd]);
        }
    }
    Ok(message.bytes)
}
