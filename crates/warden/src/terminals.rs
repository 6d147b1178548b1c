//! Gives a command's terminal a name in a view that has terminals of its own.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use spawnkeep_sys::Errno;

use crate::layers::TERMINALS;
use crate::mounts::{self, Status};
use crate::view::View;

/// It lasts until this is dropped.
pub struct Name {
    pub number: u32,
    mount: OwnedFd,
    /// The terminal of the view that has the same number, and whose entry the mount covers.
    _placeholder: Option<OwnedFd>,
}

impl Name {
    /// The name that it has outside or, if a terminal inside has that, the console's. The C library looks in both places.
    pub fn give(view: &View, terminal: impl AsFd) -> io::Result<Self> {
        let number = number_of(&terminal)?;
        let path = Path::new(TERMINALS).join(number.to_string());
        let mount = mounts::copy(mounts::open(&path)?)?;
        if Status::of(&mount)?.identity() != Status::of(terminal)?.identity() {
            return Err(Errno::ENOENT.into());
        }
        let placeholder = reserve(view, number)?;
        mounts::attach(
            &mount,
            view.open(if placeholder.is_some() { &path } else { "/dev/console".as_ref() })?,
        )?;
        Ok(Self { number, mount, _placeholder: placeholder })
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        let _ = mounts::detach(&self.mount);
    }
}

pub fn number_of(terminal: impl AsFd) -> io::Result<u32> {
    Status::of(terminal).map(|status| status.0.stx_rdev_minor)
}

/// A new terminal gets the lowest free number, so all those below are held for a moment.
fn reserve(view: &View, number: u32) -> io::Result<Option<OwnedFd>> {
    let folder = view.open(TERMINALS.as_ref())?;
    let is_taken = || mounts::open_in(&folder, number.to_string()).is_ok();
    let mut masters = Vec::new();
    while !is_taken() && masters.len() <= number as usize {
        masters.push(rustix::fs::openat(
            &folder,
            "ptmx",
            OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
            Mode::empty(),
        )?);
    }
    let has_the_number = |master: &OwnedFd| {
        rustix::pty::ptsname(master, Vec::new())
            .is_ok_and(|name| name.to_bytes().ends_with(format!("/{number}").as_bytes()))
    };
    Ok(masters.pop().filter(has_the_number))
}
