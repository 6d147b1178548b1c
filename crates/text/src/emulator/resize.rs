//! Changing a page's size, and wrapping its lines anew.
//!
//! Alacritty's own way takes memory in proportion to the square of the old width, and knows nothing of a history
//! that is kept outside its grid. So the rows are taken out, rearranged as xterm.js would, and put back.

use std::collections::VecDeque;

use alacritty_terminal::index::Line;
use alacritty_terminal::term::cell::Flags;

use super::page::{Page, ScreenState, Size};
use super::row::Row;
use super::style::PRINTED;
use crate::width_of;

/// One screen's rows, after those of its history.
struct Contents {
    rows: Vec<Row>,
    /// The index of the screen's first row.
    top: usize,
    /// The index of the cursor's row.
    cursor: usize,
}

impl<Note: Default> Page<Note> {
    /// Whether a resize to this would change nothing.
    pub fn has_size(&self, rows: u16, cols: u16) -> bool {
        Size::new(rows, cols) == Size { rows: self.rows(), cols: self.cols() }
    }

    /// Takes the main screen's history, and returns the new one, of about `scrollback` rows. Notes are lost.
    pub fn resize(&mut self, rows: u16, cols: u16, history: Vec<Row>, scrollback: usize) -> Vec<Row> {
        let (size, old_cols) = (Size::new(rows, cols), self.cols());
        let (cursor, next_column) = (self.term.grid().cursor.clone(), self.next_column());
        let mut alternate = None;
        if self.is_alternate() {
            alternate = Some(self.contents(Vec::new()));
            self.term.swap_alt();
            std::mem::swap(&mut self.shown, &mut self.hidden);
        }
        let mut main = self.contents(history);
        self.resize_grids(size);

        let old_row = main.cursor - main.top;
        main.set_height(size.rows);
        if size.cols != old_cols {
            main.rewrap(size, scrollback);
        }
        self.fill(&main, old_row);
        if let Some(mut alternate) = alternate {
            self.switch_screens();
            let old_row = alternate.cursor;
            alternate.set_height(size.rows);
            self.fill(&alternate, old_row);
        }
        let (row, _) = self.cursor();
        self.term.grid_mut().cursor = cursor;
        self.go_to(row, next_column);
        main.rows.truncate(main.top);
        main.rows
    }

    fn contents(&self, mut rows: Vec<Row>) -> Contents {
        let top = rows.len();
        rows.extend((0..self.rows()).map(|row| self.row(row)));
        Contents { rows, top, cursor: top + self.cursor().0 }
    }

    /// Both grids are made blank first, which leaves Alacritty nothing to wrap. They are also made narrow, since a
    /// grid that grows makes a thousand spare rows of its old width. Those go again when the width changes.
    fn resize_grids(&mut self, size: Size) {
        let (rows, narrow) = (self.rows(), if size.cols == 1 { 2 } else { 1 });
        for _ in 0..2 {
            let grid = self.term.grid_mut();
            grid.reset();
            grid.resize(false, rows, narrow);
            self.term.swap_alt();
        }
        self.term.resize(size);
        for screen in [&mut self.shown, &mut self.hidden] {
            *screen =
                ScreenState { saved_cursor: screen.saved_cursor.clone(), ..ScreenState::new(size.rows) };
        }
    }

    /// Draws on the blank screen that is shown. Its saved cursor moves as far as the cursor has from `old_row`.
    fn fill(&mut self, contents: &Contents, old_row: usize) {
        for (index, row) in contents.rows[contents.top..].iter().take(self.rows()).enumerate() {
            self.shown.rows[index].is_continuation = row.is_continuation;
            self.draw(index, row);
        }
        let row = contents.cursor - contents.top;
        self.go_to(row, 0);
        let saved = &mut self.shown.saved_cursor.point.line;
        *saved = Line((saved.0 + row as i32 - old_row as i32).max(0));
    }

    fn draw(&mut self, index: usize, row: &Row) {
        let cells = self.cells_mut(index);
        let (mut col, mut last, mut bytes) = (0, 0, 0);
        for (text, style) in row.pieces(0..row.text.len()) {
            for character in text.chars() {
                bytes += character.len_utf8();
                if width_of(character) == 0 && col > 0 {
                    cells[last].push_zerowidth(character);
                    continue;
                }
                let width = width_of(character).max(1);
                let Some(taken) = cells.get_mut(col..col + width) else { return };
                for cell in &mut *taken {
                    style.apply(cell);
                    cell.flags.set(PRINTED, bytes <= row.printed_bytes);
                }
                taken[0].c = character;
                if let [left, right] = taken {
                    left.flags.insert(Flags::WIDE_CHAR);
                    right.flags.insert(Flags::WIDE_CHAR_SPACER);
                }
                (last, col) = (col, col + width);
            }
        }
    }
}

impl Contents {
    /// A screen shrinks first below its cursor. It grows into its history only if the cursor is on its last row.
    fn set_height(&mut self, height: usize) {
        if self.cursor + 1 == self.rows.len() {
            self.top = self.top.min(self.rows.len().saturating_sub(height));
        }
        self.top = self.top.max((self.cursor + 1).saturating_sub(height));
        self.rows.resize_with(self.top + height, Row::default);
    }

    /// The cursor's own line is only cut off, since a shell will draw it again and expects it to be where it was.
    fn rewrap(&mut self, size: Size, scrollback: usize) {
        let first = self.rows[..=self.cursor].iter().rposition(|row| !row.is_continuation).unwrap_or(0);
        let end = self.cursor
            + 1
            + self.rows[self.cursor + 1..].iter().take_while(|row| row.is_continuation).count();
        let is_one_line = |_: &Row, next: &Row| next.is_continuation;

        // Upwards from the cursor, for only as long as the rows will be kept.
        let mut rows = VecDeque::new();
        for line in self.rows[..first].chunk_by_mut(is_one_line).rev() {
            let room = (size.rows + scrollback).saturating_sub(rows.len());
            if room == 0 {
                break;
            }
            wrap(line, size.cols, Keep::Last(room)).into_iter().rev().for_each(|row| rows.push_front(row));
        }
        let cursor = rows.len() + self.cursor - first;
        rows.extend(self.rows[first..end].iter().map(|row| cut(row, size.cols)));
        for line in self.rows[end..].chunk_by_mut(is_one_line) {
            let room = (cursor + size.rows).saturating_sub(rows.len());
            if room == 0 {
                break;
            }
            rows.extend(wrap(line, size.cols, Keep::First(room)));
        }

        // A screen that has not scrolled keeps its top where it is. Any other keeps its bottom.
        let top = if self.top == 0 { 0 } else { rows.len().saturating_sub(size.rows) };
        self.top = top.clamp((cursor + 1).saturating_sub(size.rows), cursor);
        (self.rows, self.cursor) = (rows.into(), cursor);
    }
}

/// How many of a line's new rows are wanted.
#[derive(Clone, Copy)]
enum Keep {
    First(usize),
    Last(usize),
}

/// Divides the rows of one line at a new width. The old rows are emptied along the way, to save memory.
fn wrap(line: &mut [Row], cols: usize, keep: Keep) -> Vec<Row> {
    let mut starts = row_starts(line, cols, keep).into_iter().peekable();
    let mut rows: Vec<Row> = Vec::new();
    let (mut offset, last) = (0, line.len() - 1);
    for (index, old) in line.iter_mut().map(std::mem::take).enumerate() {
        let mut from = 0;
        while let Some(start) = starts.next_if(|&start| index == last || start < offset + old.printed_bytes) {
            if let Some(row) = rows.last_mut() {
                row.append(&old, from..start - offset);
                row.runs.shrink_to_fit();
            }
            rows.push(Row { is_continuation: start > 0, ..Row::default() });
            from = start - offset;
        }
        if let Some(row) = rows.last_mut() {
            row.append(&old, from..if index == last { old.text.len() } else { old.printed_bytes });
        }
        offset += old.printed_bytes;
    }
    // The last row has been given all that remains, such as a coloured background that is now too long.
    if let Some(row) = rows.last_mut() {
        *row = cut(row, cols);
    }
    rows
}

/// The bytes of a line's printed text at which its new rows begin.
fn row_starts(line: &[Row], cols: usize, keep: Keep) -> VecDeque<usize> {
    let mut starts = VecDeque::from([0]);
    let (mut offset, mut used) = (0, 0);
    for character in line.iter().flat_map(|row| row.text[..row.printed_bytes].chars()) {
        let width = width_of(character);
        if width > 0 && used > 0 && used + width > cols {
            match keep {
                Keep::First(most) if starts.len() >= most => break,
                Keep::Last(most) if starts.len() >= most => _ = starts.pop_front(),
                Keep::First(_) | Keep::Last(_) => {}
            }
            starts.push_back(offset);
            used = 0;
        }
        (offset, used) = (offset + character.len_utf8(), used + width);
    }
    starts
}

fn cut(row: &Row, cols: usize) -> Row {
    let mut cut = Row { is_continuation: row.is_continuation, ..Row::default() };
    cut.append(row, 0..bytes_that_fit(&row.text, cols));
    cut
}

/// The first character counts as fitting, however wide it is.
fn bytes_that_fit(text: &str, cols: usize) -> usize {
    let mut used = 0;
    let overflow = text.char_indices().find(|&(index, character)| {
        used += width_of(character);
        index > 0 && used > cols && width_of(character) > 0
    });
    overflow.map_or(text.len(), |(index, _)| index)
}
