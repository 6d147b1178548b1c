//! A row outside the grid. It takes about a byte for each character, where the grid takes 24 for each column.

use std::ops::Range;

use alacritty_terminal::term::cell::{Cell, Flags};

use super::style::{PRINTED, Style};

/// A row's text and styles.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Row {
    /// It goes as far as anything was printed or can be seen, such as a coloured background.
    pub text: String,
    /// The styles of the text, in order. After the last run, the text has the default style.
    pub runs: Vec<Run>,
    /// Whether it continues the row above, which was too long.
    pub is_continuation: bool,
    /// Where in `text` the printed characters end.
    pub(super) printed_bytes: usize,
}

/// A stretch of a row in one style.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Run {
    /// The byte of the row's text at which it ends.
    pub end: u32,
    /// Its style.
    pub style: Style,
}

/// Whether nothing is printed in this cell. Alacritty leaves a tab character where a tab began.
pub fn is_blank(cell: &Cell) -> bool {
    !cell.flags.contains(PRINTED) && cell.extra.is_none()
}

/// Whether this is the right half of a wide character.
pub fn is_spacer(cell: &Cell) -> bool {
    cell.flags.contains(Flags::WIDE_CHAR_SPACER)
}

impl Row {
    pub(crate) fn from_cells(cells: &[Cell], is_continuation: bool) -> Self {
        let last = cells.iter().rposition(|cell| !is_blank(cell) || Style::of(cell).shows_on_a_space());
        let cells = &cells[..last.map_or(0, |last| last + 1)];
        let mut row = Self { text: String::with_capacity(cells.len()), is_continuation, ..Self::default() };
        for cell in cells.iter().filter(|cell| !is_spacer(cell)) {
            row.text.push(if cell.c == '\t' { ' ' } else { cell.c });
            if let Some(marks) = cell.zerowidth() {
                row.text.extend(marks);
            }
            if !is_blank(cell) {
                row.printed_bytes = row.text.len();
            }
            row.close_run(Style::of(cell));
        }
        row.runs.pop_if(|run| run.style == Style::DEFAULT);
        row.runs.shrink_to_fit();
        row
    }

    /// The memory that it holds.
    pub(crate) fn footprint(&self) -> usize {
        size_of::<Self>() + self.text.capacity() + self.runs.capacity() * size_of::<Run>()
    }

    /// The stretches of a range of the text, each with its style.
    pub(super) fn pieces(&self, range: Range<usize>) -> impl Iterator<Item = (&str, Style)> {
        let first = self.runs.partition_point(|run| run.end as usize <= range.start);
        let runs = self.runs[first..].iter().map(|run| (run.end as usize, run.style));
        let mut start = range.start;
        runs.chain([(range.end, Style::DEFAULT)]).map_while(move |(end, style)| {
            let piece = std::mem::replace(&mut start, end)..end.min(range.end);
            (!piece.is_empty()).then(|| (&self.text[piece], style))
        })
    }

    /// Adds a range of another row's text.
    pub(super) fn append(&mut self, other: &Self, range: Range<usize>) {
        if other.printed_bytes > range.start {
            self.printed_bytes = self.text.len() + other.printed_bytes.min(range.end) - range.start;
        }
        for (text, style) in other.pieces(range) {
            self.text.push_str(text);
            self.close_run(style);
        }
    }

    /// Gives a style to the text that has been added since the last call.
    fn close_run(&mut self, style: Style) {
        let end = self.text.len() as u32;
        match self.runs.last_mut() {
            Some(run) if run.style == style => run.end = end,
            _ => self.runs.push(Run { end, style }),
        }
    }
}
