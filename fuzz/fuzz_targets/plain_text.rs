//! Plain text has no control characters, is its own plain text, and does not depend on how its source
//! was split. Its time, its memory and its length are linear in the length of its source.

#![no_main]

mod budget;

use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use spawnkeep_text::{BinaryFilter, Decoder, Plain, plain};

fuzz_target!(|data: &[u8]| budget::within(data.len(), Duration::from_micros(200), 8000, || check(data)));

fn check(data: &[u8]) {
    let Some((&[limit, side, size], bytes)) = data.split_first_chunk() else { return };
    let terminal = (side >= 128).then_some((u16::from(side % 8) + 1, u16::from(side / 8 % 16) + 1));
    let render = |size: usize, flushes: bool| {
        let (mut filter, mut decoder) = (BinaryFilter::default(), Decoder::utf8());
        let mut plain = Plain::new(usize::from(limit) + 1, terminal);
        for piece in bytes.chunks(size) {
            plain.push(&decoder.decode(&filter.push(piece), false));
            if flushes {
                plain.flush();
            }
        }
        plain.push(&decoder.decode(&filter.flush(), true));
        plain.flush();
        plain.take()
    };
    let (whole, size) = (render(usize::MAX, false), usize::from(size) + 1);
    assert_eq!(render(size, false), whole);
    assert!(whole.len() <= 1000 * bytes.len());
    let unclipped = |text: &str| plain(text, usize::MAX).unwrap();
    for text in [whole, render(size, true), unclipped(&String::from_utf8_lossy(bytes))] {
        assert!(text.chars().all(|character| !character.is_control() || "\n\t".contains(character)));
        assert_eq!(unclipped(&text), text);
    }
}
