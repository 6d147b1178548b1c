//! The process table, from libproc.

use nix::libc;
use nix::unistd::{Pid, getsid};

use crate::Entry;

/// macOS has one table, so it is always this process's.
pub fn check() -> Result<(), &'static str> {
    Ok(())
}

/// One process, if it exists and may be inspected.
pub fn entry(pid: Pid) -> Option<Entry> {
    // SAFETY: `proc_bsdinfo` holds only integers, for which zero is valid.
    let mut info: libc::proc_bsdinfo = unsafe { std::mem::zeroed() };
    let size = size_of_val(&info) as libc::c_int;
    // SAFETY: the kernel writes at most `size` bytes to `info`.
    let written =
        unsafe { libc::proc_pidinfo(pid.as_raw(), libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size) };
    if written != size {
        return None;
    }
    let session = getsid(Some(pid)).ok()?;
    Some(Entry {
        pid,
        parent: Pid::from_raw(info.pbi_ppid as i32),
        group: Pid::from_raw(info.pbi_pgid as i32),
        session,
        born: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
        dead: info.pbi_status == libc::SZOMB,
        // libproc does not show dispositions, and a terminal's shell leads its session.
        wants_hangup: session == pid,
    })
}

/// Every process.
pub fn all() -> Vec<Entry> {
    // SAFETY: a null buffer asks only for the count.
    let count = unsafe { libc::proc_listallpids(std::ptr::null_mut(), 0) };
    let mut ids = vec![0 as libc::pid_t; count.max(0) as usize + 256];
    // SAFETY: the kernel writes no more than the size given.
    let count =
        unsafe { libc::proc_listallpids(ids.as_mut_ptr().cast(), size_of_val(&ids[..]) as libc::c_int) };
    ids.truncate(count.max(0) as usize);
    ids.into_iter().map(Pid::from_raw).filter_map(entry).collect()
}

/// Always `None`: children are found in [`all`].
pub fn children(_pid: Pid) -> Option<Vec<Pid>> {
    None
}

/// Up to `limit` bytes of a process's arguments, each ended by NUL.
pub fn command_line(pid: Pid, limit: usize) -> Vec<u8> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw()];
    let mut buffer = vec![0u8; 1 << 20];
    let mut length = buffer.len();
    // SAFETY: the kernel writes at most `length` bytes, and stores the number written there.
    let result = unsafe {
        libc::sysctl(
            name.as_mut_ptr(),
            3,
            buffer.as_mut_ptr().cast(),
            &raw mut length,
            std::ptr::null_mut(),
            0,
        )
    };
    // The layout is the count, the executable's path, NUL padding, the arguments, the environment.
    let Some((count, rest)) = buffer[..length].split_first_chunk().filter(|_| result == 0) else {
        return Vec::new();
    };
    let strings = rest.split_inclusive(|&byte| byte == 0).skip(1).skip_while(|string| string.len() == 1);
    strings.take(u32::from_ne_bytes(*count) as usize).flatten().copied().take(limit).collect()
}
