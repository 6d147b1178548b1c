//! What the commands of one confinement have in common: their sockets and their spill files.
//!
//! It is a file in memory, to which the warden and each broker append. A broker reads on only when it is asked
//! about something that it does not know.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};
use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, fstat, memfd_create};
use rustix::io::Errno;
use spawnkeep_protocol::keeper::{Inbox, encode};
use spawnkeep_rules::Places;

use crate::Result;
use crate::charter::{bytes_of, path_of};

/// This is room for more than a million sockets. After that, `bind` fails.
const MAX_BYTES: i64 = 64 << 20;

/// A file's device and inode.
type Identity = (u64, u64);

/// A socket's inode, and its cookie, which the kernel never gives to another.
pub(crate) type SocketId = (u32, u64);

#[derive(BorshSerialize, BorshDeserialize)]
enum Record {
    Port { cookie: u64 },
    SocketFile { file: Identity, socket: SocketId },
    Spill { path: Vec<u8> },
}

/// One process's view of it.
pub struct Ledger {
    file: OwnedFd,
    known: RefCell<Known>,
}

#[derive(Default)]
struct Known {
    offset: u64,
    inbox: Inbox,
    ports: HashSet<u64>,
    socket_files: HashMap<Identity, SocketId>,
    spills: Places,
}

impl Ledger {
    /// An empty one.
    pub fn create() -> Result<Self> {
        let file = memfd_create("spawnkeep-ledger", MemfdFlags::CLOEXEC)?;
        fcntl_setfl(&file, OFlags::APPEND)?;
        Ok(Self::from(file))
    }

    /// Lets the commands read this file, or all that is in this folder.
    pub fn add_spill(&self, path: &Path) -> Result<()> {
        if self.has_spill(path) { Ok(()) } else { self.append(&Record::Spill { path: bytes_of(path) }) }
    }

    pub(crate) fn add_port(&self, cookie: u64) -> Result<()> {
        self.append(&Record::Port { cookie })
    }

    pub(crate) fn add_socket_file(&self, file: Identity, socket: SocketId) -> Result<()> {
        self.append(&Record::SocketFile { file, socket })
    }

    pub(crate) fn has_spill(&self, path: &Path) -> bool {
        self.has(|known| known.spills.cover(path))
    }

    pub(crate) fn has_port(&self, cookie: u64) -> bool {
        self.has(|known| known.ports.contains(&cookie))
    }

    /// The last socket that was bound to a file with these numbers.
    pub(crate) fn socket_of(&self, file: Identity) -> Option<SocketId> {
        self.catch_up();
        self.known.borrow().socket_files.get(&file).copied()
    }

    fn has(&self, test: impl Fn(&Known) -> bool) -> bool {
        if test(&self.known.borrow()) {
            return true;
        }
        self.catch_up();
        test(&self.known.borrow())
    }

    fn catch_up(&self) {
        let (known, mut buffer) = (&mut *self.known.borrow_mut(), [0; 1024]);
        while let Ok(count @ 1..) = rustix::io::pread(&self.file, &mut buffer, known.offset) {
            known.offset += count as u64;
            known.inbox.push(&buffer[..count]);
            while let Ok(Some(record)) = known.inbox.pop() {
                match record {
                    Record::Port { cookie } => _ = known.ports.insert(cookie),
                    Record::SocketFile { file, socket } => _ = known.socket_files.insert(file, socket),
                    Record::Spill { path } => _ = known.spills.0.insert(path_of(path)),
                }
            }
        }
    }

    /// One write, so that no other can cut into it.
    fn append(&self, record: &Record) -> Result<()> {
        let mut bytes = Vec::new();
        encode(record, &mut bytes);
        let fits = fstat(&self.file)?.st_size < MAX_BYTES;
        if fits && rustix::io::write(&self.file, &bytes)? == bytes.len() {
            Ok(())
        } else {
            Err(Errno::NOBUFS)
        }
    }
}

impl From<OwnedFd> for Ledger {
    fn from(file: OwnedFd) -> Self {
        Self { file, known: RefCell::default() }
    }
}

impl AsFd for Ledger {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
