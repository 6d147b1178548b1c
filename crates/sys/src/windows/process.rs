//! A process, held by a handle. Its id cannot pass to another process while the handle is open.

use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::time::Duration;

use windows_sys::Wdk::System::Threading::{
    NtQueryInformationProcess, PROCESSINFOCLASS, ProcessBasicInformation, ProcessWow64Information,
};
use windows_sys::Win32::Foundation::{FILETIME, RtlNtStatusToDosError};
use windows_sys::Win32::System::Diagnostics::Debug::{ReadProcessMemory, WriteProcessMemory};
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::{
    GetExitCodeProcess, GetProcessTimes, OpenProcess, PEB, PROCESS_BASIC_INFORMATION,
    PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE, PROCESS_VM_OPERATION, PROCESS_VM_READ,
    PROCESS_VM_WRITE, QueryFullProcessImageNameW, RTL_USER_PROCESS_PARAMETERS, TerminateProcess,
};

use super::{check, own, wait};

/// The bit of a process's `ConsoleFlags` that makes it ignore Ctrl-C.
const IGNORES_CTRL_C: u32 = 1;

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
    /// Takes a handle that another process has passed on, with the id that goes with it.
    pub fn from_handle(handle: OwnedHandle, pid: u32) -> Self {
        Self { handle, pid }
    }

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

    /// Whether it ignores Ctrl-C, as it does after `SetConsoleCtrlHandler(NULL, TRUE)` in it or its parent.
    pub fn ignores_ctrl_c(&self) -> io::Result<bool> {
        let this = Self::open_with(self.pid, PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_VM_READ)?;
        let mut flags = 0u32;
        this.read(this.console_flags_address()?, &mut flags)?;
        Ok(flags & IGNORES_CTRL_C != 0)
    }

    /// Has it stop ignoring Ctrl-C. No call does that for another process, so this clears the flag in its memory.
    pub fn heed_ctrl_c(&self) -> io::Result<()> {
        let rights = PROCESS_VM_READ | PROCESS_VM_WRITE | PROCESS_VM_OPERATION;
        let this = Self::open_with(self.pid, PROCESS_QUERY_LIMITED_INFORMATION | rights)?;
        let (address, mut flags) = (this.console_flags_address()?, 0u32);
        this.read(address, &mut flags)?;
        flags &= !IGNORES_CTRL_C;
        let (handle, size) = (this.handle.as_raw_handle(), size_of_val(&flags));
        // SAFETY: the kernel checks the address, which is in the other process, and reads a local of that size.
        check(unsafe {
            WriteProcessMemory(handle, address as _, (&raw const flags).cast(), size, null_mut())
        })
    }

    /// Where it keeps `ConsoleFlags`, which follows four words and a handle in its process parameters.
    fn console_flags_address(&self) -> io::Result<usize> {
        // A 32-bit program uses a 32-bit copy of the structures, in which the parameters are the fifth word.
        let narrow_block: usize = self.query(ProcessWow64Information)?;
        if narrow_block != 0 {
            let mut parameters = 0u32;
            self.read(narrow_block + 16, &mut parameters)?;
            return Ok(parameters as usize + 20);
        }
        let mut block = PEB::default();
        self.read(self.basics()?.PebBaseAddress as usize, &mut block)?;
        Ok(block.ProcessParameters as usize + 24)
    }

    fn open_with(pid: u32, rights: u32) -> io::Result<Self> {
        // SAFETY: no pointer is passed, and the handle is new.
        unsafe { own(OpenProcess(rights, 0, pid)) }.map(|handle| Self { handle, pid })
    }

    fn basics(&self) -> io::Result<PROCESS_BASIC_INFORMATION> {
        self.query(ProcessBasicInformation)
    }

    /// `T` must hold nothing but integers and pointers.
    fn query<T: Default>(&self, class: PROCESSINFOCLASS) -> io::Result<T> {
        let mut answer = T::default();
        let (handle, size) = (self.handle.as_raw_handle(), size_of_val(&answer) as u32);
        // SAFETY: the handle is open, no more than `size` bytes are written, and any bytes are valid for `T`.
        unsafe {
            match NtQueryInformationProcess(handle, class, (&raw mut answer).cast(), size, null_mut()) {
                0.. => Ok(answer),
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
