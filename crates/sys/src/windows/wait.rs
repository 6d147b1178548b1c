//! Waiting for processes and events.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::ptr::null;
use std::time::Duration;

use windows_sys::Win32::Foundation::{WAIT_FAILED, WAIT_TIMEOUT};
use windows_sys::Win32::System::Threading::{CreateEventW, INFINITE, SetEvent, WaitForMultipleObjects};

use super::own;

/// A flag that ends one wait, and is lowered by it.
pub struct Event(OwnedHandle);

impl Event {
    /// An event that is not set.
    pub fn new() -> io::Result<Self> {
        // SAFETY: no pointer is passed, and the handle is new.
        unsafe { own(CreateEventW(null(), 0, 0, null())) }.map(Self)
    }

    /// Ends the current wait, or else the next one.
    pub fn set(&self) {
        // SAFETY: the handle is open.
        unsafe { SetEvent(self.0.as_raw_handle()) };
    }
}

impl AsHandle for Event {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        self.0.as_handle()
    }
}

/// Waits until one of up to 64 events is set or processes has exited. False if the time runs out first.
pub fn any(handles: &[BorrowedHandle<'_>], timeout: Option<Duration>) -> io::Result<bool> {
    let rounded_up = |timeout: Duration| timeout.as_micros().div_ceil(1000).min((INFINITE - 1).into()) as u32;
    let ms = timeout.map_or(INFINITE, rounded_up);
    // SAFETY: a `BorrowedHandle` is an open handle, and has the layout of one.
    match unsafe { WaitForMultipleObjects(handles.len() as u32, handles.as_ptr().cast(), 0, ms) } {
        WAIT_FAILED => Err(io::Error::last_os_error()),
        result => Ok(result != WAIT_TIMEOUT),
    }
}
