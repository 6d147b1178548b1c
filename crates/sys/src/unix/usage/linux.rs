//! A process's usage, from `/proc` and from its processor clock.

use std::fs;
use std::time::Duration;

use nix::libc;
use nix::time::ClockId;
use nix::unistd::Pid;

use super::Usage;

/// A process's own processor time, to the nanosecond. This takes one system call and no file.
pub fn cpu_time(pid: Pid) -> Option<Duration> {
    // This is the id that `clock_getcpuclockid` gives, after a system call of its own.
    const CPUCLOCK_SCHED: libc::clockid_t = 2;
    ClockId::from_raw(!pid.as_raw() << 3 | CPUCLOCK_SCHED).now().ok().map(Duration::from)
}

/// A process that `hidepid` hides still has a clock.
pub fn read(pid: Pid) -> Option<Usage> {
    let shown = fs::read(format!("/proc/{pid}/stat")).ok().and_then(|stat| parse_stat(&stat));
    match cpu_time(pid) {
        Some(cpu) => Some(Usage { cpu, ..shown.unwrap_or_default() }),
        None => shown,
    }
    .map(|usage| match usage.resident_bytes {
        0 => Usage { resident_bytes: sum(pid, "status", &["VmRSS:"]).unwrap_or(0), ..usage },
        _ => usage,
    })
}

/// The figures in the text of a process's `stat` file.
pub fn parse_stat(stat: &[u8]) -> Option<Usage> {
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    let fields: Vec<&str> = str::from_utf8(after_name).ok()?.split_ascii_whitespace().take(22).collect();
    // Numbered as in proc_pid_stat(5). Times are in hundredths of a second.
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    let time = |user, system| {
        Some(Duration::from_millis(field(user)?.checked_add(field(system)?)?.checked_mul(10)?))
    };
    let resident_bytes = field(24)?.checked_mul(rustix::param::page_size() as u64)?;
    Some(Usage { cpu: time(14, 15)?, children_cpu: time(16, 17)?, resident_bytes })
}

/// A process's memory, with each shared page divided among those that share it. The kernel walks
/// the page tables for this, which takes milliseconds for a large process.
pub fn proportional_bytes(pid: Pid) -> Option<u64> {
    sum(pid, "smaps_rollup", &["Pss:", "SwapPss:", "Private_Hugetlb:"])
}

/// The most memory that a process has held since its last exec.
pub fn peak_bytes(pid: Pid) -> Option<u64> {
    sum(pid, "status", &["VmHWM:"])
}

/// Whether two processes have one address space, as a parent and its child do during a `vfork`.
pub fn share_memory(one: Pid, other: Pid) -> bool {
    const KCMP_VM: libc::c_long = 1;
    let [one, other] = [one, other].map(|pid| libc::c_long::from(pid.as_raw()));
    // SAFETY: the call takes integers only.
    unsafe { libc::syscall(libc::SYS_kcmp, one, other, KCMP_VM, 0, 0) == 0 }
}

/// Adds up the sizes on the lines of `file` that begin with `names`.
fn sum(pid: Pid, file: &str, names: &[&str]) -> Option<u64> {
    let of_thread = |thread: Pid| {
        let text = fs::read(format!("/proc/{pid}/task/{thread}/{file}")).ok()?;
        let size = |line: &str| {
            let rest = names.iter().find_map(|name| line.strip_prefix(name))?;
            rest.split_ascii_whitespace().next()?.parse::<u64>().ok()
        };
        String::from_utf8_lossy(&text).lines().filter_map(size).reduce(u64::saturating_add)
    };
    // Once the first thread has exited, only the others show the process's memory.
    let kib = of_thread(pid).or_else(|| of_thread(*crate::table::threads(pid).ok()?.last()?));
    kib.map(|kib| kib << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_process_has_used_time_and_memory() {
        let (pid, before) = (Pid::this(), super::super::own_cpu_time());
        let held = std::hint::black_box(vec![1u8; 32 << 20]);
        let usage = read(pid).unwrap();
        assert!(usage.cpu >= before);
        for bytes in [usage.resident_bytes, proportional_bytes(pid).unwrap(), peak_bytes(pid).unwrap()] {
            assert!((held.len() as u64..1 << 30).contains(&bytes));
        }
    }
}
