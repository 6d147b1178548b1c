//! Turns output meant for a terminal into the text that it would show, line by line.

use vte::{Params, Parser, Perform};

/// The furthest that one sequence moves the cursor, which bounds the padding that it can cause.
const MAX_MOVE: usize = 256;

/// Drops escape sequences, and resolves carriage returns, backspaces and erasures within a line.
/// It takes time linear in the length of `text`.
pub fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut line = Line::default();
    for (index, source) in text.split('\n').enumerate() {
        if index > 0 {
            plain.push('\n');
        }
        // A parser for each line, so that a sequence that was cut short cannot swallow the rest.
        Parser::new().advance(&mut line, source.as_bytes());
        plain.extend(line.cells.drain(..));
        line.cursor = 0;
    }
    plain
}

#[derive(Default)]
struct Line {
    cells: Vec<char>,
    cursor: usize,
}

impl Perform for Line {
    fn print(&mut self, character: char) {
        if character == '\x7f' {
            return;
        }
        if self.cells.len() <= self.cursor {
            self.cells.resize(self.cursor + 1, ' ');
        }
        self.cells[self.cursor] = character;
        self.cursor += 1;
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\r' => self.cursor = 0,
            b'\x08' => self.cursor = self.cursor.saturating_sub(1),
            b'\t' => self.print('\t'),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _ignored: bool, action: char) {
        let first =
            params.iter().next().and_then(|param| param.first()).map_or(0, |&value| usize::from(value));
        let distance = first.clamp(1, MAX_MOVE);
        match (action, first) {
            _ if !intermediates.is_empty() => {}
            ('C', _) => self.cursor += distance,
            ('D', _) => self.cursor = self.cursor.saturating_sub(distance),
            ('G', _) => self.cursor = distance - 1,
            ('K' | 'J', 0) => self.cells.truncate(self.cursor),
            ('K', 1) if self.cursor + 1 < self.cells.len() => {}
            // The cursor should stay where it is, but padding back to it each time is quadratic.
            ('K', 1 | 2) => {
                self.cells.clear();
                self.cursor = 0;
            }
            _ => {}
        }
    }
}
