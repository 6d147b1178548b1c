//! Finding the edges of characters in bytes that may not be valid UTF-8.

pub fn decode(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}

/// How many bytes at the end of `bytes` begin a character and do not finish it.
pub fn unfinished(bytes: &[u8]) -> usize {
    let Some(following) = bytes.iter().rev().take(3).position(|&byte| !is_continuation(byte)) else {
        return 0;
    };
    let last = &bytes[bytes.len() - following - 1..];
    if str::from_utf8(last).is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none()) {
        last.len()
    } else {
        0
    }
}

/// How many bytes at the start of `after` finish a character that began before it. With `cut`,
/// bytes are missing in front of `before`, and the character may have begun among them.
pub fn remainder(before: &[u8], cut: bool, after: &[u8]) -> usize {
    let continuing = after.iter().take_while(|&&byte| is_continuation(byte)).count();
    match unfinished(before) {
        0 if cut && before.iter().all(|&byte| is_continuation(byte)) => continuing.min(3 - before.len()),
        0 => 0,
        begun => continuing.min(before[before.len() - begun].leading_ones() as usize - begun),
    }
}
