//! Connecting a command's socket without blocking the broker.

use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::sockopt::{Timeout, socket_error, socket_timeout};
use spawnkeep_sys::confine::listener;

use crate::Result;
use crate::reply::Reply;

/// Gives the caller what `connect` would, and makes it wait if its socket blocks.
pub fn start(socket: Rc<OwnedFd>, address: &[u8]) -> Result<Reply> {
    let (blocks, result) = begin(&socket, address)?;
    if result != Err(Errno::INPROGRESS) {
        return result.map(|()| Reply::Done);
    }
    // On the loopback it is usually over by now.
    if has_connected(&socket)? {
        return Ok(Reply::Done);
    } else if !blocks {
        return Err(Errno::INPROGRESS);
    }
    let is_overdue = deadline_of(&socket)?;
    let attempt = move |_: &_| match has_connected(&socket)? {
        false if is_overdue() => Err(Errno::INPROGRESS),
        is_done => Ok(is_done.then_some(Reply::Done)),
    };
    Ok(Reply::Later { attempt: Box::new(attempt), interruption: Some(Errno::INTR) })
}

/// The same for a Unix socket, which has to try again while the listener's queue is full.
pub fn start_unix(socket: Rc<OwnedFd>, address: impl Fn() -> Vec<u8> + 'static) -> Result<Reply> {
    let is_overdue = deadline_of(&socket)?;
    let attempt = move || match begin(&socket, &address())? {
        (true, Err(Errno::AGAIN)) if !is_overdue() => Ok(None),
        (_, result) => result.map(|()| Some(Reply::Done)),
    };
    Ok(attempt()?
        .unwrap_or_else(|| Reply::Later { attempt: Box::new(move |_| attempt()), interruption: None }))
}

/// Says whether the socket blocks, and what `connect` gives if it does not.
pub fn begin(socket: &OwnedFd, address: &[u8]) -> Result<(bool, Result<()>)> {
    let blocks = !fcntl_getfl(socket)?.contains(OFlags::NONBLOCK);
    ioctl_fionbio(socket, true)?;
    let result = listener::connect(socket, address);
    ioctl_fionbio(socket, !blocks)?;
    Ok((blocks, result))
}

/// The error is the reason why it never will.
pub fn has_connected(socket: &OwnedFd) -> Result<bool> {
    if poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO) != Ok(1) {
        return Ok(false);
    }
    socket_error(socket)?.map(|()| true)
}

fn deadline_of(socket: &OwnedFd) -> Result<impl Fn() -> bool + use<>> {
    let (began, limit) = (Instant::now(), socket_timeout(socket, Timeout::Send)?);
    Ok(move || limit.is_some_and(|limit| began.elapsed() >= limit))
}
