//! The newest lines of a pipe's text, and the cursor that moves among them.

use std::collections::VecDeque;

use super::Rendered;
use super::line::Line;

/// How many lines can be redrawn.
const HEIGHT: usize = 200;

pub struct Window {
    pub rendered: Rendered,
    pub column: usize,
    /// The index of the cursor's line, which always exists.
    row: usize,
    lines: VecDeque<Line>,
    max_line_chars: usize,
    /// Whether the program has cleared the screen or gone to its top. The window then holds a frame, which the
    /// next one replaces, and row numbers mean something. What came before the first frame is kept.
    has_frame: bool,
    /// A saved row and column.
    saved: Option<(usize, usize)>,
}

impl Window {
    pub fn new(max_line_chars: usize) -> Self {
        let (rendered, lines) = (Rendered::default(), VecDeque::from([Line::default()]));
        Self { rendered, column: 0, row: 0, lines, max_line_chars, has_frame: false, saved: None }
    }

    /// No flush could make the text shorter than this, if no line is clipped.
    pub fn least_bytes(&self) -> usize {
        self.rendered.text.len() + self.lines.iter().map(Line::width).sum::<usize>()
    }

    #[inline]
    pub fn put(&mut self, character: char) {
        self.column = self.lines[self.row].put(self.column, character, self.max_line_chars);
    }

    pub fn put_all(&mut self, text: &str) {
        let line = &mut self.lines[self.row];
        if line.try_append(self.column, text, self.max_line_chars) {
            self.column = line.width();
        } else {
            text.chars().for_each(|character| self.put(character));
        }
    }

    pub fn add_mark(&mut self, mark: char) {
        self.lines[self.row].add_mark(self.column, mark);
    }

    pub fn new_line(&mut self) {
        if self.row + 1 == self.lines.len() {
            let spare = if self.lines.len() == HEIGHT { self.scroll() } else { None };
            self.lines.push_back(spare.unwrap_or_default());
        }
        (self.row, self.column) = (self.row + 1, 0);
    }

    pub fn up(&mut self, count: usize) {
        self.row = self.row.saturating_sub(count);
    }

    /// Unlike a new line, this never scrolls.
    pub fn down(&mut self, count: usize) {
        self.row = (self.row + count).min(if self.has_frame { HEIGHT } else { self.lines.len() } - 1);
        self.lines.resize_with(self.lines.len().max(self.row + 1), Line::default);
    }

    pub fn go_to(&mut self, row: usize, column: usize) {
        if (row, column) == (0, 0) && !self.has_frame {
            self.begin_frame();
        }
        if self.has_frame {
            self.move_to(row, column);
        }
    }

    pub fn save_cursor(&mut self) {
        self.saved = Some((self.row, self.column));
    }

    pub fn restore_cursor(&mut self) {
        if let Some((row, column)) = self.saved {
            self.move_to(row, column);
        }
    }

    pub fn erase_right(&mut self) {
        self.lines[self.row].truncate(self.column);
    }

    /// Blanking a part of a line would cost its length each time, so only a whole line is erased.
    pub fn erase_left(&mut self) {
        if self.column.saturating_add(1) >= self.lines[self.row].width() {
            self.erase_line();
        }
    }

    /// The cursor goes to the start too, or the next text would be padded out to where it was.
    pub fn erase_line(&mut self) {
        self.column = 0;
        self.erase_right();
    }

    pub fn erase_below(&mut self) {
        if self.has_frame && (self.row, self.column) == (0, 0) {
            self.rendered.cleared_lines += self.lines.iter().filter(|line| line.is_unseen()).count();
        }
        self.erase_right();
        self.lines.truncate(self.row + 1);
    }

    pub fn clear(&mut self) {
        self.go_to(0, 0);
        self.erase_below();
    }

    /// A full-screen program's last frame is kept, between the text before it and the text after it.
    pub fn switch_screens(&mut self, to_alternate: bool) {
        self.begin_frame();
        self.has_frame = to_alternate;
    }

    /// Renders every line, except for blank ones below the cursor, which a shorter frame leaves behind.
    pub fn flush(&mut self) {
        let (last, total) = (self.used_lines().max(self.row + 1) - 1, self.lines.len());
        for (row, line) in self.lines.range_mut(..=last).enumerate() {
            let with_end = row < last || (last + 1 < total && !line.is_empty());
            line.render(&mut self.rendered, self.max_line_chars, with_end);
        }
    }

    /// The number of lines down to the last that has any text.
    fn used_lines(&self) -> usize {
        self.lines.iter().rposition(|line| !line.is_empty()).map_or(0, |row| row + 1)
    }

    /// Makes all the lines final, and starts an empty window.
    fn begin_frame(&mut self) {
        // Before they clear the screen, some programs push its text away with blank lines.
        let used = self.used_lines();
        for line in self.lines.range_mut(..used) {
            line.render(&mut self.rendered, self.max_line_chars, true);
        }
        self.lines.truncate(1);
        self.lines[0].reset();
        (self.row, self.column, self.saved, self.has_frame) = (0, 0, None, true);
    }

    fn move_to(&mut self, row: usize, column: usize) {
        (self.row, self.column) = (0, column);
        self.down(row);
    }

    /// Renders the top line for good, and returns it as an empty line.
    fn scroll(&mut self) -> Option<Line> {
        let mut line = self.lines.pop_front()?;
        line.render(&mut self.rendered, self.max_line_chars, true);
        line.reset();
        self.row -= 1;
        // The height of the program's terminal is not known, so a saved cursor stays with its line.
        if let Some((row, _)) = &mut self.saved {
            *row = row.saturating_sub(1);
        }
        Some(line)
    }
}
