//! One line that can still be redrawn.

use std::fmt::Write;

/// The most spaces that one jump of the cursor adds, so that a short input cannot make a huge text.
const MAX_PADDING: usize = 256;

#[derive(Default)]
pub struct Line {
    /// The characters that are kept, for as long as they have only been appended. That is the usual case.
    appended: String,
    /// The same, once one of them has been overwritten. Only one of the two is ever in use.
    cells: Vec<char>,
    /// The line's length in characters, counting those that are too far right to be kept.
    length: usize,
    /// How many characters an earlier flush has rendered, if none of them has changed since.
    rendered: usize,
    /// Whether that flush also rendered the line's end.
    rendered_end: bool,
}

impl Line {
    pub fn len(&self) -> usize {
        self.length
    }

    /// Writes a character at `column`, and returns the column after it. Only `limit` characters are kept.
    #[inline]
    pub fn put(&mut self, column: usize, character: char, limit: usize) -> usize {
        if column == self.length && !self.rendered_end {
            self.append(character, limit);
            return self.length;
        }
        self.put_elsewhere(column, character, limit)
    }

    /// Writes all of `text` at once, if `column` is the line's end and the limit does not fall inside it.
    pub fn try_append(&mut self, column: usize, text: &str, limit: usize) -> bool {
        if column != self.length || self.rendered_end || !self.cells.is_empty() {
            return false;
        }
        let count = if text.is_ascii() { text.len() } else { text.chars().count() };
        if self.length + count <= limit {
            self.appended.push_str(text);
        } else if self.length < limit {
            return false;
        }
        self.length += count;
        true
    }

    #[inline]
    fn append(&mut self, character: char, limit: usize) {
        if self.length < limit {
            if self.cells.is_empty() { self.appended.push(character) } else { self.cells.push(character) }
        }
        self.length += 1;
    }

    #[cold]
    fn put_elsewhere(&mut self, column: usize, character: char, limit: usize) -> usize {
        self.note_change(column);
        if column >= self.length {
            (0..(column - self.length).min(MAX_PADDING)).for_each(|_| self.append(' ', limit));
            self.append(character, limit);
            return self.length;
        }
        if let Some(cell) = self.cells().get_mut(column) {
            *cell = character;
        }
        column + 1
    }

    /// Erases from `column` on.
    pub fn truncate(&mut self, column: usize) {
        if column >= self.length {
            return;
        }
        self.note_change(column);
        if column == 0 {
            self.appended.clear();
        }
        self.cells().truncate(column);
        self.length = column;
    }

    /// Makes it a new line, and keeps its memory.
    pub fn reset(&mut self) {
        self.truncate(0);
        (self.rendered, self.rendered_end) = (0, false);
    }

    /// Adds what has not been rendered yet to `text`, and returns how many characters were clipped from that.
    pub fn render(&mut self, text: &mut String, limit: usize, with_end: bool) -> usize {
        match (self.cells.is_empty(), self.rendered) {
            (true, 0) => text.push_str(&self.appended),
            (true, done) => text.extend(self.appended.chars().skip(done)),
            (false, done) => text.extend(self.cells.iter().skip(done)),
        }
        let clipped = self.length.saturating_sub(limit.max(self.rendered));
        if clipped > 0 {
            let _ = write!(text, "[... {clipped} characters omitted ...]");
        }
        if with_end && !self.rendered_end {
            text.push('\n');
        }
        self.rendered = self.length;
        self.rendered_end |= with_end;
        clipped
    }

    fn note_change(&mut self, column: usize) {
        if column < self.rendered || self.rendered_end {
            (self.rendered, self.rendered_end) = (0, false);
        }
    }

    fn cells(&mut self) -> &mut Vec<char> {
        self.cells.extend(self.appended.drain(..));
        &mut self.cells
    }
}
