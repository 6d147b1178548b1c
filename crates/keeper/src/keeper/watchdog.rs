//! Samples a tree that has limits, and says when it has passed one.
//!
//! There are three kinds of look, each about ten times dearer than the one before. Reading the
//! members' clocks shows whether any has run, and if none has, nothing can have changed. A walk of
//! the tree gives its time, its size and an upper bound on its memory. Last comes the exact memory.

use std::time::{Duration, Instant};

use spawnkeep_protocol::tree::Cause;
use spawnkeep_protocol::{SAMPLE_INTERVAL, Sample, TreeLimits};
use spawnkeep_sys::table::Entry;
use spawnkeep_sys::{Pid, usage};

use super::meter::Meter;
use crate::tracker::Tracker;

/// The shortest time between two looks at a tree that is asleep.
const IDLE_PAUSE: Duration = Duration::from_millis(20);

/// Work that no limit calls for is done only after this many times its cost, so that it stays cheap.
const IDLE_LOOK_REST: u32 = 250;
const IDLE_WALK_REST: u32 = 500;
const PEAK_REST: u32 = 50;

pub struct Watchdog {
    limits: TreeLimits,
    cores: u64,
    /// When to call [`look`](Self::look).
    pub due: Instant,
    last: Sample,
    /// Each process's own time, as it was after the last walk.
    clocks: Vec<(Pid, Option<Duration>)>,
    /// Set if no member ran during the last walk, which therefore missed nothing. Some sandboxes have
    /// coarse clocks, so at this time the tree is walked anyway.
    idle_until: Option<Instant>,
    /// The upper bound at the last exact reading, and when the next one is due if that does not grow.
    last_exact: (u64, Instant),
}

impl Watchdog {
    pub fn new(limits: TreeLimits) -> Self {
        let (cores, last, now) = (usage::cores(), Sample::default(), Instant::now());
        let due = now + limits.pause_after(last, cores).min(IDLE_PAUSE);
        Self { limits, cores, due, last, clocks: Vec::new(), idle_until: None, last_exact: (0, now) }
    }

    pub fn limits_memory(&self) -> bool {
        self.limits.memory_bytes.is_some()
    }

    pub fn look(&mut self, tracker: &mut dyn Tracker, meter: &mut Meter) -> Option<Cause> {
        let began = usage::own_cpu_time();
        let is_idle = self.idle_until.is_some_and(|until| Instant::now() < until)
            && self.clocks.iter().all(|&(pid, time)| time.is_some() && usage::cpu_time(pid) == time);
        let shortest = if is_idle {
            IDLE_PAUSE.max(usage::own_cpu_time().saturating_sub(began) * IDLE_LOOK_REST)
        } else {
            self.walk(tracker, meter)
        };
        let pause = self.limits.pause_after(self.last, self.cores).max(shortest);
        self.due = Instant::now() + pause.min(SAMPLE_INTERVAL.1);
        self.limits.passed_by(self.last)
    }

    /// Takes a sample, and returns what that has cost.
    fn walk(&mut self, tracker: &mut dyn Tracker, meter: &mut Meter) -> Duration {
        let began = usage::own_cpu_time();
        let processes = tracker.processes().unwrap_or_default();
        self.last = meter.sample(&processes);
        let clocks: Vec<_> = processes.iter().map(|entry| (entry.pid, usage::cpu_time(entry.pid))).collect();
        let is_idle = !clocks.is_empty() && clocks == self.clocks;
        self.clocks = clocks;
        if let Some(limit) = self.limits.memory_bytes {
            self.refine_memory(limit, &processes, meter);
        }
        let cost = usage::own_cpu_time().saturating_sub(began);
        self.idle_until = is_idle.then(|| Instant::now() + cost * IDLE_WALK_REST);
        cost
    }

    /// Replaces the upper bound with the exact figure, if that could be over the limit or a new peak.
    fn refine_memory(&mut self, limit: u64, processes: &[Entry], meter: &mut Meter) {
        let (bound, (last_bound, due)) = (self.last.memory_bytes, self.last_exact);
        let peak = meter.usage().peak_memory_bytes as u64;
        let may_be_peak = bound > peak && (bound > last_bound + last_bound / 8 || Instant::now() >= due);
        if bound <= limit && !may_be_peak {
            return;
        }
        let began = usage::own_cpu_time();
        self.last.memory_bytes = meter.total_memory(processes);
        self.last_exact = (bound, Instant::now() + usage::own_cpu_time().saturating_sub(began) * PEAK_REST);
    }
}
