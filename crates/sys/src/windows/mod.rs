//! The calls into Windows.

pub mod console;
pub mod job;
pub mod libuv;
pub mod overlapped;
pub mod pipe;
pub mod ports;
pub mod private;
pub mod process;
pub mod pseudo_console;
pub mod spawn;
pub mod wait;

use std::ffi::{CStr, OsStr, OsString};
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

/// The numbers of Windows' errors, among other constants.
pub use windows_sys::Win32::Foundation as codes;
use windows_sys::Win32::Foundation::{DUPLICATE_SAME_ACCESS, DuplicateHandle, HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::Storage::FileSystem::{GetFileInformationByHandle, GetShortPathNameW};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;
use windows_sys::Win32::System::Threading::GetCurrentProcess;
use windows_sys::core::BOOL;

/// The folder that holds Windows' own programs, usually `C:\Windows\System32`.
pub fn system_directory() -> io::Result<PathBuf> {
    let mut path = [0; 1024];
    // SAFETY: the buffer has the stated length.
    let length = unsafe { GetSystemDirectoryW(path.as_mut_ptr(), path.len() as u32) } as usize;
    let path = path.get(..length).filter(|path| !path.is_empty()).ok_or_else(io::Error::last_os_error)?;
    Ok(OsString::from_wide(path).into())
}

/// The same path in the old names of eight characters, where the volume keeps those.
pub fn short_path(path: &Path) -> io::Result<PathBuf> {
    // Without this prefix, the call takes no long path.
    const VERBATIM: &str = r"\\?\";
    let (long, mut short) = (wide(OsString::from_iter([VERBATIM.as_ref(), path.as_os_str()]))?, [0; 1024]);
    // SAFETY: the name ends with NUL, and the buffer has the stated length.
    let length = unsafe { GetShortPathNameW(long.as_ptr(), short.as_mut_ptr(), short.len() as u32) } as usize;
    let short = short.get(VERBATIM.len()..length).ok_or_else(io::Error::last_os_error)?;
    Ok(OsString::from_wide(short).into())
}

/// The numbers that tell a file from every other: its volume's, and the two halves of its index there.
pub fn file_id(file: &std::fs::File) -> io::Result<[u32; 3]> {
    let mut info = Default::default();
    // SAFETY: the handle is open, and the result goes to a local.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &raw mut info) })?;
    Ok([info.dwVolumeSerialNumber, info.nFileIndexHigh, info.nFileIndexLow])
}

/// Whether `error` is the one that Windows knows by this number.
pub fn is(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code as i32)
}

fn copy(handle: HANDLE, inheritable: bool) -> io::Result<OwnedHandle> {
    // Windows would take these for the current process and thread, and copy them happily.
    if handle as isize <= 0 {
        return Err(io::Error::from_raw_os_error(codes::ERROR_INVALID_HANDLE as i32));
    }
    let mut copy = null_mut();
    // SAFETY: a handle that is not open only makes the call fail, and the copy is new, so it is ours.
    unsafe {
        let this = GetCurrentProcess();
        check(DuplicateHandle(
            this,
            handle,
            this,
            &raw mut copy,
            0,
            inheritable.into(),
            DUPLICATE_SAME_ACCESS,
        ))?;
        own(copy)
    }
}

fn check(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Takes the result of a call that opens a handle.
///
/// # Safety
///
/// Unless it is one of the two values that mean failure, `handle` is open and has no other owner.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the caller has promised it.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Text as Windows takes it: UTF-16, ended by NUL.
fn wide(text: impl AsRef<OsStr>) -> io::Result<Vec<u16>> {
    let mut units: Vec<u16> = text.as_ref().encode_wide().collect();
    if units.contains(&0) {
        return Err(io::Error::from_raw_os_error(codes::ERROR_INVALID_NAME as i32));
    }
    units.push(0);
    Ok(units)
}

/// A function that may be missing, from a library that is always loaded or else from the program itself.
///
/// # Safety
///
/// `F` is the type of a pointer to that function.
unsafe fn lookup<F: Copy>(library: Option<&str>, name: &CStr) -> io::Result<F> {
    let library = library.map(wide).transpose()?;
    // SAFETY: both names end with NUL, and a null name stands for the program.
    let function = unsafe {
        let module = GetModuleHandleW(library.as_ref().map_or(std::ptr::null(), Vec::as_ptr));
        GetProcAddress(module, name.as_ptr().cast())
    };
    let missing = || io::Error::new(io::ErrorKind::Unsupported, format!("{name:?} is not available"));
    // SAFETY: the caller has promised the type.
    function.map(|function| unsafe { std::mem::transmute_copy(&function) }).ok_or_else(missing)
}
