//! A terminal's plain text: the rows that scroll off an emulator, then those that it shows, with wrapped rows joined.

use std::ops::Range;

use super::{Rendered, controls};
use crate::emulator::{Cell, Change, ControlEffect, Emulator, Observer, Page, is_blank, is_spacer};

const TAB_WIDTH: usize = 8;

pub struct OnTerminal(Emulator<Lines>);

impl OnTerminal {
    pub fn new(max_line_chars: usize, rows: u16, cols: u16) -> Self {
        Self(Emulator::new(rows, cols, Lines { max_line_chars, ..Lines::default() }))
    }

    pub fn push(&mut self, text: &str) {
        self.0.push(text);
    }

    pub fn flush(&mut self) {
        let (page, lines) = self.0.parts();
        lines.flush(page);
        lines.is_mid_line = false;
    }

    /// A resize can push text off the page or cut it off, so the page is rendered first.
    pub fn resize(&mut self, rows: u16, cols: u16) {
        let (page, lines) = self.0.parts();
        if !page.has_size(rows, cols) {
            lines.flush(page);
            page.resize(rows, cols, Vec::new(), 0);
            lines.count_as_rendered(page);
        }
    }

    pub fn rendered(&mut self) -> &mut Rendered {
        &mut self.0.parts().1.rendered
    }
}

/// The text of a line, from all of its rows.
#[derive(Default, Clone)]
struct Text {
    kept: String,
    kept_chars: usize,
    clipped_chars: usize,
}

/// A line as it was when it was last rendered.
pub struct Earlier {
    text: Text,
    has_end: bool,
}

/// Each line's note is on its first row.
type Note = Option<Box<Earlier>>;

#[derive(Default)]
struct Lines {
    rendered: Rendered,
    max_line_chars: usize,
    /// The last line to have scrolled away, which the top row may continue.
    above: Option<(Text, Note)>,
    /// Whether the program has cleared the screen. The page then holds a frame, which the next one replaces.
    /// What came before the first frame is kept.
    has_frame: bool,
    /// Whether the text ends in an unfinished line that no reader has been given yet.
    is_mid_line: bool,
}

impl Observer for Lines {
    type Note = Note;

    fn notice(&mut self, change: Change, page: &mut Page<Note>) {
        match change {
            Change::Scrolling => self.take_top_row(page),
            Change::Clearing if self.has_frame => self.discard(page),
            Change::Clearing => {
                self.finish(page);
                self.has_frame = true;
            }
            // A full-screen program's last frame is kept, between the text before it and the text after it.
            Change::Switching => self.finish(page),
            Change::Switched => {
                self.has_frame = page.is_alternate();
                if !page.is_alternate() {
                    self.count_as_rendered(page);
                }
            }
            Change::ErasingHistory => {}
        }
    }

    fn effect_of(control: u8) -> Option<ControlEffect> {
        match control {
            // NUL separates names, as in the output of `find -print0`.
            0 => Some(ControlEffect::EndsLine),
            _ => controls::is_separator(control).then_some(ControlEffect::MarksCell),
        }
    }
}

impl Lines {
    fn take_top_row(&mut self, page: &mut Page<Note>) {
        let (mut text, note) = match self.above.take() {
            Some(line) if page.is_continuation(0) => line,
            Some((mut text, note)) => {
                self.render(&text, &note, true);
                text.clear();
                (text, page.note(0).take())
            }
            None => (Text::default(), page.note(0).take()),
        };
        text.append(page.cells(0), self.max_line_chars);
        self.above = Some((text, note));
    }

    /// Renders every line, except for blank ones below the cursor. The cursor's line has no end if it is the last.
    fn flush(&mut self, page: &mut Page<Note>) {
        let (used, (cursor, _)) = (used_rows(page), page.cursor());
        self.render_rows(page, used.max(cursor + 1), Some(cursor));
    }

    /// Renders every line with its end. Before they clear the screen, some programs push its text away with blank
    /// lines, so those are left out.
    fn finish(&mut self, page: &mut Page<Note>) {
        self.render_rows(page, used_rows(page), None);
        self.above = None;
    }

    /// Counts the lines of a frame that is cleared away, as far as they have not been rendered.
    fn discard(&mut self, page: &mut Page<Note>) {
        // What has scrolled off is beyond the clearing's reach.
        if let Some((text, note)) = self.above.take_if(|_| !page.is_continuation(0)) {
            self.render(&text, &note, true);
        }
        let mut unseen =
            Self { max_line_chars: self.max_line_chars, above: self.above.take(), ..Self::default() };
        unseen.finish(page);
        self.rendered.cleared_lines += unseen.rendered.text.lines().filter(|line| !line.is_empty()).count();
    }

    /// For a page that shows only text which has been rendered before.
    fn count_as_rendered(&mut self, page: &mut Page<Note>) {
        Self { max_line_chars: self.max_line_chars, ..Self::default() }.flush(page);
        self.above = None;
    }

    fn render_rows(&mut self, page: &mut Page<Note>, rows: usize, cursor: Option<usize>) {
        if let Some((text, note)) = self.above.take_if(|_| rows == 0 || !page.is_continuation(0)) {
            self.render(&text, &note, true);
        }
        let mut start = 0;
        while start < rows {
            let end = (start + 1..rows).find(|&row| !page.is_continuation(row)).unwrap_or(rows);
            let with_end =
                end < rows || cursor.is_none_or(|cursor| cursor < start && page.follows_line_feed(end));
            self.render_line(page, start..end, with_end);
            start = end;
        }
    }

    fn render_line(&mut self, page: &mut Page<Note>, rows: Range<usize>, with_end: bool) {
        let (beginning, note) = match self.above.take_if(|_| rows.start == 0) {
            Some((text, note)) => (Some(text), note),
            None => (None, page.note(rows.start).take()),
        };
        let mut text = beginning.clone().unwrap_or_default();
        rows.clone().for_each(|row| text.append(page.cells(row), self.max_line_chars));
        let has_end = self.render(&text, &note, with_end);
        let note = Some(Box::new(Earlier { text, has_end }));
        match beginning {
            Some(beginning) => self.above = Some((beginning, note)),
            None => *page.note(rows.start) = note,
        }
    }

    /// Renders what a line has gained, or all of it if it has changed. Says whether its end has now been rendered.
    fn render(&mut self, text: &Text, note: &Note, with_end: bool) -> bool {
        let earlier = note.as_deref().filter(|earlier| earlier.is_start_of(text));
        if earlier.is_some_and(|earlier| earlier.has_end) {
            return true;
        }
        let out = &mut self.rendered;
        self.is_mid_line &= out.cleared_lines == 0;
        out.mark_cleared_lines();
        let length = out.text.len();
        if earlier.is_none() && self.is_mid_line {
            out.text.push('\n');
        }
        out.text.push_str(&text.kept[earlier.map_or(0, |earlier| earlier.text.kept.len())..]);
        out.note_clipped(text.clipped_chars - earlier.map_or(0, |earlier| earlier.text.clipped_chars));
        if with_end {
            out.text.push('\n');
        }
        if out.text.len() > length {
            self.is_mid_line = !out.text.ends_with('\n');
        }
        with_end
    }
}

/// The number of rows down to the last that has any text.
fn used_rows(page: &Page<Note>) -> usize {
    (0..page.rows()).rposition(|row| !page.cells(row).iter().all(is_blank)).map_or(0, |row| row + 1)
}

impl Earlier {
    /// Whether rendering can go on from here. It cannot once the line's end has been rendered.
    fn is_start_of(&self, now: &Text) -> bool {
        let Text { kept, clipped_chars, .. } = &self.text;
        match self.has_end {
            true => (kept, *clipped_chars) == (&now.kept, now.clipped_chars),
            false => now.kept.starts_with(kept) && now.clipped_chars >= *clipped_chars,
        }
    }
}

impl Text {
    fn clear(&mut self) {
        self.kept.clear();
        (self.kept_chars, self.clipped_chars) = (0, 0);
    }

    fn append(&mut self, cells: &[Cell], limit: usize) {
        let end = cells.iter().rposition(|cell| !is_blank(cell)).map_or(0, |last| last + 1);
        let mut col = 0;
        while let Some(cell) = cells[..end].get(col) {
            let stop = (col / TAB_WIDTH + 1) * TAB_WIDTH;
            // A tab is kept as one, unless something has since been printed in the room that it made.
            if cell.c == '\t' && cells[..end].get(col..stop).is_some_and(|room| room.iter().all(is_blank)) {
                self.push('\t', limit);
                col = stop;
                continue;
            }
            if !is_spacer(cell) {
                self.push(if cell.c == '\t' { ' ' } else { cell.c }, limit);
            }
            if let Some(marks) = cell.zerowidth() {
                controls::visible(marks).for_each(|mark| self.push(mark, limit));
            }
            col += 1;
        }
    }

    #[inline]
    fn push(&mut self, character: char, limit: usize) {
        if self.kept_chars < limit {
            self.kept.push(character);
            self.kept_chars += 1;
        } else {
            self.clipped_chars += 1;
        }
    }
}
