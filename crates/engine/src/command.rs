//! One command's state machine.
//!
//! Three facts are kept apart: the root has exited, its output has ended, the tree is gone. The
//! command is done at the first two, and closes at all three.

mod boost;
mod input;
mod launch;
mod output;
mod reports;
mod requests;
mod switchboard;
mod terminal;
mod timers;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use spawnkeep_protocol::Leftovers;
use spawnkeep_protocol::keeper::{Action, Placement, Report};
use spawnkeep_protocol::session::{Containment, Event, Process, Request};
use spawnkeep_sys::Pid;
use spawnkeep_tree::Tree;
use tokio::sync::mpsc::UnboundedReceiver;

pub use self::boost::Parcel;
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
                Wake::Alarm(Alarm::Flush) | Wake::Io(0) => {}
                Wake::Io(_) => self.timers.note_activity(),
            }
            if self.outputs.iter().all(Output::has_ended) {
                self.finish().await;
            }
            if self.try_to_close() {
                return std::mem::take(&mut self.events);
            }
            self.flush();
            if busy {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Outputs usually end because the root is exiting. That news waits a moment for the rest, so
    /// that the host wakes once.
    fn flush(&mut self) {
        let only_ends = self.events.iter().all(|event| matches!(event, Event::OutputEnded { .. }));
        if self.events.is_empty()
            || (only_ends && matches!(self.root, Root::Running(_)) && self.timers.may_delay_flush())
        {
            return;
        }
        self.timers.cancel_flush();
        self.surroundings.sink.emit(self.orders.id, std::mem::take(&mut self.events));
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

    fn settle(&mut self) {
        self.root = Root::Settled(self.root_pid());
        self.timers.cancel_drain();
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
