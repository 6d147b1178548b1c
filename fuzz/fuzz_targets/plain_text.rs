//! Plain text has the lines of its source and no control characters, and is its own plain text.

#![no_main]

use libfuzzer_sys::fuzz_target;
use spawnkeep_text::plain;

fuzz_target!(|text: &str| {
    let result = plain(text);
    assert_eq!(result.matches('\n').count(), text.matches('\n').count());
    assert!(result.chars().all(|character| !character.is_control() || "\n\t".contains(character)));
    assert_eq!(plain(&result), result);
});
