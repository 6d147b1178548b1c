//! The helper that holds a named tree: it keeps the job open, writes the record, and serves those who attach.

use std::fs::File;
use std::future::poll_fn;
use std::io::{self, ErrorKind, Read, Write};
use std::os::windows::io::{AsHandle, OwnedHandle};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use spawnkeep_named::{Event, Member, Request, Usage, line, take_line};
use spawnkeep_protocol::TreeUsage;
use spawnkeep_protocol::engine::Cause;
use spawnkeep_sys::windows::job::Job;
use spawnkeep_sys::windows::private;
use spawnkeep_sys::windows::process::Process;
use tokio::net::windows::named_pipe::NamedPipeServer;
use tokio::sync::watch;

use super::Helper;
use crate::native::tree::JobTree;
use crate::{Executable, Report, Tree};

/// A caller is dropped once it has sent this much without a newline.
const MAX_REQUEST_BYTES: usize = 4096;

/// How soon a pipe that could not be made is tried again.
const RETRY: Duration = Duration::from_millis(10);

type SharedTree = Arc<Mutex<JobTree>>;

/// Runs until the tree is gone. The handles are a pipe that ends with the host, the job, the root and the record.
pub fn hold(pipe_name: &str, pid: u32, grace: Duration, handles: [OwnedHandle; 4]) -> io::Result<()> {
    let [host, job, root, record] = handles;
    let (job, mut record) = (Job::from(job), File::from(record));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _context = runtime.enter();
    let same_job = Job::from(job.as_handle().try_clone_to_owned()?);
    let helper = Helper::new(Executable::Current).map_err(io::Error::other)?;
    let tree = JobTree::adopt(job, Process::from_handle(root, pid), grace, Arc::new(helper))?;

    // With this process holding the job, the host's death no longer closes it.
    let control = tree.control();
    thread::Builder::new().spawn(move || {
        let _ = File::from(host).read_to_end(&mut Vec::new());
        if same_job.is_killed_on_close().unwrap_or(true) {
            control.signal("SIGKILL", true);
            control.terminate("SIGKILL", Cause::Request);
        }
    })?;

    let tree = Arc::new(Mutex::new(tree));
    let (events, history) = watch::channel(Vec::new());
    tokio::spawn(accept(private::create_pipe(pipe_name, true)?, pipe_name.into(), tree.clone(), history));
    runtime.block_on(async {
        let mut event = Event::Started { pid: pid as i32 };
        loop {
            if event != Event::Survivors {
                // If this fails, a later reader finds no proof, and says so.
                let _ = record.write_all(&line(&event));
            }
            if let Event::Gone { .. } = event {
                break;
            }
            events.send_modify(|all| all.push(event));
            let Some(next) = next_event(&tree).await else { return };
            event = next;
        }
        // The name is free before anybody hears of the proof.
        drop(record);
        events.send_modify(|all| all.push(event));
        // One turn, for the callers to be told. Any that is missed reads the record.
        tokio::time::sleep(Duration::from_millis(1)).await;
    });
    Ok(())
}

/// Nothing, if the job can no longer be watched.
async fn next_event(tree: &SharedTree) -> Option<Event> {
    loop {
        return Some(match poll_fn(|cx| tree.lock().poll_report(cx)).await {
            Report::Exited { exit, .. } => Event::Exited { exit_code: exit.exit_code, signal: exit.signal },
            Report::Gone => Event::Gone { usage: tree.lock().final_usage().map(usage) },
            Report::Survivors => Event::Survivors,
            Report::Unproven(_) => return None,
            _ => continue,
        });
    }
}

async fn accept(
    mut pipe: NamedPipeServer,
    name: String,
    tree: SharedTree,
    history: watch::Receiver<Vec<Event>>,
) {
    loop {
        let _ = pipe.connect().await;
        // The next one is made first, so that the name is never free for a stranger to take.
        let next = loop {
            match private::create_pipe(&name, false) {
                Ok(next) => break next,
                Err(_) => tokio::time::sleep(RETRY).await,
            }
        };
        tokio::spawn(serve(std::mem::replace(&mut pipe, next), tree.clone(), history.clone()));
    }
}

async fn serve(
    pipe: NamedPipeServer,
    tree: SharedTree,
    mut history: watch::Receiver<Vec<Event>>,
) -> io::Result<()> {
    // An earlier termination's survivors are no news for this caller.
    let mut news = history.borrow_and_update().clone();
    let mut told = news.len();
    news.retain(|event| *event != Event::Survivors);
    let mut received = Vec::new();
    while received.len() < MAX_REQUEST_BYTES {
        for event in news.drain(..) {
            // A caller that has gone may have left requests, which are still to be read.
            let _ = send(&pipe, &line(&event)).await;
        }
        tokio::select! {
            changed = history.changed() => {
                changed.map_err(io::Error::other)?;
                news = history.borrow_and_update()[told..].to_vec();
                told += news.len();
            }
            _ = pipe.readable() => {
                let mut buffer = [0; MAX_REQUEST_BYTES];
                match pipe.try_read(&mut buffer) {
                    Ok(0) => break,
                    Ok(count) => received.extend(&buffer[..count]),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    Err(error) => return Err(error),
                }
                while let Some(request) = take_line(&mut received) {
                    news.extend(carry_out(request, &tree).await);
                }
            }
        }
    }
    Ok(())
}

async fn send(pipe: &NamedPipeServer, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        pipe.writable().await?;
        match pipe.try_write(bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Returns the answer, if the request has one.
async fn carry_out(request: Option<Request>, tree: &SharedTree) -> Option<Event> {
    let control = tree.lock().control();
    match request {
        Some(Request::Terminate) => control.terminate("SIGTERM", Cause::Request),
        Some(Request::Signal { signal, tree }) => control.signal(&signal, tree),
        Some(Request::Members) => {
            let listing = tree.lock().members();
            return Some(match listing.await {
                Ok(list) => Event::Members {
                    members: list.iter().map(|it| Member { pid: it.pid, parent: it.ppid }).collect(),
                },
                Err(failure) => Event::Refused { message: failure.message },
            });
        }
        Some(Request::Usage) => {
            let used = tree.lock().final_usage();
            return Some(Event::Usage { usage: usage(used.unwrap_or_default()) });
        }
        None => return Some(Event::Refused { message: "the keeper does not know that request".into() }),
    }
    None
}

fn usage(TreeUsage { cpu_ms, peak_memory_bytes }: TreeUsage) -> Usage {
    Usage { cpu_ms, peak_memory_bytes }
}
