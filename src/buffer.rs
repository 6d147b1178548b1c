//! Makes a `Buffer` of spliced bytes, with the kernel's copy as the only one.

#![allow(unsafe_code, reason = "napi has no safe way to make a Buffer without filling it first")]

use std::ptr::null_mut;

use napi::bindgen_prelude::Unknown;
use napi::{Env, Result, check_status, sys};
use spawnkeep_platform::SplicedBytes;
use spawnkeep_protocol::Failure;

/// The inner error means that they could not be read, and are lost.
pub fn unpack(
    env: &Env,
    spliced: Box<dyn SplicedBytes>,
) -> Result<std::result::Result<Unknown<'_>, Failure>> {
    let (length, mut data, mut value) = (spliced.length(), null_mut(), null_mut());
    // SAFETY: `env` is this thread's, and both results are written to locals.
    check_status!(unsafe { sys::napi_create_buffer(env.raw(), length, &raw mut data, &raw mut value) })?;
    // SAFETY: the new Buffer owns `length` bytes at `data`, never none, and no script can see it yet.
    let memory = unsafe { std::slice::from_raw_parts_mut(data.cast(), length) };
    // SAFETY: `value` has just been made in `env`, and is handed out only once it has been filled.
    Ok(spliced.unpack(memory).map(|()| unsafe { Unknown::from_raw_unchecked(env.raw(), value) }))
}
