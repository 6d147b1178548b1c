//! A tree whose reports the test makes up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use spawnkeep_protocol::tree::{Cause, Process, TreeEvent};
use spawnkeep_protocol::{Failure, SignalName, Size, TreeUsage};
use tokio::time::Instant;

use super::FakePipe;
use crate::{Control, Foreground, Later, Tree};

/// An order that a tree has been given.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Order {
    /// From [`Control::terminate`].
    Terminate(Cause),
    /// From [`Control::signal`].
    Signal(String),
    /// From [`Control::set_released`].
    SetReleased(bool),
    /// From [`Tree::close_output`].
    CloseOutput(u8),
}

/// The test's view of a tree.
#[derive(Clone)]
pub struct FakeTree {
    state: Arc<Mutex<State>>,
    pipes: Vec<FakePipe>,
}

struct State {
    reports: VecDeque<TreeEvent>,
    /// Whether only `try_report` sees the reports.
    unnoticed: bool,
    orders: Vec<Order>,
    listing: (Duration, Result<Vec<Process>, Failure>),
    dropped: bool,
    exited_at: Instant,
    waker: Option<Waker>,
}

impl State {
    fn push(&mut self, report: TreeEvent) {
        if let TreeEvent::Exited { .. } = report {
            self.exited_at = Instant::now();
        }
        self.reports.push_back(report);
    }
}

impl FakeTree {
    /// A tree with this many pipes, which has reported nothing yet.
    pub fn new(descriptors: usize) -> Self {
        let listing = (Duration::ZERO, Ok(Vec::new()));
        let state = State {
            reports: VecDeque::new(),
            unnoticed: false,
            orders: Vec::new(),
            listing,
            dropped: false,
            exited_at: Instant::now(),
            waker: None,
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            pipes: (0..descriptors).map(|_| FakePipe::default()).collect(),
        }
    }

    pub(super) fn held(&self) -> Box<dyn Tree> {
        Box::new(Held(self.clone()))
    }

    /// The pipe behind one of the command's descriptors.
    pub fn pipe(&self, fd: u8) -> &FakePipe {
        &self.pipes[usize::from(fd)]
    }

    /// Makes a report.
    pub fn report(&self, report: TreeEvent) {
        let mut state = self.state.lock();
        state.push(report);
        state.unnoticed = false;
        if let Some(waker) = state.waker.take() {
            waker.wake();
        }
    }

    /// Makes a report that the runtime has not noticed yet, as when the host has just been continued.
    pub fn report_unnoticed(&self, report: TreeEvent) {
        let mut state = self.state.lock();
        state.push(report);
        state.unnoticed = true;
    }

    /// Sets how long listing the members takes, and what it gives.
    pub fn set_listing(&self, delay: Duration, members: Result<Vec<Process>, Failure>) {
        self.state.lock().listing = (delay, members);
    }

    /// The orders that it has been given so far.
    pub fn orders(&self) -> Vec<Order> {
        self.state.lock().orders.clone()
    }

    /// Whether the engine has let go of it.
    pub fn is_dropped(&self) -> bool {
        self.state.lock().dropped
    }

    fn note(&self, order: Order) {
        self.state.lock().orders.push(order);
    }
}

impl Control for FakeTree {
    fn terminate(&self, _signal: &str, cause: Cause) {
        self.note(Order::Terminate(cause));
    }

    fn signal(&self, signal: &str, _whole_tree: bool) {
        self.note(Order::Signal(signal.into()));
    }

    fn set_released(&self, released: bool) {
        self.note(Order::SetReleased(released));
    }
}

struct Held(FakeTree);

impl Tree for Held {
    fn control(&self) -> Arc<dyn Control> {
        Arc::new(self.0.clone())
    }

    fn poll_report(&mut self, cx: &mut Context<'_>) -> Poll<TreeEvent> {
        let mut state = self.0.state.lock();
        state.waker = Some(cx.waker().clone());
        if state.unnoticed {
            Poll::Pending
        } else {
            state.reports.pop_front().map_or(Poll::Pending, Poll::Ready)
        }
    }

    fn try_report(&mut self) -> Option<TreeEvent> {
        let mut state = self.0.state.lock();
        state.unnoticed = false;
        state.reports.pop_front()
    }

    fn members(&mut self) -> Later<Vec<Process>> {
        let (delay, members) = self.0.state.lock().listing.clone();
        tokio::time::sleep(delay).map(|()| members).boxed()
    }

    fn listeners(&mut self) -> Later<Vec<crate::Listener>> {
        std::future::ready(Ok(Vec::new())).boxed()
    }

    fn usage(&mut self) -> Later<Option<TreeUsage>> {
        std::future::ready(Ok(None)).boxed()
    }

    fn exited_at(&self) -> Instant {
        self.0.state.lock().exited_at
    }

    fn close_output(&mut self, fd: u8) {
        self.0.note(Order::CloseOutput(fd));
    }

    fn resize(&mut self, _size: Size) -> Result<(), Failure> {
        Ok(())
    }

    fn foreground(&mut self, _signal: Option<SignalName>) -> Later<Option<Foreground>> {
        std::future::ready(Ok(None)).boxed()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.state.lock().dropped = true;
    }
}
