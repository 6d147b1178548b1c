//! Turns a launch order into a recipe for the child, and starts that.

use std::collections::VecDeque;
use std::ffi::CString;
use std::io::IsTerminal;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::rc::Rc;

use rustix::process::{self, Resource};
use spawnkeep_protocol::keeper::{Launch, Placement, Slot};
use spawnkeep_protocol::{Failure, Program};
use spawnkeep_sys::confine::Confinement;
use spawnkeep_sys::process::SingleThread;
use spawnkeep_sys::spawn::{Identity, Preparation, Reason, Recipe, Spawning, Step};
use spawnkeep_sys::{Errno, Pid, fd, os_failure, socket};

use crate::account::Account;
use crate::{environment, explain, limits, own_executable};

/// The descriptors that came with a launch order.
pub struct Descriptors {
    directory: Option<OwnedFd>,
    /// One for each slot that is passed.
    passed: Vec<OwnedFd>,
    /// The reading ends of the outputs, by the command's descriptor numbers.
    pub outputs: Vec<(u8, OwnedFd)>,
    /// The warden of its confinement stays for as long as this is open.
    pub door: Option<OwnedFd>,
    /// With a door: the root's end and the keeper's end of a socket, on which the root may ask for a broker.
    pub handover: Option<(OwnedFd, OwnedFd)>,
    pub witness: Option<OwnedFd>,
}

impl Descriptors {
    pub fn claim(order: &Launch, mut fds: VecDeque<OwnedFd>) -> Result<Self, Failure> {
        // The child moves these into place one by one, so none may sit where another is going.
        let lowest = order.slots.len() as RawFd;
        let mut next = || {
            match fds.pop_front() {
                Some(passed) if passed.as_raw_fd() >= lowest => Ok(passed),
                Some(passed) => fd::duplicate_above(passed, lowest),
                None => Err(Errno::EMFILE.into()),
            }
            .map_err(|error| os_failure(error, "cannot pass descriptors to the keeper"))
        };
        let passed = order.slots.iter().filter(|slot| slot.is_passed());
        let pair = || socket::pair().and_then(|(root, own)| Ok((fd::duplicate_above(root, lowest)?, own)));
        let handover = order.door.then(pair).transpose();
        Ok(Self {
            handover: handover.map_err(|error| os_failure(error, "cannot make a socket in the keeper"))?,
            directory: order.directory.then(&mut next).transpose()?,
            passed: passed.map(|_| next()).collect::<Result<_, _>>()?,
            outputs: order
                .outputs
                .iter()
                .map(|&number| Ok((number, next()?)))
                .collect::<Result<_, Failure>>()?,
            door: order.door.then(&mut next).transpose()?,
            witness: order.witness.then(next).transpose()?,
        })
    }

    /// Those of one kind, by the command's descriptor numbers.
    pub fn of_kind<'a>(
        &'a self,
        kind: Slot,
        order: &'a Launch,
    ) -> impl Iterator<Item = (u8, BorrowedFd<'a>)> {
        let slots = (0..).zip(&order.slots).filter(|(_, slot)| slot.is_passed());
        slots
            .zip(&self.passed)
            .filter(move |((_, slot), _)| **slot == kind)
            .map(|((number, _), fd)| (number, fd.as_fd()))
    }

    /// It can take seconds, in which only this command waits.
    pub fn empty_files(&self, order: &Launch) -> Result<(), Failure> {
        self.of_kind(Slot::ToEmpty, order).try_for_each(|(number, file)| {
            rustix::fs::ftruncate(file, 0).map_err(|error| {
                os_failure(error, format_args!("stdio: cannot empty the file of descriptor {number}"))
            })
        })
    }
}

/// A root that has been forked, and has not yet reached its program.
pub struct Starting {
    spawning: Spawning,
    program: Program,
    directory: Option<OwnedFd>,
}

impl Starting {
    /// Forks the root, and closes the keeper's copies of the command's own descriptors.
    pub fn new(
        process: SingleThread,
        mut order: Launch,
        fds: &mut Descriptors,
        marker: Option<&str>,
    ) -> Result<Self, Failure> {
        let own = order.program.own_executable.then(own_executable::locate).transpose();
        let own = own.map_err(|error| os_failure(error, "cannot find spawnkeep-keeper"))?;
        if let Some((path, _)) = &own {
            order.program.file.clone_from(path);
        }
        let as_user = order.program.user.as_deref().map(|user| {
            || Account::find(user).and_then(|account| recipe(&order, fds, marker, Some(&account)).ok())
        });
        let preparation = as_user.as_ref().map(|prepare| prepare as Preparation<'_>);
        let spawning =
            Spawning::new(process, recipe(&order, fds, marker, None)?, preparation).map_err(|error| {
                os_failure(error, format_args!("cannot create a process for '{}'", order.program.file))
            })?;
        fds.passed.clear();
        Ok(Self { spawning, program: order.program, directory: fds.directory.take() })
    }

    pub fn root(&self) -> Pid {
        self.spawning.pid()
    }

    /// Becomes readable when there may be an outcome.
    pub fn source(&self) -> BorrowedFd<'_> {
        self.spawning.as_fd()
    }

    /// Whether the launch has worked, once that is known.
    pub fn outcome(&mut self) -> Option<Result<(), Failure>> {
        Some(self.spawning.outcome()?.map_err(|(stage, reason)| match reason {
            Reason::Told(failure) => failure,
            Reason::Errno(errno) => {
                explain::failure(&self.program, self.spawning.recipe(), self.directory.as_ref(), stage, errno)
            }
        }))
    }
}

/// The steps are the same with and without `account`, which only fills in their values.
fn recipe(
    order: &Launch,
    fds: &Descriptors,
    marker: Option<&str>,
    account: Option<&Account>,
) -> Result<Recipe, Failure> {
    let program = &order.program;
    // Every field is named, so that a new one cannot be forgotten here.
    let Program {
        file,
        argv,
        cwd,
        like_execvp,
        user,
        // The functions that are called below read these.
        env: _,
        uid: _,
        gid: _,
        nice: _,
        oom_score_adj: _,
        limits: _,
        cgroup: _,
        confine: _,
        // The keeper itself acts on these.
        own_executable: _,
        grace_ms: _,
        tree_limits: _,
        honours_inner_releases: _,
        // These mean nothing to a process on Unix.
        shown_argv: _,
        windows_verbatim_arguments: _,
        windows_hide: _,
    } = program;
    let mut steps = Vec::new();
    if !matches!(order.placement, Placement::HostGroup(_)) {
        steps.push(Step::NewSession);
    }
    if program.keeps_directory() {
        steps.extend(fds.directory.as_ref().map(|directory| Step::EnterDescriptor(directory.as_raw_fd())));
    }
    let mut passed = fds.passed.iter().map(AsRawFd::as_raw_fd);
    for (to, &slot) in (0..).zip(&order.slots) {
        let from = match slot {
            // The keeper's own 0 to 2 are /dev/null, and all its others close on exec.
            Slot::Empty => None,
            Slot::Stdout => Some(1),
            Slot::Fresh | Slot::Borrowed | Slot::ToEmpty => passed.next(),
        };
        let owner = account.filter(|_| slot == Slot::Fresh).map(|account| account.uid);
        steps.extend(from.map(|from| Step::Redirect { from, to, owner }));
    }
    if order.placement == Placement::Terminal {
        steps.push(Step::TakeTerminal);
    }
    steps.push(Step::Umask(order.umask));
    // Limits may need privileges, and the directory is entered without them.
    steps.extend(program.cgroup.as_deref().map(c_string).transpose()?.map(Step::JoinCgroup));
    steps.extend(limits::steps(program)?);
    let confinement = confinement(order, fds, account).map(Rc::new);
    // Confining opens descriptors, so the limit on those waits until after it.
    let is_late = |step: &mut Step| confinement.is_some() && matches!(step, Step::Limit(Resource::Nofile, _));
    let late: Vec<Step> = steps.extract_if(.., is_late).collect();
    steps.extend(confinement.clone().map(Step::Join));
    steps.extend(identity(program, account).map(Step::Become));
    if let Some(cwd) = cwd.as_deref().or(user.as_ref().and(Some("."))) {
        steps.push(Step::Enter(c_string(cwd)?));
    }
    steps.extend(confinement.map(Step::Confine).into_iter().chain(late));

    let env = environment::build(program, marker, account);
    let path = env.split(|&byte| byte == 0).find_map(|entry| entry.strip_prefix(b"PATH="));
    Ok(Recipe {
        steps,
        candidates: c_strings(candidates(file, path))?,
        argv: c_strings(argv.iter().map(String::as_str))?,
        env,
        shell_fallback: *like_execvp,
        descriptors: order.slots.len() as RawFd,
    })
}

/// The files that `command` may mean, in the order of `path`.
pub fn candidates(command: &str, path: Option<&[u8]>) -> Vec<Vec<u8>> {
    if command.contains('/') {
        return vec![command.into()];
    }
    let directories = path.unwrap_or(b"/usr/local/bin:/usr/bin:/bin").split(|&byte| byte == b':');
    directories
        .map(|dir| [if dir.is_empty() { b"." } else { dir }, b"/", command.as_bytes()].concat())
        .collect()
}

fn confinement(order: &Launch, fds: &Descriptors, account: Option<&Account>) -> Option<Confinement> {
    let mut rules = order.program.confine.clone()?;
    if let Some(account) = account {
        rules.expand_home(&account.home);
    }
    let descriptors = (0..).zip(&order.slots).filter(|&(_, &slot)| slot != Slot::Empty);
    Some(Confinement {
        rules,
        descriptors: descriptors.map(|(number, _)| number).collect(),
        shares_terminal: match order.placement {
            Placement::HostGroup(_) => true,
            Placement::Session => fds.passed.iter().any(IsTerminal::is_terminal),
            Placement::Terminal => false,
        },
        door: fds.door.as_ref().map(AsRawFd::as_raw_fd),
        keeps_directory: order.program.keeps_directory(),
        handover: fds.handover.as_ref().map(|(root, _)| root.as_raw_fd()),
        admitted: Default::default(),
    })
}

fn identity(program: &Program, account: Option<&Account>) -> Option<Identity> {
    let Some(account) = account else {
        let changes = program.user.is_some() || program.uid.is_some() || program.gid.is_some();
        return changes.then(|| Identity { uid: program.uid, gid: program.gid, groups: Some(Vec::new()) });
    };
    // Setting groups needs privileges even to change nothing, and anyone may ask to be themselves.
    let is_self = [process::getuid(), process::geteuid()].iter().all(|id| id.as_raw() == account.uid)
        && [process::getgid(), process::getegid()].iter().all(|id| id.as_raw() == account.gid)
        && process::getgroups().is_ok_and(|own| own.iter().all(|id| account.groups.contains(&id.as_raw())));
    let groups = (!is_self || account.uid == 0).then(|| account.groups.clone());
    Some(Identity { uid: Some(account.uid), gid: Some(account.gid), groups })
}

fn c_string(text: impl Into<Vec<u8>>) -> Result<CString, Failure> {
    CString::new(text)
        .map_err(|_| Failure::system("EINVAL", "an argument, path or variable holds a NUL byte"))
}

fn c_strings(texts: impl IntoIterator<Item: Into<Vec<u8>>>) -> Result<Vec<CString>, Failure> {
    texts.into_iter().map(c_string).collect()
}
