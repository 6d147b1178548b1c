//! The members of a job.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;

use spawnkeep_protocol::tree;
use spawnkeep_sys::windows;
use spawnkeep_sys::windows::job::Job;
use spawnkeep_sys::windows::process::Process;

use super::syntax::command_line;

/// A living member.
pub struct Member {
    pub pid: u32,
    /// There is none if the member may not be opened, as when it runs as another user.
    pub process: Option<Process>,
}

/// The living members.
pub fn all(job: &Job) -> io::Result<Vec<Member>> {
    let mut members: Vec<_> =
        job.pids()?.into_iter().map(|pid| Member { pid, process: Process::open(pid).ok() }).collect();
    // An id may have passed to a stranger before it was opened. It cannot afterwards, so the job is asked again.
    let current = BTreeSet::from_iter(job.pids()?);
    members.retain(|member| {
        current.contains(&member.pid) && !member.process.as_ref().is_some_and(Process::has_exited)
    });
    Ok(members)
}

/// The living members, without those that only serve a console.
///
/// Each console is served by a `conhost.exe`, which exits a moment after the last program on it. The
/// proof waits for that one too, but it is nobody's leftover.
pub fn programs(job: &Job) -> io::Result<Vec<Member>> {
    let console_host = windows::system_directory()?.join("conhost.exe");
    let serves_console = |process: &Process| {
        process.image().is_ok_and(|image| image.as_os_str().eq_ignore_ascii_case(&console_host))
    };
    let mut members = all(job)?;
    // A process that is exiting may no longer say what it is.
    members.retain(|member| {
        !member.process.as_ref().is_some_and(|process| serves_console(process) || process.has_exited())
    });
    Ok(members)
}

/// The [`programs`], oldest first, so that parents come before their children.
pub fn describe(job: &Job) -> io::Result<Vec<tree::Process>> {
    let mut members = programs(job)?;
    members.sort_by_cached_key(|member| Some(member.process.as_ref()?.times().ok()?.created));
    let describe = |Member { pid, process }| tree::Process {
        pid: pid as i32,
        ppid: process.as_ref().and_then(|process| process.parent().ok()).unwrap_or_default() as i32,
        argv: process.as_ref().and_then(argv).unwrap_or_default(),
    };
    Ok(members.into_iter().map(describe).collect())
}

/// The TCP addresses on which members listen, each with the member's id.
pub fn listeners(job: &Job) -> io::Result<Vec<(i32, SocketAddr)>> {
    // While these are open, their ids cannot pass to strangers.
    let members = all(job)?;
    let listeners = windows::ports::listeners()?.into_iter();
    let ours = listeners.filter(|(pid, _)| members.iter().any(|member| member.pid == *pid));
    Ok(ours.map(|(pid, address)| (pid as i32, address)).collect())
}

/// Its arguments, or if those cannot be read, the path of its program.
pub fn argv(process: &Process) -> Option<Vec<String>> {
    let line = process.command_line().ok().filter(|line| !line.is_empty());
    line.map(|line| command_line::split(&line))
        .or_else(|| Some(vec![process.image().ok()?.display().to_string()]))
}
