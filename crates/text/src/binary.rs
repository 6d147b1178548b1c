//! Replaces binary data in a stream of UTF-8 text with a note of its size.
//!
//! Text has stray bytes too: a name in Latin-1, separators between fields, a NUL after each name. What gives
//! binary data away is that control characters come close together with invalid bytes or with runs of NUL.

use std::io::Write;

/// What an odd byte adds to the suspicion. Each ordinary byte takes one away.
const ODD_BYTE_WEIGHT: u32 = 4;
const CERTAIN: u32 = 48;

/// A file's first bytes, such as `GIF89a`, are held back for this long, so that they go with the rest of it.
const SUSPICION_AT_START: u32 = 16;

/// Bytes that are still in doubt after this many are text.
const MAX_DOUBTFUL_BYTES: usize = 4096;

/// Programs and archives have text inside them. Only this much of it in a row ends the binary data.
const MAX_INNER_TEXT_BYTES: usize = 64 << 10;

/// Filters a stream as it comes. The result does not depend on how the stream is split.
pub struct BinaryFilter {
    state: State,
    /// Bytes whose fate is open.
    held: Vec<u8>,
    scanner: Scanner,
    is_mid_line: bool,
    omitted_bytes: u64,
}

enum State {
    Text,
    InDoubt {
        suspicion: u32,
        has_control: bool,
        has_damage: bool,
    },
    /// This many bytes have been left out, up to the last odd one.
    Binary {
        length: u64,
    },
}

#[derive(PartialEq, Eq)]
enum Kind {
    Ordinary,
    /// A single NUL, or one of the four controls that are meant to separate fields.
    Separator,
    Control,
    Invalid,
    /// A NUL that follows three others.
    Padding,
}

/// Tells one byte from another. It takes every sequence of the right length for a character.
#[derive(Default)]
struct Scanner {
    continuations_due: u32,
    nuls: u32,
}

impl Scanner {
    fn kind(&mut self, byte: u8) -> Kind {
        let due = std::mem::take(&mut self.continuations_due);
        self.nuls = if byte == 0 { self.nuls.saturating_add(1) } else { 0 };
        match byte {
            0x80..=0xbf if due > 0 => {
                self.continuations_due = due - 1;
                Kind::Ordinary
            }
            0x80..=0xc1 | 0xf5.. => Kind::Invalid,
            0xc2..=0xf4 => {
                self.continuations_due = byte.leading_ones() - 1;
                if due > 0 { Kind::Invalid } else { Kind::Ordinary }
            }
            0 if self.nuls > 3 => Kind::Padding,
            _ if due > 0 && !raises_doubt(byte) => Kind::Invalid,
            0 | 0x1c..=0x1f => Kind::Separator,
            _ if raises_doubt(byte) => Kind::Control,
            _ => Kind::Ordinary,
        }
    }
}

/// The controls that mean nothing to a terminal, and the bytes that UTF-8 never uses.
fn raises_doubt(byte: u8) -> bool {
    (byte < 0x07) | ((0x10..0x20).contains(&byte) & (byte != 0x1b)) | (byte == 0x7f) | (byte >= 0xf5)
}

/// The length of the text before the first such byte. Whole blocks are tested without a branch, which is faster.
fn doubtless_length(bytes: &[u8]) -> usize {
    let is_clean = |block: &&[u8]| !block.iter().fold(false, |found, &byte| found | raises_doubt(byte));
    let start = bytes.chunks_exact(64).take_while(is_clean).count() * 64;
    start + bytes[start..].iter().take_while(|&&byte| !raises_doubt(byte)).count()
}

impl Default for BinaryFilter {
    fn default() -> Self {
        let state = State::InDoubt { suspicion: SUSPICION_AT_START, has_control: false, has_damage: false };
        Self { state, held: Vec::new(), scanner: Scanner::default(), is_mid_line: false, omitted_bytes: 0 }
    }
}

impl BinaryFilter {
    /// Takes the stream's next bytes, and returns those that are now known to be text.
    pub fn push(&mut self, mut bytes: &[u8]) -> Vec<u8> {
        let mut text = Vec::with_capacity(bytes.len());
        loop {
            if let State::Text = self.state {
                let (clean, rest) = bytes.split_at(doubtless_length(bytes));
                text.extend(clean);
                self.is_mid_line = clean.last().map_or(self.is_mid_line, |&last| last != b'\n');
                bytes = rest;
            }
            let Some((&byte, rest)) = bytes.split_first() else { return text };
            self.weigh(byte, &mut text);
            bytes = rest;
        }
    }

    /// Settles the fate of the bytes that are held back, and returns the text that comes of them.
    pub fn flush(&mut self) -> Vec<u8> {
        let mut text = Vec::new();
        // A few ordinary bytes at the end are more likely the end of the data than a line or a prompt.
        if let State::Binary { length } = &mut self.state
            && self.held.len() < if self.held.ends_with(b"\n") { 3 } else { 8 }
        {
            *length += std::mem::take(&mut self.held).len() as u64;
        }
        if !self.held.is_empty() || matches!(self.state, State::Binary { .. }) {
            self.resume_text(&mut text);
        }
        text
    }

    /// How many bytes the notes so far stand for.
    pub fn omitted_bytes(&self) -> u64 {
        self.omitted_bytes
    }

    fn weigh(&mut self, byte: u8, text: &mut Vec<u8>) {
        if let State::Text = self.state {
            self.scanner = Scanner::default();
            self.state = State::InDoubt { suspicion: 0, has_control: false, has_damage: false };
        }
        let kind = self.scanner.kind(byte);
        self.held.push(byte);
        let is_text = match &mut self.state {
            State::Text => true,
            State::Binary { .. } if kind == Kind::Ordinary => self.held.len() > MAX_INNER_TEXT_BYTES,
            State::Binary { length } => {
                *length += self.held.drain(..).len() as u64;
                false
            }
            State::InDoubt { suspicion, has_control, has_damage } => {
                *has_control |= matches!(kind, Kind::Control | Kind::Padding);
                *has_damage |= matches!(kind, Kind::Invalid | Kind::Padding);
                *suspicion = match kind {
                    Kind::Ordinary if byte == b'\n' && !*has_control && !*has_damage => 0,
                    Kind::Ordinary => suspicion.saturating_sub(1),
                    Kind::Separator if !*has_damage => (*suspicion).max(ODD_BYTE_WEIGHT),
                    _ => (*suspicion + ODD_BYTE_WEIGHT).min(CERTAIN),
                };
                let is_text = *suspicion == 0 || self.held.len() > MAX_DOUBTFUL_BYTES;
                if *suspicion == CERTAIN && *has_control && *has_damage {
                    self.state = State::Binary { length: self.held.drain(..).len() as u64 };
                    return;
                }
                is_text
            }
        };
        if is_text {
            self.resume_text(text);
        }
    }

    fn resume_text(&mut self, text: &mut Vec<u8>) {
        if let State::Binary { length } = std::mem::replace(&mut self.state, State::Text) {
            // CAN abandons any escape sequence that the data's first bytes have begun.
            let gap = if self.is_mid_line { "\r\n" } else { "" };
            let _ = write!(text, "\x18{gap}[... {length} bytes of binary data omitted ...]\r\n");
            (self.omitted_bytes, self.is_mid_line) = (self.omitted_bytes + length, false);
        }
        self.is_mid_line = self.held.last().map_or(self.is_mid_line, |&last| last != b'\n');
        text.append(&mut self.held);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filtered(bytes: &[u8]) -> Vec<u8> {
        let in_pieces = |size| {
            let mut filter = BinaryFilter::default();
            let text: Vec<u8> = bytes.chunks(size).flat_map(|piece| filter.push(piece)).collect();
            [text, filter.flush()].concat()
        };
        assert_eq!(in_pieces(1), in_pieces(usize::MAX));
        in_pieces(100)
    }

    fn note(length: usize) -> Vec<u8> {
        format!("\x18[... {length} bytes of binary data omitted ...]\r\n").into()
    }

    /// `echo hi | gzip`
    const SMALL_ARCHIVE: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xcb\xc8\xe4\x02\0\x7a\x7a\x6f\xed\x03\0\0\0";

    #[test]
    fn binary_data_becomes_a_note_of_its_size() {
        let noise = (0..99_999u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 13) as u8);
        let image = [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], &Vec::from_iter(noise), b"\0"].concat();
        for data in [SMALL_ARCHIVE, &[0; 5000], &image] {
            assert_eq!(filtered(data), note(data.len()));
        }
    }

    #[test]
    fn the_text_around_it_is_kept() {
        let long = "error\n".repeat(20_000);
        for after in ["done\n", &long] {
            let text = filtered(&[b"before\n", SMALL_ARCHIVE, after.as_bytes()].concat());
            assert_eq!(text, [b"before\n", &note(SMALL_ARCHIVE.len())[..], after.as_bytes()].concat());
        }
    }

    #[test]
    fn text_with_odd_bytes_is_text() {
        for text in [
            &b"caf\xe9 cr\xe8me\n"[..],
            b"\xcf\xf0\xe8\xe2\xe5\xf2, \xec\xe8\xf0\xff\n",
            b"a\0b\0\0",
            b"./caf\xe9\0./a\0",
            b"1\x1f2\x012\x1e",
            b"a line with \xff\xfe\0\x01 in the middle of it\n",
            "\x01\x1b[1m\x02日本語\x07\x08".as_bytes(),
        ] {
            assert_eq!(filtered(&text.repeat(999)), text.repeat(999), "{text:?}");
        }
    }
}
