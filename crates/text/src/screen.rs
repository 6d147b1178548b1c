//! An emulated screen with its history, which also answers a program's questions about its terminal.

mod history;
#[cfg(test)]
mod tests;

use self::history::History;
use crate::Decoder;
use crate::emulator::{Change, Emulator, Observer, Page, Query, Row};

/// What a terminal shows, and the rows that have scrolled away.
pub struct Screen {
    decoder: Decoder,
    emulator: Emulator<Surroundings>,
}

/// What a screen has besides its page.
struct Surroundings {
    history: History,
    replies: String,
}

impl Screen {
    /// A blank screen that keeps `scrollback` rows of history. Each side is cut to [`MAX_SIDE`](crate::MAX_SIDE).
    pub fn new(rows: u16, cols: u16, scrollback: usize) -> Self {
        let surroundings = Surroundings { history: History::new(scrollback), replies: String::new() };
        Self { decoder: Decoder::utf8(), emulator: Emulator::new(rows, cols, surroundings) }
    }

    /// Takes the program's next output, and returns the answers to the queries in it.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.emulator.push(&self.decoder.decode(bytes, false));
        std::mem::take(&mut self.emulator.parts().1.replies)
    }

    /// Changes the size.
    pub fn resize(&mut self, rows: u16, cols: u16) {
        let (page, Surroundings { history, .. }) = self.emulator.parts();
        if !page.has_size(rows, cols) {
            let rewrapped = page.resize(rows, cols, history.take_all(), history.max_rows);
            for row in rewrapped {
                history.push(row);
            }
        }
    }

    /// The rows that it shows.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row> {
        let page = self.emulator.page();
        (0..page.rows()).map(|row| page.row(row))
    }

    /// How many rows of history it has.
    pub fn history_length(&self) -> usize {
        self.emulator.observer().history.len()
    }

    /// The newest rows of the history, oldest first: those that have joined it since the last call.
    pub fn new_history(&mut self) -> impl Iterator<Item = &Row> {
        self.emulator.parts().1.history.take_new()
    }

    /// The cursor's row and column, from 0.
    pub fn cursor(&self) -> (u16, u16) {
        let (row, col) = self.emulator.page().cursor();
        (row as u16, col as u16)
    }

    /// Whether the program has switched to the alternate screen, as editors and pagers do.
    pub fn is_alternate(&self) -> bool {
        self.emulator.page().is_alternate()
    }

    /// Whether the program has asked for the cursor keys' application sequences.
    pub fn has_application_keys(&self) -> bool {
        self.emulator.page().has_application_keys()
    }

    /// Whether the program has asked for pasted text to be marked as such.
    pub fn has_bracketed_paste(&self) -> bool {
        self.emulator.page().has_bracketed_paste()
    }
}

impl Observer for Surroundings {
    type Note = ();

    fn notice(&mut self, change: Change, page: &mut Page<()>) {
        match change {
            Change::Scrolling if self.history.max_rows > 0 && !page.is_alternate() => {
                self.history.push(page.row(0))
            }
            Change::ErasingHistory => _ = self.history.take_all(),
            Change::Scrolling | Change::Clearing | Change::Switching | Change::Switched => {}
        }
    }

    fn answer(&mut self, query: Query, page: &Page<()>) {
        self.replies.push_str(&query.answer(page.cursor(), (page.rows(), page.cols())));
    }
}
