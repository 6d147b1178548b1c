//! A confined tree's tie to its warden, and to its broker if it has one.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::net::Shutdown;

/// Holding this keeps the warden at work, even after the host has gone.
pub struct Door {
    socket: Arc<OwnedFd>,
    /// Until the start, the socket on which the root may ask for a broker.
    handover: Option<OwnedFd>,
    /// The file server must never take a mask for a file's contents.
    is_file_server: bool,
}

impl Door {
    pub fn new(socket: OwnedFd, handover: OwnedFd, is_file_server: bool) -> Self {
        Self { socket: Arc::new(socket), handover: Some(handover), is_file_server }
    }

    /// For a root that has started. It says whether this keeper has just become a broker, and so has a second thread.
    pub fn start_broker(&mut self) -> bool {
        let Some(handover) = self.handover.take() else { return false };
        let door = Arc::downgrade(&self.socket);
        // The keeper then finds its door closed, as it does when the warden has died.
        let lost = move || _ = door.upgrade().map(|door| rustix::net::shutdown(door, Shutdown::Both));
        start_broker(handover, self.is_file_server, lost.clone()).unwrap_or_else(|_| {
            lost();
            true
        })
    }
}

/// Becomes readable when the warden or the broker has gone.
impl AsFd for Door {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

#[cfg(target_os = "linux")]
fn start_broker(
    handover: OwnedFd,
    is_file_server: bool,
    lost: impl FnOnce() + Send + 'static,
) -> io::Result<bool> {
    use spawnkeep_broker::Masks;
    use spawnkeep_sys::confine::brokered::Handover;

    let Some(handover) = Handover::receive(handover)? else { return Ok(false) };
    let masks = if is_file_server { Masks::Refused } else { Masks::Shown };
    spawnkeep_broker::start(handover, masks, lost).map(|()| true)
}

#[cfg(not(target_os = "linux"))]
fn start_broker(_: OwnedFd, _: bool, _: impl FnOnce()) -> io::Result<bool> {
    Ok(false)
}
