//! However a stream is split it decodes the same, and what is accepted is canonical.

#![no_main]

use libfuzzer_sys::fuzz_target;
use spawnkeep_protocol::frame::{BadFrame, Decoder, encode};

const COMPLETION: &str = "!end";

fn decode(bytes: &[u8], chunk_size: usize, limit: usize) -> (Vec<Vec<u8>>, Result<(), BadFrame>) {
    let mut decoder = Decoder::new(COMPLETION, limit);
    let mut payloads = Vec::new();
    for mut chunk in bytes.chunks(chunk_size) {
        while let Ok(Some(payload)) = decoder.next(&mut chunk) {
            payloads.push(payload);
        }
    }
    (payloads, decoder.finish(true))
}

fuzz_target!(|input: (u8, u8, &[u8])| {
    let (chunk_size, limit, bytes) = (usize::from(input.0) + 1, usize::from(input.1), input.2);
    let whole = decode(bytes, usize::MAX, limit);
    assert_eq!(decode(bytes, chunk_size, limit), whole);

    let mut spelled = Vec::new();
    for payload in &whole.0 {
        assert!(payload.len() <= limit);
        encode(payload, &mut spelled);
    }
    let given: Vec<u8> = bytes.iter().copied().filter(|&byte| byte != b'\r').collect();
    let rest = given.strip_prefix(&spelled[..]).expect("an accepted frame is not canonical");
    assert!(whole.1.is_err() || rest == format!("{COMPLETION}\n").as_bytes());
});
