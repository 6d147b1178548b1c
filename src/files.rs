//! The parser of a file server's answers, as a JavaScript object.

use napi::bindgen_prelude::Uint8ArraySlice;
use napi::{Error, Result};
use napi_derive::napi;
use spawnkeep_files::Decoder;

#[napi]
#[derive(Default)]
pub struct FileAnswers(Decoder);

#[napi]
impl FileAnswers {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Self {
        Self::default()
    }

    /// The events that this chunk completes, as JSON. Throws if the stream is malformed.
    #[napi(catch_unwind)]
    pub fn push(&mut self, chunk: Uint8ArraySlice<'_>) -> Result<String> {
        let events = self.0.push(&chunk).map_err(|fault| Error::from_reason(fault.to_string()))?;
        serde_json::to_string(&events).map_err(crate::bug)
    }
}
