//! The addon: engines, collectors and frames, as JavaScript objects.
//!
//! It holds no logic of its own beyond getting events onto the event loop. `ts/native/types.ts`
//! is generated from what it exports. Every entry catches panics, so that none reaches the host.

#![allow(missing_docs, reason = "napi generates public items without comments")]

mod buffer;
pub mod descriptors;
mod engine;
pub mod exit;
pub mod files;
mod frames;
#[cfg(unix)]
pub mod ipc;
mod mailbox;
mod reader;
mod runtime;
pub mod text;
mod watermark;
#[cfg(any(windows, doc))]
pub mod windows;

use napi::bindgen_prelude::Buffer;
use napi::{Env, Error, Result, Status};
use napi_derive::napi;
use spawnkeep_protocol::{Environment, Failure};

/// The static executable, for when its file is missing or cannot run, and for uploads.
static KEEPER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/keeper"));

/// A copy of the static executable.
#[napi(catch_unwind)]
pub fn embedded_keeper() -> Buffer {
    KEEPER.into()
}

/// The process's environment, for telling whether it has changed.
#[napi(catch_unwind)]
pub fn environment() -> String {
    String::from_utf8_lossy(&spawnkeep_platform::environment()).into_owned()
}

/// The names among the NUL-ended `entries` that a command would not inherit under these `filters`.
#[napi(catch_unwind)]
pub fn dropped_names(filters: String, entries: String) -> Result<Vec<String>> {
    let filters: Environment = serde_json::from_str(&filters).map_err(bug)?;
    Ok(Environment { base: entries.into_bytes(), ..filters }.dropped())
}

/// For a message that the TypeScript side should never have made.
fn bug(error: serde_json::Error) -> Error {
    Error::from_reason(format!("spawnkeep cannot read its own message: {error}"))
}

/// Throws an `Error` with the failure's code and message.
fn throw(env: &Env, failure: &Failure) -> Error {
    let code = serde_json::to_value(&failure.code).unwrap_or_default();
    env.throw_error(&failure.message, code.as_str())
        .err()
        .unwrap_or_else(|| Error::from_status(Status::PendingException))
}
