//! Consoles. A process is attached to one at most, and Ctrl-C goes to all that are attached to it.

use std::io;
use std::os::windows::io::{AsRawHandle, BorrowedHandle};

use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_CHAR, GetFileType};
use windows_sys::Win32::System::Console::{
    AttachConsole, CTRL_C_EVENT, FreeConsole, GenerateConsoleCtrlEvent, GetConsoleMode,
    GetConsoleProcessList, GetConsoleWindow, SetConsoleCtrlHandler,
};

use super::check;

/// Whether this process has a console at which somebody can type.
pub fn is_interactive() -> bool {
    // SAFETY: the call takes nothing.
    !unsafe { GetConsoleWindow() }.is_null()
}

/// Whether `handle` is a console's input or screen.
pub fn is_console(handle: BorrowedHandle<'_>) -> bool {
    let (handle, mut mode) = (handle.as_raw_handle(), 0);
    // The type comes first, because asking a pipe for its mode waits for any read that is under way.
    // SAFETY: the handle is open, and the result goes to a local.
    unsafe { GetFileType(handle) == FILE_TYPE_CHAR && GetConsoleMode(handle, &raw mut mode) != 0 }
}

/// Sets whether this process ignores Ctrl-C. Its children inherit the setting.
pub fn ignore_ctrl_c(ignore: bool) -> io::Result<()> {
    // SAFETY: without a handler, the call only sets a flag.
    check(unsafe { SetConsoleCtrlHandler(None, ignore.into()) })
}

/// The ids of the processes on this process's console. It fails if there is no console.
pub fn attached_processes() -> io::Result<Vec<u32>> {
    let mut pids = vec![0; 64];
    loop {
        // SAFETY: the buffer has the stated length.
        let count = unsafe { GetConsoleProcessList(pids.as_mut_ptr(), pids.len() as u32) } as usize;
        check((count > 0).into())?;
        let fits = count <= pids.len();
        pids.resize(count, 0);
        if fits {
            return Ok(pids);
        }
    }
}

/// This process's stay on another's console. A host must never do this, as it has only one console.
pub struct Attachment(());

impl Attachment {
    /// Attaches to the console of `pid`. This process must have none.
    pub fn new(pid: u32) -> io::Result<Self> {
        // SAFETY: no pointer is passed.
        check(unsafe { AttachConsole(pid) }).map(Self)
    }

    /// Sends Ctrl-C to every other process on the console.
    pub fn send_ctrl_c(&self) -> io::Result<()> {
        ignore_ctrl_c(true)?;
        // SAFETY: no pointer is passed. Group 0 is the whole console.
        check(unsafe { GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0) })
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        // SAFETY: the call takes nothing.
        unsafe { FreeConsole() };
    }
}
