//! A process, held by a handle. Its id cannot pass to another process while the handle is open.

use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::time::Duration;

use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::{FILETIME, RtlNtStatusToDosError};
use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::{
    GetExitCodeProcess, GetProcessTimes, OpenProcess, PEB, PROCESS_BASIC_INFORMATION,
    PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE, PROCESS_VM_READ, QueryFullProcessImageNameW,
    RTL_USER_PROCESS_PARAMETERS, TerminateProcess,
};

use super::{check, own, wait};

/// A process that is running, or has exited.
pub struct Process {
    pub(super) handle: OwnedHandle,
    pub(super) pid: u32,
}

/// When a process began, and the processor time that it has used.
#[derive(Debug, Clone, Copy, Default)]
pub struct Times {
    /// Since the year 1601.
    pub created: Duration,
    /// In its own code.
    pub user: Duration,
    /// In the kernel.
    pub system: Duration,
}

impl Process {
    /// Opens a process in order to describe it or wait for it. This gives no right to end it.
    pub fn open(pid: u32) -> io::Result<Self> {
        Self::open_with(pid, PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE)
    }

    /// Its id.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Whether it has exited, and has let go of its files.
    pub fn has_exited(&self) -> bool {
        matches!(wait::any(&[self.as_handle()], Some(Duration::ZERO)), Ok(true))
    }

    /// Its exit code, which means something only once it has exited.
    pub fn exit_code(&self) -> io::Result<u32> {
        let mut code = 0;
        // SAFETY: the handle is open, and the result goes to a local.
        check(unsafe { GetExitCodeProcess(self.handle.as_raw_handle(), &raw mut code) })?;
        Ok(code)
    }

    /// Begins to kill it, and gives it this exit code.
    pub fn kill(&self, exit_code: u32) -> io::Result<()> {
        // SAFETY: the handle is open.
        check(unsafe { TerminateProcess(self.handle.as_raw_handle(), exit_code) })
    }

    /// When it began, and the processor time that it has used.
    pub fn times(&self) -> io::Result<Times> {
        let [mut created, mut exited, mut system, mut user] = [FILETIME::default(); 4];
        let handle = self.handle.as_raw_handle();
        // SAFETY: the handle is open, and the results go to locals.
        check(unsafe {
            GetProcessTimes(handle, &raw mut created, &raw mut exited, &raw mut system, &raw mut user)
        })?;
        // These count in units of 100 nanoseconds.
        let read = |time: FILETIME| {
            Duration::from_nanos(u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime)) * 100
        };
        Ok(Times { created: read(created), user: read(user), system: read(system) })
    }

    /// The most bytes that it has had in memory at once.
    pub fn peak_memory(&self) -> io::Result<usize> {
        let mut counters = PROCESS_MEMORY_COUNTERS::default();
        let size = size_of_val(&counters) as u32;
        // SAFETY: the handle is open, and the result goes to a local of the stated size.
        check(unsafe { K32GetProcessMemoryInfo(self.handle.as_raw_handle(), &raw mut counters, size) })?;
        Ok(counters.PeakWorkingSetSize)
    }

    /// The id of the process that started it, which may since have exited.
    pub fn parent(&self) -> io::Result<u32> {
        Ok(self.basics()?.InheritedFromUniqueProcessId as u32)
    }

    /// The path of its program.
    pub fn image(&self) -> io::Result<PathBuf> {
        let mut path = vec![0; 1 << 15];
        let mut length = path.len() as u32;
        let handle = self.handle.as_raw_handle();
        // SAFETY: the handle is open, and the buffer has the stated length.
        check(unsafe { QueryFullProcessImageNameW(handle, 0, path.as_mut_ptr(), &raw mut length) })?;
        Ok(OsString::from_wide(&path[..length as usize]).into())
    }

    /// Its command line, from its own memory. That is closed to us if it has more privileges.
    pub fn command_line(&self) -> io::Result<String> {
        let this = Self::open_with(self.pid, PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_VM_READ)?;
        let (mut block, mut parameters) = (PEB::default(), RTL_USER_PROCESS_PARAMETERS::default());
        this.read(this.basics()?.PebBaseAddress as usize, &mut block)?;
        this.read(block.ProcessParameters as usize, &mut parameters)?;
        let mut line = vec![0u16; usize::from(parameters.CommandLine.Length) / 2];
        this.read(parameters.CommandLine.Buffer as usize, line.as_mut_slice())?;
        Ok(String::from_utf16_lossy(&line))
    }

    fn open_with(pid: u32, rights: u32) -> io::Result<Self> {
        // SAFETY: no pointer is passed, and the handle is new.
        unsafe { own(OpenProcess(rights, 0, pid)) }.map(|handle| Self { handle, pid })
    }

    fn basics(&self) -> io::Result<PROCESS_BASIC_INFORMATION> {
        let mut basics = PROCESS_BASIC_INFORMATION::default();
        let (handle, size) = (self.handle.as_raw_handle(), size_of_val(&basics) as u32);
        // SAFETY: the handle is open, and the structure is the one for this class.
        unsafe {
            match NtQueryInformationProcess(
                handle,
                ProcessBasicInformation,
                (&raw mut basics).cast(),
                size,
                null_mut(),
            ) {
                0.. => Ok(basics),
                status => Err(io::Error::from_raw_os_error(RtlNtStatusToDosError(status) as i32)),
            }
        }
    }

    /// `T` must hold nothing but integers and pointers, and the pointers must not be followed here.
    fn read<T: ?Sized>(&self, address: usize, into: &mut T) -> io::Result<()> {
        let (size, into) = (size_of_val(into), std::ptr::from_mut(into).cast());
        // SAFETY: the kernel checks the address, and any bytes are valid for the callers' types.
        check(unsafe { ReadProcessMemory(self.handle.as_raw_handle(), address as _, into, size, null_mut()) })
    }
}

impl AsHandle for Process {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        self.handle.as_handle()
    }
}
