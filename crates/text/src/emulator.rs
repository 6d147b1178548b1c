//! A terminal emulator: `alacritty_terminal`, driven so that it behaves as xterm.js does.
//!
//! Alacritty has the grid, the cursor, the tab stops and the character sets. The sequences are dispatched here
//! rather than by its own processor, which lacks some that xterm.js has, sets no bound on the cost of others,
//! and tells nobody of the rows that scroll away. Both the screen and a terminal's plain text are built on this.

mod page;
mod queries;
mod resize;
mod row;
mod sequences;
mod style;

pub use alacritty_terminal::term::cell::Cell;

pub use self::page::Page;
pub use self::queries::Query;
pub use self::row::{Row, Run, is_blank, is_spacer};
use self::sequences::Performer;
pub use self::style::Style;
use crate::parser::Parser;

/// The most rows, and the most columns, of an emulated terminal.
pub const MAX_SIDE: u16 = 1000;

/// What is about to remove text from the page, or has brought it back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// The top row is about to scroll away.
    Scrolling,
    /// The whole page is about to be erased.
    Clearing,
    /// The program wants the rows that have scrolled away to be forgotten.
    ErasingHistory,
    /// The other screen is about to be shown.
    Switching,
    /// The other screen is now shown.
    Switched,
}

/// Whoever makes something of the page.
pub trait Observer {
    /// What it remembers about each row. This moves with the row, and is reset when the row is erased.
    type Note: Default;

    fn notice(&mut self, change: Change, page: &mut Page<Self::Note>);

    /// The program has asked its terminal something.
    fn answer(&mut self, _query: Query, _page: &Page<Self::Note>) {}

    /// What to make of a control character that does nothing on a real terminal.
    fn effect_of(_control: u8) -> Option<ControlEffect> {
        None
    }
}

pub enum ControlEffect {
    /// It begins a new line, unless the cursor is at the start of one.
    EndsLine,
    /// It is kept as a mark on the cell before the cursor.
    MarksCell,
}

pub struct Emulator<O: Observer> {
    parser: Parser,
    performer: Performer<O>,
}

impl<O: Observer> Emulator<O> {
    pub fn new(rows: u16, cols: u16, observer: O) -> Self {
        Self { parser: Parser::default(), performer: Performer::new(Page::new(rows, cols), observer) }
    }

    pub fn push(&mut self, text: &str) {
        self.parser.advance(&mut self.performer, text);
    }

    pub fn page(&self) -> &Page<O::Note> {
        &self.performer.page
    }

    pub fn observer(&self) -> &O {
        &self.performer.observer
    }

    pub fn parts(&mut self) -> (&mut Page<O::Note>, &mut O) {
        (&mut self.performer.page, &mut self.performer.observer)
    }
}
