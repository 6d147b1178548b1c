//! The thread whose call is being answered.

use std::io::IoSliceMut;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::rc::Rc;

use nix::libc;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::fs::{Mode, OFlags, Stat};
use rustix::io::Errno;
use spawnkeep_sys::Pid;
use spawnkeep_sys::confine::listener::Listener;

use crate::Result;
use crate::calls::Memory;
use crate::processes::{Fields, read_small};

pub struct Caller {
    pub listener: Rc<Listener>,
    /// The kernel's number for this one call.
    pub call: u64,
    pub thread: i32,
}

impl Caller {
    /// While this holds, the thread's id has not gone to another.
    pub fn is_waiting(&self) -> bool {
        self.listener.is_waiting(self.call)
    }

    /// What one of its descriptors leads to, or its working directory for `AT_FDCWD`.
    pub fn descriptor(&self, number: i32) -> Result<OwnedFd> {
        rustix::fs::open(self.link(number), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
            .map_err(unless_closed)
    }

    pub fn status_of(&self, number: i32) -> Result<Stat> {
        rustix::fs::stat(self.link(number)).map_err(unless_closed)
    }

    /// Puts `file` in the place of one of its descriptors, with that one's flags.
    pub fn replace(&self, number: i32, file: impl AsFd) -> Result<()> {
        let flags = self.fields(&format!("fdinfo/{number}")).map_err(unless_closed)?.number("flags", 8)?;
        let flags = OFlags::from_bits_retain(flags as u32);
        rustix::io::ioctl_fionbio(&file, flags.contains(OFlags::NONBLOCK))?;
        self.listener.add(self.call, file, Some(number), flags.contains(OFlags::CLOEXEC)).map(drop)
    }

    /// Fills a buffer of its own.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let flags = OFlags::WRONLY | OFlags::CLOEXEC;
        let memory = rustix::fs::open(format!("/proc/{}/mem", self.thread), flags, Mode::empty())?;
        // The descriptor keeps to one process, while its id could pass to a stranger.
        let is_written = self.is_waiting() && rustix::io::pwrite(memory, bytes, address) == Ok(bytes.len());
        if is_written { Ok(()) } else { Err(Errno::FAULT) }
    }

    /// The mode that something new gets under its umask.
    pub fn masked(&self, mode: u32) -> Result<Mode> {
        Ok(Mode::from_raw_mode(mode & 0o7777 & !(self.fields("status")?.number("Umask", 8)? as u32)))
    }

    pub fn process(&self) -> Result<u64> {
        self.fields("status")?.number("Tgid", 10)
    }

    pub fn program(&self) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/{}/exe", self.thread)).ok()
    }

    /// Whether a signal is waiting for this very thread.
    pub fn has_signal(&self) -> Result<bool> {
        let status = self.fields("status")?;
        let shared = if status.number("Threads", 10)? == 1 { status.number("ShdPnd", 16)? } else { 0 };
        Ok((status.number("SigPnd", 16)? | shared) & !status.number("SigBlk", 16)? != 0)
    }

    /// The device that is its controlling terminal, or 0.
    pub fn terminal(&self) -> Result<u64> {
        let line = read_small(&format!("/proc/{}/stat", self.thread))?;
        let field = line.rsplit_once(')').and_then(|(_, rest)| rest.split_ascii_whitespace().nth(4));
        field.and_then(|it| it.parse::<i32>().ok()).map(|it| u64::from(it as u32)).ok_or(Errno::IO)
    }

    /// The size past which it may not grow a file.
    pub fn file_limit(&self) -> Result<u64> {
        let limits = read_small(&format!("/proc/{}/limits", self.thread))?;
        let line = limits.lines().find_map(|line| line.strip_prefix("Max file size")).ok_or(Errno::IO)?;
        Ok(line.split_ascii_whitespace().next().and_then(|it| it.parse().ok()).unwrap_or(u64::MAX))
    }

    fn fields(&self, file: &str) -> Result<Fields> {
        Fields::read(&format!("/proc/{}/{file}", self.thread))
    }

    fn link(&self, number: i32) -> String {
        match number {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread),
            _ => format!("/proc/{}/fd/{number}", self.thread),
        }
    }
}

impl Memory for Caller {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        read_memory(Pid::from_raw(self.thread), address, buffer)
    }
}

pub fn read_memory(process: Pid, address: u64, buffer: &mut [u8]) -> Result<()> {
    let remote = RemoteIoVec { base: address as usize, len: buffer.len() };
    match process_vm_readv(process, &mut [IoSliceMut::new(buffer)], &[remote]) {
        Ok(count) if count == remote.len => Ok(()),
        Ok(_) => Err(Errno::FAULT),
        Err(errno) => Err(Errno::from_raw_os_error(errno as i32)),
    }
}

fn unless_closed(errno: Errno) -> Errno {
    if errno == Errno::NOENT { Errno::BADF } else { errno }
}
