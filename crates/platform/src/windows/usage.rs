//! What a job has used, and whether that is more than it may.
//!
//! A job can hold limits itself. But its memory limit only makes allocations fail, its time limit
//! leaves out the kernel's time, and the messages about both may be lost. So the keeper thread reads
//! the job's accounts, which record a peak exactly, however briefly it lasted.

use std::io;
use std::time::Instant;

use spawnkeep_protocol::tree::Cause;
use spawnkeep_protocol::{Sample, TreeLimits, TreeUsage};
use spawnkeep_sys::windows::job::Job;

use super::members;

pub fn so_far(job: &Job, limits: TreeLimits) -> io::Result<TreeUsage> {
    let accounts = job.accounts()?;
    let peak =
        if limits.memory_bytes.is_some() { accounts.peak_total_bytes } else { accounts.peak_member_bytes };
    Ok(TreeUsage { cpu_ms: accounts.cpu.as_secs_f64() * 1e3, peak_memory_bytes: peak as f64 })
}

/// When to look again, or else the limit that the job has passed.
pub fn look(job: &Job, limits: TreeLimits) -> io::Result<Result<Instant, Cause>> {
    let accounts = job.accounts()?;
    let mut processes = u64::from(job.count()?);
    // The job's count includes those that only serve a console.
    if limits.processes.is_some_and(|limit| processes > limit) {
        processes = members::programs(job)?.len() as u64;
    }
    let sample = Sample {
        memory_bytes: accounts.peak_total_bytes,
        cpu_ms: accounts.cpu.as_millis() as u64,
        processes,
    };
    let cores = std::thread::available_parallelism()?.get() as u64;
    Ok(limits.passed_by(sample).map_or_else(|| Ok(Instant::now() + limits.pause_after(sample, cores)), Err))
}
