//! Adds command lines to a keeper's list of members.

use std::time::Duration;

use spawnkeep_protocol::keeper::Member;
use spawnkeep_protocol::tree::Process;
use spawnkeep_sys::{Pid, table};
use tokio::time::timeout;

/// The most that a listing holds of one command line.
const MAX_COMMAND_LINE_BYTES: usize = 64 << 10;

/// The most that a listing holds of all command lines. Later processes get an empty `argv`.
const MAX_LISTING_BYTES: usize = 2 << 20;

/// Reading a command line waits for that process's memory, which a dead file server can lock for good.
const TIME_LIMIT: Duration = Duration::from_secs(5);

pub async fn describe(members: Vec<Member>) -> Vec<Process> {
    let bare: Vec<Process> = members
        .iter()
        .map(|member| Process { pid: member.pid, ppid: member.parent, argv: Vec::new() })
        .collect();
    if bare.is_empty() {
        return bare;
    }
    let mut processes = bare.clone();
    let reading = tokio::task::spawn_blocking(move || {
        add_command_lines(&mut processes);
        processes
    });
    timeout(TIME_LIMIT, reading).await.ok().and_then(Result::ok).unwrap_or(bare)
}

fn add_command_lines(processes: &mut [Process]) {
    let mut budget = MAX_LISTING_BYTES;
    for process in processes {
        let line = table::command_line(Pid::from_raw(process.pid), MAX_COMMAND_LINE_BYTES);
        let words = line.strip_suffix(b"\0").unwrap_or(&line).split(|&byte| byte == 0);
        let mut argv: Vec<String> = words.map(|word| String::from_utf8_lossy(word).into_owned()).collect();
        // A process that sets its title pads it with NULs, to the length of its first command line.
        // A single empty word is more likely to be a real argument.
        if argv.len() > 2 && argv[1..].iter().all(String::is_empty) {
            argv.truncate(1);
        }
        if let Some(left) = budget.checked_sub(argv.iter().map(|word| word.len() + 4).sum()) {
            (process.argv, budget) = (argv, left);
        }
    }
}
