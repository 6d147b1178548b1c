//! Opening devices. Which terminal `/dev/tty` is, and which are its own, depends on who asks.

use std::os::fd::OwnedFd;

use rustix::fs::{FileType, Mode, OFlags, fstat, major, minor};
use rustix::io::Errno;

use super::Files;
use super::open::{opened, writes};
use crate::Result;
use crate::caller::Caller;
use crate::judge::Sight;
use crate::paths::Found;
use crate::reply::Reply;

const NULL: (u32, u32) = (1, 3);
/// `/dev/zero`, `/dev/full`, `/dev/random` and `/dev/urandom`.
const HARMLESS: [(u32, u32); 4] = [(1, 5), (1, 7), (1, 8), (1, 9)];
const CONTROLLING_TERMINAL: (u32, u32) = (5, 0);
const TERMINAL_MAKER: (u32, u32) = (5, 2);
/// The major number of all that is in `/dev/pts`.
const TERMINALS: u32 = 136;

/// The terminals that the tree has made. A closed one's number goes to another, but its handle then has no name.
#[derive(Default)]
pub struct Terminals(Vec<OwnedFd>);

impl Terminals {
    fn add(&mut self, master: &OwnedFd) -> Result<()> {
        let name = rustix::pty::ptsname(master, Vec::new())?;
        self.0.retain(|terminal| fstat(terminal).is_ok_and(|it| it.st_nlink > 0));
        self.0.push(rustix::fs::open(name, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
        Ok(())
    }

    pub fn include(&self, found: &Found) -> bool {
        self.0.iter().any(|terminal| fstat(terminal).is_ok_and(|it| it.st_nlink > 0 && found.is_same(&it)))
    }
}

impl Files {
    pub(super) fn open_device(&mut self, caller: &Caller, found: &Found, flags: OFlags) -> Result<Reply> {
        let device = found.status.st_rdev;
        let number = (found.kind() == FileType::CharacterDevice).then(|| (major(device), minor(device)));
        if number == Some(CONTROLLING_TERMINAL) {
            return open_controlling_terminal(caller, flags);
        }
        let is_own = number == Some(NULL)
            || self.terminals.include(found)
            || self.given(found, flags & OFlags::RWMODE).is_some();
        if !is_own {
            let sight = self.sight(found)?;
            if sight != Sight::Real {
                return self.stand_in(found.path.as_deref(), sight, flags);
            }
            let is_allowed = match number {
                Some((TERMINALS, _)) if self.closes_devices => false,
                Some(number) if HARMLESS.contains(&number) && !writes(flags) => true,
                _ => !self.closes_devices && !writes(flags) || self.may_change(found)?,
            };
            if !is_allowed {
                return Err(Errno::ACCESS);
            }
        }
        let file = self.paths.reopen(&found.handle, flags, Mode::empty())?;
        if number == Some(TERMINAL_MAKER) {
            self.terminals.add(&file)?;
        }
        Ok(opened(file, flags))
    }
}

fn open_controlling_terminal(caller: &Caller, flags: OFlags) -> Result<Reply> {
    let device = Some(caller.terminal()?).filter(|&device| major(device) == TERMINALS).ok_or(Errno::NXIO)?;
    let opening = flags.difference(OFlags::CREATE) | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = rustix::fs::open(format!("/dev/pts/{}", minor(device)), opening, Mode::empty())?;
    // Had it hung up meanwhile, that number could be another's.
    if caller.terminal()? == device { Ok(opened(file, flags)) } else { Err(Errno::NXIO) }
}
