//! The thread that starts one tree, carries out its termination, and waits for the proof.
//!
//! It waits on the members themselves. A job can also post messages about them, but Windows does not
//! promise to deliver those.

use std::io;
use std::os::windows::io::AsHandle;
use std::sync::Arc;
use std::time::{Duration, Instant};

use spawnkeep_protocol::session::Exit;
use spawnkeep_protocol::{Failure, SignalName};
use spawnkeep_sys::windows::codes::STATUS_CONTROL_C_EXIT;
use spawnkeep_sys::windows::process::Process;
use spawnkeep_sys::windows::wait;

use super::helper::{Helper, Standby};
use super::program::Start;
use super::tree::{KILLED, Phase, Shared};
use super::{members, os_failure, usage};
use crate::Report;

/// How long killed members may take to go. One that is stuck in a driver can take for ever.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

/// The shortest and the longest wait between counts, when there is no member that can be waited for.
const RECOUNT: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(500));

/// Runs until the tree is gone, or has been left to live on.
pub fn keep(shared: &Shared, start: Start, helper: &Helper) {
    let grace = Duration::from_millis(start.program.grace_ms.into());
    let last_report = match create_root(shared, start) {
        Err(failure) => Report::Failed(failure),
        Ok(root) => {
            let mut keeper = Keeper {
                shared,
                helper,
                grace,
                root: Some(root),
                ending: Ending::NotAsked,
                asked_with: None,
                watched: Vec::new(),
                reader: None,
                next_sample: shared.limits.are_set().then(Instant::now),
            };
            match keeper.run() {
                Ok(Some(report)) => report,
                Ok(None) => return,
                Err(error) => {
                    shared.kill("SIGKILL", true);
                    Report::Unproven(os_failure(error, "cannot watch the command's job"))
                }
            }
        }
    };
    shared.terminal.iter().for_each(|terminal| terminal.close());
    shared.finish(&mut shared.state.lock(), last_report);
}

/// The root is created suspended, and runs only if nobody has given up on it meanwhile.
fn create_root(shared: &Shared, start: Start) -> Result<Arc<Process>, Failure> {
    let (root, console) = start.create(&shared.job)?;
    if let Some((terminal, console)) = shared.terminal.as_ref().zip(console) {
        terminal.adopt(console);
    }
    let mut state = shared.state.lock();
    let resumed = if state.killed_with.is_some() { shared.job.kill(KILLED) } else { root.resume() };
    if let Err(error) = resumed.and_then(|()| shared.job.kill_on_close(!state.is_detached)) {
        let _ = shared.job.kill(KILLED);
        return Err(os_failure(error, "cannot let the command run"));
    }
    let root = Arc::new(root.process);
    if let Phase::Starting = state.phase {
        state.phase = Phase::Started(root.clone());
        shared.report(Report::Started { pid: root.pid() as i32 });
    }
    Ok(root)
}

/// How far a termination has come.
#[derive(Clone, Copy)]
enum Ending {
    NotAsked,
    Grace { until: Instant },
    Killing { until: Instant },
    GivenUp,
}

struct Keeper<'a> {
    shared: &'a Shared,
    helper: &'a Helper,
    grace: Duration,
    /// Taken when its exit is reported.
    root: Option<Arc<Process>>,
    ending: Ending,
    /// The signal in whose name the tree has been sent Ctrl-C.
    asked_with: Option<SignalName>,
    /// Other members that have not been seen to exit.
    watched: Vec<Process>,
    /// The helper that will read the outputs of a detached tree.
    reader: Option<Standby>,
    /// When to compare the tree with its limits, if it has any.
    next_sample: Option<Instant>,
}

impl Keeper<'_> {
    /// Returns the last report, or nothing if the tree is to live on.
    fn run(&mut self) -> io::Result<Option<Report>> {
        let mut recount = RECOUNT.0;
        loop {
            if !self.obey()? {
                return Ok(None);
            }
            self.enforce_limits()?;
            self.advance()?;
            if let Some(root) = self.root.take_if(|root| root.has_exited()) {
                self.report_exit(&root)?;
            }
            self.watched.retain(|member| !member.has_exited());
            if self.root.is_none() && self.watched.is_empty() {
                // The count comes first. If a kill has brought it to zero, that kill's members are then on record.
                let is_empty = self.shared.job.count()? == 0;
                self.watched = std::mem::take(&mut self.shared.state.lock().killed);
                if is_empty && self.watched.is_empty() {
                    self.reader.take().into_iter().for_each(Standby::dismiss);
                    return Ok(Some(Report::Gone));
                }
                self.watched.extend(members::all(&self.shared.job)?.into_iter().filter_map(|it| it.process));
            }

            let member = self.root.as_deref().or(self.watched.first());
            let next_step = match self.ending {
                Ending::Grace { until } | Ending::Killing { until } => Some(until),
                Ending::NotAsked | Ending::GivenUp => None,
            };
            let due = next_step.into_iter().chain(self.next_sample).min();
            let mut timeout = due.map(|due| due.saturating_duration_since(Instant::now()));
            if member.is_none() {
                timeout = Some(timeout.map_or(recount, |timeout| timeout.min(recount)));
                recount = (recount * 2).min(RECOUNT.1);
            }
            let handles: Vec<_> =
                member.map(AsHandle::as_handle).into_iter().chain([self.shared.orders.as_handle()]).collect();
            wait::any(&handles, timeout)?;
        }
    }

    /// Acts on the orders that have come. False if the tree has been left to live on.
    fn obey(&mut self) -> io::Result<bool> {
        let mut state = self.shared.state.lock();
        let (termination, interrupt) = (state.termination.take(), std::mem::take(&mut state.interrupt));
        let (is_detaching, lives_on) = (state.is_detaching, state.is_detached && state.is_abandoned);
        let outputs = if is_detaching && self.reader.is_none() {
            std::mem::take(&mut state.outputs)
        } else {
            Vec::new()
        };
        drop(state);

        if !outputs.is_empty() {
            self.reader = self.helper.read_later(outputs.iter().map(|(_, output)| output.as_handle())).ok();
        }
        if is_detaching {
            self.shared.state.lock().is_detaching = false;
            self.shared.detached.notify_all();
        }
        if interrupt && self.helper.interrupt(&self.shared.job) {
            self.asked_with.get_or_insert_with(|| "SIGINT".into());
        }
        if let (Some(signal), Ending::NotAsked | Ending::GivenUp) = (termination, self.ending) {
            self.terminate(signal)?;
        }
        Ok(!lives_on || !matches!(self.ending, Ending::NotAsked | Ending::GivenUp))
    }

    /// Asks the tree to stop. If none of it can be asked, there is no reason to wait out the grace.
    fn terminate(&mut self, signal: SignalName) -> io::Result<()> {
        let is_worth_asking =
            signal != "SIGKILL" && !self.grace.is_zero() && !members::programs(&self.shared.job)?.is_empty();
        if is_worth_asking && self.helper.interrupt(&self.shared.job) {
            self.ending = Ending::Grace { until: Instant::now() + self.grace };
            self.asked_with = Some(signal);
            return Ok(());
        }
        self.kill(&signal);
        Ok(())
    }

    fn enforce_limits(&mut self) -> io::Result<()> {
        if self.next_sample.take_if(|due| *due <= Instant::now()).is_none() {
            return Ok(());
        }
        match usage::look(&self.shared.job, self.shared.limits)? {
            Ok(due) => self.next_sample = Some(due),
            Err(limit) => {
                self.shared.report(Report::OverLimit(limit));
                self.kill("SIGKILL");
            }
        }
        Ok(())
    }

    /// Moves a termination on, if its time has come.
    fn advance(&mut self) -> io::Result<()> {
        match self.ending {
            Ending::Grace { until } if Instant::now() >= until => {
                if !members::programs(&self.shared.job)?.is_empty() {
                    self.shared.report(Report::Escalated);
                }
                self.kill("SIGKILL");
            }
            Ending::Killing { until } if Instant::now() >= until => {
                self.ending = Ending::GivenUp;
                self.shared.report(Report::Survivors);
            }
            // A member may have been creating a child at the moment of the kill.
            Ending::Killing { .. } => self.shared.kill("SIGKILL", true),
            Ending::NotAsked | Ending::Grace { .. } | Ending::GivenUp => {}
        }
        Ok(())
    }

    fn kill(&mut self, signal: &str) {
        self.shared.kill(signal, true);
        self.ending = Ending::Killing { until: Instant::now() + KILL_PATIENCE };
    }

    fn report_exit(&self, root: &Process) -> io::Result<()> {
        let (code, at) = (root.exit_code()?, tokio::time::Instant::now());
        // Only closing a terminal brings out its last output, but it would also end any leftovers.
        if let Some(terminal) = &self.shared.terminal
            && members::programs(&self.shared.job)?.is_empty()
        {
            terminal.close();
        }
        let state = self.shared.state.lock();
        // A process that handles Ctrl-C keeps its exit code, and so does one that exited just before the kill.
        let signal = match code {
            KILLED => state.killed_with.clone(),
            _ if code == STATUS_CONTROL_C_EXIT as u32 => self.asked_with.clone(),
            _ => None,
        };
        let times = root.times().unwrap_or_default();
        let exit = Exit {
            exit_code: signal.is_none().then_some(code),
            signal,
            user_ms: times.user.as_secs_f64() * 1e3,
            system_ms: times.system.as_secs_f64() * 1e3,
            max_rss_bytes: root.peak_memory().unwrap_or_default() as f64,
        };
        if let Phase::Started(_) = state.phase {
            self.shared.report(Report::Exited { exit, at });
        }
        Ok(())
    }
}
