//! One command's state machine.
//!
//! Three facts are kept apart: the root has exited, its output has ended, the tree is gone. The
//! command is done at the first two, and closes at all three.

mod input;
mod launch;
mod output;
mod switchboard;
mod terminal;
mod timers;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use nix::sys::signal::Signal;
use spawnkeep_protocol::keeper::{Action, Placement, Report};
use spawnkeep_protocol::session::{Answer, Containment, Event, Process, Question, Request};
use spawnkeep_protocol::{Failure, Leftovers};
use spawnkeep_sys::{Pid, signal, table};
use spawnkeep_tree::Tree;
use tokio::sync::mpsc::UnboundedReceiver;

use self::input::Input;
pub use self::launch::launch;
use self::output::Output;
use self::switchboard::Orders;
pub use self::switchboard::Switchboard;
use self::terminal::Terminal;
use self::timers::{Alarm, Timers};
use crate::SharedSink;
use crate::pool::{Keeper, Pool};
use crate::spill::Store;

/// What all of an engine's commands share.
#[derive(Clone)]
pub struct Surroundings {
    pub pool: Arc<Pool>,
    pub store: Arc<Store>,
    pub sink: SharedSink,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Root {
    Starting,
    Running(Pid),
    /// It has exited, and its output may still be open.
    Draining(Pid),
    /// `Done`, `Failed` or `Lost` has been sent.
    Settled(Option<Pid>),
}

enum Wake {
    Reports(Option<Vec<Report>>),
    Request(Option<Request>),
    Alarm(Alarm),
    /// Bytes have moved: this many, if they were output.
    Io(usize),
}

pub struct Command {
    orders: Orders,
    requests: UnboundedReceiver<Request>,
    surroundings: Surroundings,
    /// Held for as long as the tree may be alive.
    keeper: Option<Keeper>,
    reusable: bool,
    root: Root,
    placement: Placement,
    terminating: bool,
    leftovers: Leftovers,
    list_leftovers: bool,
    inputs: Vec<Input>,
    outputs: Vec<Output>,
    terminal: Option<Terminal>,
    timers: Timers,
    /// Sent in one batch at the end of each turn.
    events: Vec<Event>,
}

impl Command {
    /// Runs until the command closes, and returns its last events. If the engine closes first, it
    /// lets go of the keeper, which knows what to do.
    pub async fn run(mut self) -> Vec<Event> {
        loop {
            let wake = poll_fn(|cx| self.poll(cx)).await;
            let busy = matches!(wake, Wake::Io(bytes) if bytes >= 4096);
            match wake {
                Wake::Reports(Some(reports)) => {
                    for report in reports {
                        self.hear(report).await;
                    }
                }
                Wake::Reports(None) => self.lose_keeper(),
                Wake::Request(Some(request)) => self.obey(request).await,
                Wake::Request(None) => return Vec::new(),
                Wake::Alarm(Alarm::Drain) => self.finish().await,
                Wake::Alarm(Alarm::Idle) if self.outputs.iter().any(Output::is_stalled) => {
                    self.timers.note_activity()
                }
                Wake::Alarm(Alarm::Idle | Alarm::Timeout) => {
                    self.events.push(Event::TimedOut);
                    self.terminate();
                }
                Wake::Io(0) => {}
                Wake::Io(_) => self.timers.note_activity(),
            }
            if self.outputs.iter().all(Output::has_ended) {
                self.finish().await;
            }
            if self.try_to_close() {
                return std::mem::take(&mut self.events);
            }
            if !self.events.is_empty() {
                self.surroundings.sink.emit(self.orders.id, std::mem::take(&mut self.events));
            }
            if busy {
                tokio::task::yield_now().await;
            }
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Wake> {
        // Requests come first: what the host sent the keeper is known before its effects are.
        // None is taken before the start, so that questions about the tree have a tree.
        if (self.root != Root::Starting || self.requests.is_closed())
            && let Poll::Ready(request) = self.requests.poll_recv(cx)
        {
            return Poll::Ready(Wake::Request(request));
        }
        if let Some(Poll::Ready(reports)) = self.keeper.as_mut().map(|keeper| keeper.poll_reports(cx)) {
            return Poll::Ready(Wake::Reports(reports));
        }
        if self.root == Root::Starting {
            return Poll::Pending;
        }
        if let Poll::Ready(alarm) = self.timers.poll(cx) {
            return Poll::Ready(Wake::Alarm(alarm));
        }
        // Every stream gets its turn, so that a flood on one cannot starve another.
        let mut moved = None;
        for input in &mut self.inputs {
            if input.poll(cx, &mut self.events).is_ready() {
                moved.get_or_insert(0);
            }
        }
        for output in &mut self.outputs {
            if let Poll::Ready(bytes) = output.poll(cx, &mut self.events) {
                *moved.get_or_insert(0) += bytes;
            }
        }
        moved.map_or(Poll::Pending, |bytes| Poll::Ready(Wake::Io(bytes)))
    }

    async fn hear(&mut self, report: Report) {
        match report {
            Report::Ready { .. } => {}
            Report::Started { pid } => {
                self.root = Root::Running(Pid::from_raw(pid));
                self.events.push(Event::Started { pid });
                self.surroundings.pool.replenish();
            }
            Report::Failed(failure) => self.fail(failure),
            Report::Escalated => self.events.push(Event::Escalated),
            Report::Exited(exit) => {
                if let Root::Running(pid) = self.root {
                    self.root = Root::Draining(pid);
                }
                if let Some(terminal) = &mut self.terminal {
                    terminal.close_slave();
                    self.inputs.iter_mut().for_each(|input| input.break_off(&mut self.events));
                }
                self.timers.start_drain();
                self.announce(Event::Exited { exit });
            }
            Report::Survivors => {
                let processes = self.processes().await;
                self.events.push(Event::Survivors { processes });
            }
            Report::Lost => {
                self.reusable = false;
                self.timers.cancel_timeouts();
                if self.surroundings.pool.containment == Containment::ProcessGroup {
                    self.sweep();
                }
                self.terminal.iter_mut().for_each(Terminal::close_slave);
                self.settle();
                let failure = Failure::new(Failure::KEEPER_LOST, "the command's keeper was killed");
                self.events.push(Event::Lost { failure });
            }
            Report::Gone => {
                self.let_keeper_go();
                self.announce(Event::Gone);
            }
        }
    }

    /// Tells of an exit or the proof, and passes on all that was written before it.
    fn announce(&mut self, event: Event) {
        self.outputs.iter_mut().for_each(|output| output.drain(&mut self.events));
        self.events.push(event);
        for output in &mut self.outputs {
            output.grant(spawnkeep_protocol::session::EXIT_CREDIT);
            output.drain(&mut self.events);
        }
    }

    async fn obey(&mut self, request: Request) {
        let events = &mut self.events;
        match request {
            // The switchboard has already told the keeper.
            Request::Signal { .. } | Request::Detach { .. } => {}
            Request::Terminate { .. } => {
                self.terminating = true;
                self.timers.cancel_timeouts();
            }
            Request::Release => self.release(),
            Request::Write { fd, bytes } => {
                if let Some(input) = self.inputs.iter_mut().find(|input| input.fd == fd) {
                    input.write(bytes, events);
                }
            }
            Request::EndInput { fd } => {
                self.inputs.iter_mut().filter(|input| input.fd == fd).for_each(Input::end)
            }
            Request::Credit { fd, bytes } => {
                for output in self.outputs.iter_mut().filter(|output| output.fd == fd) {
                    if output.is_stalled() {
                        self.timers.note_activity();
                    }
                    output.grant(bytes.into());
                }
            }
            Request::Tee { fd, from } => {
                self.outputs
                    .iter_mut()
                    .filter(|output| output.fd == fd)
                    .for_each(|output| output.tee(from, events));
            }
            Request::CloseOutput { fd } => {
                for output in self.outputs.iter_mut().filter(|output| output.fd == fd) {
                    if self.terminal.is_some() || self.leftovers == Leftovers::Release {
                        output.discard(events);
                    } else {
                        output.close(events);
                        self.orders.send(Action::CloseOutput { fd });
                    }
                }
            }
            Request::Ask { question } => {
                let answer = match (question, &self.terminal) {
                    (Question::Processes, _) => Answer::Processes { processes: self.processes().await },
                    (Question::Resize { size }, Some(terminal)) => terminal.resize(size),
                    (Question::Foreground { signal }, Some(terminal)) => {
                        terminal.foreground(self.tree(), signal).await
                    }
                    (_, None) => Answer::Nothing,
                };
                self.events.push(Event::Answer { answer });
            }
        }
    }

    /// Sends `Done`, if the root has exited, and deals with what it left.
    async fn finish(&mut self) {
        let Root::Draining(_) = self.root else { return };
        self.settle();
        let leftovers = if self.list_leftovers { self.processes().await } else { Vec::new() };
        for output in &mut self.outputs {
            output.drain(&mut self.events);
        }
        match self.leftovers {
            _ if self.keeper.is_none() || self.terminating => {}
            Leftovers::Terminate => self.terminate(),
            Leftovers::Release => {
                self.orders.send(Action::Detach(true));
                self.release();
            }
            Leftovers::Keep => {}
        }
        // A terminal's stream ends with its root, as a window would close.
        if self.terminal.is_some() && !self.terminating {
            let piped = self.outputs.iter_mut().filter(|output| !output.is_collected());
            piped.for_each(|output| output.discard(&mut self.events));
        }
        self.events.push(Event::Done { leftovers });
    }

    fn terminate(&mut self) {
        self.terminating = true;
        self.timers.cancel_timeouts();
        self.orders.send(Action::Terminate { signal: Signal::SIGTERM as i32 });
    }

    fn release(&mut self) {
        self.leftovers = Leftovers::Release;
        self.timers.cancel_timeouts();
        for output in self.outputs.iter_mut().filter(|output| output.is_collected()) {
            output.drain(&mut self.events);
            output.discard(&mut self.events);
        }
        self.events.push(Event::Released);
    }

    /// With the tree gone, an output can only be held open by an outsider, and is not waited for.
    fn try_to_close(&mut self) -> bool {
        if self.keeper.is_some() || !matches!(self.root, Root::Settled(_)) {
            return false;
        }
        for output in &mut self.outputs {
            output.drain(&mut self.events);
            if !output.is_stalled() {
                output.close(&mut self.events);
            }
        }
        let closing = self.outputs.iter().all(Output::has_ended);
        if closing {
            self.inputs.iter_mut().for_each(|input| input.break_off(&mut self.events));
            self.events.push(Event::Closed);
        }
        closing
    }

    fn fail(&mut self, failure: Failure) {
        self.settle();
        // A failure can also be the nursery's, which has no keeper to offer.
        self.reusable &= self.keeper.as_ref().is_some_and(|keeper| keeper.pid.is_some());
        self.let_keeper_go();
        self.events.push(Event::Failed { failure });
    }

    /// The socket has closed without the proof.
    fn lose_keeper(&mut self) {
        self.reusable = false;
        if self.root == Root::Starting && self.keeper.as_ref().is_some_and(|keeper| keeper.pid.is_none()) {
            return self
                .fail(Failure::new(Failure::KEEPER_LOST, "the nursery died before it could fork a keeper"));
        }
        self.sweep();
        self.settle();
        self.let_keeper_go();
        let message = "the command's keeper was killed, and nothing can prove that its tree is gone";
        self.events.push(Event::Lost { failure: Failure::new(Failure::KEEPER_LOST, message) });
    }

    /// The last resort, for a tree that no subreaper will inherit: kills what can be seen of it.
    /// Only a root that was alive a moment ago vouches for its id.
    fn sweep(&self) {
        let Root::Running(root) = self.root else { return };
        let session = (!matches!(self.placement, Placement::HostGroup(_))).then_some(root);
        let mut tree = Tree { keeper: None, session, seen: table::entry(root).into_iter().collect() };
        for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
            tree.seen = tree.members();
            tree.seen.iter().for_each(|member| _ = signal::to_entry(member, signal));
        }
    }

    fn settle(&mut self) {
        self.root = Root::Settled(self.root_pid());
        self.timers.cancel_drain();
    }

    fn let_keeper_go(&mut self) {
        self.timers.cancel_timeouts();
        if let Some(keeper) = self.keeper.take() {
            self.surroundings.pool.give_back(keeper, self.reusable);
        }
    }

    fn root_pid(&self) -> Option<Pid> {
        match self.root {
            Root::Starting => None,
            Root::Running(pid) | Root::Draining(pid) => Some(pid),
            Root::Settled(pid) => pid,
        }
    }

    /// Where the members are, while there may be any.
    fn tree(&self) -> Option<Tree> {
        let by_session = self.surroundings.pool.containment == Containment::ProcessGroup
            && !matches!(self.placement, Placement::HostGroup(_));
        Some(Tree {
            keeper: Some(self.keeper.as_ref()?.pid?),
            session: self.root_pid().filter(|_| by_session),
            seen: Vec::new(),
        })
    }

    /// Off the engine's thread, since reading a command line can wait on its process's memory.
    fn processes(&self) -> impl Future<Output = Vec<Process>> + use<> {
        let walk = self.tree().map(|tree| tokio::task::spawn_blocking(move || tree.describe()));
        async move {
            match walk {
                Some(walk) => walk.await.unwrap_or_default(),
                None => Vec::new(),
            }
        }
    }
}
