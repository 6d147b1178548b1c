//! The sequences by which a program asks its terminal something, and then waits for the answer.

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
    pub fn from_csi(intermediates: &[u8], first: usize, action: char) -> Option<Self> {
        match (intermediates, first, action) {
            ([], 5, 'n') => Some(Self::Status),
            ([], 6, 'n') => Some(Self::Cursor),
            ([b'?'], 6, 'n') => Some(Self::DecCursor),
            ([], 0, 'c') => Some(Self::Features),
            ([b'>'], 0, 'c') => Some(Self::Version),
            ([], 18, 't') => Some(Self::Size),
            _ => None,
        }
    }

    pub fn from_osc(params: &[&[u8]], ends_with_bell: bool) -> Option<Self> {
        let [number @ (b"10" | b"11"), b"?"] = params else { return None };
        Some(Self::Colour { background: *number == b"11", ends_with_bell })
    }

    /// The answer of a plain VT100 with white text on black.
    pub fn answer(self, (row, col): (usize, usize), (rows, cols): (usize, usize)) -> String {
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
