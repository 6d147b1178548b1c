//! What the helper's own process does.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::future::poll_fn;
use std::io::{self, Read};
use std::os::windows::io::OwnedHandle;
use std::thread;
use std::time::Duration;

use spawnkeep_sys::windows::console::{self, Attachment};
use spawnkeep_sys::windows::job::Job;
use spawnkeep_sys::windows::overlapped::PipeReader;
use spawnkeep_sys::windows::pipe::CAPACITY;
use spawnkeep_sys::windows::process::Process;
use spawnkeep_sys::windows::spawn::inherited_descriptors;
use spawnkeep_sys::windows::{self, codes};

use crate::native::members::{self, Member};
use crate::native::msys;

/// The descriptor of the first handle that the host passes.
pub const FIRST_HANDLE: usize = 3;

/// Does the task that the arguments name, with the handles that the host has passed.
pub fn run_helper(arguments: &[&str]) -> io::Result<()> {
    let mut handles = inherited_descriptors().into_iter().skip(FIRST_HANDLE).flatten();
    match (arguments, handles.next()) {
        (["interrupt"], Some(job)) => interrupt(&job.into()),
        (["read"], Some(pipe)) => wait_for_end(pipe).and_then(|()| read(handles)),
        (["hold", pipe_name, pid, grace_ms], Some(host)) => {
            let [pid, grace_ms] =
                [pid, grace_ms].map(|number| number.parse::<u32>().map_err(io::Error::other));
            let handles = Vec::from_iter([host].into_iter().chain(handles)).try_into();
            let handles = handles.map_err(|_| io::Error::other("a handle is missing"))?;
            super::hold::hold(pipe_name, pid?, Duration::from_millis(grace_ms?.into()), handles)
        }
        (["remove", directory], Some(pipe)) => wait_for_end(pipe).and_then(|()| remove(directory)),
        _ => Err(io::Error::other("only the addon can start a helper")),
    }
}

/// Sends Ctrl-C once to each console that only members are attached to. It fails if nobody can hear it.
fn interrupt(job: &Job) -> io::Result<()> {
    let (mut visited, mut outcome) =
        (BTreeSet::new(), Err(io::Error::other("no console can be sent Ctrl-C")));
    let programs = members::programs(job)?;
    for &Member { pid, .. } in &programs {
        if visited.contains(&pid) {
            continue;
        }
        let Ok(attachment) = Attachment::new(pid) else { continue };
        let Ok(attached) = console::attached_processes() else { continue };
        // The host is on this console if the command shares it, and so is the shell that started the host.
        let members = job.pids()?;
        if attached.iter().all(|&pid| members.contains(&pid) || pid == std::process::id() || has_exited(pid))
        {
            let listeners: Vec<&Member> = programs.iter().filter(|it| attached.contains(&it.pid)).collect();
            msys::restore_ctrl_c(&listeners);
            if !listeners.iter().all(|member| ignores_ctrl_c(member)) {
                outcome = outcome.or(attachment.send_ctrl_c());
            }
        }
        visited.extend(attached);
    }
    outcome
}

/// One that cannot be read is given the benefit of the doubt, and so its grace.
fn ignores_ctrl_c(member: &Member) -> bool {
    member.process.as_ref().is_some_and(|process| process.ignores_ctrl_c().unwrap_or(false))
}

/// A console goes on listing a process for a moment after it has left its job.
fn has_exited(pid: u32) -> bool {
    Process::open(pid).map_or_else(
        |error| windows::is(&error, codes::ERROR_INVALID_PARAMETER),
        |process| process.has_exited(),
    )
}

fn wait_for_end(pipe: OwnedHandle) -> io::Result<()> {
    File::from(pipe).read_to_end(&mut Vec::new()).map(drop)
}

fn read(outputs: impl Iterator<Item = OwnedHandle>) -> io::Result<()> {
    let discard = async |output| {
        let (mut pipe, mut buffer) = (PipeReader::new(output)?, Vec::new());
        while poll_fn(|cx| pipe.poll_read(cx, &mut buffer, CAPACITY)).await? > 0 {
            buffer.clear();
            // A flood on one output must not starve the other.
            tokio::task::yield_now().await;
        }
        Ok(())
    };
    let outcomes = tokio::runtime::Builder::new_current_thread()
        .build()?
        .block_on(futures::future::join_all(outputs.map(discard)));
    outcomes.into_iter().collect()
}

/// A dying host may close the pipe before its spill files, and a virus scanner may have one open.
fn remove(directory: &str) -> io::Result<()> {
    let attempt = || {
        fs::remove_dir_all(directory)
            .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
    };
    for _ in 0..10 {
        if attempt().is_ok() {
            break;
        }
        thread::sleep(Duration::from_millis(200));
    }
    attempt()
}
