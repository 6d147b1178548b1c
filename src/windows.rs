//! What the addon exports on Windows only.

#![allow(unsafe_code, reason = "only the addon can vouch for the event loop that it passes on")]

use napi::{Env, Result};
use napi_derive::napi;

/// Windows only. Like `socketPair`, for a child that makes overlapped calls.
#[napi(catch_unwind, ts_return_type = "[number, number]")]
pub fn overlapped_pair(env: &Env) -> Result<Vec<i32>> {
    spawnkeep_platform::overlapped_pair().map(Vec::from).map_err(|failure| crate::throw(env, &failure))
}

/// Windows only. Whether `setIpcPeer` can work with this host's libuv.
#[napi(catch_unwind)]
pub fn can_set_ipc_peer() -> bool {
    spawnkeep_sys::windows::libuv::can_set_ipc_peer()
}

/// Windows only. Tells the IPC channel that was opened on `fd` which process is at its other end.
#[napi(catch_unwind)]
pub fn set_ipc_peer(env: &Env, fd: i32, pid: u32) -> Result<bool> {
    let event_loop = env.get_uv_event_loop()?;
    // SAFETY: that is the loop of `env`, and a call from JavaScript runs on its thread.
    Ok(unsafe { spawnkeep_sys::windows::libuv::set_ipc_peer(event_loop.cast(), fd, pid) }.unwrap_or(false))
}

/// Windows only. Blocks until the trees that were released during their start can outlive the host.
#[napi(catch_unwind)]
pub fn finish_releases() {
    spawnkeep_platform::finish_releases();
}
