//! The host's libuv, whose functions `node.exe` exports.
//!
//! Windows has handles, and a descriptor is only an index into a table of some C runtime. Node links
//! its own, so only its libuv can translate between the descriptors of JavaScript and our handles.

use std::ffi::{CStr, c_int, c_void};
use std::io;
use std::os::windows::io::{AsRawHandle, IntoRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{ERROR_TOO_MANY_OPEN_FILES, HANDLE};

use super::{copy, lookup};

/// `UV_FS` and `UV_NAMED_PIPE`, from libuv's lists of request and handle types.
const FILE_REQUEST: c_int = 6;
const NAMED_PIPE: c_int = 7;

/// The size of `uv_pipe_t`, and where it keeps `ipc_remote_pid`, on 64-bit Windows. Programs allocate
/// that structure by themselves, so libuv 1.x cannot change its size, and the field has not moved since 1.21.
const PIPE_SIZE: usize = 576;
const IPC_PEER_OFFSET: usize = 480;

/// A copy of the handle behind one of the host's descriptors.
pub fn duplicate(fd: i32) -> io::Result<OwnedHandle> {
    copy(handle_of(fd)?, false)
}

/// Gives a handle to the host, as a descriptor.
pub fn into_descriptor(handle: OwnedHandle) -> io::Result<i32> {
    // SAFETY: the type is the documented one, and the handle is open.
    let fd = unsafe {
        function::<unsafe extern "C" fn(HANDLE) -> c_int>(c"uv_open_osfhandle")?(handle.as_raw_handle())
    };
    if fd < 0 {
        return Err(io::Error::from_raw_os_error(ERROR_TOO_MANY_OPEN_FILES as i32));
    }
    // The descriptor owns it now.
    let _ = handle.into_raw_handle();
    Ok(fd)
}

/// Closes a descriptor that came from [`into_descriptor`].
pub fn close(fd: i32) -> io::Result<()> {
    type Close = unsafe extern "C" fn(*mut c_void, *mut c_void, c_int, *const c_void) -> c_int;
    // SAFETY: the types are the documented ones, and the request has the size that libuv asks for.
    // Without a callback, the call is synchronous and does not use its loop.
    unsafe {
        let size = function::<unsafe extern "C" fn(c_int) -> usize>(c"uv_req_size")?(FILE_REQUEST);
        let mut request = vec![0u64; size.div_ceil(size_of::<u64>())];
        function::<Close>(c"uv_fs_close")?(null_mut(), request.as_mut_ptr().cast(), fd, null());
        function::<unsafe extern "C" fn(*mut c_void)>(c"uv_fs_req_cleanup")?(request.as_mut_ptr().cast());
    }
    Ok(())
}

/// Whether this libuv lays out a pipe in the way that [`set_ipc_peer`] relies on.
pub fn can_set_ipc_peer() -> bool {
    // SAFETY: the types are the documented ones.
    let probe = || unsafe {
        let major = function::<unsafe extern "C" fn() -> u32>(c"uv_version")?() >> 16;
        let size = function::<unsafe extern "C" fn(c_int) -> usize>(c"uv_handle_size")?(NAMED_PIPE);
        io::Result::Ok(major == 1 && size == PIPE_SIZE)
    };
    probe().unwrap_or(false)
}

/// Tells the IPC channel that was opened on `fd` which process is at its other end. False if it cannot.
///
/// To send a socket, libuv copies it into the peer, and so needs the peer's id. `uv_spawn` stores
/// that. `uv_pipe_open` takes the id of whoever opened the other end, which was this process, and
/// libuv has no function that corrects it. The field is written only if it holds that wrong id.
///
/// # Safety
///
/// `event_loop` is the `uv_loop_t` that runs on this thread.
pub unsafe fn set_ipc_peer(event_loop: *mut c_void, fd: i32, pid: u32) -> io::Result<bool> {
    struct Search {
        type_of: unsafe extern "C" fn(*const c_void) -> c_int,
        file_of: unsafe extern "C" fn(*const c_void, *mut HANDLE) -> c_int,
        wanted: HANDLE,
        found: *mut c_void,
    }
    type Visit = unsafe extern "C" fn(*mut c_void, *mut Search);

    unsafe extern "C" fn visit(handle: *mut c_void, search: *mut Search) {
        let mut file = null_mut();
        // SAFETY: `uv_walk` passes a live handle, and the argument that it was given.
        unsafe {
            let search = &mut *search;
            if (search.type_of)(handle) == NAMED_PIPE
                && (search.file_of)(handle, &raw mut file) == 0
                && file == search.wanted
            {
                search.found = handle;
            }
        }
    }

    if !can_set_ipc_peer() {
        return Ok(false);
    }
    // SAFETY: the types are the documented ones. The caller has promised that the loop is ours, so
    // nothing else touches the pipe, which is `PIPE_SIZE` bytes long.
    unsafe {
        let (type_of, file_of) = (function(c"uv_handle_get_type")?, function(c"uv_fileno")?);
        let mut search = Search { type_of, file_of, wanted: handle_of(fd)?, found: null_mut() };
        function::<unsafe extern "C" fn(*mut c_void, Visit, *mut Search)>(c"uv_walk")?(
            event_loop,
            visit,
            &raw mut search,
        );
        if search.found.is_null() {
            return Ok(false);
        }
        let peer = search.found.byte_add(IPC_PEER_OFFSET).cast::<u32>();
        let is_wrong = *peer == std::process::id();
        if is_wrong {
            *peer = pid;
        }
        Ok(is_wrong)
    }
}

fn handle_of(fd: i32) -> io::Result<HANDLE> {
    // SAFETY: the type is the documented one. libuv has told its C runtime not to abort on a bad descriptor.
    Ok(unsafe { function::<unsafe extern "C" fn(c_int) -> HANDLE>(c"uv_get_osfhandle")?(fd) })
}

/// # Safety
///
/// `F` is the type of a pointer to the function of that name.
unsafe fn function<F: Copy>(name: &CStr) -> io::Result<F> {
    // SAFETY: the caller has promised it.
    unsafe { lookup(None, name) }
}
