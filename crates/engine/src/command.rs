//! One command's state machine.
//!
//! Three facts are kept apart: the root has exited, its output has ended, and the tree is gone. The
//! command is done when the first two hold, and closes when all three do.
//!
//! The task never waits for one thing alone. So a stalled start, disk, renderer or process table
//! cannot keep it from acting on a timeout or a request.

mod fate;
mod input;
mod output;
mod questions;
mod reports;
mod requests;
mod timers;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};
use spawnkeep_platform::{Launch, LaunchError, Launched, Platform, Tree};
use spawnkeep_protocol::engine::{Answer, Event, Request};
use spawnkeep_protocol::tree::{Cause, Process, TreeEvent};
use spawnkeep_protocol::{Failure, Id, Leftovers, Spec, Stdio};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::Instant;

use self::fate::Fate;
use self::input::Input;
use self::output::{AfterDrain, Output};
use self::timers::{Alarm, Timers};
use crate::SharedSink;
use crate::collector::Shared;
use crate::lookups::{LookupQueue, Lookups};
use crate::renderer::Renderer;
use crate::route::Route;
use crate::spill::{Spill, Store};

/// How far the command has come towards `Done`.
#[derive(Debug, PartialEq)]
enum Stage {
    Starting,
    Running,
    /// The root has exited, and its output may still be open.
    Draining,
    /// The output has ended or had its time, and the leftovers are being listed.
    Listing,
    /// These are the leftovers, and the last output is on its way into spill files.
    Flushing(Vec<Process>),
    /// `Done`, `Failed`, `Cancelled` or `Lost` has been sent.
    Settled,
}

/// The result of something that the command asked of its tree.
enum Reply {
    Answer(Answer),
    Leftovers(Vec<Process>),
    Survivors(Vec<Process>),
}

/// Why the task has woken.
enum Wake {
    /// `None` means that the engine has closed.
    Request(Option<Request>),
    Reports,
    Reply(Reply),
    Alarm(Alarm),
    /// Bytes have moved: this many, if they were output.
    Io(usize),
}

pub struct Command {
    id: Id,
    sink: SharedSink,
    requests: UnboundedReceiver<Request>,
    lookups: LookupQueue,
    /// Held for as long as any member may be alive.
    tree: Option<Box<dyn Tree>>,
    /// Why the tree was let go without its proof, if it was.
    unproven: Option<Failure>,
    stage: Stage,
    fate: Fate,
    /// Set once the host has begun to exit. It then reads nothing, and waits only for the tree.
    host_is_exiting: bool,
    leftovers: Leftovers,
    timeouts_spare_leftovers: bool,
    root_only_fd: Option<u8>,
    list_leftovers: bool,
    has_terminal: bool,
    inputs: Vec<Input>,
    outputs: Vec<Output>,
    /// What the command has asked for itself. These do not wait behind the host's questions.
    replies: FuturesOrdered<BoxFuture<'static, Reply>>,
    answers: FuturesOrdered<BoxFuture<'static, Answer>>,
    timers: Timers,
    /// Sent in one batch at the end of each turn.
    events: Vec<Event>,
}

impl Command {
    /// Begins the launch, without waiting for its outcome. The command does nothing until it is run. Its
    /// time limits run from `asked_at`.
    pub fn launch(
        id: Id,
        spec: Spec,
        asked_at: Instant,
        collectors: &[Option<Shared>],
        platform: &dyn Platform,
        store: &Arc<Store>,
        sink: &SharedSink,
    ) -> Result<(Route, Self), LaunchError> {
        spec.program.check_size()?;
        let mut renderers = Renderer::for_spec(&spec, collectors)?;
        let dropped = spec.list_dropped_env.then(|| Event::DroppedEnv { names: spec.program.env.dropped() });
        let timers = Timers::new(&spec, asked_at);
        let grace_at_exit = (!spec.carries_link).then(|| Duration::from_millis(spec.program.grace_ms.into()));
        let Spec { name, program, stdio, terminal, share_group, .. } = spec;
        let Launched { tree, inputs, outputs, files } =
            platform.launch(Launch { id, name, program, stdio: &stdio, terminal, share_group })?;

        let spill_guard = tree.spill_guard();
        let outputs = outputs.into_iter().map(|(fd, reader)| {
            let index = usize::from(fd);
            let renderer = index.checked_sub(1).and_then(|index| renderers.get_mut(index)?.take());
            let mut output = Output::new(fd, reader, spec.window, renderer);
            if let (Some(Stdio::Collect(collect)), Some(Some(collector))) =
                (stdio.get(index), collectors.get(index))
            {
                let spill = collect.spill.clone().map(|config| {
                    Spill::new(config, fd, store.clone(), collector).within(spill_guard.clone())
                });
                output.collect(collector.clone(), spill, collect.tee);
            } else if let Some(sink) = sink.clone().for_spliced() {
                output.splice_to(sink, id);
            }
            output
        });
        let files = files.into_iter().map(|(fd, file)| Event::WritesToFile { fd, file });
        let (route, command) = Self::follow(id, tree, sink);
        let command = Self {
            leftovers: spec.leftovers,
            timeouts_spare_leftovers: spec.timeouts_spare_leftovers,
            root_only_fd: spec.root_only_fd,
            list_leftovers: spec.list_leftovers,
            has_terminal: terminal.is_some(),
            inputs: inputs.into_iter().map(|(fd, writer)| Input::new(fd, writer)).collect(),
            outputs: outputs.collect(),
            timers,
            events: dropped.into_iter().chain(files).collect(),
            ..command
        };
        Ok((Route { grace_at_exit, ..route }, command))
    }

    /// A command that only passes on a tree's events, and has neither streams nor time limits.
    pub fn follow(id: Id, tree: Box<dyn Tree>, sink: &SharedSink) -> (Route, Self) {
        let (task, requests) = unbounded_channel();
        let (lookups, lookup_queue) = Lookups::new();
        let route = Route { control: Some(tree.control()), task, grace_at_exit: None, lookups };
        let command = Self {
            id,
            sink: sink.clone(),
            requests,
            lookups: lookup_queue,
            tree: Some(tree),
            unproven: None,
            stage: Stage::Starting,
            fate: Fate::default(),
            host_is_exiting: false,
            leftovers: Leftovers::Keep,
            timeouts_spare_leftovers: false,
            root_only_fd: None,
            list_leftovers: false,
            has_terminal: false,
            inputs: Vec::new(),
            outputs: Vec::new(),
            replies: FuturesOrdered::new(),
            answers: FuturesOrdered::new(),
            timers: Timers::new(&Spec::default(), Instant::now()),
            events: Vec::new(),
        };
        (route, command)
    }

    /// Runs until the command closes, and returns its last events. If the engine closes first, it
    /// drops the tree, which then ends by itself.
    pub async fn run(mut self) -> Vec<Event> {
        loop {
            let wake = poll_fn(|cx| self.poll(cx)).await;
            let busy = matches!(wake, Wake::Io(bytes) if bytes >= 4096);
            match wake {
                Wake::Request(Some(request)) => self.obey(request),
                Wake::Request(None) => return Vec::new(),
                Wake::Reply(reply) => self.take_reply(reply),
                Wake::Alarm(alarm) => self.act_on_alarm(alarm),
                Wake::Reports | Wake::Io(0) => {}
                Wake::Io(_) => self.timers.note_activity(),
            }
            if self.host_is_exiting && (self.tree.is_none() || self.fate.has_given_up()) {
                return Vec::new();
            }
            self.advance();
            if self.try_to_close() {
                return std::mem::take(&mut self.events);
            }
            self.send_events();
            if busy {
                tokio::task::yield_now().await;
            }
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Wake> {
        self.lookups.serve(cx, self.tree.as_deref_mut());
        // Requests come first, so that what the host has told the tree is known before its effects are.
        if let Poll::Ready(request) = self.requests.poll_recv(cx) {
            return Poll::Ready(Wake::Request(request));
        }
        if self.take_reports(
            |tree| if let Poll::Ready(report) = tree.poll_report(cx) { Some(report) } else { None },
        ) {
            return Poll::Ready(Wake::Reports);
        }
        if let Poll::Ready(Some(reply)) = self.replies.poll_next_unpin(cx) {
            return Poll::Ready(Wake::Reply(reply));
        }
        if let Poll::Ready(Some(answer)) = self.answers.poll_next_unpin(cx) {
            return Poll::Ready(Wake::Reply(Reply::Answer(answer)));
        }
        // A slow disk holds a running command back. It does not get to hold up the command's end.
        let is_ending = self.fate.is_ending() || !matches!(self.stage, Stage::Starting | Stage::Running);
        let disk_deadline = self.outputs.iter().filter(|_| is_ending).filter_map(Output::disk_deadline).min();
        if let Poll::Ready(alarm) = self.timers.poll(cx, disk_deadline) {
            return Poll::Ready(Wake::Alarm(alarm));
        }
        // Every stream gets its turn, so that a flood on one cannot starve another.
        let mut moved = None;
        for renderer in self.outputs.iter_mut().flat_map(|output| &mut output.renderer) {
            if renderer.poll(cx, &mut self.events).is_ready() {
                moved = Some(0);
            }
        }
        if self.stage == Stage::Starting {
            return moved.map_or(Poll::Pending, |bytes| Poll::Ready(Wake::Io(bytes)));
        }
        for input in &mut self.inputs {
            if input.poll(cx, &mut self.events).is_ready() {
                moved.get_or_insert(0);
            }
        }
        for output in &mut self.outputs {
            if is_ending {
                output.grant_for_ending();
            }
            if let Poll::Ready(bytes) = output.poll(cx, &mut self.events) {
                *moved.get_or_insert(0) += bytes;
            }
        }
        moved.map_or(Poll::Pending, |bytes| Poll::Ready(Wake::Io(bytes)))
    }

    fn renderers(&mut self) -> impl Iterator<Item = &mut Renderer> {
        self.outputs.iter_mut().filter_map(|output| output.renderer.as_deref_mut())
    }

    /// Takes reports for as long as `next` gives them, and says whether there were any.
    fn take_reports(&mut self, mut next: impl FnMut(&mut (dyn Tree + 'static)) -> Option<TreeEvent>) -> bool {
        let mut took_any = false;
        while let Some(report) = self.tree.as_deref_mut().and_then(&mut next) {
            self.take_report(report);
            took_any = true;
        }
        took_any
    }

    fn act_on_alarm(&mut self, alarm: Alarm) {
        match alarm {
            Alarm::Disk => self.outputs.iter_mut().for_each(Output::give_up_stalled_spill),
            // When the host is continued after a stop, its timers fire before it notices anything
            // else. So what is waiting is looked at first. An alarm that still applies rings again.
            _ if self.take_reports(|tree| tree.try_report()) => {}
            Alarm::Silence | Alarm::Idle if self.is_active() => self.timers.note_activity(),
            Alarm::Drain | Alarm::Silence => self.end_drain(),
            Alarm::Idle if self.timers.excuse_late_idle_alarm() => {}
            Alarm::Idle => self.terminate(Cause::Idle),
            Alarm::Timeout => self.terminate(Cause::Timeout),
        }
    }

    /// Whether the command has output waiting, or is being held back by its reader, its renderer or the disk.
    fn is_active(&mut self) -> bool {
        self.stage != Stage::Starting
            && self
                .outputs
                .iter_mut()
                .any(|output| output.is_held_back() || output.read_waiting(&mut self.events))
    }

    /// Takes whatever steps towards `Done` have become possible.
    fn advance(&mut self) {
        self.answer_queries();
        if self.stage == Stage::Draining && self.outputs.iter().all(Output::has_ended) {
            self.end_drain();
        }
        // By the time of `Done`, the host knows what becomes of the tree.
        if let Stage::Flushing(leftovers) = &mut self.stage
            && (self.tree.is_none() || !self.fate.is_undecided())
            && !self.outputs.iter().any(Output::is_draining)
        {
            self.events.push(Event::Done { leftovers: std::mem::take(leftovers) });
            self.stage = Stage::Settled;
        }
    }

    fn end_drain(&mut self) {
        self.timers.cancel_drain();
        // Timeouts cover leftovers only if those are to run on.
        if self.leftovers != Leftovers::Keep || self.timeouts_spare_leftovers {
            self.timers.cancel_timeouts();
        }
        match self.tree.as_mut().filter(|_| self.list_leftovers) {
            Some(tree) => {
                self.replies
                    .push_back(tree.members().map(|list| Reply::Leftovers(list.unwrap_or_default())).boxed());
                self.stage = Stage::Listing;
            }
            None => self.handle_leftovers(Vec::new()),
        }
    }

    fn handle_leftovers(&mut self, leftovers: Vec<Process>) {
        self.stage = Stage::Flushing(leftovers);
        for output in &mut self.outputs {
            output.drain(AfterDrain::Continue, &mut self.events);
        }
        match (self.leftovers, self.tree.as_ref().filter(|_| !self.fate.is_ending())) {
            (Leftovers::Terminate, Some(_)) => {
                self.note_outputs_cut();
                self.terminate(Cause::Leftovers);
            }
            (Leftovers::Release, Some(tree)) => {
                tree.control().set_released(true);
                self.fate.note_told_to_release();
            }
            _ => {}
        }
        // A terminal's stream ends with its root, as a window would close.
        if self.has_terminal && !self.fate.is_ending() {
            let piped = self.outputs.iter_mut().filter(|output| !output.is_collected());
            piped.for_each(|output| output.discard(&mut self.events));
        }
    }

    /// Leftovers are about to be terminated, so the end of a stream that they hold is not its own.
    fn note_outputs_cut(&mut self) {
        for output in &mut self.outputs {
            output.note_cut(&mut self.events);
        }
    }

    fn take_reply(&mut self, reply: Reply) {
        match reply {
            Reply::Answer(answer) => self.events.push(Event::Answer { answer }),
            Reply::Leftovers(leftovers) if self.stage == Stage::Listing => self.handle_leftovers(leftovers),
            Reply::Survivors(processes) if self.tree.is_some() => {
                self.events.push(TreeEvent::Survivors { processes }.into())
            }
            // The tree was lost, or went after all, while it was being listed.
            Reply::Leftovers(_) | Reply::Survivors(_) => {}
        }
    }

    /// With the tree gone, an output can only be held open by an outsider, and is not waited for.
    fn try_to_close(&mut self) -> bool {
        if self.tree.is_some() || self.stage != Stage::Settled {
            return false;
        }
        for output in &mut self.outputs {
            output.drain(AfterDrain::Close, &mut self.events);
        }
        if !self.outputs.iter().all(Output::has_ended) {
            return false;
        }
        let hurry = self.fate.is_ending();
        self.renderers().for_each(|renderer| renderer.close(hurry));
        let is_rendered = self.renderers().all(|renderer| renderer.is_idle());
        let closing =
            is_rendered && self.replies.is_empty() && self.answers.is_empty() && self.requests.is_empty();
        if closing {
            for input in &mut self.inputs {
                input.break_off(&mut self.events);
            }
            self.events.push(Event::Closed);
        }
        closing
    }

    fn send_events(&mut self) {
        if self.events.is_empty() {
            return;
        }
        for event in &self.events {
            // Nothing reads that output any more, so its writers must fail rather than block.
            if let (Event::OutputEnded { fd, failure: Some(_) }, Some(tree)) = (event, &mut self.tree) {
                tree.close_output(*fd);
            }
        }
        self.sink.emit(self.id, std::mem::take(&mut self.events));
    }
}
