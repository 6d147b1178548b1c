//! The TCP sockets on which processes listen.

#[cfg_attr(target_os = "linux", path = "ports/linux.rs")]
#[cfg_attr(target_os = "macos", path = "ports/macos.rs")]
mod native;

pub use native::*;

/// Whether a process is known to be in another network than this one.
pub fn is_isolated(pid: i32) -> bool {
    // Once a process's first thread has exited, only the others show its network.
    let network = |process: &str| {
        let mut threads = std::fs::read_dir(format!("/proc/{process}/task")).ok()?.flatten();
        threads.find_map(|thread| std::fs::read_link(thread.path().join("ns/net")).ok())
    };
    network(&pid.to_string()).zip(network("self")).is_some_and(|(theirs, ours)| theirs != ours)
}
