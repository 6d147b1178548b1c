//! Unix stream sockets that carry descriptors.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType, recvmsg, sendmsg, sockopt,
};

/// Room for as many descriptors as Linux allows in one message.
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(253));

/// Two connected sockets.
pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let (one, other) = UnixStream::pair()?;
    // By default they hold 8 KiB there, and a Node child that calls `process.exit()` loses what does
    // not fit. libuv asks for this much, and also carries on without it.
    if cfg!(target_os = "macos") {
        for socket in [&one, &other] {
            let _ = sockopt::set_socket_send_buffer_size(socket, 64 << 10);
            let _ = sockopt::set_socket_recv_buffer_size(socket, 64 << 10);
        }
    }
    Ok((one.into(), other.into()))
}

/// Sends as much of `bytes` as fits now. If any byte goes, all of `fds` go with it.
///
/// The socket must be non-blocking, since macOS would wait for room in spite of `MSG_DONTWAIT`.
pub fn send(socket: impl AsFd, bytes: &[u8], fds: &[OwnedFd]) -> io::Result<usize> {
    let fds: Vec<BorrowedFd<'_>> = fds.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() && !control.push(SendAncillaryMessage::ScmRights(&fds)) {
        return Err(Errno::INVAL.into());
    }
    let flags = SendFlags::DONTWAIT | SendFlags::from_bits_retain(nix::libc::MSG_NOSIGNAL as _);
    Ok(sendmsg(socket, &[IoSlice::new(bytes)], &mut control, flags)?)
}

/// Receives bytes, and adds the descriptors that came with them to `fds`.
///
/// A process that is out of descriptors gets the bytes alone, and must notice what is missing.
pub fn receive(socket: impl AsFd, buffer: &mut [u8], fds: &mut impl Extend<OwnedFd>) -> io::Result<usize> {
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let message = match recvmsg(&socket, &mut [IoSliceMut::new(buffer)], &mut control, flags) {
        // macOS has thrown the descriptors away, and kept the bytes for the next call.
        Err(Errno::MSGSIZE | Errno::MFILE) => {
            recvmsg(&socket, &mut [IoSliceMut::new(buffer)], &mut control, flags)?
        }
        message => message?,
    };
    for part in control.drain() {
        let RecvAncillaryMessage::ScmRights(received) = part else { continue };
        for fd in received {
            if flags.is_empty() {
                rustix::io::fcntl_setfd(&fd, rustix::io::FdFlags::CLOEXEC)?;
            }
            fds.extend([fd]);
        }
    }
    Ok(message.bytes)
}

/// Connects to a socket without waiting. It fails if the listener's queue is full.
pub fn connect_now(path: &Path) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    let flags = SocketFlags::CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = SocketFlags::empty();
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
    rustix::io::ioctl_fionbio(&socket, true)?;
    rustix::net::connect(&socket, &SocketAddrUnix::new(path)?)?;
    Ok(socket)
}

/// Whether the process at the other end has this one's user.
pub fn is_from_this_user(socket: &UnixStream) -> bool {
    #[cfg(target_os = "linux")]
    let user =
        nix::sys::socket::getsockopt(socket, nix::sys::socket::sockopt::PeerCredentials).map(|it| it.uid());
    #[cfg(not(target_os = "linux"))]
    let user = nix::unistd::getpeereid(socket).map(|(user, _)| user.as_raw());
    user == Ok(nix::unistd::geteuid().as_raw())
}
