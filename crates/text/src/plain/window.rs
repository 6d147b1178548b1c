//! The newest lines, and the cursor that moves among them.

use std::collections::VecDeque;

use super::line::Line;

/// How many lines can be redrawn, if the terminal's height is not known.
const DEFAULT_HEIGHT: usize = 200;
const MAX_HEIGHT: usize = 1000;

pub struct Window {
    /// Rendered text, which is final.
    pub text: String,
    pub clipped_chars: u64,
    pub column: usize,
    /// The cursor's line.
    line: Line,
    /// The lines above the cursor, from the top.
    above: VecDeque<Line>,
    /// The lines below the cursor, from the bottom.
    below: Vec<Line>,
    height: usize,
    max_line_chars: usize,
    /// Whether the window is known to be a terminal's screen, so that row numbers mean something.
    is_terminal: bool,
    /// Whether the program has cleared the screen or gone to its top. The window then holds a frame,
    /// which the next one replaces. What came before the first frame is kept.
    has_frame: bool,
    /// A saved row and column.
    saved: Option<(usize, usize)>,
}

impl Window {
    pub fn new(max_line_chars: usize, rows: Option<u16>) -> Self {
        Self {
            text: String::new(),
            clipped_chars: 0,
            column: 0,
            line: Line::default(),
            above: VecDeque::new(),
            below: Vec::new(),
            height: rows.map_or(DEFAULT_HEIGHT, height),
            max_line_chars,
            is_terminal: rows.is_some(),
            has_frame: false,
            saved: None,
        }
    }

    pub fn resize(&mut self, rows: u16) {
        self.height = height(rows);
        while self.above.len() >= self.height {
            self.scroll();
        }
    }

    #[inline]
    pub fn put(&mut self, character: char) {
        self.column = self.line.put(self.column, character, self.max_line_chars);
    }

    pub fn put_all(&mut self, text: &str) {
        if self.line.try_append(self.column, text, self.max_line_chars) {
            self.column = self.line.len();
        } else {
            text.chars().for_each(|character| self.put(character));
        }
    }

    pub fn new_line(&mut self) {
        self.step_down();
        self.column = 0;
    }

    pub fn up(&mut self, count: usize) {
        for _ in 0..count {
            let Some(line) = self.above.pop_back() else { break };
            self.below.push(std::mem::replace(&mut self.line, line));
        }
    }

    /// Unlike a new line, this never scrolls.
    pub fn down(&mut self, count: usize) {
        let room = self.height.saturating_sub(self.above.len() + 1);
        let room = if self.is_terminal || self.has_frame { room } else { room.min(self.below.len()) };
        (0..count.min(room)).for_each(|_| self.step_down());
    }

    pub fn go_to(&mut self, row: usize, column: usize) {
        if (row, column) == (0, 0) && !self.has_frame {
            self.begin_frame();
        }
        if self.is_terminal || self.has_frame {
            self.move_to(row, column);
        }
    }

    pub fn save_cursor(&mut self) {
        self.saved = Some((self.above.len(), self.column));
    }

    pub fn restore_cursor(&mut self) {
        if let Some((row, column)) = self.saved {
            self.move_to(row, column);
        }
    }

    pub fn erase_right(&mut self) {
        self.line.truncate(self.column);
    }

    /// Blanking a part of a line would cost its length each time, so only a whole line is erased.
    pub fn erase_left(&mut self) {
        if self.column.saturating_add(1) >= self.line.len() {
            self.erase_line();
        }
    }

    /// The cursor goes to the start too, or the next text would be padded out to where it was.
    pub fn erase_line(&mut self) {
        self.column = 0;
        self.erase_right();
    }

    pub fn erase_below(&mut self) {
        self.erase_right();
        self.below.clear();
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
        let blank = self.below.iter().take_while(|line| line.len() == 0).count();
        let below = self.below[blank..].iter_mut().rev();
        let mut lines = self.above.iter_mut().chain([&mut self.line]).chain(below).peekable();
        while let Some(line) = lines.next() {
            let with_end = lines.peek().is_some() || (blank > 0 && line.len() > 0);
            self.clipped_chars += line.render(&mut self.text, self.max_line_chars, with_end) as u64;
        }
    }

    /// Makes all the lines final, and starts an empty window.
    fn begin_frame(&mut self) {
        let blank = self.below.iter().take_while(|line| line.len() == 0).count();
        (blank..self.below.len()).for_each(|_| self.step_down());
        if self.line.len() > 0 {
            self.step_down();
        }
        // Before they clear the screen, some programs push its text away with blank lines.
        while self.above.back().is_some_and(|line| line.len() == 0) {
            self.above.pop_back();
        }
        while !self.above.is_empty() {
            self.scroll();
        }
        self.below.clear();
        (self.column, self.saved, self.has_frame) = (0, None, true);
    }

    fn move_to(&mut self, row: usize, column: usize) {
        self.up(self.above.len().saturating_sub(row));
        self.down(row.saturating_sub(self.above.len()));
        self.column = column;
    }

    fn step_down(&mut self) {
        self.above.push_back(std::mem::take(&mut self.line));
        let spare = if self.above.len() >= self.height { self.scroll() } else { None };
        self.line = self.below.pop().or(spare).unwrap_or_default();
    }

    /// Renders the top line for good, and returns it as an empty line.
    fn scroll(&mut self) -> Option<Line> {
        let mut line = self.above.pop_front()?;
        self.clipped_chars += line.render(&mut self.text, self.max_line_chars, true) as u64;
        line.reset();
        // A program that saves the cursor means a row of the screen, and only a terminal's rows are known.
        if let Some((row, _)) = self.saved.as_mut().filter(|_| !self.is_terminal) {
            *row = row.saturating_sub(1);
        }
        Some(line)
    }
}

fn height(rows: u16) -> usize {
    usize::from(rows).clamp(1, MAX_HEIGHT)
}
