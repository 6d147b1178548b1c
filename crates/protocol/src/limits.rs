//! What a whole tree may use, and what it has used.

use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::tree::Cause;

/// The shortest and the longest time between two samples of a tree that has limits.
pub const SAMPLE_INTERVAL: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(100));

/// About how fast one processor can fill fresh memory. More than eight of them gain little.
const BYTES_PER_MS: u64 = 2 << 20;
const MOST_ALLOCATING_CORES: u64 = 8;

/// About how fast one processor can fork.
const FORKS_PER_MS: u64 = 5;

/// Most trees are always within a few forks of their limit on processes, so it is sampled less often.
const SHORTEST_FOR_PROCESSES_MS: u64 = 10;

/// Limits on a whole tree. It is killed when it passes one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct TreeLimits {
    /// The memory of all members together.
    pub memory_bytes: Option<u64>,
    /// The processor time of all members, living and dead.
    pub cpu_ms: Option<u64>,
    /// The number of living members.
    pub processes: Option<u64>,
}

/// What a tree is using at one moment, in the terms of [`TreeLimits`].
#[derive(Debug, Clone, Copy, Default)]
#[allow(missing_docs, reason = "each is named after its limit")]
pub struct Sample {
    pub memory_bytes: u64,
    pub cpu_ms: u64,
    pub processes: u64,
}

impl TreeLimits {
    /// Whether there is anything to watch.
    pub fn are_set(&self) -> bool {
        *self != Self::default()
    }

    /// The limit that `sample` is over, if any.
    pub fn passed_by(&self, sample: Sample) -> Option<Cause> {
        let limits = [
            (Cause::Processes, self.processes, sample.processes),
            (Cause::Memory, self.memory_bytes, sample.memory_bytes),
            (Cause::Cpu, self.cpu_ms, sample.cpu_ms),
        ];
        limits
            .into_iter()
            .find(|&(_, limit, used)| limit.is_some_and(|limit| used > limit))
            .map(|found| found.0)
    }

    /// How long to wait after `sample`. It is the time in which the tree could get just past a limit
    /// if it used all of the machine's `cores`, so samples come faster as a limit comes nearer.
    pub fn pause_after(&self, sample: Sample, cores: u64) -> Duration {
        let room = |limit: u64, used: u64| limit.saturating_add(limit / 50).saturating_sub(used);
        let allocation = BYTES_PER_MS * cores.min(MOST_ALLOCATING_CORES);
        let times = [
            self.memory_bytes.map(|limit| room(limit, sample.memory_bytes) / allocation),
            self.cpu_ms.map(|limit| room(limit, sample.cpu_ms) / cores),
            self.processes.map(|limit| {
                (room(limit, sample.processes) / (FORKS_PER_MS * cores)).max(SHORTEST_FOR_PROCESSES_MS)
            }),
        ];
        let ms = times.into_iter().flatten().min().unwrap_or(u64::MAX);
        Duration::from_millis(ms).clamp(SAMPLE_INTERVAL.0, SAMPLE_INTERVAL.1)
    }
}

/// What a tree has used so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, BorshSerialize, BorshDeserialize, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct TreeUsage {
    /// The processor time of all members, living and dead.
    pub cpu_ms: f64,
    /// The peak of the largest member or, under a memory limit, the highest total if that is more.
    pub peak_memory_bytes: f64,
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: TreeLimits =
        TreeLimits { memory_bytes: Some(1 << 30), cpu_ms: Some(1000), processes: None };

    #[test]
    fn a_limit_may_be_reached_but_not_passed() {
        let at = Sample { memory_bytes: 1 << 30, cpu_ms: 1000, processes: u64::MAX };
        assert_eq!(LIMITS.passed_by(at), None);
        assert_eq!(LIMITS.passed_by(Sample { cpu_ms: 1001, ..at }), Some(Cause::Cpu));
        assert_eq!(LIMITS.passed_by(Sample { memory_bytes: u64::MAX, ..at }), Some(Cause::Memory));
    }

    #[test]
    fn samples_come_faster_near_a_limit_and_on_a_larger_machine() {
        let pause =
            |cpu_ms, cores| LIMITS.pause_after(Sample { cpu_ms, ..Sample::default() }, cores).as_millis();
        assert_eq!([pause(0, 2), pause(900, 2), pause(1000, 2), pause(1000, 64)], [100, 60, 10, 2]);
    }
}
