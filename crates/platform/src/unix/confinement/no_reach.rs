//! Only Linux can confine a command, so here no file is ever opened for one.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::OFlags;
use spawnkeep_protocol::{Confine, Occupant};

pub type Written = ();

pub struct Reach;

impl Reach {
    pub fn new(_: Confine, _: Occupant, _: &Arc<Written>) -> Self {
        Self
    }

    pub fn open(&self, _: &Path, _: OFlags) -> io::Result<OwnedFd> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn ensure_folder(&self, _: &Path) -> io::Result<OwnedFd> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
