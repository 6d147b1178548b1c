//! A job as the engine's `Tree`, and the orders that it shares with its keeper thread.

use std::collections::BTreeSet;
use std::io;
use std::os::windows::io::OwnedHandle;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::{Condvar, Mutex};
use spawnkeep_protocol::session::{self, Cause};
use spawnkeep_protocol::{ErrorCode, Failure, SignalName, Size, TreeLimits, TreeUsage};
use spawnkeep_sys::windows::job::Job;
use spawnkeep_sys::windows::process::Process;
use spawnkeep_sys::windows::wait::Event;
use spawnkeep_termination::{Input, KILL, TERM};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::ending::Ending;
use super::helper::Helper;
use super::named::Naming;
use super::program::Start;
use super::terminal::Terminal;
use super::{in_background, in_thread, keeper, members, os_failure, usage};
use crate::{Control, Foreground, Later, Report, Tree};

/// The exit code of a process that we kill. Node's `kill` uses the same.
pub const KILLED: u32 = 1;

/// How long a start that has been terminated may still take, before it is reported as cancelled.
const START_PATIENCE: Duration = Duration::from_millis(500);

/// How long a keeper may take to make its tree independent of the host.
const RELEASE_PATIENCE: Duration = Duration::from_secs(2);

/// The released trees that may still depend on the host.
static RELEASING: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

/// Waits until the released trees can outlive the host. It is for a
/// host that is about to exit, which would end the threads that are seeing to that.
pub fn finish_releases() {
    let deadline = Instant::now() + RELEASE_PATIENCE;
    let trees = std::mem::take(&mut *RELEASING.lock());
    for shared in trees.iter().filter_map(Weak::upgrade) {
        shared.wait_for_hand_over(deadline);
    }
}

pub struct JobTree {
    shared: Arc<Shared>,
    reports: UnboundedReceiver<Report>,
}

/// What the engine, the host's thread and the keeper thread all see of a tree.
pub struct Shared {
    pub job: Job,
    pub limits: TreeLimits,
    pub terminal: Option<Arc<Terminal>>,
    pub state: Mutex<State>,
    /// Set after each change to `state` that the keeper must act on.
    pub orders: Event,
    /// Notified when the keeper clears `State::is_handing_over`.
    pub handed_over: Condvar,
    reports: UnboundedSender<Report>,
    runtime: tokio::runtime::Handle,
}

pub struct State {
    pub phase: Phase,
    /// Any thread gives it inputs, and the keeper thread carries out its outputs.
    pub ending: Ending,
    /// The signal that the first termination named.
    pub terminated_with: Option<SignalName>,
    /// Whether the keeper has still to send Ctrl-C, without terminating.
    pub interrupt: bool,
    /// The signal in whose name we have killed the root. Before the start, it means that the root must never run.
    pub killed_with: Option<SignalName>,
    /// Members that were killed with the job. Windows takes them off its count and its list at once,
    /// before their files and ports are closed, so the proof also waits for each of these.
    pub killed: Vec<Process>,
    /// Whether the tree has been released, and its outputs still depend on the host.
    pub is_handing_over: bool,
    /// Copies of the outputs that are still open.
    pub outputs: Vec<(u8, OwnedHandle)>,
}

pub enum Phase {
    Starting,
    /// The root has been created, and may have exited.
    Started(Arc<Process>),
    /// The last report has been made.
    Over,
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
        let (sender, reports) = unbounded_channel();
        let shared = Arc::new(Shared {
            job,
            limits,
            terminal,
            state: Mutex::new(State {
                phase: Phase::Starting,
                ending: Ending::new(grace),
                terminated_with: None,
                interrupt: false,
                killed_with: None,
                killed: Vec::new(),
                is_handing_over: false,
                outputs,
            }),
            orders: Event::new()?,
            handed_over: Condvar::new(),
            reports: sender,
            runtime: tokio::runtime::Handle::try_current().map_err(io::Error::other)?,
        });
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

    fn poll_report(&mut self, cx: &mut Context<'_>) -> Poll<Report> {
        // The channel cannot close, since `shared` holds its sender.
        self.reports.poll_recv(cx).map(|report| report.unwrap_or(Report::Cancelled))
    }

    fn try_report(&mut self) -> Option<Report> {
        self.reports.try_recv().ok()
    }

    fn members(&mut self) -> Later<Vec<session::Process>> {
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
                .map(|(pid, address)| crate::Listener { pid, address, isolated: false })
                .collect())
        })
    }

    fn usage(&mut self) -> Later<Option<TreeUsage>> {
        let usage = usage::so_far(&self.shared.job, self.shared.limits);
        std::future::ready(usage.map(Some).map_err(|error| os_failure(error, "cannot measure the tree")))
            .boxed()
    }

    fn final_usage(&self) -> Option<TreeUsage> {
        usage::so_far(&self.shared.job, self.shared.limits).ok()
    }

    fn pending_release(&mut self) -> Option<Later<()>> {
        let (shared, deadline) = (self.shared.clone(), Instant::now() + RELEASE_PATIENCE);
        let is_pending = shared.state.lock().is_handing_over;
        is_pending.then(|| {
            in_background(move || {
                shared.wait_for_hand_over(deadline);
                Ok(())
            })
        })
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

impl Shared {
    pub fn report(&self, report: Report) {
        let _ = self.reports.send(report);
    }

    /// Makes the last report, unless that has been done.
    pub fn finish(&self, state: &mut State, report: Report) {
        if !matches!(std::mem::replace(&mut state.phase, Phase::Over), Phase::Over) {
            self.report(report);
        }
        (state.outputs, state.is_handing_over) = (Vec::new(), false);
        self.handed_over.notify_all();
    }

    /// Kills the root or the whole job. If the root is still alive, it is said to have died of `signal`.
    pub fn kill(&self, signal: &str, whole_tree: bool) {
        let state = &mut *self.state.lock();
        let Phase::Started(root) = &state.phase else { return };
        if !root.has_exited() {
            state.killed_with.get_or_insert_with(|| signal.into());
        }
        if whole_tree {
            let members = members::all(&self.job).unwrap_or_default();
            let known: BTreeSet<u32> = state.killed.iter().map(Process::pid).collect();
            let new = members.into_iter().filter(|member| !known.contains(&member.pid));
            state.killed.extend(new.filter_map(|member| member.process));
        }
        // This fails for a process that is exiting already. Any other failure shows as survivors.
        let _ = if whole_tree { self.job.kill(KILLED) } else { root.kill(KILLED) };
    }

    fn wait_for_hand_over(&self, deadline: Instant) {
        self.handed_over.wait_while_until(&mut self.state.lock(), |state| state.is_handing_over, deadline);
    }

    fn order(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.orders.set();
    }
}

struct Orders(Arc<Shared>);

impl Orders {
    /// Sees to it that a root which has not been created yet never runs. False if it has been created.
    fn prevent_start(&self, signal: &str) -> bool {
        let mut state = self.0.state.lock();
        if !matches!(state.phase, Phase::Starting) {
            return false;
        }
        state.killed_with.get_or_insert_with(|| signal.into());
        // Nothing can interrupt `CreateProcessW`, so if it has stalled, it is left to the keeper thread.
        let shared = self.0.clone();
        self.0.runtime.spawn(async move {
            tokio::time::sleep(START_PATIENCE).await;
            let mut state = shared.state.lock();
            if matches!(state.phase, Phase::Starting) {
                shared.finish(&mut state, Report::Cancelled);
            }
        });
        true
    }
}

impl Control for Orders {
    fn terminate(&self, name: &str, cause: Cause) {
        let lives_on = cause == Cause::HostExit && self.0.state.lock().ending.is_released();
        if !lives_on && self.prevent_start(name) {
            return;
        }
        self.0.order(|state| {
            state.terminated_with.get_or_insert_with(|| name.into());
            state
                .ending
                .give(Input::Terminate { signal: if name == "SIGKILL" { KILL } else { TERM }, cause });
            // The tree must end even if the host exits before the grace does.
            if matches!(state.phase, Phase::Started(_)) && !state.ending.is_released() {
                let _ = self.0.job.kill_on_close(true);
                state.is_handing_over = false;
            }
        });
    }

    /// As under Node, a signal kills at once. Only SIGINT for the whole tree has an equivalent, in Ctrl-C.
    fn signal(&self, signal: &str, whole_tree: bool) {
        match (signal, whole_tree) {
            _ if self.prevent_start(signal) => {}
            ("SIGINT", true) => self.0.order(|state| state.interrupt = true),
            _ => self.0.kill(signal, whole_tree),
        }
    }

    fn set_released(&self, released: bool) {
        let mut state = self.0.state.lock();
        state.ending.give(Input::Release(released));
        let released = state.ending.is_released();
        state.is_handing_over = match state.phase {
            // Until the root has been resumed, the host's death must still kill it, or it would stay
            // suspended for ever. So this is left to the keeper.
            Phase::Starting => released,
            Phase::Started(_) => {
                let _ = self.0.job.kill_on_close(!released);
                released && (state.is_handing_over || !state.outputs.is_empty())
            }
            Phase::Over => false,
        };
        // The keeper starts the helper that will read the outputs. Nothing waits for that here.
        self.0.orders.set();
        let mut trees = RELEASING.lock();
        trees.retain(|tree| tree.strong_count() > 0);
        trees.extend(state.is_handing_over.then(|| Arc::downgrade(&self.0)));
    }
}
