//! Whether a process is blocked waiting for a terminal's input, from its threads' system calls.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};

use nix::libc::{self, c_long};
use spawnkeep_sys::{Pid, table};

/// The most descriptors of one `poll` or `select` that are examined.
const MAX_WATCHED: u64 = 4096;

/// Event loops nest one epoll in another; this bounds the descent.
const MAX_EPOLL_DEPTH: u8 = 3;

/// Whether any thread of `pid` is blocked until the terminal with this device number has input.
/// False where the kernel won't say, as for another user's process.
pub fn waits_for_input(pid: Pid, terminal: u64) -> bool {
    table::threads(pid).into_iter().flatten().any(|thread| {
        Thread { path: format!("/proc/{pid}/task/{thread}"), terminal }.waits().unwrap_or(false)
    })
}

enum Call {
    Read,
    Poll,
    Select,
    Epoll,
}

fn classify(number: c_long) -> Option<Call> {
    Some(match number {
        libc::SYS_read | libc::SYS_readv => Call::Read,
        libc::SYS_ppoll => Call::Poll,
        libc::SYS_pselect6 => Call::Select,
        libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => Call::Epoll,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => Call::Poll,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => Call::Select,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => Call::Epoll,
        _ => return None,
    })
}

struct Thread {
    path: String,
    terminal: u64,
}

impl Thread {
    fn waits(&self) -> Option<bool> {
        // A stopped thread still shows the call that it was in.
        let stat = fs::read(format!("{}/stat", self.path)).ok()?;
        if stat.rsplit(|&byte| byte == b')').next()?.get(1) != Some(&b'S') {
            return None;
        }
        // The call's number, then its arguments in hexadecimal; or "running".
        let line = fs::read_to_string(format!("{}/syscall", self.path)).ok()?;
        let mut words = line.split_ascii_whitespace();
        let call = classify(words.next()?.parse().ok()?)?;
        let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        let (first, second) = (argument()?, argument()?);
        let watched: Vec<u64> = match call {
            Call::Read | Call::Epoll => vec![first],
            Call::Poll => {
                let entries = self.memory(first, second.min(MAX_WATCHED) * 8)?;
                let reading = entries.as_chunks::<8>().0.iter().filter(|entry| {
                    i16::from_ne_bytes([entry[4], entry[5]]) & (libc::POLLIN | libc::POLLRDNORM) != 0
                });
                reading
                    .map(|entry| u32::from_ne_bytes([entry[0], entry[1], entry[2], entry[3]]).into())
                    .collect()
            }
            Call::Select => {
                let count = first.min(MAX_WATCHED);
                let bits = self.memory(second, count.div_ceil(8))?;
                (0..count).filter(|fd| bits[(fd / 8) as usize] & (1 << (fd % 8)) != 0).collect()
            }
        };
        Some(watched.into_iter().any(|fd| self.leads_to_terminal(fd, MAX_EPOLL_DEPTH)))
    }

    /// Whether `fd` is the terminal, or an epoll that waits to read from it.
    fn leads_to_terminal(&self, fd: u64, depth: u8) -> bool {
        let Ok(file) = fs::metadata(format!("{}/fd/{fd}", self.path)) else { return false };
        if file.file_type().is_char_device() {
            // For a member of the terminal's foreground group, /dev/tty is that terminal.
            return [self.terminal, libc::makedev(5, 0)].contains(&file.rdev());
        }
        let info = fs::read_to_string(format!("{}/fdinfo/{fd}", self.path)).unwrap_or_default();
        let mut targets = info.lines().filter_map(|line| {
            let mut words = line.strip_prefix("tfd:")?.split_ascii_whitespace();
            let (target, events) =
                (words.next()?.parse().ok()?, u32::from_str_radix(words.nth(1)?, 16).ok()?);
            (events & libc::EPOLLIN as u32 != 0).then_some(target)
        });
        depth > 0 && targets.any(|target| self.leads_to_terminal(target, depth - 1))
    }

    fn memory(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        File::open(format!("{}/mem", self.path)).ok()?.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }
}
