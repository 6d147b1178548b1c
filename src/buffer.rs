//! Makes a `Buffer` of a parcel, with the kernel's copy as the only one.

#![allow(unsafe_code, reason = "napi has no safe way to make a Buffer without filling it first")]

use std::ptr::null_mut;

use napi::bindgen_prelude::Unknown;
use napi::{Env, Result, check_status, sys};
use spawnkeep_engine::Parcel;

pub fn unpack(env: &Env, parcel: Parcel) -> Result<Unknown<'_>> {
    let (length, mut data, mut value) = (parcel.length(), null_mut(), null_mut());
    // SAFETY: `env` is this thread's, and both results are written to locals.
    check_status!(unsafe { sys::napi_create_buffer(env.raw(), length, &raw mut data, &raw mut value) })?;
    // SAFETY: the new Buffer owns `length` bytes at `data`, never none, and no script can see it yet.
    let memory = unsafe { std::slice::from_raw_parts_mut(data.cast(), length) };
    parcel
        .unpack(memory)
        .map_err(|errno| crate::throw_errno(env, errno, "cannot read a command's output"))?;
    // SAFETY: `value` has just been made in `env`.
    Ok(unsafe { Unknown::from_raw_unchecked(env.raw(), value) })
}
