//! Confining files, with Landlock.
//!
//! Every confined command enters a Landlock domain, even if only the network is denied. A process in
//! a domain cannot trace one outside it, and so cannot have that one act in its place.

use std::os::fd::{AsFd, BorrowedFd};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError,
};
use nix::errno::Errno;
use rustix::fs::{FileType, Mode, OFlags};

use super::{Confinement, cause};

/// The first version that can stop `truncate`. It came with Linux 6.2.
const VERSION: ABI = ABI::V3;

pub fn check() -> Result<(), &'static str> {
    ruleset(AccessFs::from_all(VERSION))
        .map(drop)
        .map_err(|_| "it needs Landlock, in Linux 6.2 or later, and this system does not offer that")
}

/// A ruleset that forbids `handled`, except where a rule allows it. It never settles for less.
fn ruleset(handled: BitFlags<AccessFs>) -> Result<RulesetCreated, RulesetError> {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(handled)?.create()
}

pub fn restrict(Confinement { rules, descriptors, .. }: &Confinement) -> Result<(), Errno> {
    let only_if = |is_wanted: bool, access| if is_wanted { access } else { BitFlags::empty() };
    let read = only_if(rules.read.is_some(), AccessFs::from_read(VERSION));
    // `Refer` is the right to move or link a file into another directory. A domain that does not
    // mention it forbids that everywhere. Even with it, a file cannot gain a right by moving.
    let write = only_if(rules.write.is_some(), AccessFs::from_write(VERSION)) | AccessFs::Refer;
    let mut ruleset = ruleset(read | write).map_err(cause)?;

    // Root could otherwise make a node for the disk in its own folder, and write anywhere through it.
    let in_writable = (read | write) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let everywhere = ["/".to_owned()];
    for path in rules.read.iter().flatten() {
        allow_path(&mut ruleset, path, read)?;
    }
    for path in rules.write.as_deref().unwrap_or(&everywhere) {
        allow_path(&mut ruleset, path, if rules.write.is_some() { in_writable } else { write })?;
    }

    // What follows is a courtesy, and a failure only leaves the confinement tighter. Landlock has no
    // rules for a pipe or a socket, for example, and needs none.
    let reading = read & AccessFs::ReadFile;
    for device in ["/dev/null", "/dev/tty"] {
        let _ = allow_path(&mut ruleset, device, reading | write);
    }
    for &number in descriptors {
        // SAFETY: the child never closes a descriptor, and a number that is not open gives EBADF.
        let fd = unsafe { BorrowedFd::borrow_raw(number) };
        let access = match rustix::fs::fcntl_getfl(fd).map(|flags| flags & OFlags::RWMODE) {
            Ok(OFlags::WRONLY) => write,
            Ok(OFlags::RDWR) => reading | write,
            _ => reading,
        };
        if !is_directory(fd) {
            let _ = allow(&mut ruleset, fd, access);
        }
    }
    ruleset.restrict_self().map(drop).map_err(cause)
}

fn allow_path(ruleset: &mut RulesetCreated, path: &str, access: BitFlags<AccessFs>) -> Result<(), Errno> {
    let place = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    allow(ruleset, place.map_err(|errno| Errno::from_raw(errno.raw_os_error()))?.as_fd(), access)
}

fn allow(
    ruleset: &mut RulesetCreated,
    place: BorrowedFd<'_>,
    access: BitFlags<AccessFs>,
) -> Result<(), Errno> {
    let access = if is_directory(place) { access } else { access & AccessFs::from_file(VERSION) };
    if access.is_empty() {
        return Ok(());
    }
    ruleset.add_rule(PathBeneath::new(place, access)).map(drop).map_err(cause)
}

fn is_directory(fd: BorrowedFd<'_>) -> bool {
    rustix::fs::fstat(fd).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir())
}
