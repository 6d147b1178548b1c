//! The limits and priorities that each process of a command inherits from its root.

use rustix::process::{self, Resource};
use spawnkeep_protocol::{Failure, Limits, Program};
use spawnkeep_sys::spawn::Step;

/// The limits that are asked for, with their fields' names.
pub fn listed(limits: &Limits) -> impl Iterator<Item = (&'static str, Resource, u64)> {
    let Limits { cpu_seconds, open_files, file_bytes, data_bytes } = *limits;
    [
        ("limits.cpuSeconds", Resource::Cpu, cpu_seconds),
        ("limits.openFiles", Resource::Nofile, open_files),
        ("limits.fileBytes", Resource::Fsize, file_bytes),
        ("limits.dataBytes", Resource::Data, data_bytes),
    ]
    .into_iter()
    .filter_map(|(field, resource, value)| Some((field, resource, value?)))
}

/// The steps by which the root takes them on.
pub fn steps(program: &Program) -> Result<Vec<Step>, Failure> {
    let mut steps = Vec::new();
    steps.extend(program.oom_score_adj.map(|score| Step::OomScore(score.to_string())));
    steps.extend(program.nice.map(Step::Nice));
    for (field, resource, value) in listed(&program.limits) {
        // Root could raise the hard limit, but a command never gets more than its host has.
        if let Some(hard) = process::getrlimit(resource).maximum.filter(|&hard| value > hard) {
            return Err(Failure::system(
                "EPERM",
                format!("{field}: {value} is above the hard limit of {hard}"),
            ));
        }
        steps.push(Step::Limit(resource, value));
    }
    Ok(steps)
}
