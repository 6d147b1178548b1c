//! The nursery, as the host sees it.

use std::future::poll_fn;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use nix::sys::signal::Signal;
use spawnkeep_keeper::Tier;
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::keeper::{NurseryOrder, VERSION};
use spawnkeep_sys::{Pid, inherited, os_failure, signal};

use super::channel::{Attachment, Channel, Peer};
use super::executable::helper_command;
use super::keeper::KeeperProcess;
use super::witness::Witness;
use crate::Executable;
use crate::pool::Nursery;

/// Dropping it lets the nursery exit, once its keepers have.
pub struct NurseryProcess {
    channel: Arc<Channel>,
    pid: Pid,
    /// It is replaced together with the nursery, so that it too runs as the host's present user.
    witness: Arc<Witness>,
    exit: Shared<BoxFuture<'static, ()>>,
}

impl NurseryProcess {
    pub fn start(executable: &Arc<Executable>, tier: Tier) -> Result<Self, Failure> {
        let (channel, socket) =
            Channel::pair(Peer::Nursery).map_err(|error| os_failure(error, "cannot start the nursery"))?;
        let mut child = executable.spawn(|path: &Path| {
            let mut command = helper_command(path);
            // It leaves the host's group, unless that has no id here and could not be joined again.
            if nix::unistd::getpgrp().as_raw() != 0 {
                command.process_group(0);
            }
            command.args(["nursery", VERSION, tier.name()]).stdin(socket.try_clone()?).spawn()
        })?;
        let (pid, watched) = (Pid::from_raw(child.id() as i32), channel.clone());
        let reaper = tokio::spawn(async move {
            // It answers each order to fork with one byte.
            while let answers @ 1.. = poll_fn(|cx| watched.receive(Some(cx))).await.len() {
                watched.note_answer(answers);
            }
            watched.note_answer(usize::MAX);
            // Its socket closes as it exits, so this wait is short.
            let _ = child.wait();
        });
        Ok(Self {
            channel,
            pid,
            witness: Arc::new(Witness::new(executable.clone())),
            exit: reaper.map(drop).boxed().shared(),
        })
    }

    /// Isolates a nursery that has forked nothing yet.
    pub fn isolated(self, order: &NurseryOrder) -> Result<Self, Failure> {
        let sent = self.channel.send(order, Attachment::default());
        sent.map(|()| self).map_err(|errno| os_failure(errno, "confine: cannot start the nursery"))
    }

    /// Asks for a warden, without waiting. An order can be sent to it at once.
    pub fn fork_warden(&self) -> Result<Arc<Channel>, Failure> {
        self.fork_as(&NurseryOrder::ForkWarden)
            .map_err(|error| os_failure(error, "confine: cannot start a warden"))
    }

    fn fork_as(&self, order: &NurseryOrder) -> std::io::Result<Arc<Channel>> {
        let (channel, socket) = Channel::pair(Peer::Keeper)?;
        self.channel.send(order, Attachment { fds: vec![socket], hold: true })?;
        self.resume();
        Ok(channel)
    }

    /// If something has stopped it, nothing else would start it again.
    fn resume(&self) {
        // While its socket is open it has not exited, so its id is still its own.
        if self.channel.is_connected() {
            let _ = signal::to_child(self.pid, Signal::SIGCONT);
        }
    }
}

impl Nursery for NurseryProcess {
    type Keeper = KeeperProcess;
    type Settings = inherited::Settings;

    fn is_usable(&self) -> bool {
        self.channel.is_usable()
    }

    fn fork(&self) -> Result<KeeperProcess, Failure> {
        let channel =
            self.fork_as(&NurseryOrder::Fork).map_err(|error| os_failure(error, "cannot start a keeper"))?;
        Ok(KeeperProcess::new(channel, self.witness.clone()))
    }

    fn is_alive(keeper: &KeeperProcess) -> bool {
        keeper.channel.is_usable()
    }

    fn remove_at_exit(&self, directory: Option<&Path>) -> bool {
        let order = NurseryOrder::RemoveAtExit(directory.map(|path| path.as_os_str().as_bytes().to_vec()));
        // A dead nursery removes nothing, which is as good as having been told.
        self.channel.send(&order, Attachment::default()).is_ok() || !self.channel.is_connected()
    }

    fn exit(&self) -> BoxFuture<'static, ()> {
        futures::future::join(self.exit.clone(), self.witness.exit()).map(drop).boxed()
    }
}

impl Drop for NurseryProcess {
    fn drop(&mut self) {
        self.resume();
        self.channel.hang_up();
    }
}
