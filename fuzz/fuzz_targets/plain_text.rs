//! Plain text has no control characters, is its own plain text, and does not depend on how its source
//! was split. Its length is linear in that of its source.

#![no_main]

use libfuzzer_sys::fuzz_target;
use spawnkeep_text::{Decoder, Plain, plain};

fuzz_target!(|data: &[u8]| {
    let Some((&[limit, rows, size], bytes)) = data.split_first_chunk() else { return };
    let render = |size: usize, flushes: bool| {
        let mut decoder = Decoder::utf8();
        let mut plain = Plain::new(usize::from(limit) + 1, (rows > 0).then_some(rows.into()));
        for piece in bytes.chunks(size) {
            plain.push(&decoder.decode(piece, false));
            if flushes {
                plain.flush();
            }
        }
        plain.push(&decoder.decode(&[], true));
        plain.flush();
        plain.take()
    };
    let (whole, size) = (render(usize::MAX, false), usize::from(size) + 1);
    assert_eq!(render(size, false), whole);
    assert!(whole.len() <= 300 * bytes.len());
    for text in [whole, render(size, true), plain(&String::from_utf8_lossy(bytes))] {
        assert!(text.chars().all(|character| !character.is_control() || "\n\t".contains(character)));
        assert_eq!(plain(&text), text);
    }
});
