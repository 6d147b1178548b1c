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
        0 => Usage { resident_bytes: size(pid, "VmRSS:").unwrap_or(0), ..usage },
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

/// A process's memory, with each shared page divided among those that share it. The clean pages of
/// files are left out, since the kernel can drop those at any time. It walks the page tables for this,
/// which takes milliseconds for a large process.
pub fn proportional_bytes(pid: Pid) -> Option<u64> {
    let Some(sizes) = Sizes::read(pid, "smaps_rollup", "Pss:") else {
        // A process can hide its shares, but not how much of its size is no file's.
        let sizes = Sizes::read(pid, "status", "RssAnon:")?;
        return Some(sizes.sum(&["RssAnon:", "RssShmem:", "VmSwap:", "HugetlbPages:"]));
    };
    // Linux has had `Pss_File` since 5.3, and `Pss_Dirty` since 6.0.
    let of_files = sizes.get("Pss_File:").unwrap_or_else(|| sizes.sum(&["Private_Clean:"]));
    let resident = sizes.sum(&["Pss:"]).saturating_sub(of_files).max(sizes.sum(&["Pss_Dirty:"]));
    Some(resident.saturating_add(sizes.sum(&["SwapPss:", "Private_Hugetlb:"])))
}

/// The most memory that a process has held since its last exec.
pub fn peak_bytes(pid: Pid) -> Option<u64> {
    size(pid, "VmHWM:")
}

/// Whether a parent and its child have one address space, as they do during a `vfork`.
pub fn share_memory(parent: Pid, child: Pid) -> bool {
    const KCMP_VM: libc::c_long = 1;
    let [one, other] = [parent, child].map(|pid| libc::c_long::from(pid.as_raw()));
    // SAFETY: the call takes integers only.
    match unsafe { libc::syscall(libc::SYS_kcmp, one, other, KCMP_VM, 0, 0) } {
        -1 => looks_like_vfork(parent, child),
        order => order == 0,
    }
}

/// Docker refuses `kcmp`. A `vfork` shows all the same: both have exactly the same sizes, and a thread
/// of the parent cannot be interrupted. Its other threads may change the sizes, so those get three tries.
fn looks_like_vfork(parent: Pid, child: Pid) -> bool {
    let sizes = |pid| fs::read(format!("/proc/{pid}/statm")).ok();
    let is_waiting = |thread: &Pid| {
        let stat = fs::read(format!("/proc/{parent}/task/{thread}/stat")).unwrap_or_default();
        stat.rsplit(|&byte| byte == b')').next().is_some_and(|fields| fields.starts_with(b" D"))
    };
    (0..3).any(|_| sizes(parent).is_some_and(|own| Some(own) == sizes(child)))
        && crate::table::threads(parent).is_ok_and(|threads| threads.iter().any(is_waiting))
}

/// One size from a process's `status` file.
fn size(pid: Pid, name: &str) -> Option<u64> {
    Sizes::read(pid, "status", name)?.get(name)
}

/// The text of a file whose lines each give a name and a size in KiB.
struct Sizes(String);

impl Sizes {
    /// Reads `file`, if it has the line `name`.
    fn read(pid: Pid, file: &str, name: &str) -> Option<Self> {
        let of_thread = |thread: Pid| {
            let text = fs::read(format!("/proc/{pid}/task/{thread}/{file}")).ok()?;
            Some(Self(String::from_utf8_lossy(&text).into_owned())).filter(|sizes| sizes.get(name).is_some())
        };
        // Once the first thread has exited, only the others show the process's memory.
        of_thread(pid).or_else(|| of_thread(*crate::table::threads(pid).ok()?.last()?))
    }

    fn get(&self, name: &str) -> Option<u64> {
        let rest = self.0.lines().find_map(|line| line.strip_prefix(name))?;
        Some(rest.split_ascii_whitespace().next()?.parse::<u64>().ok()?.saturating_mul(1024))
    }

    fn sum(&self, names: &[&str]) -> u64 {
        names.iter().filter_map(|name| self.get(name)).fold(0, u64::saturating_add)
    }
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
