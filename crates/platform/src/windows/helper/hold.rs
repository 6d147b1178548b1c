//! The helper that holds a named tree: it keeps the job open, writes the record, and serves those who attach.

use std::fs::File;
use std::future::poll_fn;
use std::io::{self, ErrorKind, Read, Write};
use std::os::windows::io::{AsHandle, OwnedHandle};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread;
use std::time::Duration;

use spawnkeep_named::{Caller, Event, MAX_REQUEST_BYTES, Member, Request, Server};
use spawnkeep_protocol::TreeLimits;
use spawnkeep_protocol::tree::{Cause, TreeEvent};
use spawnkeep_sys::windows::job::Job;
use spawnkeep_sys::windows::private;
use spawnkeep_sys::windows::process::Process;
use tokio::net::windows::named_pipe::NamedPipeServer;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::Helper;
use crate::native::tree::JobTree;
use crate::native::{members, usage};
use crate::{Control, Executable, Tree};

/// How soon a pipe that could not be made is tried again.
const RETRY: Duration = Duration::from_millis(10);

/// Runs until the tree is gone. The handles are a pipe that ends with the host, the job, the root and the record.
pub fn hold(pipe_name: &str, pid: u32, grace: Duration, handles: [OwnedHandle; 4]) -> io::Result<()> {
    let [host, job, root, record] = handles;
    let (job, mut record) = (Job::from(job), File::from(record));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _context = runtime.enter();
    let same_job = Arc::new(Job::from(job.as_handle().try_clone_to_owned()?));
    let helper = Helper::new(Executable::Current).map_err(io::Error::other)?;
    let mut tree = JobTree::adopt(job, Process::from_handle(root, pid), grace, Arc::new(helper))?;

    // With this process holding the job, the host's death no longer closes it.
    let (control, watched) = (tree.control(), same_job.clone());
    thread::Builder::new().spawn(move || {
        let _ = File::from(host).read_to_end(&mut Vec::new());
        if watched.is_killed_on_close().unwrap_or(true) {
            control.signal("SIGKILL", true);
            control.terminate("SIGKILL", Cause::Terminate);
        }
    })?;

    let (accepted, mut arrivals) = unbounded_channel();
    tokio::spawn(accept(private::create_pipe(pipe_name, true)?, pipe_name.into(), accepted));
    let (mut server, control) = (Server::default(), tree.control());
    // If a write to the record fails, a later reader finds no proof, and says so.
    let _ = record.write_all(&server.note(&TreeEvent::Started { pid: pid as i32 }));
    let serve = |server: &mut Server<_>, cx: &mut Context<'_>| {
        server.serve_each(|caller| exchange(caller, cx, |request| carry_out(request, &*control, &same_job)));
    };
    runtime.block_on(async {
        poll_fn(|cx| {
            while let Poll::Ready(event) = tree.poll_report(cx) {
                let _ = record.write_all(&server.note(&event));
                if let TreeEvent::Gone { .. } | TreeEvent::Unproven { .. } = event {
                    return Poll::Ready(());
                }
            }
            while let Poll::Ready(Some(pipe)) = arrivals.poll_recv(cx) {
                server.admit(pipe);
            }
            serve(&mut server, cx);
            Poll::Pending
        })
        .await;
        // The name is free before anybody hears of the proof.
        drop(record);
        // One turn, for the callers to be told. Any that is missed reads the record.
        poll_fn(|cx| {
            serve(&mut server, cx);
            Poll::Ready(())
        })
        .await;
        tokio::time::sleep(Duration::from_millis(1)).await;
    });
    Ok(())
}

async fn accept(mut pipe: NamedPipeServer, name: String, accepted: UnboundedSender<NamedPipeServer>) {
    loop {
        let _ = pipe.connect().await;
        // The next one is made first, so that the name is never free for a stranger to take.
        let next = loop {
            match private::create_pipe(&name, false) {
                Ok(next) => break next,
                Err(_) => tokio::time::sleep(RETRY).await,
            }
        };
        let _ = accepted.send(std::mem::replace(&mut pipe, next));
    }
}

/// Reads and writes as far as the pipe allows. The result is false if the caller is to be dropped.
fn exchange(
    caller: &mut Caller<NamedPipeServer>,
    cx: &mut Context<'_>,
    carry_out: impl FnMut(Request) -> Option<Event>,
) -> bool {
    if caller.connection.poll_read_ready(cx).is_ready() {
        let mut buffer = [0; MAX_REQUEST_BYTES];
        match caller.connection.try_read(&mut buffer) {
            Ok(0) => return false,
            Ok(count) => caller.receive(&buffer[..count], carry_out),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) => return false,
        }
        // There may be more, which waits until the others have had their turn.
        cx.waker().wake_by_ref();
    }
    while !caller.unsent().is_empty() && caller.connection.poll_write_ready(cx).is_ready() {
        match caller.connection.try_write(caller.unsent()) {
            Ok(count) => caller.note_sent(count),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // A caller that has gone may have left requests, which are still to be read.
            Err(_) => caller.note_sent(caller.unsent().len()),
        }
    }
    true
}

/// Returns the answer, if the request has one.
fn carry_out(request: Request, control: &dyn Control, job: &Job) -> Option<Event> {
    match request {
        Request::Terminate => control.terminate("SIGTERM", Cause::Terminate),
        Request::Signal { signal, tree } => control.signal(&signal, tree),
        Request::Members => {
            return Some(match members::describe(job) {
                Ok(list) => Event::Members {
                    members: list.iter().map(|it| Member { pid: it.pid, parent: it.ppid }).collect(),
                },
                Err(error) => Event::Refused { message: format!("cannot list the tree: {error}") },
            });
        }
        Request::Usage => {
            let used = usage::so_far(job, TreeLimits::default()).unwrap_or_default();
            return Some(Event::Usage { usage: used.into() });
        }
    }
    None
}
