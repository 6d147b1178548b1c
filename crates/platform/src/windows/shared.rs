//! The state of a tree, which the engine's thread, the host's thread and the keeper thread share.

use std::collections::BTreeSet;
use std::io;
use std::os::windows::io::OwnedHandle;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use spawnkeep_protocol::tree::TreeEvent;
use spawnkeep_protocol::{SignalName, TreeLimits};
use spawnkeep_sys::windows::job::Job;
use spawnkeep_sys::windows::process::Process;
use spawnkeep_sys::windows::wait::Event;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::ending::Ending;
use super::members;
use super::terminal::Terminal;

/// The exit code of a process that we kill. Node's `kill` uses the same.
pub const KILLED: u32 = 1;

pub struct Shared {
    pub job: Job,
    pub limits: TreeLimits,
    pub terminal: Option<Arc<Terminal>>,
    pub state: Mutex<State>,
    /// Set after each change to `state` that the keeper must act on.
    pub orders: Event,
    /// Notified when the keeper clears `State::is_handing_over`.
    pub handed_over: Condvar,
    reports: UnboundedSender<TreeEvent>,
    pub runtime: tokio::runtime::Handle,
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

impl Shared {
    pub fn new(
        job: Job,
        limits: TreeLimits,
        grace: Duration,
        terminal: Option<Arc<Terminal>>,
        outputs: Vec<(u8, OwnedHandle)>,
    ) -> io::Result<(Arc<Self>, UnboundedReceiver<TreeEvent>)> {
        let (sender, reports) = unbounded_channel();
        let shared = Arc::new(Self {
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
        Ok((shared, reports))
    }

    pub fn report(&self, report: TreeEvent) {
        let _ = self.reports.send(report);
    }

    /// Makes the last report, unless that has been done.
    pub fn finish(&self, state: &mut State, report: TreeEvent) {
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

    pub fn wait_for_hand_over(&self, deadline: Instant) {
        self.handed_over.wait_while_until(&mut self.state.lock(), |state| state.is_handing_over, deadline);
    }

    pub fn order(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.orders.set();
    }
}
