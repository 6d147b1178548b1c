//! Renders an output as a screen or as text, away from the thread that runs every command's timers.
//!
//! A few bytes can cost an emulator milliseconds. So the work goes to another thread in short turns, and the
//! output is not read while its renderer is behind. Only the command that printed it has to wait.

mod display;
mod transcript;
mod views;

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::FutureExt;
use spawnkeep_protocol::engine::Event;
use spawnkeep_protocol::{Failure, Spec};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Sleep, sleep};

pub use self::views::Task;
use self::views::{TURN, Turn, Views};
use crate::collector::Shared;

/// How far behind a renderer may fall before the command is held back. A terminal's output costs far more.
const PIPE_BACKLOG_BYTES: usize = 512 << 10;
const TERMINAL_BACKLOG_BYTES: usize = 64 << 10;

/// A terminal is read 4 KiB at a time, and changing threads costs about as much as rendering that. So in a flood,
/// a turn begins only this long after the last, unless there is much to do.
const TURN_INTERVAL: Duration = Duration::from_millis(1);

/// How much more work is done for a tree that has been terminated. After it, the backlog is left out.
const LAST_WORK: Duration = Duration::from_secs(2);

pub struct Renderer {
    /// Here between two turns, and on the other thread during one.
    views: Option<Box<Views>>,
    turn: Option<JoinHandle<Turn>>,
    /// Runs from the beginning of the last turn.
    interval: Option<Pin<Box<Sleep>>>,
    waiting: VecDeque<Task>,
    /// The bytes of output that wait, or are part of the present turn.
    backlog_bytes: usize,
    max_backlog_bytes: usize,
    /// Set once the work is limited.
    work_left: Option<Duration>,
    is_closed: bool,
    /// Answers to the program's queries, on their way to its input.
    pub replies: String,
}

impl Renderer {
    /// The renderers that `spec` asks for, for stdout and for stderr. Most outputs have none.
    pub fn for_spec(spec: &Spec, collectors: &[Option<Shared>]) -> Result<[Option<Box<Self>>; 2], Failure> {
        let max_backlog_bytes =
            if spec.terminal.is_some() { TERMINAL_BACKLOG_BYTES } else { PIPE_BACKLOG_BYTES };
        let renderer = |views| {
            Box::new(Self {
                views: Some(Box::new(views)),
                turn: None,
                interval: None,
                waiting: VecDeque::new(),
                backlog_bytes: 0,
                max_backlog_bytes,
                work_left: None,
                is_closed: false,
                replies: String::new(),
            })
        };
        Ok([Views::new(spec, 1, collectors)?.map(renderer), Views::new(spec, 2, collectors)?.map(renderer)])
    }

    pub fn is_behind(&self) -> bool {
        self.backlog_bytes >= self.max_backlog_bytes
    }

    pub fn is_idle(&self) -> bool {
        self.turn.is_none() && self.waiting.is_empty()
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.backlog_bytes += bytes.len();
        match self.waiting.back_mut() {
            Some(Task::Render(earlier)) if earlier.len() < self.max_backlog_bytes => earlier.extend(bytes),
            _ => self.waiting.push_back(Task::Render(bytes.to_vec().into())),
        }
    }

    /// Has a task done after all the output so far.
    pub fn order(&mut self, task: Task) {
        self.waiting.push_back(task);
    }

    /// The future is ready once the events of every task so far have been given out.
    pub fn caught_up(&mut self) -> impl Future<Output = ()> + use<> {
        let (sender, receiver) = oneshot::channel();
        self.order(Task::Confirm(sender));
        receiver.map(drop)
    }

    /// Orders the last screen. With `hurry`, the backlog gets only a limited time.
    pub fn close(&mut self, hurry: bool) {
        if !std::mem::replace(&mut self.is_closed, true) {
            self.order(Task::Close);
        }
        if hurry {
            self.work_left.get_or_insert(LAST_WORK);
        }
    }

    /// Keeps the work going. It is ready each time that a turn has ended.
    pub fn poll(&mut self, cx: &mut Context<'_>, events: &mut Vec<Event>) -> Poll<()> {
        self.begin_turn(cx);
        let Some(turn) = &mut self.turn else { return Poll::Pending };
        let result = ready!(turn.poll_unpin(cx));
        self.turn = None;
        let mut turn = match result.map_err(|error| error.try_into_panic()) {
            Ok(turn) => turn,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this too.
            Err(Err(_)) => return Poll::Pending,
        };
        turn.tasks.append(&mut self.waiting);
        (self.views, self.waiting) = (Some(turn.views), turn.tasks);
        self.backlog_bytes -= turn.rendered_bytes;
        // A turn that took far longer shows that this process was stopped, and not that the output was costly.
        self.work_left = self.work_left.map(|left| left.saturating_sub(turn.took.min(10 * TURN)));
        self.replies.push_str(&turn.replies);
        events.append(&mut turn.events);
        for sender in turn.confirmations {
            _ = sender.send(());
        }
        self.begin_turn(cx);
        Poll::Ready(())
    }

    fn begin_turn(&mut self, cx: &mut Context<'_>) {
        if self.turn.is_some() || self.waiting.is_empty() {
            return;
        }
        let is_light = self.backlog_bytes < self.max_backlog_bytes / 2
            && self.waiting.iter().all(|task| matches!(task, Task::Render(_)));
        let can_wait = is_light || matches!(self.waiting.front(), Some(Task::ContinueReport(_)));
        if can_wait && self.interval.as_mut().is_some_and(|interval| interval.poll_unpin(cx).is_pending()) {
            return;
        }
        let Some(views) = self.views.take() else { return };
        let (tasks, skips_output) =
            (std::mem::take(&mut self.waiting), self.work_left == Some(Duration::ZERO));
        self.turn = Some(spawn_blocking(move || Turn::take(views, tasks, skips_output)));
        self.interval = Some(Box::pin(sleep(TURN_INTERVAL)));
    }
}
