//! Turns output that was meant for a terminal into text: as plain lines, or as an emulated screen.

mod binary;
mod decoder;
mod emulator;
mod parser;
mod plain;
mod screen;

pub use binary::BinaryFilter;
pub use decoder::Decoder;
pub use emulator::{MAX_SIDE, Row, Run, Style};
pub use plain::{Plain, plain};
pub use screen::Screen;

/// The most characters of no width that one cell keeps, such as accents.
const MAX_MARKS: usize = 16;

/// How many columns a character takes.
#[inline]
fn width_of(character: char) -> usize {
    unicode_width::UnicodeWidthChar::width(character).unwrap_or(0).min(2)
}
