//! A command's side of the broker tier: it puts itself under the filter, and hands the listener to its keeper.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};

use borsh::{BorshDeserialize, BorshSerialize};
use landlock::{ABI, AccessFs, BitFlags};
use nix::libc;
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::process::{self, DumpableBehavior, Gid, Resource, Rlimit, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use spawnkeep_protocol::warden::{Bounds, Brokerage};
use spawnkeep_protocol::{ErrorCode, Failure};

use super::files::Domain;
use super::{Confinement, Kernel, cannot_confine, listener};
use crate::socket;

/// Where a keeper writes, for the limits of its commands and for their terminals.
const KEEPERS_PLACES: [&[u8]; 3] = [b"/dev", b"/proc", b"/sys/fs/cgroup"];

/// What a keeper gets from its root, just before the exec.
pub struct Handover {
    /// The listener of the root's filter.
    pub listener: OwnedFd,
    /// The confinement's rules, from the warden.
    pub charter: OwnedFd,
    /// The confinement's record of its sockets, from the warden.
    pub ledger: OwnedFd,
    /// Those of the command's own descriptors that may lead to something with a path.
    pub descriptors: Vec<OwnedFd>,
    /// Who the command is.
    pub credentials: Credentials,
}

/// All that the kernel goes by when it decides what a thread may do to a file.
#[derive(PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Credentials {
    /// The real id and the effective one.
    users: [u32; 2],
    groups: [u32; 2],
    more_groups: Vec<u32>,
    capabilities: u64,
}

impl Handover {
    /// For a root that has left the keeper's code. It is `None` if that needs no broker.
    pub fn receive(socket: impl AsFd) -> io::Result<Option<Self>> {
        let (mut buffer, mut fds) = (vec![0; 64 << 10], Vec::new());
        rustix::io::ioctl_fionbio(&socket, true)?;
        let count = match socket::receive(socket, &mut buffer, &mut fds) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
            Ok(0) => return Ok(None),
            count => count?,
        };
        let (credentials, mut fds) = (borsh::from_slice(&buffer[..count])?, fds.into_iter());
        let mut next = || fds.next().ok_or(Errno::MFILE);
        let (listener, charter, ledger) = (next()?, next()?, next()?);
        Ok(Some(Self { listener, charter, ledger, descriptors: fds.collect(), credentials }))
    }
}

impl Credentials {
    fn own() -> io::Result<Self> {
        Ok(Self {
            users: [process::getuid(), process::geteuid()].map(Uid::as_raw),
            groups: [process::getgid(), process::getegid()].map(Gid::as_raw),
            more_groups: process::getgroups()?.into_iter().map(Gid::as_raw).collect(),
            capabilities: thread::capabilities(None)?.effective.bits(),
        })
    }

    /// Gives them to the calling thread alone.
    pub fn assume(&self) -> io::Result<()> {
        if self.more_groups != Self::own()?.more_groups {
            thread::set_thread_groups(&Vec::from_iter(self.more_groups.iter().copied().map(Gid::from_raw)))?;
        }
        let ([group, effective_group], [user, effective_user]) =
            (self.groups.map(Gid::from_raw), self.users.map(Uid::from_raw));
        thread::set_thread_res_gid(group, effective_group, effective_group)?;
        thread::set_thread_res_uid(user, effective_user, effective_user)?;
        let held = CapabilitySet::from_bits_retain(self.capabilities);
        let sets = CapabilitySets { effective: held, permitted: held, inheritable: CapabilitySet::empty() };
        thread::set_capabilities(None, sets)?;
        // A change of user may have reset this, and no command may trace the thread.
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        Ok(thread::set_no_new_privs(true)?)
    }
}

/// Why this process could not have a listener, as the end of a sentence. It is left under a harmless filter.
pub fn try_listener() -> Option<&'static str> {
    let allow_all = [(libc::BPF_RET as u16, 0, 0, libc::SECCOMP_RET_ALLOW)];
    thread::set_no_new_privs(true).and_then(|()| listener::install(&allow_all)).err().map(why_no_listener)
}

fn why_no_listener(errno: Errno) -> &'static str {
    match errno {
        Errno::BUSY => {
            "another program already has this process's one seccomp listener, as under WSL 2 or in a confinement"
        }
        _ => "this system refuses a seccomp listener",
    }
}

/// Keeps a shared confinement's nursery within `bounds`, and with it the keepers, their brokers and the commands.
/// Those share one domain so that the commands can look at each other, and so the helpers must not be dumpable.
pub fn isolate(bounds: &Bounds, signals: bool) -> Result<(), Failure> {
    // A keeper removes the files of a named tree.
    let writing = writing(Kernel::probe()) & !(AccessFs::RemoveFile | AccessFs::RemoveDir);
    let mut domain = Domain::new(writing | AccessFs::Execute, false, signals)?;
    allow_each(&mut domain, bounds.runnable.iter().map(Vec::as_slice), AccessFs::Execute.into());
    allow_each(&mut domain, bounds.writable.iter().map(Vec::as_slice).chain(KEEPERS_PLACES), writing);
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable).map_err(cannot_confine)?;
    domain.enter()
}

/// The domain of a command whose files are brokered. By itself it can run programs, and change nothing.
pub(super) fn restrict(bounds: &Bounds, kernel: Kernel, signals: bool) -> Result<(), Failure> {
    let running = AccessFs::Execute | AccessFs::ReadFile;
    let mut domain = Domain::new(writing(kernel) | running | AccessFs::ReadDir, false, signals)?;
    allow_each(&mut domain, bounds.runnable.iter().map(Vec::as_slice), running);
    // `openpty` gets its second end from an `ioctl` on the first.
    allow_each(&mut domain, [&b"/dev/pts"[..]], AccessFs::ReadFile | AccessFs::WriteFile);
    domain.enter()
}

/// Lets the calling thread make sockets only beneath this folder.
pub fn keep_sockets_beneath(folder: impl AsFd) -> Result<(), Failure> {
    let mut domain = Domain::new(AccessFs::MakeSock.into(), false, false)?;
    domain.allow(folder.as_fd(), AccessFs::MakeSock.into())?;
    domain.enter()
}

/// From here on, a call that names a file would wait for a broker that starts only after the exec.
pub(super) fn hand_over(
    confinement: &Confinement,
    brokerage: &Brokerage,
    files: &[OwnedFd],
) -> Result<(), Failure> {
    if brokerage.covers_files {
        // The kernel would write a core dump without asking the broker.
        let none = Rlimit { current: Some(0), maximum: Some(0) };
        process::setrlimit(Resource::Core, none).map_err(cannot_confine)?;
    }
    // SAFETY: the child never closes one of these, and a number that is not open gives EBADF.
    let borrow = |number: RawFd| unsafe { BorrowedFd::borrow_raw(number) };
    let keeper = confinement.handover.map(borrow).ok_or_else(|| cannot_confine(Errno::INVAL))?;
    let given = confinement.descriptors.iter().copied().map(borrow).filter(|fd| may_have_path(*fd));
    let message = Credentials::own().and_then(|own| borsh::to_vec(&own)).map_err(cannot_confine)?;
    let listener = listener::install(&brokerage.filter).map_err(|errno| {
        let message =
            format!("confine: without namespaces it needs the broker, and {}", why_no_listener(errno));
        Failure::new(ErrorCode::Unsupported, message)
    })?;
    let copies = files.iter().map(AsFd::as_fd).chain(given).map(|fd| fd.try_clone_to_owned());
    let fds =
        [Ok(listener)].into_iter().chain(copies).collect::<Result<Vec<_>, _>>().map_err(cannot_confine)?;
    let sent = socket::send(keeper, &message, &fds).map_err(cannot_confine)?;
    if sent == message.len() { Ok(()) } else { Err(cannot_confine(Errno::MSGSIZE)) }
}

fn may_have_path(fd: BorrowedFd<'_>) -> bool {
    const PIPEFS_MAGIC: u64 = 0x5049_5045;
    match rustix::fs::fstat(fd).map(|status| FileType::from_raw_mode(status.st_mode)) {
        Ok(FileType::RegularFile | FileType::CharacterDevice) => true,
        Ok(FileType::Fifo) => {
            rustix::fs::fstatfs(fd).is_ok_and(|system| system.f_type as u64 != PIPEFS_MAGIC)
        }
        _ => false,
    }
}

fn writing(kernel: Kernel) -> BitFlags<AccessFs> {
    AccessFs::from_write(ABI::from(kernel.landlock.min(3) as i32))
}

/// A place that has gone, or has become a link, is left out. That only makes the domain tighter.
fn allow_each<'a>(
    domain: &mut Domain,
    places: impl IntoIterator<Item = &'a [u8]>,
    access: BitFlags<AccessFs>,
) {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    for path in places {
        if let Ok(place) = rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            let _ = domain.allow(place.as_fd(), access);
        }
    }
}
