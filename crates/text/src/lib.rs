//! Turns output that was meant for a terminal into text: as plain lines, or as an emulated screen.

mod decoder;
mod plain;
mod screen;

pub use decoder::Decoder;
pub use plain::{Plain, plain};
pub use screen::Screen;
