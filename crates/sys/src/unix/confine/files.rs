//! Confining files, signals and Unix sockets, with Landlock.
//!
//! A confined command enters a Landlock domain even if only the network is denied. A process in a
//! domain cannot trace one outside it, and so cannot have that one act in its place.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use landlock::{
    ABI, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use nix::libc;
use rustix::fs::{FileType, Mode, OFlags};
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::warden::Places;

use super::{Confinement, Kernel, cannot_confine, cause, unreachable_path};

type Rights = BitFlags<AccessFs>;

/// Landlock's version, or 0 if the kernel does not offer it.
pub fn version() -> u32 {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no memory.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_FOR_VERSION) };
    version.try_into().unwrap_or(0)
}

/// Keeps the calling process and all its descendants to the Unix sockets, or the processes, that are
/// among them. It restricts nothing else.
pub fn isolate(sockets: bool, signals: bool) -> Result<(), Failure> {
    let mut domain = Domain::new(AccessFs::Refer.into(), sockets, signals)?;
    domain.allow(open("/").map_err(cannot_confine)?.as_fd(), AccessFs::Refer.into())?;
    domain.enter()
}

pub fn restrict(
    confinement: &Confinement,
    places: &Places,
    kernel: Kernel,
    own_sockets: bool,
) -> Result<(), Failure> {
    // Later versions add rights over devices and sockets, which `read` and `write` do not cover.
    let version = ABI::from(kernel.landlock.min(3) as i32);
    let only_if = |is_wanted: bool, access| if is_wanted { access } else { Rights::empty() };
    let read = only_if(places.read.is_some() || !places.hide.is_empty(), AccessFs::from_read(version));
    // `Refer` is the right to move or link a file into another directory. A domain that does not
    // mention it forbids that everywhere. Even with it, a file cannot gain a right by moving. The first
    // version has no such right, and there a domain needs some other to mention.
    let always = if version == ABI::V1 { AccessFs::MakeFifo } else { AccessFs::Refer };
    let write = only_if(places.write.is_some(), AccessFs::from_write(version)) | always;
    let mut domain = Domain::new(read | write, own_sockets, confinement.rules.own_signals)?;

    let everywhere = [b"/".to_vec()];
    let hidden: Vec<&Path> = places.hide.iter().map(|path| as_path(path)).collect();
    for path in places.read.as_deref().unwrap_or(&everywhere) {
        domain.allow_all_but(as_path(path), &hidden, read)?;
    }
    // Root could otherwise make a node for the disk in its own folder, and write anywhere through it.
    let in_writable = (read | write) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    for path in places.write.as_deref().unwrap_or(&everywhere) {
        domain.allow_path(
            "write",
            as_path(path),
            if places.write.is_some() { in_writable } else { write },
        )?;
    }

    // What follows is a courtesy, and a failure only leaves the confinement tighter. Landlock has no
    // rules for a pipe or a socket, for example, and needs none.
    let reading = read & AccessFs::ReadFile;
    for path in &places.made {
        let _ = domain.allow_path("overlay", as_path(path), in_writable);
    }
    for device in ["/dev/null", "/dev/tty"] {
        let _ = domain.allow_path("write", device.as_ref(), reading | write);
    }
    for &number in &confinement.descriptors {
        // SAFETY: the child never closes one of these, and a number that is not open gives EBADF.
        let fd = unsafe { BorrowedFd::borrow_raw(number) };
        let access = match rustix::fs::fcntl_getfl(fd).map(|flags| flags & OFlags::RWMODE) {
            Ok(OFlags::WRONLY) => write,
            Ok(OFlags::RDWR) => reading | write,
            _ => reading,
        };
        if !is_directory(fd) {
            let _ = domain.allow(fd, access);
        }
    }
    domain.enter()
}

/// Whether one of the command's descriptors leads to something other than a pipe, a socket or a terminal.
pub fn is_given_a_file(confinement: &Confinement) -> bool {
    confinement.descriptors.iter().any(|&number| {
        // SAFETY: the child never closes one of these, and a number that is not open gives EBADF.
        let status = rustix::fs::fstat(unsafe { BorrowedFd::borrow_raw(number) });
        let kind = status.map(|status| FileType::from_raw_mode(status.st_mode));
        !matches!(kind, Ok(FileType::Fifo | FileType::Socket | FileType::CharacterDevice))
    })
}

/// A domain that is being described. It never settles for less than it is asked for.
pub struct Domain(RulesetCreated);

impl Domain {
    /// It forbids `handled`, except where a rule allows it.
    pub fn new(handled: Rights, own_sockets: bool, own_signals: bool) -> Result<Self, Failure> {
        let mut ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        ruleset = ruleset.handle_access(handled).map_err(cause)?;
        if own_sockets {
            // A socket that was made inside the domain needs no rule.
            ruleset = ruleset.handle_access(AccessFs::ResolveUnix).map_err(cause)?;
            ruleset = ruleset.scope(Scope::AbstractUnixSocket).map_err(cause)?;
        }
        if own_signals {
            ruleset = ruleset.scope(Scope::Signal).map_err(cause)?;
        }
        ruleset.create().map(Self).map_err(cause)
    }

    pub fn enter(self) -> Result<(), Failure> {
        self.0.restrict_self().map(drop).map_err(cause)
    }

    /// A rule covers all that is beneath its path. So the way to leave something out is to allow each
    /// of its siblings, and each sibling of its ancestors.
    fn allow_all_but(&mut self, path: &Path, hidden: &[&Path], access: Rights) -> Result<(), Failure> {
        let beneath: Vec<&Path> = hidden.iter().copied().filter(|place| place.starts_with(path)).collect();
        if hidden.iter().any(|place| path.starts_with(place)) {
            return Ok(());
        } else if beneath.is_empty() {
            return self.allow_path("read", path, access);
        }
        // The right to list this folder would also show the names in a hidden one.
        if beneath.iter().all(|place| place.is_file()) {
            self.allow_path("read", path, AccessFs::ReadDir.into())?;
        }
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            // A link needs no rule, and one for it would go to its target.
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                // An entry that has gone, or is out of reach, is only left out.
                let _ = self.allow_all_but(&entry.path(), &beneath, access);
            }
        }
        Ok(())
    }

    fn allow_path(&mut self, list: &str, path: &Path, access: Rights) -> Result<(), Failure> {
        self.allow(open(path).map_err(|error| unreachable_path(error, list, path.display()))?.as_fd(), access)
    }

    pub fn allow(&mut self, place: BorrowedFd<'_>, access: Rights) -> Result<(), Failure> {
        let access = if is_directory(place) { access } else { access & AccessFs::from_file(ABI::V3) };
        if access.is_empty() {
            return Ok(());
        }
        (&mut self.0).add_rule(PathBeneath::new(place, access)).map(drop).map_err(cause)
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

fn open(path: impl AsRef<Path>) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path.as_ref(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}

fn is_directory(fd: BorrowedFd<'_>) -> bool {
    rustix::fs::fstat(fd).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir())
}
