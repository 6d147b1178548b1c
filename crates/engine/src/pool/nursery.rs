//! The nursery, as the engine sees it.

use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::keeper::{Chore, VERSION, encode};
use spawnkeep_protocol::session::Containment;
use spawnkeep_sys::process::Credentials;
use spawnkeep_sys::{Pid, signal};
use spawnkeep_tree::os_failure;

use super::{Channel, Executable, Keeper};

/// Dropping it lets the nursery exit, once its keepers have.
pub struct Nursery {
    channel: Arc<Channel>,
    credentials: Credentials,
    /// Taken out before it is reaped, so that its id is never used after that.
    child: Arc<Mutex<Option<Child>>>,
    exit: Shared<BoxFuture<'static, ()>>,
}

impl Nursery {
    pub fn start(
        executable: &Executable,
        containment: Containment,
        credentials: Credentials,
    ) -> Result<Self, Failure> {
        let (channel, socket) =
            Channel::pair().map_err(|errno| os_failure(errno, "cannot start the nursery"))?;
        let containment = if containment == Containment::Subreaper { "subreaper" } else { "process-group" };
        // With these options the standard library uses `posix_spawn`, which copies no memory.
        let child = executable.spawn(|path: &Path| {
            let mut command = Command::new(path);
            command
                .arg0("spawnkeep-keeper")
                .args(["nursery", VERSION, containment])
                .env_clear()
                .process_group(0);
            command.stdin(socket.try_clone()?).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
        })?;
        let child = Arc::new(Mutex::new(Some(child)));
        let (watched, unreaped) = (channel.clone(), child.clone());
        let reaper = tokio::spawn(async move {
            while !poll_fn(|cx| watched.poll_receive(cx)).await.is_empty() {}
            // Its socket closes as it exits, so this wait is short.
            let child = unreaped.lock().take();
            let _ = child.map(|mut child| (child.kill(), child.wait()));
        });
        Ok(Self { channel, credentials, child, exit: reaper.map(drop).boxed().shared() })
    }

    /// Whether it is alive, and its keepers would give commands these credentials.
    pub fn serves(&self, credentials: &Credentials) -> bool {
        self.credentials == *credentials && !self.channel.has_hung_up()
    }

    pub fn fork(&self) -> Result<Keeper, Failure> {
        let made = Channel::pair()
            .and_then(|(channel, socket)| self.send(&Chore::Fork, vec![socket]).map(|()| channel));
        self.resume();
        let channel = made.map_err(|errno| os_failure(errno, "cannot start a keeper"))?;
        Ok(Keeper::new(channel, &self.channel))
    }

    /// If something has stopped it, nothing else would start it again.
    fn resume(&self) {
        if let Some(child) = &*self.child.lock() {
            let _ = signal::to_child(Pid::from_raw(child.id() as i32), Signal::SIGCONT);
        }
    }

    pub fn has_forked(&self, keeper: &Keeper) -> bool {
        keeper.nursery.as_ptr() == Arc::as_ptr(&self.channel)
    }

    pub fn remove_at_exit(&self, directory: Option<Vec<u8>>) {
        // If it has died, its successor is told.
        let _ = self.send(&Chore::RemoveAtExit(directory), Vec::new());
    }

    /// Resolves once it has exited and been reaped.
    pub fn exit(&self) -> Shared<BoxFuture<'static, ()>> {
        self.exit.clone()
    }

    fn send(&self, chore: &Chore, fds: Vec<OwnedFd>) -> nix::Result<()> {
        let mut message = Vec::new();
        encode(chore, &mut message);
        self.channel.send(message, fds)
    }
}

impl Drop for Nursery {
    fn drop(&mut self) {
        self.channel.hang_up();
        self.resume();
    }
}
