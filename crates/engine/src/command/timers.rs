//! A command's deadlines.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use spawnkeep_protocol::Spec;
use tokio::time::{Instant, Sleep, sleep_until};

const SHORTEST_SILENCE: Duration = Duration::from_millis(2);

/// An alarm that rings later than this shows that the host was not running.
const LATE: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Alarm {
    /// A write to a spill file has stalled.
    Disk,
    Drain,
    /// The output has been silent for long enough to end the drain early.
    Silence,
    Timeout,
    Idle,
}

/// An alarm keeps ringing until it is cancelled or put off.
pub struct Timers {
    timeout: Option<Instant>,
    idle: Option<Duration>,
    active_at: Instant,
    /// Whether the present silence has already been given a second idle period.
    excused: bool,
    drain: Duration,
    drain_idle: Option<Duration>,
    /// When the root exited, for as long as the drain lasts.
    draining_since: Option<Instant>,
    /// Made on first need, as most commands never have one.
    sleep: Option<Pin<Box<Sleep>>>,
}

impl Timers {
    /// Its time limits run from `now`.
    pub fn new(spec: &Spec, now: Instant) -> Self {
        let duration = |ms: u32| Duration::from_millis(ms.into());
        Self {
            timeout: spec.timeout_ms.map(|ms| now + duration(ms)),
            idle: spec.idle_timeout_ms.map(duration),
            active_at: now,
            excused: false,
            drain: duration(spec.drain_ms),
            drain_idle: spec.drain_idle_ms.map(duration),
            draining_since: None,
            sleep: None,
        }
    }

    pub fn note_activity(&mut self) {
        (self.active_at, self.excused) = (Instant::now(), false);
    }

    /// Starts the idle period again if the host slept through its end, and says whether it did.
    /// Ctrl-Z stops a command on the host's terminal together with the host, and that is not idleness.
    pub fn excuse_late_idle_alarm(&mut self) -> bool {
        let excuse = !self.excused && self.idle.is_some_and(|idle| self.active_at.elapsed() > idle + LATE);
        if excuse {
            (self.active_at, self.excused) = (Instant::now(), true);
        }
        excuse
    }

    pub fn start_drain(&mut self, exited_at: Instant) {
        self.draining_since = Some(exited_at);
    }

    pub fn cancel_drain(&mut self) {
        self.draining_since = None;
    }

    pub fn cancel_timeouts(&mut self) {
        (self.timeout, self.idle) = (None, None);
    }

    pub fn poll(&mut self, cx: &mut Context<'_>, disk_deadline: Option<Instant>) -> Poll<Alarm> {
        let idle = self.idle.map(|idle| self.active_at + idle);
        // A reader that holds the output back puts the alarm off, which must take at least a moment.
        let silent_since = self.draining_since.map(|since| since.max(self.active_at));
        let silence =
            silent_since.zip(self.drain_idle).map(|(since, idle)| since + idle.max(SHORTEST_SILENCE));
        let deadlines = [
            (disk_deadline, Alarm::Disk),
            (self.draining_since.map(|since| since + self.drain), Alarm::Drain),
            (silence, Alarm::Silence),
            (self.timeout, Alarm::Timeout),
            (idle, Alarm::Idle),
        ];
        let Some((due, alarm)) = deadlines.into_iter().filter_map(|(due, alarm)| Some((due?, alarm))).min()
        else {
            self.sleep = None;
            return Poll::Pending;
        };
        let sleep = self.sleep.get_or_insert_with(|| Box::pin(sleep_until(due)));
        if sleep.deadline() != due {
            sleep.as_mut().reset(due);
        }
        ready!(sleep.as_mut().poll(cx));
        Poll::Ready(alarm)
    }
}
