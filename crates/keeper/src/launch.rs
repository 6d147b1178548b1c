//! Turns a launch order into a plan for the child, and runs it.

use std::collections::VecDeque;
use std::ffi::{CStr, CString};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::{self, Uid};
use spawnkeep_protocol::keeper::{Launch, Placement, Slot};
use spawnkeep_protocol::{Failure, Program};
use spawnkeep_sys::process::Credentials;
use spawnkeep_sys::spawn::{Plan, Step, spawn};
use spawnkeep_sys::{Errno, Pid, fd};
use spawnkeep_tree::{candidates, os_failure};

use crate::account::Account;
use crate::{environment, explain};

/// A running root.
pub struct Launched {
    pub root: Pid,
    /// The reading ends of its outputs, by the command's descriptor numbers.
    pub outputs: Vec<(u8, OwnedFd)>,
}

/// Starts the command. The keeper's copies of its descriptors are closed on return.
pub fn launch(order: &Launch, mut fds: VecDeque<OwnedFd>) -> Result<Launched, Failure> {
    let program = &order.program;
    let account = program.user.as_deref().map(Account::find).transpose()?;
    let descriptors = order.slots.len() as RawFd;
    // The child moves these into place one by one, so none may sit where another is going.
    let mut claim = || {
        match fds.pop_front() {
            Some(passed) if passed.as_raw_fd() >= descriptors => Ok(passed),
            Some(passed) => fd::duplicate(passed.as_raw_fd(), descriptors),
            None => Err(Errno::EMFILE),
        }
        .map_err(|errno| os_failure(errno, "cannot pass descriptors to the keeper"))
    };

    let mut held = Vec::new();
    let mut steps = Vec::new();
    if !matches!(order.placement, Placement::HostGroup(_)) {
        steps.push(Step::NewSession);
    }
    if order.directory {
        let directory = claim()?;
        if !program.cwd.as_ref().is_some_and(|cwd| cwd.starts_with('/')) {
            steps.push(Step::EnterDescriptor(directory.as_raw_fd()));
        }
        held.push(directory);
    }
    for (to, &slot) in (0..).zip(&order.slots) {
        match slot {
            // The keeper's own 0 to 2 are /dev/null, and all its others close on exec.
            Slot::Empty => {}
            Slot::Stdout => steps.push(Step::Redirect { from: 1, to }),
            Slot::Fresh | Slot::Borrowed => {
                let passed = claim()?;
                if let Some(account) = account.as_ref().filter(|_| slot == Slot::Fresh) {
                    // So that /dev/stdout opens. Without the right to do this, the change of user fails too.
                    let _ = unistd::fchown(&passed, Some(Uid::from_raw(account.uid)), None);
                }
                steps.push(Step::Redirect { from: passed.as_raw_fd(), to });
                held.push(passed);
            }
        }
    }
    let outputs =
        order.outputs.iter().map(|&number| Ok((number, claim()?))).collect::<Result<_, Failure>>()?;
    if order.placement == Placement::Terminal {
        steps.push(Step::TakeTerminal);
    }
    steps.push(Step::Umask(order.umask));
    // Limits may need privileges, and the directory is entered without them.
    confine(program, &mut steps)?;
    change_user(program, account.as_ref(), &mut steps);
    if let Some(cwd) = program.cwd.as_deref().or(account.as_ref().and(Some("."))) {
        steps.push(Step::Enter(c_string(cwd)?));
    }

    let env = environment::build(&program.env, account.as_ref());
    let entries = env.split_inclusive(|&byte| byte == 0);
    let env: Vec<&CStr> = entries.filter_map(|entry| CStr::from_bytes_with_nul(entry).ok()).collect();
    let path = env.iter().find_map(|entry| entry.to_bytes().strip_prefix(b"PATH="));
    let plan = Plan {
        steps: &steps,
        candidates: &c_strings(candidates(&program.file, path))?,
        argv: &c_strings(program.argv.iter().map(String::as_str))?,
        env: &env,
        shell_fallback: program.like_execvp,
        descriptors,
    };
    let directory = held.first().filter(|_| order.directory);
    let root =
        spawn(&plan).map_err(|(stage, errno)| explain::failure(program, &plan, directory, stage, errno))?;
    Ok(Launched { root, outputs })
}

/// The limits that a program asks for, with their fields' names.
pub fn limits(program: &Program) -> impl Iterator<Item = (&'static str, Resource, u64)> {
    let limits = &program.limits;
    [
        ("limits.cpuSeconds", Resource::RLIMIT_CPU, limits.cpu_seconds),
        ("limits.openFiles", Resource::RLIMIT_NOFILE, limits.open_files),
        ("limits.fileBytes", Resource::RLIMIT_FSIZE, limits.file_bytes),
        ("limits.dataBytes", Resource::RLIMIT_DATA, limits.data_bytes),
    ]
    .into_iter()
    .filter_map(|(field, resource, value)| Some((field, resource, value?)))
}

fn confine(program: &Program, steps: &mut Vec<Step>) -> Result<(), Failure> {
    if let Some(cgroup) = &program.cgroup {
        check_cgroup(cgroup)?;
        steps.push(Step::WriteFile(c_string(format!("{cgroup}/cgroup.procs"))?, b"0".into()));
    }
    if let Some(score) = program.oom_score_adj {
        steps.push(Step::WriteFile(explain::OOM_SCORE_ADJ.into(), score.to_string().into()));
    }
    steps.extend(program.nice.map(Step::Nice));
    for (field, resource, value) in limits(program) {
        // Root could raise the hard limit, but a command never gets more than its host has.
        if let Ok((_, hard)) = getrlimit(resource)
            && value > hard
        {
            return Err(Failure::new("EPERM", format!("{field}: {value} is above the hard limit of {hard}")));
        }
        steps.push(Step::Limit(resource, value));
    }
    Ok(())
}

/// Any directory with a file named `cgroup.procs` would take the write, and confine nothing.
fn check_cgroup(path: &str) -> Result<(), Failure> {
    let found = nix::sys::statfs::statfs(path);
    let found =
        found.map_err(|errno| os_failure(errno, format_args!("cgroup: cannot use '{path}'")).at(path))?;
    #[cfg(target_os = "linux")]
    if found.filesystem_type() == nix::sys::statfs::CGROUP2_SUPER_MAGIC {
        return Ok(());
    }
    let _ = found;
    Err(Failure::new("EINVAL", format!("cgroup: '{path}' is not a cgroup v2 directory")).at(path))
}

fn change_user(program: &Program, account: Option<&Account>, steps: &mut Vec<Step>) {
    if let Some(account) = account {
        // Setting groups needs privileges even to change nothing, and anyone may ask to be themselves.
        let own = Credentials::current();
        let is_self =
            own.are(account.uid, account.gid) && own.groups.iter().all(|id| account.groups.contains(id));
        if !is_self || account.uid == 0 {
            steps.push(Step::Groups(account.groups.clone()));
        }
        steps.extend([Step::Gid(account.gid), Step::Uid(account.uid)]);
    } else if program.uid.is_some() || program.gid.is_some() {
        steps.push(Step::TryClearGroups);
        steps.extend(program.gid.map(Step::Gid).into_iter().chain(program.uid.map(Step::Uid)));
    }
}

fn c_string(text: impl Into<Vec<u8>>) -> Result<CString, Failure> {
    CString::new(text).map_err(|_| Failure::new("EINVAL", "an argument, path or variable holds a NUL byte"))
}

fn c_strings(texts: impl IntoIterator<Item: Into<Vec<u8>>>) -> Result<Vec<CString>, Failure> {
    texts.into_iter().map(c_string).collect()
}
