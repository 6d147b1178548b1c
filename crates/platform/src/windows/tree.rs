//! A job as the engine's `Tree`.

use std::io;
use std::os::windows::io::OwnedHandle;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use spawnkeep_protocol::tree::{self, Cause, TreeEvent};
use spawnkeep_protocol::{ErrorCode, Failure, SignalName, Size, TreeLimits, TreeUsage};
use spawnkeep_sys::windows::job::Job;
use spawnkeep_sys::windows::process::Process;
use tokio::sync::mpsc::UnboundedReceiver;

use super::helper::Helper;
use super::named::Naming;
use super::orders::Orders;
use super::program::Start;
use super::shared::{Phase, Shared};
use super::terminal::Terminal;
use super::{in_thread, keeper, members, os_failure, usage};
use crate::background::in_background;
use crate::{Control, Foreground, Later, Tree};

pub struct JobTree {
    shared: Arc<Shared>,
    reports: UnboundedReceiver<TreeEvent>,
}

impl JobTree {
    /// Makes the job, and leaves the start to its keeper thread.
    pub fn start(
        start: Start,
        naming: Option<Naming>,
        terminal: Option<Arc<Terminal>>,
        outputs: Vec<(u8, OwnedHandle)>,
        helper: Arc<Helper>,
    ) -> io::Result<Self> {
        let (limits, grace) = (
            start.program.tree_limits.unwrap_or_default(),
            Duration::from_millis(start.program.grace_ms.into()),
        );
        let tree = Self::new(Job::new()?, limits, grace, terminal, outputs)?;
        let kept = tree.shared.clone();
        in_thread("spawnkeep-keeper", move || keeper::keep(&kept, start, naming, &helper))?;
        Ok(tree)
    }

    /// Watches a tree that another process has started, and can end it too.
    pub fn adopt(job: Job, root: Process, grace: Duration, helper: Arc<Helper>) -> io::Result<Self> {
        let (tree, root) = (Self::new(job, TreeLimits::default(), grace, None, Vec::new())?, Arc::new(root));
        let kept = tree.shared.clone();
        kept.state.lock().phase = Phase::Started(root.clone());
        in_thread("spawnkeep-keeper", move || {
            let last_report = keeper::watch(&kept, root, &helper);
            kept.finish(&mut kept.state.lock(), last_report);
        })?;
        Ok(tree)
    }

    fn new(
        job: Job,
        limits: TreeLimits,
        grace: Duration,
        terminal: Option<Arc<Terminal>>,
        outputs: Vec<(u8, OwnedHandle)>,
    ) -> io::Result<Self> {
        let (shared, reports) = Shared::new(job, limits, grace, terminal, outputs)?;
        Ok(Self { shared, reports })
    }

    /// The root's id, while it runs on a terminal.
    fn terminal_root(&self) -> Option<(&Terminal, u32)> {
        let Phase::Started(root) = &self.shared.state.lock().phase else { return None };
        self.shared.terminal.as_deref().zip((!root.has_exited()).then(|| root.pid()))
    }
}

impl Tree for JobTree {
    fn control(&self) -> Arc<dyn Control> {
        Arc::new(Orders(self.shared.clone()))
    }

    fn poll_report(&mut self, cx: &mut Context<'_>) -> Poll<TreeEvent> {
        // The channel cannot close, since `shared` holds its sender.
        self.reports.poll_recv(cx).map(|report| report.unwrap_or(TreeEvent::Cancelled))
    }

    fn try_report(&mut self) -> Option<TreeEvent> {
        self.reports.try_recv().ok()
    }

    fn members(&mut self) -> Later<Vec<tree::Process>> {
        let shared = self.shared.clone();
        in_background(move || {
            members::describe(&shared.job).map_err(|error| os_failure(error, "cannot list the tree"))
        })
    }

    fn listeners(&mut self) -> Later<Vec<crate::Listener>> {
        let shared = self.shared.clone();
        in_background(move || {
            let found = members::listeners(&shared.job)
                .map_err(|error| os_failure(error, "cannot list the tree's ports"))?;
            Ok(found
                .into_iter()
                .map(|(pid, address)| crate::Listener { pid, address, isolated: false, descriptor: None })
                .collect())
        })
    }

    fn usage(&mut self) -> Later<Option<TreeUsage>> {
        let usage = usage::so_far(&self.shared.job, self.shared.limits);
        std::future::ready(usage.map(Some).map_err(|error| os_failure(error, "cannot measure the tree")))
            .boxed()
    }

    fn close_output(&mut self, fd: u8) {
        self.shared.state.lock().outputs.retain(|&(number, _)| number != fd);
    }

    fn resize(&mut self, size: Size) -> Result<(), Failure> {
        let Some((terminal, _)) = self.terminal_root() else { return Ok(()) };
        // A failure does not matter if the root has exited meanwhile.
        terminal.resize(size).or_else(|failure| self.terminal_root().map_or(Ok(()), |_| Err(failure)))
    }

    /// A console has no foreground job: all its programs share it, and Ctrl-C goes to all of them.
    fn foreground(&mut self, signal: Option<SignalName>) -> Later<Option<Foreground>> {
        let answer = match self.terminal_root().zip(signal) {
            None => Ok(None),
            Some(((_, root), signal)) if signal == "SIGINT" => {
                self.control().signal(&signal, true);
                Ok(Some(Foreground { group: root as i32, input_waiting: false }))
            }
            Some((_, signal)) => Err(Failure::new(
                ErrorCode::Unsupported,
                format!("a terminal on Windows can be sent SIGINT, but not {signal}"),
            )),
        };
        std::future::ready(answer).boxed()
    }
}

impl Drop for JobTree {
    fn drop(&mut self) {
        self.control().terminate("SIGTERM", Cause::HostExit);
    }
}
