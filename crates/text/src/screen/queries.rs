//! The sequences by which a program asks its terminal something, and then waits for the answer.

use vte::{Params, Parser, Perform};

#[derive(Debug, Clone, Copy)]
pub enum Query {
    Status,
    Cursor,
    /// The same in DEC's private form.
    DecCursor,
    Features,
    Version,
    Size,
    /// The colour of the text or the background. The answer must end in the same way as the query.
    Colour {
        background: bool,
        ends_with_bell: bool,
    },
}

impl Query {
    /// The answer of a plain VT100 with white text on black.
    pub fn answer(self, (row, col): (u16, u16), (cols, rows): (usize, usize)) -> String {
        match self {
            Self::Status => "\x1b[0n".into(),
            Self::Cursor => format!("\x1b[{};{}R", row + 1, col + 1),
            Self::DecCursor => format!("\x1b[?{};{}R", row + 1, col + 1),
            Self::Features => "\x1b[?1;2c".into(),
            Self::Version => "\x1b[>0;10;1c".into(),
            Self::Size => format!("\x1b[8;{rows};{cols}t"),
            Self::Colour { background, ends_with_bell } => {
                let colour = if background { "11;rgb:0000/0000/0000" } else { "10;rgb:ffff/ffff/ffff" };
                format!("\x1b]{colour}{}", if ends_with_bell { "\x07" } else { "\x1b\\" })
            }
        }
    }
}

/// Finds the queries in a stream.
#[derive(Default)]
pub struct Queries(Parser);

impl Queries {
    /// Takes the front of `text`, up to the end of its first query if it has one.
    pub fn next<'a>(&mut self, text: &mut &'a str) -> (&'a str, Option<Query>) {
        let mut found = Found(None);
        let length = self.0.advance_until_terminated(&mut found, text.as_bytes());
        let (front, rest) = text.split_at_checked(length).unwrap_or((text, ""));
        *text = rest;
        (front, found.0)
    }
}

struct Found(Option<Query>);

impl Perform for Found {
    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _ignored: bool, action: char) {
        self.0 = match (intermediates, params.iter().next().unwrap_or(&[0]), action) {
            ([], [5], 'n') => Some(Query::Status),
            ([], [6], 'n') => Some(Query::Cursor),
            ([b'?'], [6], 'n') => Some(Query::DecCursor),
            ([], [0], 'c') => Some(Query::Features),
            ([b'>'], [0], 'c') => Some(Query::Version),
            ([], [18], 't') => Some(Query::Size),
            _ => None,
        };
    }

    fn osc_dispatch(&mut self, params: &[&[u8]], ends_with_bell: bool) {
        if let [number @ (b"10" | b"11"), b"?"] = params {
            self.0 = Some(Query::Colour { background: *number == b"11", ends_with_bell });
        }
    }

    fn terminated(&self) -> bool {
        self.0.is_some()
    }
}
