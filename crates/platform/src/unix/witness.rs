//! The witness of the host's process group, as the host sees it. The keeper crate says what it is for.

use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use spawnkeep_protocol::Failure;
use spawnkeep_sys::{os_failure, socket};

use super::channel::{Channel, Peer};
use super::executable::helper_command;
use crate::Executable;

/// It is started for the first command that shares the host's group. It exits once this has been
/// dropped, and every keeper has closed its copy of the socket.
pub struct Witness {
    executable: Arc<Executable>,
    running: Mutex<Option<Running>>,
}

struct Running {
    socket: OwnedFd,
    exit: Shared<BoxFuture<'static, ()>>,
}

impl Witness {
    pub fn new(executable: Arc<Executable>) -> Self {
        Self { executable, running: Mutex::default() }
    }

    /// A copy of its socket, for a keeper.
    pub fn socket(&self) -> Result<OwnedFd, Failure> {
        let mut running = self.running.lock();
        running.take_if(|running| running.exit.clone().now_or_never().is_some());
        let running = match &mut *running {
            Some(running) => running,
            vacant => vacant.insert(self.start()?),
        };
        running.socket.try_clone().map_err(failure)
    }

    fn start(&self) -> Result<Running, Failure> {
        let (ours, theirs) = socket::pair().map_err(failure)?;
        // Keepers send on copies of this, and must not wait for a witness that has been stopped.
        rustix::io::ioctl_fionbio(&ours, true).map_err(|errno| failure(errno.into()))?;
        // It writes nothing to this, which only shows when it has exited.
        let (lifeline, stdout) = Channel::pair(Peer::Nursery).map_err(failure)?;
        let mut child = self.executable.spawn(|path| {
            helper_command(path).arg("witness").stdin(theirs.try_clone()?).stdout(stdout.try_clone()?).spawn()
        })?;
        let reaper = tokio::spawn(async move {
            poll_fn(|cx| lifeline.receive(Some(cx))).await;
            let _ = child.wait();
        });
        Ok(Running { socket: ours, exit: reaper.map(drop).boxed().shared() })
    }

    /// Resolves once it has exited, if it was ever started.
    pub fn exit(&self) -> impl Future<Output = ()> + use<> {
        futures::future::OptionFuture::from(self.running.lock().as_ref().map(|running| running.exit.clone()))
            .map(drop)
    }
}

fn failure(error: std::io::Error) -> Failure {
    os_failure(error, "cannot start the witness of the host's process group")
}
