//! An emulated screen, which also answers a program's questions about its terminal.

mod queries;

use avt::ansi::Function;
use avt::{ScreenKind, Terminal};

use self::queries::Queries;
use crate::Decoder;

/// The emulator keeps the rows that scroll away until the end of each piece, so pieces are small.
const PIECE_BYTES: usize = 4096;

/// What a terminal shows. It keeps no history.
pub struct Screen {
    decoder: Decoder,
    parser: avt::Parser,
    terminal: Terminal,
    queries: Queries,
}

impl Screen {
    /// The most rows, and the most columns.
    pub const MAX_SIDE: u16 = 1000;

    /// A blank screen, unless a side is zero or above [`MAX_SIDE`](Self::MAX_SIDE).
    pub fn new(rows: u16, cols: u16) -> Option<Self> {
        let terminal =
            (rows.max(cols) <= Self::MAX_SIDE).then(|| Terminal::new(cols.into(), rows.into()))?.ok()?;
        Some(Self {
            decoder: Decoder::utf8(),
            parser: avt::Parser::new(),
            terminal,
            queries: Queries::default(),
        })
    }

    /// Takes the program's next output, and adds the answers to its queries to `replies`.
    pub fn push(&mut self, bytes: &[u8], replies: &mut String) {
        for piece in bytes.chunks(PIECE_BYTES) {
            let text = self.decoder.decode(piece, false);
            let mut rest = text.as_str();
            while !rest.is_empty() {
                // An answer describes the screen as it was when the query came.
                let (before, query) = self.queries.next(&mut rest);
                self.terminal.execute(self.parser.feed(before).map(bounded));
                replies.extend(query.map(|query| query.answer(self.cursor(), self.terminal.size())));
            }
        }
    }

    /// Changes the size, up to [`MAX_SIDE`](Self::MAX_SIDE).
    pub fn resize(&mut self, rows: u16, cols: u16) {
        self.terminal.resize(cols.min(Self::MAX_SIDE).into(), rows.min(Self::MAX_SIDE).into());
    }

    /// Each row's text, without the spaces at its end.
    pub fn lines(&self) -> Vec<String> {
        self.terminal.screen().visible_rows().map(|row| row.text().trim_end_matches(' ').to_owned()).collect()
    }

    /// The cursor's row and column, from 0.
    pub fn cursor(&self) -> (u16, u16) {
        let (cursor, (cols, _)) = (self.terminal.cursor(), self.terminal.size());
        // After a character in the last column, the emulator's cursor waits just outside the screen.
        (cursor.row as u16, cursor.col.min(cols - 1) as u16)
    }

    /// Whether the program has switched to the alternate screen, as editors and pagers do.
    pub fn is_alternate(&self) -> bool {
        self.terminal.active_screen_kind() == ScreenKind::Alternate
    }

    /// Whether the program has asked for the cursor keys' application sequences.
    pub fn has_application_keys(&self) -> bool {
        self.terminal.cursor_key_app_mode()
    }
}

/// Programs repeat a character to fill a row. Without a limit, eight bytes could print 65,535 of them.
fn bounded(function: Function<'_>) -> Function<'_> {
    match function {
        Function::Rep(count) => Function::Rep(count.min(Screen::MAX_SIDE)),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queries_are_answered_in_place_however_the_bytes_are_split() {
        let output = "é\x1b[6n\r\n€€\x1b[6n\x1b[c\x1b[18t\x1b]11;?\x07\x1b[5n!".as_bytes();
        for size in 1..=output.len() {
            let (mut screen, mut replies) = (Screen::new(3, 10).unwrap(), String::new());
            output.chunks(size).for_each(|piece| screen.push(piece, &mut replies));
            assert_eq!(
                replies,
                "\x1b[1;2R\x1b[2;3R\x1b[?1;2c\x1b[8;3;10t\x1b]11;rgb:0000/0000/0000\x07\x1b[0n"
            );
            assert_eq!(screen.lines(), ["é", "€€!", ""]);
        }
    }

    #[test]
    fn the_cursor_stays_on_a_full_row() {
        let mut screen = Screen::new(2, 3).unwrap();
        screen.push(b"abc", &mut String::new());
        assert_eq!(screen.cursor(), (0, 2));
    }
}
