//! The calls with which macOS describes processes. They give bytes, which [`xnu`](super::xnu) decodes.

use nix::errno::Errno;
use nix::libc::{self, c_int};
use nix::unistd::Pid;

/// Reads a value of up to `capacity` bytes.
pub fn sysctl(name: &mut [c_int], capacity: usize) -> nix::Result<Vec<u8>> {
    let mut buffer = vec![0u8; capacity];
    let mut length = capacity;
    let (old, new) = (buffer.as_mut_ptr().cast(), std::ptr::null_mut());
    // SAFETY: the kernel writes at most `length` bytes, and stores the number written there.
    Errno::result(unsafe { libc::sysctl(name.as_mut_ptr(), name.len() as _, old, &raw mut length, new, 0) })?;
    buffer.truncate(length);
    Ok(buffer)
}

/// Describes a process, unless it has gone or this user may not know.
pub fn process_info(pid: Pid, flavour: c_int, argument: u64, capacity: usize) -> Option<Vec<u8>> {
    let mut info = vec![0u8; capacity];
    // SAFETY: the kernel writes no more than the size that it is given.
    let length = unsafe {
        libc::proc_pidinfo(pid.as_raw(), flavour, argument, info.as_mut_ptr().cast(), capacity as _)
    };
    filled(info, length)
}

/// Describes one of a process's descriptors, if that is of the kind which `flavour` is for.
pub fn descriptor_info(pid: Pid, fd: i32, flavour: u8) -> Option<Vec<u8>> {
    let mut info = vec![0u8; 1024];
    // SAFETY: the kernel writes no more than the size that it is given.
    let length = unsafe {
        libc::proc_pidfdinfo(pid.as_raw(), fd, flavour.into(), info.as_mut_ptr().cast(), info.len() as _)
    };
    filled(info, length)
}

fn filled(mut buffer: Vec<u8>, length: c_int) -> Option<Vec<u8>> {
    buffer.truncate(usize::try_from(length).ok().filter(|&length| length > 0)?);
    Some(buffer)
}

/// Whether this is an Intel program that Rosetta runs on one of Apple's processors.
pub fn is_translated() -> bool {
    let (mut value, mut length): (c_int, _) = (0, size_of::<c_int>());
    let (name, new) = (c"sysctl.proc_translated".as_ptr(), std::ptr::null_mut());
    // SAFETY: the name ends with NUL, and the kernel writes at most `length` bytes.
    unsafe { libc::sysctlbyname(name, (&raw mut value).cast(), &raw mut length, new, 0) };
    value == 1
}
