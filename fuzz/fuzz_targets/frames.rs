//! However a stream is split it decodes the same, and what is accepted is canonical.

#![no_main]

#[path = "../../crates/protocol/src/frame/tests/decode.rs"]
mod decode;

use libfuzzer_sys::fuzz_target;
use spawnkeep_protocol::frame::{BadFrame, Decoder, encode};

use self::decode::decode;

const COMPLETION: &str = "!end";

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
