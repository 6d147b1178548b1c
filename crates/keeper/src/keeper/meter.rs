//! Adds up what a tree has used.
//!
//! When a process is reaped, the kernel adds its processor time to its parent's account. All of it
//! therefore reaches the keeper in the end, and until then it is in the account of some member.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use nix::sys::signal::Signal;
use spawnkeep_protocol::{Sample, TreeUsage};
use spawnkeep_sys::process::Change;
use spawnkeep_sys::table::{Entry, State};
use spawnkeep_sys::{Pid, usage};

use crate::kernel::{Kernel, Native};

pub struct Meter<K = Native> {
    kernel: K,
    /// The time of the members that have gone, as far as it is in no member's account.
    past_cpu: Duration,
    /// Members whose time will reach nobody's account, each with the time that it had at the last
    /// sample. Their parent ignores SIGCHLD, or on the weaker tier is not in the tree.
    unclaimed: HashMap<(Pid, u64), Duration>,
    /// Each member's own time at the last sample, and the sum for the members that have gone since one.
    /// A parent can discard its children's time in a way that does not show, with `SA_NOCLDWAIT`. The
    /// tree has then still used at least all of this.
    seen: (HashMap<(Pid, u64), Duration>, Duration),
    highest_cpu: Duration,
    /// The highest of the totals, and of the sizes of single members.
    peak_bytes: u64,
    peak_total_bytes: u64,
}

impl<K: Kernel> Meter<K> {
    pub fn new(kernel: K) -> Self {
        Self {
            kernel,
            past_cpu: Duration::ZERO,
            unclaimed: HashMap::new(),
            seen: Default::default(),
            highest_cpu: Duration::ZERO,
            peak_bytes: 0,
            peak_total_bytes: 0,
        }
    }

    pub fn note_reaped(&mut self, change: &Change) {
        self.past_cpu += Duration::from_secs_f64((change.user_ms + change.system_ms) / 1e3);
        self.unclaimed.retain(|&(pid, _), _| pid != change.pid);
        self.note_memory(change.max_rss_bytes as u64);
    }

    fn note_memory(&mut self, bytes: u64) {
        self.peak_bytes = self.peak_bytes.max(bytes);
    }

    /// The usage up to the last sample, which is the final one once the tree has been reaped.
    pub fn usage(&self) -> TreeUsage {
        let cpu = self.highest_cpu.max(self.past_cpu + self.unclaimed.values().sum());
        TreeUsage { cpu_ms: cpu.as_secs_f64() * 1e3, peak_memory_bytes: self.peak_bytes as f64 }
    }

    /// The usage so far of a tree that has these `processes`.
    pub fn usage_now(&mut self, processes: &[Entry]) -> TreeUsage {
        self.sample(processes);
        let peaks = processes.iter().filter_map(|process| usage::peak_bytes(process.pid));
        self.note_memory(peaks.max().unwrap_or(0));
        self.usage()
    }

    /// The memory of `processes` together, with a page that they share counted once. This is slow.
    pub fn total_memory(&mut self, processes: &[Entry]) -> u64 {
        let mut total = add_shares(processes);
        // When a process exits during the reading, its share passes to another and is counted twice.
        if processes.len() > 1 && total > self.peak_total_bytes {
            total = total.min(add_shares(processes));
        }
        self.peak_total_bytes = self.peak_total_bytes.max(total);
        self.note_memory(total);
        total
    }

    /// Reads `processes`, which include zombies. The sample's memory counts shared pages in full, so
    /// it is an upper bound.
    ///
    /// Parents must come first. A child that is reaped meanwhile is then missed, and not counted twice.
    pub fn sample(&mut self, processes: &[Entry]) -> Sample {
        let present: HashSet<_> = processes.iter().map(|process| (process.pid, process.born)).collect();
        let gone = self.unclaimed.drain().filter(|(process, _)| !present.contains(process));
        self.past_cpu += gone.map(|(_, cpu)| cpu).sum();
        let (own_times, of_gone) = &mut self.seen;
        *of_gone += own_times.extract_if(|process, _| !present.contains(process)).map(|(_, cpu)| cpu).sum();

        let (mut sample, mut cpu) = (Sample::default(), self.past_cpu);
        let mut reapers = HashSet::from([self.kernel.this()]);
        for process in processes {
            let used = self.kernel.usage(process.pid).unwrap_or_default();
            cpu += used.cpu + used.children_cpu;
            let own = self.seen.0.entry((process.pid, process.born)).or_default();
            *own = used.cpu.max(*own);
            sample.memory_bytes += used.resident_bytes;
            sample.processes += u64::from(process.state != State::Dead);
            self.note_memory(used.resident_bytes);
            if !reapers.contains(&process.parent) {
                self.unclaimed.insert((process.pid, process.born), used.cpu + used.children_cpu);
            }
            if !process.ignored.contains(Signal::SIGCHLD) {
                reapers.insert(process.pid);
            }
        }
        self.highest_cpu = self.highest_cpu.max(cpu).max(self.seen.1 + self.seen.0.values().sum());
        Sample { cpu_ms: self.highest_cpu.as_millis() as u64, ..sample }
    }
}

fn add_shares(processes: &[Entry]) -> u64 {
    let keeper = Pid::this();
    let owners = processes
        .iter()
        .filter(|entry| entry.parent == keeper || !usage::share_memory(entry.parent, entry.pid));
    // Where the system shows no shares, the whole size counts.
    let size = |pid| usage::proportional_bytes(pid).or_else(|| Some(usage::read(pid)?.resident_bytes));
    owners.filter_map(|entry| size(entry.pid)).sum()
}
