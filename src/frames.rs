//! The frame decoder, as a JavaScript object.

use napi::bindgen_prelude::{Buffer, Uint8ArraySlice};
use napi::{Env, Result};
use napi_derive::napi;
use spawnkeep_protocol::frame::{BadFrame, Decoder};
use spawnkeep_protocol::{ErrorCode, Failure};

#[napi]
pub struct Frames(Decoder);

#[napi]
impl Frames {
    #[napi(constructor, catch_unwind)]
    pub fn new(completion: String, max_frame_bytes: u32) -> Self {
        Self(Decoder::new(&completion, max_frame_bytes as usize))
    }

    /// The payloads of the frames that this chunk completes, joined.
    #[napi(catch_unwind)]
    pub fn push(&mut self, env: &Env, chunk: Uint8ArraySlice<'_>) -> Result<Buffer> {
        let (mut input, mut payloads) = (&chunk[..], Vec::new());
        while let Some(payload) = self.0.next(&mut input).map_err(|error| throw(env, error))? {
            payloads.extend(payload);
        }
        Ok(payloads.into())
    }

    #[napi(catch_unwind)]
    pub fn finish(&self, env: &Env, require_complete: bool) -> Result<()> {
        self.0.finish(require_complete).map_err(|error| throw(env, error))
    }
}

fn throw(env: &Env, error: BadFrame) -> napi::Error {
    crate::throw(env, &Failure::new(ErrorCode::BadFrame, error.to_string()))
}
