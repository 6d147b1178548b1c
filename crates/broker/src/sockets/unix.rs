//! Binding and connecting Unix sockets.

use std::hash::{DefaultHasher, Hasher};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use nix::libc;
use rustix::fs::{AtFlags, fchmod, statat};
use rustix::io::Errno;
use spawnkeep_rules::Verdict;
use spawnkeep_sys::confine::{brokered, listener};

use super::directory::id_of;
use super::{Sockets, connecting};
use crate::Result;
use crate::address::{MAX_NAME, UnixName};
use crate::caller::Caller;
use crate::calls::Place;
use crate::files::Files;
use crate::paths::{Entry, Found, alias_of};
use crate::reply::Reply;

impl Sockets {
    pub(super) fn bind_unix(
        &self,
        caller: &Caller,
        files: &Files,
        socket: &OwnedFd,
        address: &[u8],
    ) -> Result<()> {
        let path = match UnixName::parse(address)? {
            UnixName::Unnamed => return listener::bind(socket, address),
            UnixName::Abstract(name) => return listener::bind(socket, &self.abstract_address(name)),
            UnixName::Path(path) => path,
        };
        let entry = files.new_entry(caller, place(path, false), false);
        let entry = entry.map_err(|errno| if errno == Errno::EXIST { Errno::ADDRINUSE } else { errno })?;
        // The file gets its mode from the socket.
        fchmod(socket, caller.masked(0o777)?)?;
        bind_at(socket, &entry)?;
        if !self.terms.own_sockets {
            return Ok(());
        }
        let id = id_of(socket)?;
        let file = statat(&entry.folder, &entry.name[..], AtFlags::SYMLINK_NOFOLLOW)?;
        // Another command could have moved an outsider's socket to that name meanwhile.
        if self.directory.file_of(id)? == Some(file.st_ino as u32) {
            self.ledger.add_socket_file((file.st_dev, file.st_ino), id)?;
        }
        Ok(())
    }

    pub(super) fn connect_unix(
        &self,
        caller: &Caller,
        files: &Files,
        socket: Rc<OwnedFd>,
        address: &[u8],
    ) -> Result<Reply> {
        match UnixName::parse(address)? {
            UnixName::Unnamed => Err(Errno::INVAL),
            UnixName::Abstract(name) => {
                let address = self.abstract_address(name);
                connecting::start_unix(socket, move || address.clone())
            }
            UnixName::Path(path) => {
                let found = files.paths.find(caller, &place(path, true))?;
                self.check_reachable(files, &found)?;
                connecting::start_unix(socket, move || UnixName::Path(found.alias().as_bytes()).encode())
            }
        }
    }

    fn check_reachable(&self, files: &Files, found: &Found) -> Result<()> {
        if !found.kind().is_socket()
            || found.paths().any(|it| files.judge.verdict(it, false) == Verdict::Hidden)
        {
            return Err(Errno::CONNREFUSED);
        } else if !self.terms.own_sockets {
            return Ok(());
        }
        let socket =
            self.ledger.socket_of((found.status.st_dev, found.status.st_ino)).ok_or(Errno::ACCESS)?;
        // A socket holds on to its file. So while it lives, no other file can have been given these numbers.
        self.directory.file_of(socket)?.map(drop).ok_or(Errno::CONNREFUSED)
    }

    /// A private network has abstract names of its own. Here each stands for one that no outsider would choose.
    fn abstract_address(&self, name: &[u8]) -> Vec<u8> {
        let prefix = format!("spawnkeep-{:016x}-", self.terms.token);
        if self.terms.network.is_none() && !self.terms.own_sockets || name.starts_with(prefix.as_bytes()) {
            return UnixName::Abstract(name).encode();
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(name);
        UnixName::Abstract(format!("{prefix}{:016x}", hasher.finish()).as_bytes()).encode()
    }
}

/// `bind` takes no descriptor for its folder, and programs read the path back from the socket. So it is given the
/// real path, in a thread that Landlock keeps to the folder that was judged. A folder that holds something
/// protected cannot be moved, and beneath any other a race gains nothing.
fn bind_at(socket: &OwnedFd, entry: &Entry) -> Result<()> {
    let path = entry.path.as_os_str().as_bytes();
    if path.len() >= MAX_NAME {
        let path = [alias_of(&entry.folder).as_bytes(), b"/", &entry.name].concat();
        return listener::bind(socket, &UnixName::Path(&path).encode());
    }
    let bind = || {
        brokered::keep_sockets_beneath(&entry.folder).map_err(|_| Errno::ACCESS)?;
        listener::bind(socket, &UnixName::Path(path).encode())
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, bind).map_err(|_| Errno::NOMEM)?;
        thread.join().unwrap_or(Err(Errno::IO))
    })
}

fn place(path: &[u8], follows: bool) -> Place {
    Place { from: libc::AT_FDCWD, path: path.into(), follows }
}
