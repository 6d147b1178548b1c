//! Turns a stream of bytes into text.

use encoding_rs::{Encoding, UTF_8};

/// Decodes a stream whose pieces may split a character. Invalid bytes become U+FFFD.
pub struct Decoder(encoding_rs::Decoder);

impl Decoder {
    /// A decoder for UTF-8.
    pub fn utf8() -> Self {
        Self(UTF_8.new_decoder_without_bom_handling())
    }

    /// A decoder for the encoding that has this WHATWG label, if there is one.
    pub fn for_label(label: &str) -> Option<Self> {
        Some(Self(Encoding::for_label_no_replacement(label.as_bytes())?.new_decoder_with_bom_removal()))
    }

    /// The encoding's standard name, such as `UTF-8`.
    pub fn name(&self) -> &'static str {
        self.0.encoding().name()
    }

    /// The characters that `bytes` completes. No call may follow the one that is `last`.
    pub fn decode(&mut self, bytes: &[u8], last: bool) -> String {
        // With this much room, one call takes all the bytes.
        let mut text = String::with_capacity(self.0.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = self.0.decode_to_string(bytes, &mut text, last);
        text
    }
}
