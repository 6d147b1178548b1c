//! Shared by the property tests and the `frames` fuzz target, each with its own `COMPLETION`.

use super::{BadFrame, COMPLETION, Decoder};

/// The payloads before the first error, and how the stream ended.
pub fn decode(bytes: &[u8], chunk_size: usize, limit: usize) -> (Vec<Vec<u8>>, Result<(), BadFrame>) {
    let mut decoder = Decoder::new(COMPLETION, limit);
    let mut payloads = Vec::new();
    for mut chunk in bytes.chunks(chunk_size) {
        while let Ok(Some(payload)) = decoder.next(&mut chunk) {
            payloads.push(payload);
        }
    }
    (payloads, decoder.finish(true))
}
