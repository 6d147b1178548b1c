//! Entering new namespaces, or saying why that is refused.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;

use nix::sched::{CloneFlags, unshare};
use nix::sys::wait::{WaitStatus, waitpid};
use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::process::{getegid, geteuid};
use rustix::thread::{CapabilitySet, capabilities};
use spawnkeep_sys::confine::Needs;
use spawnkeep_sys::confine::namespaces::raise_loopback;
use spawnkeep_sys::process::SingleThread;
use spawnkeep_sys::{Errno, os_failure};

/// The settings that refuse user namespaces, each with the value that does so and the remedy.
const OBSTACLES: [(&str, &str, &str); 3] = [
    ("user/max_user_namespaces", "0", "raise the sysctl user.max_user_namespaces"),
    ("kernel/unprivileged_userns_clone", "0", "set the sysctl kernel.unprivileged_userns_clone to 1"),
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "give spawnkeep-keeper an AppArmor profile that allows userns, as docs/confinement.md shows",
    ),
];

const ANY_REMEDY: &str = "allow user namespaces, and mounts inside them, in the container's seccomp profile \
                          or the system's AppArmor or SELinux policy";

/// The namespaces that this process has moved into.
pub struct Entered {
    /// In the order in which to join them.
    pub all: Vec<OwnedFd>,
    pub has_user_namespace: bool,
}

/// Moves this process into the namespaces that are needed. The error is the end of a sentence.
///
/// Ubuntu lets a process make a namespace and then refuses it every privilege inside. So this also
/// takes the first step in each that needs one.
pub fn enter(process: SingleThread, needs: Needs) -> Result<Entered, String> {
    let step = |what: &str, result: io::Result<()>| {
        result.map_err(|error| {
            format!(
                "{}; an administrator could {}",
                os_failure(error, format_args!("this system refuses to {what}")),
                remedy()
            )
        })
    };
    let held = capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
    let mut enough = CapabilitySet::SYS_ADMIN | CapabilitySet::SYS_CHROOT;
    enough.set(CapabilitySet::NET_ADMIN, needs.network.is_some());
    let mut names = Vec::new();
    // Root needs no user namespace, and without one all users and their files stay as they are.
    let needs_privileges = needs.mounts.is_some() || needs.network.is_some();
    if needs.avoids_landlock || needs_privileges && !held.contains(enough) {
        let is_root = held.contains(CapabilitySet::SETUID | CapabilitySet::SETGID);
        match if is_root { enter_with_all_users(process) } else { enter_as_self() } {
            Ok(()) => names.push("user"),
            // It was only preferred, and the other namespaces can be had without it.
            Err(_) if held.contains(enough) => {}
            refused => step("make a user namespace", refused)?,
        }
    }
    if needs.mounts.is_some() {
        step("make a mount namespace", unshare(CloneFlags::CLONE_NEWNS).map_err(Into::into))?;
        // From here on, no mount passes between this namespace and the machine's.
        let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
        step("mount anything in a new namespace", mount_change("/", private).map_err(Into::into))?;
        names.push("mnt");
    }
    if needs.network.is_some() {
        step("make a network namespace", unshare(CloneFlags::CLONE_NEWNET).map_err(Into::into))?;
        step("start the loopback of a new namespace", raise_loopback())?;
        names.push("net");
    }
    let mut entered = Entered { all: Vec::new(), has_user_namespace: names.contains(&"user") };
    for name in names {
        let file = File::open(format!("/proc/self/ns/{name}"));
        step("open a namespace", file.map(|file| entered.all.push(file.into())))?;
    }
    Ok(entered)
}

/// An ordinary user may map only its own ids.
fn enter_as_self() -> io::Result<()> {
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
}

/// Only a process that has stayed outside can map every id, so a child does that.
fn enter_with_all_users(process: SingleThread) -> io::Result<()> {
    let (mut has_entered, mut announce) = io::pipe()?;
    let warden = fs::read_link("/proc/self")?;
    let Some(child) = process.fork()? else {
        drop(announce);
        let mapped = has_entered.read_exact(&mut [0]).and_then(|()| {
            ["uid_map", "gid_map"].iter().try_for_each(|map| {
                let own = fs::read_to_string(format!("/proc/self/{map}"))?;
                fs::write(format!("/proc/{}/{map}", warden.display()), unchanged_ids(&own))
            })
        });
        std::process::exit(mapped.map_or_else(|error| spawnkeep_sys::errno_of(&error) as i32, |()| 0));
    };
    let entered =
        unshare(CloneFlags::CLONE_NEWUSER).map_err(io::Error::from).and_then(|()| announce.write_all(&[0]));
    drop(announce);
    let status = waitpid(child, None)?;
    entered?;
    match status {
        WaitStatus::Exited(_, 0) => Ok(()),
        WaitStatus::Exited(_, errno) => Err(io::Error::from_raw_os_error(errno)),
        _ => Err(Errno::EINTR.into()),
    }
}

/// A map in which each id that exists under `map` stands for itself.
fn unchanged_ids(map: &str) -> String {
    let range = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [first, _, count] => Some(format!("{first} {first} {count}\n")),
        _ => None,
    };
    map.lines().filter_map(range).collect()
}

fn remedy() -> &'static str {
    let applies =
        |name, value| fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|text| text.trim() == value);
    OBSTACLES.iter().find(|(name, value, _)| applies(name, *value)).map_or(ANY_REMEDY, |obstacle| obstacle.2)
}
