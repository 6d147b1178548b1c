//! A process's usage, from `proc_pid_rusage`. Memory is the footprint that Activity Monitor shows,
//! which charges a shared page to one owner.

use std::sync::LazyLock;
use std::time::Duration;

use nix::libc;
use nix::unistd::Pid;

use super::Usage;
use crate::unix::{libproc, xnu};

fn info(pid: Pid) -> Option<libc::rusage_info_v4> {
    // SAFETY: the structure holds only integers, and it is the one for this flavour.
    unsafe {
        let mut info: libc::rusage_info_v4 = std::mem::zeroed();
        let result = libc::proc_pid_rusage(pid.as_raw(), libc::RUSAGE_INFO_V4, (&raw mut info).cast());
        (result == 0).then_some(info)
    }
}

/// The kernel gives times in ticks, which are nanoseconds only on Intel processors.
fn duration(ticks: u64) -> Duration {
    unsafe extern "C" {
        safe fn mach_timebase_info(ratio: &mut [u32; 2]) -> libc::c_int;
    }
    static CLOCK: LazyLock<([u32; 2], bool)> = LazyLock::new(|| {
        let mut timebase = [1, 1];
        mach_timebase_info(&mut timebase);
        (timebase, libproc::is_translated())
    });
    xnu::duration(ticks, CLOCK.0, CLOCK.1)
}

/// A process's own processor time.
pub fn cpu_time(pid: Pid) -> Option<Duration> {
    read(pid).map(|usage| usage.cpu)
}

/// A process's usage.
pub fn read(pid: Pid) -> Option<Usage> {
    info(pid).map(|info| Usage {
        cpu: duration(info.ri_user_time + info.ri_system_time),
        children_cpu: duration(info.ri_child_user_time + info.ri_child_system_time),
        resident_bytes: if info.ri_proc_exit_abstime == 0 { info.ri_phys_footprint } else { 0 },
    })
}

/// A process's memory, without what is charged to another.
pub fn proportional_bytes(pid: Pid) -> Option<u64> {
    read(pid).map(|usage| usage.resident_bytes)
}

/// The most memory that a process has held.
pub fn peak_bytes(pid: Pid) -> Option<u64> {
    info(pid).map(|info| info.ri_lifetime_max_phys_footprint)
}

/// No two processes have one address space here.
pub fn share_memory(_one: Pid, _other: Pid) -> bool {
    false
}
