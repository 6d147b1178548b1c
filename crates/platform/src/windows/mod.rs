//! Windows. A tree is a Job object, which its root joins as it is created.
//!
//! The kernel does most of a keeper's work here: every descendant joins the job and may not leave it,
//! and all are killed when the host's handle closes, however the host ends. The rest is done by one
//! thread for each tree (`keeper`), and by a short-lived helper process for what a host cannot do itself.

mod ending;
mod error;
mod helper;
mod keeper;
mod members;
mod msys;
pub(crate) mod named;
mod orders;
mod program;
mod shared;
mod stream;
mod syntax;
mod terminal;
mod tree;
mod usage;
mod wiring;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use error::os_failure;
use futures::FutureExt;
use futures::future::BoxFuture;
pub use helper::run_helper;
pub use orders::finish_releases;
use parking_lot::Mutex;
use spawnkeep_protocol::engine::{Capabilities, Containment};
use spawnkeep_protocol::named::{NamedTree, TreeAddress};
use spawnkeep_protocol::{ErrorCode, Failure};
use spawnkeep_sys::windows::pipe::{self, ChildEnd};
pub(crate) use spawnkeep_sys::windows::private::{
    create_directory as create_private_directory, create_file as create_private_file,
};
use spawnkeep_sys::windows::{console, libuv};

use self::helper::{Helper, Standby};
use crate::background::in_background;
use crate::disk::RealDisk;
use crate::named::Claim;
use crate::{Disk, Duplex, Executable, Later, Launch, LaunchError, Launched, Platform, Tree, Variables};

struct Windows {
    helper: Arc<Helper>,
    variables: Variables,
    /// The helper that removes the spill directory once the host has gone.
    remover: Mutex<Option<std::thread::JoinHandle<io::Result<Standby>>>>,
    is_closed: AtomicBool,
}

/// This machine as a [`Platform`]. It starts no process until the first launch.
pub fn open(executable: Executable, variables: Variables) -> Result<Arc<dyn Platform>, Failure> {
    // A host that was started detached ignores Ctrl-C, and its commands would inherit that. Without
    // a console it cannot get one, so for the host itself this changes nothing.
    if console::attached_processes().is_err() {
        let _ = console::ignore_ctrl_c(false);
    }
    let helper = Arc::new(Helper::new(executable)?);
    Ok(Arc::new(Windows { helper, variables, remover: Mutex::default(), is_closed: AtomicBool::default() }))
}

impl Platform for Windows {
    fn launch(&self, launch: Launch<'_>) -> Result<Launched, LaunchError> {
        if self.is_closed.load(Ordering::Relaxed) {
            return Err(Failure::new(ErrorCode::Disposed, "the runtime has been disposed").into());
        }
        program::refuse_unsupported(&launch.program)?;
        // This comes before any output file is emptied, since that may be the log of the tree that has the name.
        let claim =
            launch.name.as_deref().map(|name| crate::named::claim(&self.variables, name)).transpose()?;
        let (streams, ends) = wiring::connect(&launch)?;
        let publish = |claim: Claim| {
            let (path, socket) = (claim.record().to_owned(), claim.socket());
            claim.publish(launch.program.listed_argv(), &streams.files).map(|record| named::Naming {
                record,
                path,
                socket,
            })
        };
        let naming = claim.map(publish).transpose()?;
        let start = program::Start::new(launch.program, ends)?;
        let tree = tree::JobTree::start(start, naming, streams.terminal, streams.copies, self.helper.clone())
            .map_err(|error| os_failure(error, "cannot make a job for the command"))?;
        Ok(Launched {
            tree: Box::new(tree),
            inputs: streams.inputs,
            outputs: streams.outputs,
            files: streams.files,
        })
    }

    fn attach(&self, address: &TreeAddress) -> Result<Box<dyn Tree>, Failure> {
        crate::named::attach(&self.variables, address)
    }

    fn named_trees(&self, name: Option<String>) -> Later<Vec<NamedTree>> {
        crate::named::find(&self.variables, name)
    }

    fn capabilities(&self) -> Result<Capabilities, Failure> {
        Ok(Capabilities { containment: Containment::JobObject, survives_host_kill: true })
    }

    fn resolve(&self, command: String, path: Option<String>, inherit: bool) -> Later<String> {
        let path = path.or_else(|| std::env::var("PATH").ok().filter(|_| inherit)).unwrap_or_default();
        in_background(move || program::resolve(&command, &path))
    }

    fn disk(&self) -> Arc<dyn Disk> {
        Arc::new(RealDisk)
    }

    fn remove_at_exit(&self, directory: &Path) {
        let (helper, directory) = (self.helper.clone(), directory.to_owned());
        let mut remover = self.remover.lock();
        let earlier = remover.take();
        let started = in_thread("spawnkeep-helper", move || {
            if let Some(standby) = earlier.and_then(|thread| thread.join().ok()?.ok()) {
                Standby::dismiss(standby);
            }
            helper.remove_later(&directory)
        });
        *remover = started.ok();
    }

    fn close(&self) -> BoxFuture<'static, ()> {
        self.is_closed.store(true, Ordering::Relaxed);
        let Some(remover) = self.remover.lock().take() else { return async {}.boxed() };
        in_background(move || {
            remover.join().into_iter().flatten().for_each(Standby::finish);
            Ok(())
        })
        .map(drop)
        .boxed()
    }
}

/// Two connected descriptors, which the caller must close with [`close_descriptor`]. The first is
/// for this process, and the second for a child.
pub fn socket_pair() -> Result<[i32; 2], Failure> {
    descriptor_pair(ChildEnd::Duplex)
}

/// Like [`socket_pair`], for a child that makes overlapped calls, as Node does on its IPC channel.
pub fn overlapped_pair() -> Result<[i32; 2], Failure> {
    descriptor_pair(ChildEnd::Overlapped)
}

fn descriptor_pair(end: ChildEnd) -> Result<[i32; 2], Failure> {
    let make = || {
        let (ours, theirs) = pipe::pair(end)?;
        let ours = libuv::into_descriptor(ours)?;
        io::Result::Ok([ours, libuv::into_descriptor(theirs).inspect_err(|_| close_descriptor(ours))?])
    };
    make().map_err(|error| os_failure(error, "cannot make a pipe"))
}

/// Closes a descriptor that came from [`socket_pair`].
pub fn close_descriptor(fd: i32) {
    let _ = libuv::close(fd);
}

/// Reads and writes a copy of the first end of a [`socket_pair`].
pub fn open_stream(fd: i32) -> Result<Duplex, Failure> {
    let open =
        || io::Result::Ok((stream::reader(libuv::duplicate(fd)?)?, stream::writer(libuv::duplicate(fd)?)?));
    open().map_err(|error| os_failure(error, "cannot open a link"))
}

/// This process's stdin and stdout, which only the far side of a link uses.
pub fn standard_streams() -> Result<Duplex, Failure> {
    Err(Failure::new(ErrorCode::Unsupported, "Windows cannot be the far side of a link"))
}

/// This process's environment, with a NUL after each `NAME=value` entry.
pub fn environment() -> Vec<u8> {
    let entries =
        std::env::vars_os().map(|(name, value)| format!("{}={}\0", name.display(), value.display()));
    entries.collect::<String>().into_bytes()
}

/// Sets up a thread that will do the engine's work. Windows needs nothing.
pub fn prepare_thread() {}

fn in_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<std::thread::JoinHandle<T>> {
    std::thread::Builder::new().name(name.into()).spawn(work)
}
