//! What a living process is using. Each reader gives `None` if the process has gone, or if this
//! user may not know.

#[cfg_attr(target_os = "linux", path = "usage/linux.rs")]
#[cfg_attr(target_os = "macos", path = "usage/macos.rs")]
mod native;

use std::time::Duration;

pub use native::*;

/// The figures that are cheap to read.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    /// Its own processor time.
    pub cpu: Duration,
    /// That of the descendants that it has waited for.
    pub children_cpu: Duration,
    /// Its memory, with shared pages counted in full.
    pub resident_bytes: u64,
}

/// This process's own processor time.
pub fn own_cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// How many processors the machine has. A command can widen its affinity to all of them.
pub fn cores() -> u64 {
    // SAFETY: the call takes an integer only.
    unsafe { nix::libc::sysconf(nix::libc::_SC_NPROCESSORS_ONLN) }.max(1) as u64
}
