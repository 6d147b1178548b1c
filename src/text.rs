//! The text crate's tools, for text that is already in JavaScript's hands.

use napi::bindgen_prelude::Uint8Array;
use napi::{Error, Result};
use napi_derive::napi;

/// What a terminal would show of `text`, unless that takes more than `max_bytes`.
#[napi(catch_unwind)]
pub fn plain_text(text: String, max_bytes: u32) -> Option<String> {
    spawnkeep_text::plain(&text, max_bytes as usize)
}

/// The decoder that the engine uses too. Which labels `TextDecoder` knows depends on the host's build.
#[napi]
pub struct Decoder(spawnkeep_text::Decoder);

#[napi]
impl Decoder {
    /// Throws unless `label` is one of the WHATWG Encoding Standard.
    #[napi(constructor, catch_unwind)]
    pub fn new(label: String) -> Result<Self> {
        spawnkeep_text::Decoder::for_label(&label)
            .map(Self)
            .ok_or_else(|| Error::from_reason("unknown label"))
    }

    #[napi(getter, catch_unwind)]
    pub fn name(&self) -> &'static str {
        self.0.name()
    }

    #[napi(catch_unwind)]
    pub fn decode(&mut self, bytes: Uint8Array, last: bool) -> String {
        self.0.decode(&bytes, last)
    }
}
