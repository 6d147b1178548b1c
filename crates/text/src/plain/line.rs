//! One line of a pipe's text, which can still be redrawn.

use std::collections::BTreeMap;

use super::{Rendered, controls};
use crate::{MAX_MARKS, width_of};

/// The most spaces that one jump of the cursor adds, so that a short input cannot make a huge text.
const MAX_PADDING: usize = 256;

/// Fills the cell under the right half of a wide character.
const SPACER: char = '\0';

/// Emoji begin here. Terminals disagree on their width, and many programs count them as one column.
const FIRST_EMOJI: char = '\u{1f000}';

#[derive(Default)]
pub struct Line {
    /// The characters that are kept, for as long as they have only been appended. That is the usual case.
    appended: String,
    /// The same with one entry for each column, once the line has been edited. Only one of the two is in use.
    cells: Vec<char>,
    /// The characters of no width that follow each of `cells`.
    marks: BTreeMap<usize, Vec<char>>,
    /// How many characters were kept as they were appended, and the columns that those take.
    kept_chars: usize,
    kept_width: usize,
    /// How many characters are too far right to be kept.
    clipped_chars: usize,
    /// The columns that the whole line takes.
    width: usize,
    /// How much an earlier flush has rendered, if none of that has changed since.
    rendered: Extent,
}

#[derive(Default, Clone, Copy)]
struct Extent {
    chars: usize,
    width: usize,
    has_end: bool,
}

/// A tab is kept as it is, and counts as one column.
fn columns_of(character: char) -> usize {
    if character == '\t' { 1 } else { width_of(character) }
}

impl Line {
    pub fn width(&self) -> usize {
        self.width
    }

    pub fn is_empty(&self) -> bool {
        self.width == 0 && self.kept_chars == 0
    }

    /// Writes a character at `column`, and returns the column after it. Only `limit` characters are kept.
    #[inline]
    pub fn put(&mut self, column: usize, character: char, limit: usize) -> usize {
        if column == self.width && !self.rendered.has_end {
            self.append(character, limit);
            return self.width;
        }
        // A progress bar overwrites one narrow character after another.
        if let Some([cell, next, ..]) = self.cells.get_mut(column..)
            && (*cell != SPACER && *next != SPACER && self.marks.is_empty() && columns_of(character) == 1)
        {
            *cell = character;
            self.note_change(column);
            return column + 1;
        }
        self.put_elsewhere(column, character, limit)
    }

    /// Writes all of `text` at once, if `column` is the line's end and the limit does not fall inside it.
    pub fn try_append(&mut self, column: usize, text: &str, limit: usize) -> bool {
        if column != self.width || self.rendered.has_end || !self.cells.is_empty() {
            return false;
        }
        let (count, width) = if text.is_ascii() {
            (text.len(), text.len())
        } else {
            text.chars().fold((0, 0), |(count, width), character| (count + 1, width + width_of(character)))
        };
        if self.clipped_chars > 0 || self.kept_chars >= limit {
            self.clipped_chars += count;
        } else if self.kept_chars + count <= limit {
            self.appended.push_str(text);
            self.kept_chars += count;
            self.kept_width += width;
        } else {
            return false;
        }
        self.width += width;
        true
    }

    /// Adds a character of no width to the one before `column`, if that is kept.
    pub fn add_mark(&mut self, column: usize, mark: char) {
        if (1..=self.kept_width).contains(&column) {
            self.split_into_cells();
            self.mark_cell(column - 1, mark);
            if column < self.rendered.width || self.rendered.has_end {
                self.rendered = Extent::default();
            }
        }
    }

    /// Erases from `column` on.
    pub fn truncate(&mut self, column: usize) {
        if column == 0 && !self.is_empty() {
            self.note_change(0);
            self.appended.clear();
            self.cells.clear();
            self.marks.clear();
            (self.kept_chars, self.kept_width, self.clipped_chars, self.width) = (0, 0, 0, 0);
        }
        if column >= self.width {
            return;
        }
        self.note_change(column);
        if column < self.kept_width {
            self.split_into_cells();
            self.break_wide(column);
            let characters = self.cells.drain(column..).filter(|&cell| cell != SPACER).count();
            let marks: usize = self.marks.split_off(&column).values().map(Vec::len).sum();
            (self.kept_chars, self.kept_width) = (self.kept_chars.saturating_sub(characters + marks), column);
        }
        self.clipped_chars = self.clipped_chars.min(column - self.kept_width);
        self.width = column;
    }

    /// Makes it a new line, and keeps its memory.
    pub fn reset(&mut self) {
        self.truncate(0);
        self.rendered = Extent::default();
    }

    /// Renders what has not been rendered yet.
    pub fn render(&mut self, out: &mut Rendered, limit: usize, with_end: bool) {
        out.mark_cleared_lines();
        let done = self.rendered.chars;
        let chars = if self.cells.is_empty() {
            let start =
                self.appended.char_indices().nth(done).map_or(self.appended.len(), |(start, _)| start);
            out.text.push_str(&self.appended[start..]);
            self.kept_chars
        } else {
            // Narrow characters in the place of wide ones can have taken the line over the limit.
            out.text.extend(self.characters().take(limit).skip(done));
            self.characters().count()
        };
        let total = chars + self.clipped_chars;
        out.note_clipped(total.saturating_sub(chars.min(limit).max(done)));
        if with_end && !self.rendered.has_end {
            out.text.push('\n');
        }
        self.rendered =
            Extent { chars: total, width: self.width, has_end: with_end || self.rendered.has_end };
    }

    /// Whether it has text that no flush has rendered.
    pub fn is_unseen(&self) -> bool {
        self.width > self.rendered.width
    }

    fn characters(&self) -> impl Iterator<Item = char> {
        self.cells.iter().enumerate().flat_map(|(column, &cell)| {
            let marks = self.marks.get(&column).map_or(&[][..], Vec::as_slice);
            (cell != SPACER).then_some(cell).into_iter().chain(controls::visible(marks))
        })
    }

    #[inline]
    fn append(&mut self, character: char, limit: usize) {
        let width = columns_of(character);
        self.width += width;
        if self.clipped_chars > 0 || self.kept_chars >= limit {
            self.clipped_chars += 1;
            return;
        }
        self.kept_chars += 1;
        self.kept_width += width;
        if self.cells.is_empty() { self.appended.push(character) } else { self.push_cell(character) }
    }

    #[cold]
    fn put_elsewhere(&mut self, mut column: usize, character: char, limit: usize) -> usize {
        let width = columns_of(character);
        if width == 0 {
            self.add_mark(column, character);
            return column;
        }
        self.note_change(column);
        if column < self.kept_width {
            self.split_into_cells();
            if self.cells[column] == SPACER && self.cells[column - 1] >= FIRST_EMOJI {
                column -= 1;
            }
            // If it covers the last character, it takes that one's place at the end of the line.
            let rest = self.cells.get(column + width..).unwrap_or_default();
            if self.clipped_chars == 0 && matches!(rest, [] | [SPACER]) {
                self.truncate(column);
            }
        }
        if column >= self.width {
            let padding = " ".repeat((column - self.width).min(MAX_PADDING));
            if !self.try_append(self.width, &padding, limit) {
                padding.chars().for_each(|space| self.append(space, limit));
            }
            self.append(character, limit);
            return self.width;
        }
        if column + width <= self.kept_width {
            self.break_wide(column);
            self.break_wide(column + width);
            for (column, cell) in (column..column + width).zip([character, SPACER]) {
                self.set_cell(column, cell);
            }
        }
        self.width = self.width.max(column + width);
        column + width
    }

    /// If a wide character lies across the left edge of this column, makes spaces of both of its halves.
    fn break_wide(&mut self, column: usize) {
        if self.cells.get(column) == Some(&SPACER) {
            self.set_cell(column - 1, ' ');
            self.set_cell(column, ' ');
        }
    }

    fn set_cell(&mut self, column: usize, cell: char) {
        let old = std::mem::replace(&mut self.cells[column], cell);
        let removed = usize::from(old != SPACER) + self.marks.remove(&column).map_or(0, |marks| marks.len());
        self.kept_chars = (self.kept_chars + usize::from(cell != SPACER)).saturating_sub(removed);
    }

    fn push_cell(&mut self, character: char) {
        match (columns_of(character), self.cells.len().checked_sub(1)) {
            (0, Some(last)) => self.mark_cell(last, character),
            (0, None) => {}
            (width, _) => self.cells.extend(&[character, SPACER][..width]),
        }
    }

    fn mark_cell(&mut self, column: usize, mark: char) {
        let marks = self.marks.entry(column).or_default();
        if marks.len() < MAX_MARKS {
            marks.push(mark);
        }
    }

    fn note_change(&mut self, column: usize) {
        if column < self.rendered.width || self.rendered.has_end {
            self.rendered = Extent::default();
        }
    }

    fn split_into_cells(&mut self) {
        for character in std::mem::take(&mut self.appended).chars() {
            self.push_cell(character);
        }
    }
}
