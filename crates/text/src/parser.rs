//! The parser of escape sequences, with a bound on its memory.

use vte::Perform;

/// How much is kept of an OSC string, such as a title, a link or an image. vte would keep all of it.
const MAX_STRING_BYTES: usize = 1024;

const ESC: u8 = 0x1b;

#[derive(Default)]
pub struct Parser {
    inner: vte::Parser,
    place: Place,
}

/// As much of the parser's state as it takes to find the OSC strings.
#[derive(Default, Clone, Copy)]
enum Place {
    #[default]
    Elsewhere,
    AfterEscape,
    InString {
        length: usize,
    },
}

impl Parser {
    pub fn advance(&mut self, performer: &mut impl Perform, text: &str) {
        let bytes = text.as_bytes();
        let (mut start, mut at) = (0, 0);
        while let Some(rest @ [next, ..]) = bytes.get(at..) {
            match self.place {
                Place::Elsewhere => {
                    let Some(escape) = memchr::memchr(ESC, rest) else { break };
                    (self.place, at) = (Place::AfterEscape, at + escape + 1);
                }
                Place::AfterEscape => {
                    at += 1;
                    match next {
                        b']' => self.place = Place::InString { length: 0 },
                        0x18 | 0x1a | 0x20..0x7f => self.place = Place::Elsewhere,
                        _ => {}
                    }
                }
                Place::InString { length } => {
                    let end = rest.iter().position(|byte| matches!(*byte, 0x07 | 0x18 | 0x1a | ESC));
                    let more = end.unwrap_or(rest.len());
                    let kept = more.min(MAX_STRING_BYTES - length);
                    if kept < more {
                        self.inner.advance(performer, &bytes[start..at + kept]);
                        start = at + more;
                    }
                    at += more;
                    self.place = if end.is_some() {
                        Place::Elsewhere
                    } else {
                        Place::InString { length: length + kept }
                    };
                }
            }
        }
        self.inner.advance(performer, &bytes[start..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Seen {
        text: String,
        string_lengths: Vec<usize>,
    }

    impl Perform for Seen {
        fn print(&mut self, character: char) {
            self.text.push(character);
        }

        fn osc_dispatch(&mut self, params: &[&[u8]], _ends_with_bell: bool) {
            self.string_lengths.push(params.concat().len());
        }
    }

    #[test]
    fn only_the_start_of_a_long_string_is_kept() {
        let long = "é".repeat(9000);
        let output = format!("a\x1b]{long}\x07b\x1b\r]{long}\x1b\\c\x1b]short\x07d");
        for size in [1, 7, 1500, usize::MAX] {
            let (mut parser, mut seen) = (Parser::default(), Seen::default());
            for piece in Vec::from_iter(output.chars()).chunks(size) {
                parser.advance(&mut seen, &String::from_iter(piece));
            }
            assert_eq!((&*seen.text, &*seen.string_lengths), ("abcd", &[1024, 1024, 5][..]));
        }
    }
}
