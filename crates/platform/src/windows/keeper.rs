//! The thread that starts one tree, carries out its termination, and waits for the proof.
//!
//! It waits on the members themselves. A job can also post messages about them, but Windows does not
//! promise to deliver those.

use std::os::windows::io::AsHandle;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use spawnkeep_protocol::tree::{Exit, TreeEvent};
use spawnkeep_protocol::{Failure, SignalName};
use spawnkeep_sys::windows::codes::STATUS_CONTROL_C_EXIT;
use spawnkeep_sys::windows::process::Process;
use spawnkeep_sys::windows::wait;
use spawnkeep_termination::{Input, KILL, Output};

use super::ending::WholeJob;
use super::helper::{Helper, Standby};
use super::named::Naming;
use super::program::Start;
use super::shared::{KILLED, Phase, Shared};
use super::{members, os_failure, usage};

/// The shortest and the longest wait between counts, when there is no member that can be waited for.
const RECOUNT: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(500));

/// Runs until the tree is gone, or has been left to live on.
pub fn keep(shared: &Shared, start: Start, naming: Option<Naming>, helper: &Helper) {
    let mut holder = None;
    let last_report = match create_root(shared, start, naming.as_ref(), helper, &mut holder) {
        Err(failure) => {
            // The lock is still held, so this is no other tree's record.
            let _ = naming.map(|naming| fs::remove_file(&naming.path));
            TreeEvent::Failed { failure }
        }
        Ok(root) => {
            drop(naming);
            watch(shared, root, helper)
        }
    };
    // The name is free once the helper has gone, and must be by the time of the proof.
    if let Some(holder) = holder.filter(|_| last_report != TreeEvent::LeftRunning) {
        holder.wait();
    }
    if let Some(terminal) = shared.terminal.as_ref().filter(|_| last_report != TreeEvent::LeftRunning) {
        terminal.close();
    }
    shared.finish(&mut shared.state.lock(), last_report);
}

/// Returns the last report of a tree that has started.
pub fn watch(shared: &Shared, root: Arc<Process>, helper: &Helper) -> TreeEvent {
    let mut keeper = Keeper {
        shared,
        helper,
        root: Some(root),
        kill_name: None,
        asked_with: None,
        watched: Vec::new(),
        reader: None,
        next_sample: shared.limits.are_set().then(Instant::now),
    };
    keeper.run().unwrap_or_else(|error| {
        shared.kill("SIGKILL", true);
        TreeEvent::Unproven { failure: os_failure(error, "cannot watch the command's job") }
    })
}

/// The root is created suspended, and runs only if nobody has given up on it meanwhile.
fn create_root(
    shared: &Shared,
    mut start: Start,
    naming: Option<&Naming>,
    helper: &Helper,
    holder: &mut Option<Standby>,
) -> Result<Arc<Process>, Failure> {
    if start.program.own_executable {
        let path = helper.path().map_err(|error| os_failure(error, "cannot find spawnkeep-keeper"))?;
        start.program.file = path.to_string_lossy().into_owned();
    }
    let (root, console) = start.create(&shared.job)?;
    if let Some((terminal, console)) = shared.terminal.as_ref().zip(console) {
        terminal.adopt(console);
    }
    let grace = shared.state.lock().ending.grace;
    let held = naming.map(|naming| helper.hold(naming, &shared.job, &root.process, grace)).transpose();
    *holder = held.map_err(|error| {
        let _ = shared.job.kill(KILLED);
        os_failure(error, "cannot start the helper that holds a named tree")
    })?;
    let mut state = shared.state.lock();
    let resumed = if state.killed_with.is_some() { shared.job.kill(KILLED) } else { root.resume() };
    if let Err(error) = resumed.and_then(|()| shared.job.kill_on_close(!state.ending.is_released())) {
        let _ = shared.job.kill(KILLED);
        return Err(os_failure(error, "cannot let the command run"));
    }
    let root = Arc::new(root.process);
    if let Phase::Starting = state.phase {
        state.phase = Phase::Started(root.clone());
        shared.report(TreeEvent::Started { pid: root.pid() as i32 });
    }
    Ok(root)
}

struct Keeper<'a> {
    shared: &'a Shared,
    helper: &'a Helper,
    /// Taken when its exit is reported.
    root: Option<Arc<Process>>,
    /// The signal in whose name the tree is killed, if it could not be asked to stop. Otherwise that is SIGKILL.
    kill_name: Option<SignalName>,
    /// The signal in whose name the tree has been sent Ctrl-C.
    asked_with: Option<SignalName>,
    /// Other members that have not been seen to exit.
    watched: Vec<Process>,
    /// The helper that will read the outputs of a released tree.
    reader: Option<Standby>,
    /// When to compare the tree with its limits, if it has any.
    next_sample: Option<Instant>,
}

impl Keeper<'_> {
    /// Returns the last report.
    fn run(&mut self) -> io::Result<TreeEvent> {
        let mut recount = RECOUNT.0;
        loop {
            self.obey();
            self.enforce_limits()?;
            if let Some(last) = self.tell(Input::Tick)? {
                return Ok(last);
            }
            if let Some(root) = self.root.take_if(|root| root.has_exited()) {
                self.report_exit(&root)?;
            }
            self.watched.retain(|member| !member.has_exited());
            if self.root.is_none() && self.watched.is_empty() {
                // The count comes first. If a kill has brought it to zero, that kill's members are then on record.
                let is_empty = self.shared.job.count()? == 0;
                self.watched = std::mem::take(&mut self.shared.state.lock().killed);
                if is_empty
                    && self.watched.is_empty()
                    && let Some(last) = self.tell(Input::Empty)?
                {
                    if let Some(reader) = self.reader.take() {
                        reader.dismiss();
                    }
                    return Ok(last);
                }
                self.watched.extend(members::all(&self.shared.job)?.into_iter().filter_map(|it| it.process));
            }

            let member = self.root.as_deref().or(self.watched.first());
            let next_step = self.shared.state.lock().ending.deadline();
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

    /// Acts on the orders that are not the machine's.
    fn obey(&mut self) {
        self.hand_over_outputs();
        let interrupt = std::mem::take(&mut self.shared.state.lock().interrupt);
        if interrupt && self.helper.interrupt(&self.shared.job) {
            self.asked_with.get_or_insert_with(|| "SIGINT".into());
        }
    }

    /// Makes the outputs of a tree that has just been released independent of the host.
    fn hand_over_outputs(&mut self) {
        let mut state = self.shared.state.lock();
        if !state.is_handing_over {
            return;
        }
        let outputs = if self.reader.is_none() { std::mem::take(&mut state.outputs) } else { Vec::new() };
        drop(state);
        if !outputs.is_empty() {
            self.reader = self.helper.read_later(outputs.iter().map(|(_, output)| output.as_handle())).ok();
        }
        self.shared.state.lock().is_handing_over = false;
        self.shared.handed_over.notify_all();
    }

    fn enforce_limits(&mut self) -> io::Result<()> {
        if self.next_sample.take_if(|due| *due <= Instant::now()).is_some() {
            match usage::look(&self.shared.job, self.shared.limits)? {
                Ok(due) => self.next_sample = Some(due),
                Err(cause) => self.give(Input::Terminate { signal: KILL, cause }),
            }
        }
        Ok(())
    }

    fn give(&self, input: Input<WholeJob>) {
        self.shared.state.lock().ending.give(input);
    }

    /// Gives the machine an input, and carries out all its outputs. Returns the last report, if that has come.
    fn tell(&mut self, input: Input<WholeJob>) -> io::Result<Option<TreeEvent>> {
        self.give(input);
        loop {
            let Some(output) = self.shared.state.lock().ending.next_output() else { return Ok(None) };
            match output {
                Output::List { .. } => {
                    self.give(Input::Listed { members: vec![WholeJob], released: Vec::new() })
                }
                Output::Ask { .. } => {
                    let heard = self.ask()?;
                    self.give(Input::Asked { heard });
                }
                // There are further rounds because a member may have been creating a child during the first.
                Output::Kill { thorough: true, .. } => {
                    self.shared.kill(self.kill_name.as_deref().unwrap_or("SIGKILL"), true);
                    self.give(Input::Killed { accepted: true });
                }
                // The console's own process does not count as having outlasted the grace.
                Output::Report(TreeEvent::Escalated) if members::programs(&self.shared.job)?.is_empty() => {}
                Output::Report(TreeEvent::Released) => {
                    self.hand_over_outputs();
                    self.shared.report(TreeEvent::Released);
                }
                Output::Report(TreeEvent::LeftRunning) => {
                    self.hand_over_outputs();
                    return Ok(Some(TreeEvent::LeftRunning));
                }
                Output::Report(TreeEvent::Gone { .. }) => {
                    let usage = usage::so_far(&self.shared.job, self.shared.limits).ok();
                    return Ok(Some(TreeEvent::gone(usage)));
                }
                Output::Report(event) => self.shared.report(event),
                // Whoever gave the input has already told the job, so that it holds if the host exits.
                Output::Released(_) => {}
                // A job has no quicker kill, hears of no earlier requests, and holds no released trees.
                Output::Kill { thorough: false, .. } | Output::AskLate(_) | Output::CheckForReleased => {}
            }
        }
    }

    /// Sends Ctrl-C, and says whether any program can have heard it.
    fn ask(&mut self) -> io::Result<bool> {
        let state = self.shared.state.lock();
        let (name, has_grace) = (state.terminated_with.clone(), !state.ending.grace.is_zero());
        drop(state);
        let heard = has_grace
            && !members::programs(&self.shared.job)?.is_empty()
            && self.helper.interrupt(&self.shared.job);
        *(if heard { &mut self.asked_with } else { &mut self.kill_name }) = name;
        Ok(heard)
    }

    fn report_exit(&self, root: &Process) -> io::Result<()> {
        let code = root.exit_code()?;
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
            self.shared.report(TreeEvent::Exited { exit });
        }
        Ok(())
    }
}
