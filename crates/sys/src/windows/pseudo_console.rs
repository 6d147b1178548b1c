//! ConPTY: a console whose keyboard and screen are two pipes that carry terminal sequences.

use std::io;
use std::os::windows::io::{AsRawHandle, BorrowedHandle};

use windows_sys::Win32::Foundation::{E_NOTIMPL, HANDLE};
use windows_sys::Win32::System::Console::{COORD, HPCON};
use windows_sys::core::HRESULT;

use super::lookup;

type Create = unsafe extern "system" fn(COORD, HANDLE, HANDLE, u32, *mut HPCON) -> HRESULT;
type Resize = unsafe extern "system" fn(HPCON, COORD) -> HRESULT;
type Close = unsafe extern "system" fn(HPCON);

/// A pseudo-console. Dropping it blocks until its output has been read, so another thread must read.
pub struct PseudoConsole {
    pub(super) handle: HPCON,
    resize: Resize,
    close: Close,
}

impl PseudoConsole {
    /// Starts a console that takes copies of the two pipes. Their ends must not be overlapped.
    ///
    /// The error is `Unsupported` before Windows 10 1809. The functions are looked up, and not
    /// linked, so that the rest of the addon still loads there.
    pub fn new(
        input: BorrowedHandle<'_>,
        output: BorrowedHandle<'_>,
        rows: i16,
        cols: i16,
    ) -> io::Result<Self> {
        let (library, mut handle) = (Some("kernel32.dll"), 0);
        // SAFETY: the types are the documented ones, the pipes are open, and the result goes to a local.
        unsafe {
            let create: Create = lookup(library, c"CreatePseudoConsole")?;
            let (resize, close) =
                (lookup(library, c"ResizePseudoConsole")?, lookup(library, c"ClosePseudoConsole")?);
            let size = COORD { X: cols, Y: rows };
            outcome(create(size, input.as_raw_handle(), output.as_raw_handle(), 0, &raw mut handle))?;
            Ok(Self { handle, resize, close })
        }
    }

    /// Changes its size.
    pub fn resize(&self, rows: i16, cols: i16) -> io::Result<()> {
        // SAFETY: the console is open until this value is dropped.
        outcome(unsafe { (self.resize)(self.handle, COORD { X: cols, Y: rows }) })
    }
}

impl Drop for PseudoConsole {
    fn drop(&mut self) {
        // SAFETY: the console is open, and is not used again.
        unsafe { (self.close)(self.handle) };
    }
}

fn outcome(result: HRESULT) -> io::Result<()> {
    /// The upper half of a result whose lower half is an ordinary error's number.
    const WRAPPED: u32 = 0x8007;
    match result {
        0.. => Ok(()),
        E_NOTIMPL => Err(io::ErrorKind::Unsupported.into()),
        _ if result as u32 >> 16 == WRAPPED => Err(io::Error::from_raw_os_error(result & 0xffff)),
        _ => Err(io::Error::from_raw_os_error(result)),
    }
}
