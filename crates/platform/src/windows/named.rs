//! What named trees need of Windows: a folder, a lock and a pipe.
//!
//! The lock on a record is a handle that lets nobody else write to it. A helper process holds that
//! handle and the job, and so stands in for a keeper.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::OwnedHandle;
use std::path::{Path, PathBuf};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use parking_lot::Mutex;
use spawnkeep_named::Member;
use spawnkeep_protocol::tree;
use spawnkeep_sys::windows::overlapped::PipeWriter;
use spawnkeep_sys::windows::process::Process;
use spawnkeep_sys::windows::{self, codes, pipe};

use super::{members, os_failure, stream};
use crate::background::in_background;
use crate::{Later, Listener, Reader};

/// `FILE_SHARE_READ` and `FILE_SHARE_DELETE`.
const SHARE_ALL_BUT_WRITING: u32 = 0b101;

/// How long a helper may take to get ready for the next caller, or for the next request.
const PATIENCE: Duration = Duration::from_secs(2);

/// A tree's record, on its way to the helper.
pub struct Naming {
    pub record: File,
    pub path: PathBuf,
    /// The path that the socket would have on Unix.
    pub socket: PathBuf,
}

pub fn usual_folder() -> PathBuf {
    env::var_os("LOCALAPPDATA").map_or_else(env::temp_dir, PathBuf::from).join("spawnkeep-named")
}

/// The usual folder is in the user's profile, where nobody else can make one.
pub fn fault_of(_folder: &Metadata) -> Option<&'static str> {
    None
}

/// Opens or makes a file, and locks it. It gives nothing if another process has the lock.
pub fn open_locked(path: &Path) -> io::Result<Option<File>> {
    match File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .share_mode(SHARE_ALL_BUT_WRITING)
        .open(path)
    {
        Err(error) if windows::is(&error, codes::ERROR_SHARING_VIOLATION) => Ok(None),
        other => other.map(Some),
    }
}

pub fn is_held(_file: &File, path: &Path) -> io::Result<bool> {
    match File::options().write(true).open(path) {
        Err(error) if windows::is(&error, codes::ERROR_SHARING_VIOLATION) => Ok(true),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(false),
    }
}

pub fn pipe_name(socket: &Path) -> String {
    format!(r"\\.\pipe\spawnkeep-named-{}", socket.file_name().unwrap_or_default().display())
}

/// The way to a helper.
pub struct Sender(Mutex<PipeWriter>);

impl Sender {
    /// A write fails only if the helper has gone, which the reading side then reports.
    pub fn send(&self, bytes: &[u8]) {
        let (mut pipe, deadline) = (self.0.lock(), Instant::now() + PATIENCE);
        while pipe.poll_flush(&mut Context::from_waker(Waker::noop())).is_pending()
            && Instant::now() < deadline
        {
            thread::yield_now();
        }
        let _ = pipe.write(bytes.into());
    }
}

pub fn connect(socket: &Path) -> io::Result<(Box<dyn Reader>, Sender)> {
    let deadline = Instant::now() + PATIENCE;
    let pipe: OwnedHandle = loop {
        match pipe::open(&pipe_name(socket)) {
            Err(error) if windows::is(&error, codes::ERROR_PIPE_BUSY) && Instant::now() < deadline => {
                thread::sleep(Duration::from_millis(1));
            }
            other => break other?,
        }
    };
    Ok((stream::reader(pipe.try_clone()?)?, Sender(Mutex::new(PipeWriter::new(pipe)?))))
}

pub fn describe(listed: Vec<Member>) -> Later<Vec<tree::Process>> {
    let describe = |Member { pid, parent }| {
        let argv = Process::open(pid as u32).ok().as_ref().and_then(members::argv).unwrap_or_default();
        tree::Process { pid, ppid: parent, argv }
    };
    in_background(move || Ok(listed.into_iter().map(describe).collect()))
}

/// The TCP addresses on which these processes listen.
pub fn listeners(pids: Vec<i32>) -> Later<Vec<Listener>> {
    in_background(move || {
        let all =
            windows::ports::listeners().map_err(|error| os_failure(error, "cannot list the tree's ports"))?;
        let pids = BTreeSet::from_iter(pids);
        let all = all.into_iter().map(|(pid, address)| Listener {
            pid: pid as i32,
            address,
            isolated: false,
            descriptor: None,
        });
        Ok(all.filter(|listener| pids.contains(&listener.pid)).collect())
    })
}
