//! Opening a named pipe, which blocks until its other end is opened too.

use std::os::fd::OwnedFd;
use std::rc::Rc;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, SpliceFlags, pipe_with, tee};

use crate::Result;
use crate::paths::{Found, Paths};
use crate::reply::Reply;

/// The kernel turns this into a new attempt or into `EINTR`, as the signal's handler has asked.
const RESTART: Errno = Errno::from_raw_os_error(512);

pub fn open(paths: Rc<Paths>, found: Found, flags: OFlags) -> Result<Reply> {
    let (access, blocks) = (flags & OFlags::RWMODE, !flags.contains(OFlags::NONBLOCK));
    let mut reader: Option<OwnedFd> = None;
    let mut attempt = move || {
        let reopen = || paths.reopen(&found.handle, flags | OFlags::NONBLOCK, Mode::empty());
        let file = match reader.take().map_or_else(reopen, Ok) {
            Err(Errno::NXIO) if blocks => return Ok(None),
            file => file?,
        };
        if blocks && access == OFlags::RDONLY && !has_had_writer(&file)? {
            reader = Some(file);
            return Ok(None);
        }
        rustix::io::ioctl_fionbio(&file, !blocks)?;
        Ok(Some(Reply::Descriptor {
            file,
            closes_on_exec: flags.contains(OFlags::CLOEXEC),
            is_exclusive: true,
        }))
    };
    Ok(match attempt()? {
        Some(reply) => reply,
        None => Reply::Later { attempt: Box::new(move |_| attempt()), interruption: Some(RESTART) },
    })
}

/// `poll` tells of a writer that has written or gone, and `tee` of one that is still silent. Neither takes a byte.
fn has_had_writer(reader: &OwnedFd) -> Result<bool> {
    let (_unread, scrap) = pipe_with(PipeFlags::CLOEXEC)?;
    let mut source = [PollFd::new(std::os::fd::AsFd::as_fd(reader), PollFlags::POLLIN)];
    Ok(tee(reader, scrap, 1, SpliceFlags::NONBLOCK) != Ok(0) || poll(&mut source, PollTimeout::ZERO) == Ok(1))
}
