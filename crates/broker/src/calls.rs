//! Turns a system call's number and arguments into a [`Call`], which owns a copy of all that they point to.

use nix::libc::{self, c_long};
use rustix::fs::{OFlags, Timespec, Timestamps, UTIME_NOW};
use rustix::io::Errno;
use spawnkeep_sys::confine::listener::StatusForm;

use crate::Result;

/// It has this number on every architecture.
const SYS_FCHMODAT2: c_long = 452;

const MAX_PATH: usize = 4096;
const MAX_ATTRIBUTE_NAME: usize = 256;
const MAX_ATTRIBUTE: u64 = 64 << 10;
const MAX_ADDRESS: u32 = 128;

/// A read that stays within so many aligned bytes stays within one page. Most paths need only one or two.
const BLOCK: u64 = 512;

/// The calls that are always brokered.
pub const SOCKET_CALLS: [c_long; 3] = [libc::SYS_socket, libc::SYS_bind, libc::SYS_connect];

/// The calls that open a file, each with the position of its flags.
pub const OPENING_CALLS: &[(c_long, u32)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

/// The calls that describe either a path or a descriptor, each with the position of its flags.
pub const STATUS_CALLS: [(c_long, u32); 2] = [(libc::SYS_newfstatat, 3), (libc::SYS_statx, 2)];

/// The other calls that are brokered where files are.
#[rustfmt::skip]
pub const FILE_CALLS: &[c_long] = &[
    libc::SYS_faccessat, libc::SYS_faccessat2, libc::SYS_mkdirat, libc::SYS_mknodat, libc::SYS_symlinkat,
    libc::SYS_unlinkat, libc::SYS_renameat, libc::SYS_renameat2, libc::SYS_linkat, libc::SYS_truncate,
    libc::SYS_fchmod, libc::SYS_fchmodat, SYS_FCHMODAT2, libc::SYS_fchown, libc::SYS_fchownat, libc::SYS_utimensat,
    libc::SYS_setxattr, libc::SYS_lsetxattr, libc::SYS_fsetxattr,
    libc::SYS_removexattr, libc::SYS_lremovexattr, libc::SYS_fremovexattr,
    #[cfg(target_arch = "x86_64")] libc::SYS_creat,
    #[cfg(target_arch = "x86_64")] libc::SYS_access,
    #[cfg(target_arch = "x86_64")] libc::SYS_stat,
    #[cfg(target_arch = "x86_64")] libc::SYS_lstat,
    #[cfg(target_arch = "x86_64")] libc::SYS_mkdir,
    #[cfg(target_arch = "x86_64")] libc::SYS_mknod,
    #[cfg(target_arch = "x86_64")] libc::SYS_symlink,
    #[cfg(target_arch = "x86_64")] libc::SYS_unlink,
    #[cfg(target_arch = "x86_64")] libc::SYS_rmdir,
    #[cfg(target_arch = "x86_64")] libc::SYS_rename,
    #[cfg(target_arch = "x86_64")] libc::SYS_link,
    #[cfg(target_arch = "x86_64")] libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")] libc::SYS_chown,
    #[cfg(target_arch = "x86_64")] libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")] libc::SYS_utime,
    #[cfg(target_arch = "x86_64")] libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")] libc::SYS_futimesat,
];

/// The memory of the process that has made a call.
pub trait Memory {
    /// Fills all of `buffer`, or fails.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()>;
}

/// How a call names a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    /// The caller's descriptor that a relative path starts from, or `AT_FDCWD`.
    pub from: i32,
    /// It is empty for that descriptor itself.
    pub path: Vec<u8>,
    /// Whether a link at its end is followed.
    pub follows: bool,
}

/// What a command has asked for.
#[derive(Debug)]
#[allow(missing_docs, reason = "each is named after its system call and that call's arguments")]
pub enum Call {
    Open { place: Place, flags: OFlags, mode: u32 },
    Access { place: Place, mode: u32 },
    Status { place: Place, form: StatusForm, buffer: u64 },
    Make { place: Place, thing: Thing },
    Remove { place: Place, is_folder: bool },
    Rename { from: Place, to: Place, flags: u32 },
    Link { from: Place, to: Place },
    Change { place: Place, change: Change },
    Socket { family: i32, kind: i32, protocol: i32 },
    DatagramPair { flags: i32, numbers: u64 },
    Bind { socket: i32, address: Vec<u8> },
    Connect { socket: i32, address: Vec<u8> },
    HandleChildren { action: u64 },
}

/// What can be made without being opened.
#[derive(Debug)]
pub enum Thing {
    /// A folder with this mode.
    Folder(u32),
    /// What `mknod` makes of this type and mode.
    Node(u32),
    /// A symbolic link with this text.
    Link(Vec<u8>),
}

/// A change to a file that stays where it is.
#[derive(Debug)]
#[allow(missing_docs, reason = "each is named after what it sets")]
pub enum Change {
    Mode(u32),
    Owner { user: u32, group: u32 },
    Times(Timestamps),
    Length(u64),
    SetAttribute { name: Vec<u8>, value: Vec<u8>, flags: u32 },
    RemoveAttribute { name: Vec<u8> },
}

/// Reads each byte of the caller's memory at most once. The errors are those that the kernel would give.
pub fn decode(number: c_long, arguments: [u64; 6], memory: &impl Memory) -> Result<Call> {
    let (reader, [a, b, c, d, e, _]) = (Reader(memory), arguments);
    let (here, no_follow) = (libc::AT_FDCWD as u64, libc::AT_SYMLINK_NOFOLLOW as u64);
    let status = |place, form, buffer| Call::Status { place, form, buffer };
    let make = |place, thing| Call::Make { place, thing };
    let change = |place, change| Call::Change { place, change };
    let owner = |user: u64, group: u64| Change::Owner { user: user as u32, group: group as u32 };
    let rename = |from, to, flags: u64| Call::Rename { from, to, flags: flags as u32 };
    let removal = || reader.attribute_name(b).map(|name| Change::RemoveAttribute { name });
    Ok(match number {
        libc::SYS_socket => Call::Socket { family: a as i32, kind: b as i32, protocol: c as i32 },
        libc::SYS_socketpair if a as i32 != libc::AF_UNIX => return Err(Errno::OPNOTSUPP),
        libc::SYS_socketpair => Call::DatagramPair { flags: b as i32 & !libc::SOCK_DGRAM, numbers: d },
        libc::SYS_bind => Call::Bind { socket: a as i32, address: reader.address(b, c)? },
        libc::SYS_connect => Call::Connect { socket: a as i32, address: reader.address(b, c)? },
        libc::SYS_rt_sigaction => Call::HandleChildren { action: b },
        libc::SYS_openat => reader.open(a, b, c, d)?,
        libc::SYS_faccessat => Call::Access { place: reader.place(a, b, 0)?, mode: c as u32 },
        libc::SYS_faccessat2 => {
            Call::Access { place: reader.place(a, b, d & !(libc::AT_EACCESS as u64))?, mode: c as u32 }
        }
        libc::SYS_newfstatat => status(reader.place(a, b, d & no_follow)?, StatusForm::Plain, c),
        libc::SYS_statx => status(reader.place(a, b, c & no_follow)?, StatusForm::Extended, e),
        libc::SYS_mkdirat => make(reader.name(a, b)?, Thing::Folder(c as u32)),
        libc::SYS_mknodat => make(reader.name(a, b)?, Thing::Node(c as u32)),
        libc::SYS_symlinkat => make(reader.name(b, c)?, Thing::Link(reader.path(a)?)),
        libc::SYS_unlinkat => match c as i32 {
            0 | libc::AT_REMOVEDIR => Call::Remove { place: reader.name(a, b)?, is_folder: c as i32 != 0 },
            _ => return Err(Errno::INVAL),
        },
        libc::SYS_renameat => rename(reader.name(a, b)?, reader.name(c, d)?, 0),
        libc::SYS_renameat2 => rename(reader.name(a, b)?, reader.name(c, d)?, e),
        libc::SYS_linkat => {
            let follow = libc::AT_SYMLINK_FOLLOW as u64;
            let flags = e & !follow | if e & follow == 0 { no_follow } else { 0 };
            Call::Link { from: reader.place(a, b, flags)?, to: reader.name(c, d)? }
        }
        libc::SYS_truncate if (b as i64) < 0 => return Err(Errno::INVAL),
        libc::SYS_truncate => change(reader.place(here, a, 0)?, Change::Length(b)),
        libc::SYS_fchmod => change(descriptor(a)?, Change::Mode(b as u32)),
        libc::SYS_fchmodat => change(reader.place(a, b, 0)?, Change::Mode(c as u32)),
        SYS_FCHMODAT2 => change(reader.place(a, b, d)?, Change::Mode(c as u32)),
        libc::SYS_fchown => change(descriptor(a)?, owner(b, c)),
        libc::SYS_fchownat => change(reader.place(a, b, e)?, owner(c, d)),
        libc::SYS_utimensat if b == 0 => change(descriptor(a)?, reader.times(c, Unit::Nanoseconds)?),
        libc::SYS_utimensat => change(reader.place(a, b, d)?, reader.times(c, Unit::Nanoseconds)?),
        libc::SYS_setxattr => change(reader.place(here, a, 0)?, reader.attribute(b, c, d, e)?),
        libc::SYS_lsetxattr => change(reader.name(here, a)?, reader.attribute(b, c, d, e)?),
        libc::SYS_fsetxattr => change(descriptor(a)?, reader.attribute(b, c, d, e)?),
        libc::SYS_removexattr => change(reader.place(here, a, 0)?, removal()?),
        libc::SYS_lremovexattr => change(reader.name(here, a)?, removal()?),
        libc::SYS_fremovexattr => change(descriptor(a)?, removal()?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utime => change(reader.place(here, a, 0)?, reader.times(b, Unit::Seconds)?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_futimesat if b == 0 => change(descriptor(a)?, reader.times(c, Unit::Microseconds)?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_futimesat => change(reader.place(a, b, 0)?, reader.times(c, Unit::Microseconds)?),
        _ => {
            let (number, [a, b, c, d, e]) = modern_form(number, arguments).ok_or(Errno::NOSYS)?;
            return decode(number, [a, b, c, d, e, 0], memory);
        }
    })
}

/// The call that does the same as an older one, which only x86-64 has.
#[cfg(target_arch = "x86_64")]
fn modern_form(number: c_long, [a, b, c, ..]: [u64; 6]) -> Option<(c_long, [u64; 5])> {
    let here = libc::AT_FDCWD as u64;
    let creating = (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64;
    Some(match number {
        libc::SYS_open => (libc::SYS_openat, [here, a, b, c, 0]),
        libc::SYS_creat => (libc::SYS_openat, [here, a, creating, b, 0]),
        libc::SYS_access => (libc::SYS_faccessat, [here, a, b, 0, 0]),
        libc::SYS_stat => (libc::SYS_newfstatat, [here, a, b, 0, 0]),
        libc::SYS_lstat => (libc::SYS_newfstatat, [here, a, b, libc::AT_SYMLINK_NOFOLLOW as u64, 0]),
        libc::SYS_mkdir => (libc::SYS_mkdirat, [here, a, b, 0, 0]),
        libc::SYS_mknod => (libc::SYS_mknodat, [here, a, b, c, 0]),
        libc::SYS_symlink => (libc::SYS_symlinkat, [a, here, b, 0, 0]),
        libc::SYS_unlink => (libc::SYS_unlinkat, [here, a, 0, 0, 0]),
        libc::SYS_rmdir => (libc::SYS_unlinkat, [here, a, libc::AT_REMOVEDIR as u64, 0, 0]),
        libc::SYS_rename => (libc::SYS_renameat, [here, a, here, b, 0]),
        libc::SYS_link => (libc::SYS_linkat, [here, a, here, b, 0]),
        libc::SYS_chmod => (libc::SYS_fchmodat, [here, a, b, 0, 0]),
        libc::SYS_chown => (libc::SYS_fchownat, [here, a, b, c, 0]),
        libc::SYS_lchown => (libc::SYS_fchownat, [here, a, b, c, libc::AT_SYMLINK_NOFOLLOW as u64]),
        libc::SYS_utimes => (libc::SYS_futimesat, [here, a, b, 0, 0]),
        _ => return None,
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn modern_form(_: c_long, _: [u64; 6]) -> Option<(c_long, [u64; 5])> {
    None
}

fn descriptor(number: u64) -> Result<Place> {
    let from = number as i32;
    if from < 0 { Err(Errno::BADF) } else { Ok(Place { from, path: Vec::new(), follows: true }) }
}

/// The smallest unit in a pair of times.
#[derive(Clone, Copy)]
#[cfg_attr(
    not(target_arch = "x86_64"),
    allow(dead_code, reason = "only the older calls have the coarser units")
)]
enum Unit {
    Seconds,
    Microseconds,
    Nanoseconds,
}

struct Reader<'a, M>(&'a M);

impl<M: Memory> Reader<'_, M> {
    fn open(&self, from: u64, path: u64, flags: u64, mode: u64) -> Result<Call> {
        let flags = OFlags::from_bits_retain(flags as u32);
        let follows = !flags.contains(OFlags::NOFOLLOW) && !flags.contains(OFlags::CREATE | OFlags::EXCL);
        Ok(Call::Open { place: Place { follows, ..self.name(from, path)? }, flags, mode: mode as u32 })
    }

    /// A name itself, even if it is a link.
    fn name(&self, from: u64, path: u64) -> Result<Place> {
        Ok(Place { from: from as i32, path: self.path(path)?, follows: false })
    }

    fn place(&self, from: u64, path: u64, flags: u64) -> Result<Place> {
        let flags = flags as i32;
        if flags & !(libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH) != 0 {
            return Err(Errno::INVAL);
        }
        let path =
            if flags & libc::AT_EMPTY_PATH == 0 { self.path(path) } else { self.text(path, MAX_PATH) }?;
        Ok(Place { from: from as i32, path, follows: flags & libc::AT_SYMLINK_NOFOLLOW == 0 })
    }

    fn path(&self, address: u64) -> Result<Vec<u8>> {
        Some(self.text(address, MAX_PATH)?).filter(|path| !path.is_empty()).ok_or(Errno::NOENT)
    }

    /// `limit` counts the NUL.
    fn text(&self, mut address: u64, limit: usize) -> Result<Vec<u8>> {
        let (mut text, mut block) = (Vec::new(), [0; BLOCK as usize]);
        while text.len() < limit {
            let block = &mut block[..((BLOCK - address % BLOCK) as usize).min(limit - text.len())];
            self.0.read(address, block)?;
            if let Some(end) = block.iter().position(|&byte| byte == 0) {
                text.extend(&block[..end]);
                return Ok(text);
            }
            text.extend(&*block);
            address = address.checked_add(block.len() as u64).ok_or(Errno::FAULT)?;
        }
        Err(Errno::NAMETOOLONG)
    }

    fn bytes(&self, address: u64, count: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        if count > 0 {
            self.0.read(address, &mut bytes)?;
        }
        Ok(bytes)
    }

    fn address(&self, address: u64, length: u64) -> Result<Vec<u8>> {
        if length as u32 > MAX_ADDRESS {
            Err(Errno::INVAL)
        } else {
            self.bytes(address, length as u32 as usize)
        }
    }

    fn attribute_name(&self, address: u64) -> Result<Vec<u8>> {
        let name = self.text(address, MAX_ATTRIBUTE_NAME);
        name.map_err(|errno| if errno == Errno::NAMETOOLONG { Errno::RANGE } else { errno })
    }

    fn attribute(&self, name: u64, value: u64, size: u64, flags: u64) -> Result<Change> {
        if size > MAX_ATTRIBUTE {
            return Err(Errno::TOOBIG);
        }
        let (name, value) = (self.attribute_name(name)?, self.bytes(value, size as usize)?);
        Ok(Change::SetAttribute { name, value, flags: flags as u32 })
    }

    fn times(&self, address: u64, unit: Unit) -> Result<Change> {
        let mut pair = [Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }; 2];
        if address != 0 {
            let size = if let Unit::Seconds = unit { 8 } else { 16 };
            for (time, bytes) in pair.iter_mut().zip(self.bytes(address, 2 * size)?.chunks(size)) {
                let mut words = bytes.as_chunks().0.iter().map(|word| i64::from_ne_bytes(*word));
                let (tv_sec, part) = (words.next().unwrap_or(0), words.next().unwrap_or(0));
                let tv_nsec = match unit {
                    Unit::Microseconds if !(0..1_000_000).contains(&part) => return Err(Errno::INVAL),
                    Unit::Microseconds => part * 1000,
                    Unit::Seconds | Unit::Nanoseconds => part,
                };
                *time = Timespec { tv_sec, tv_nsec };
            }
        }
        Ok(Change::Times(Timestamps { last_access: pair[0], last_modification: pair[1] }))
    }
}

#[cfg(test)]
mod tests;
