//! All that a warden tells the brokers of its confinement.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};
use rustix::fs::{MemfdFlags, memfd_create};
use spawnkeep_rules::{Finder, Kind, List, Order, Places, Verdict};

/// Each of these costs a broker a descriptor. Any others are hidden only by their names.
const MAX_SECRETS: usize = 256;

/// A confinement's rules, with every link in them followed already.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub struct Charter {
    pub(crate) terms: Terms,
    pub(crate) read: Option<Vec<Vec<u8>>>,
    pub(crate) write: Option<Vec<Vec<u8>>>,
    /// All the entries, and then those that hold whatever a default gives back.
    pub(crate) orders: [Vec<Entry>; 2],
    /// What the patterns matched when the confinement started.
    pub(crate) old: Vec<Vec<u8>>,
    /// The hidden files that there are now.
    pub(crate) secrets: Vec<Vec<u8>>,
    pub(crate) links_to_keep: Vec<Vec<u8>>,
    pub(crate) contents: Vec<(Vec<u8>, String)>,
}

/// What a confinement asks for besides its lists of paths.
#[derive(Debug, Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Terms {
    /// Whether files are brokered as well as sockets. If not, Landlock is enough for them.
    pub covers_files: bool,
    /// The folder that is its `TMPDIR`.
    pub tmp_folder: Option<Vec<u8>>,
    /// Whether it may open only its own terminals, harmless devices, and those that `write` names.
    pub closes_devices: bool,
    /// Set if it has a private network.
    pub network: Option<Network>,
    /// Whether it may connect only to Unix sockets that were made inside.
    pub own_sockets: bool,
    /// Whether its keepers and commands are all in one Landlock domain.
    pub shares_domain: bool,
    /// Sets its abstract sockets apart from those of every other confinement.
    pub token: u64,
}

/// The ways out of a private network.
#[derive(Debug, Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Network {
    /// The ports of the machine's loopback that may be reached.
    pub host_ports: Vec<u16>,
    /// The port that commands are told the proxy has, and the one that it really has.
    pub proxy: Option<(u16, u16)>,
}

/// One entry of `hide`, `readOnly` or `except`.
#[derive(Debug, Clone, BorshSerialize, BorshDeserialize)]
pub(crate) struct Entry {
    pub list: List,
    pub base: Vec<u8>,
    /// The pattern beneath the base.
    pub tail: String,
}

impl Charter {
    /// The rules as they resolve at this moment.
    pub fn new(finder: &Finder, terms: Terms) -> Self {
        let rules = finder.rules();
        let files = finder.found().iter().filter(|(_, kind)| **kind == Kind::File).map(|(path, _)| path);
        let secrets = files.filter(|path| rules.verdict(path, false) == Verdict::Hidden).take(MAX_SECRETS);
        let places = |places: &Places| places.0.iter().map(|place| bytes_of(place)).collect();
        let entries = |order: &Order| {
            let rules = order.rules();
            rules.map(|(list, it)| Entry { list, base: bytes_of(&it.base), tail: it.tail() }).collect()
        };
        Self {
            terms,
            read: rules.read.as_ref().map(places),
            write: rules.write.as_ref().map(places),
            orders: [entries(rules.order()), entries(rules.firm_order())],
            old: rules.old_matches().map(|path| bytes_of(path)).collect(),
            secrets: secrets.map(|path| bytes_of(path)).collect(),
            links_to_keep: rules.links_to_keep.iter().map(|path| bytes_of(path)).collect(),
            contents: rules.contents.iter().map(|(path, text)| (bytes_of(path), text.clone())).collect(),
        }
    }

    /// Puts it into a file in memory, since it may not fit into a socket.
    pub fn store(&self) -> io::Result<OwnedFd> {
        let mut file = File::from(memfd_create("spawnkeep-charter", MemfdFlags::CLOEXEC)?);
        file.write_all(&borsh::to_vec(self)?)?;
        Ok(file.into())
    }

    pub(crate) fn load(file: OwnedFd) -> io::Result<Self> {
        let file = File::from(file);
        let mut bytes = vec![0; file.metadata()?.len() as usize];
        file.read_exact_at(&mut bytes, 0)?;
        borsh::from_slice(&bytes)
    }
}

pub(crate) fn bytes_of(path: &Path) -> Vec<u8> {
    path.as_os_str().as_bytes().to_vec()
}

pub(crate) fn path_of(bytes: impl Into<Vec<u8>>) -> PathBuf {
    OsString::from_vec(bytes.into()).into()
}
