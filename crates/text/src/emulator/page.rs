//! The rows that a terminal shows, and the edits that sequences make to them.

use std::collections::VecDeque;
use std::ops::Range;

use alacritty_terminal::Term;
use alacritty_terminal::event::VoidListener;
use alacritty_terminal::grid::{Cursor, Dimensions};
use alacritty_terminal::index::{Column, Line};
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::term::{Config, TermMode};
use vte::ansi::{CharsetIndex, Handler, StandardCharset};

use super::MAX_SIDE;
use super::row::{Row, is_spacer};
use super::style::{PRINTED, PROTECTED};
use crate::MAX_MARKS;

/// The two cells of a wide character.
const HALVES: Flags = Flags::WIDE_CHAR.union(Flags::WIDE_CHAR_SPACER);

pub struct Page<Note> {
    pub(super) term: Term<VoidListener>,
    pub(super) shown: ScreenState<Note>,
    /// That of the alternate screen while the main one is shown, and the other way round.
    pub(super) hidden: ScreenState<Note>,
}

/// What each of the two screens has besides its grid.
pub(super) struct ScreenState<Note> {
    pub rows: VecDeque<RowState<Note>>,
    /// The rows that scroll.
    pub region: Range<usize>,
    pub saved_cursor: Cursor<Cell>,
}

#[derive(Default)]
pub(super) struct RowState<Note> {
    pub is_continuation: bool,
    pub follows_line_feed: bool,
    pub note: Note,
}

impl<Note: Default> ScreenState<Note> {
    pub fn new(rows: usize) -> Self {
        let states = (0..rows).map(|_| RowState::default()).collect();
        Self { rows: states, region: 0..rows, saved_cursor: Cursor::default() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Size {
    pub rows: usize,
    pub cols: usize,
}

impl Size {
    pub fn new(rows: u16, cols: u16) -> Self {
        Self { rows: rows.clamp(1, MAX_SIDE).into(), cols: cols.clamp(1, MAX_SIDE).into() }
    }
}

impl Dimensions for Size {
    fn total_lines(&self) -> usize {
        self.rows
    }

    fn screen_lines(&self) -> usize {
        self.rows
    }

    fn columns(&self) -> usize {
        self.cols
    }
}

impl<Note: Default> Page<Note> {
    pub(super) fn new(rows: u16, cols: u16) -> Self {
        let size = Size::new(rows, cols);
        let term = Term::new(Config { scrolling_history: 0, ..Config::default() }, &size, VoidListener);
        let mut page = Self { term, shown: ScreenState::new(size.rows), hidden: ScreenState::new(size.rows) };
        page.reset_pen();
        page
    }

    pub fn rows(&self) -> usize {
        self.term.screen_lines()
    }

    pub fn cols(&self) -> usize {
        self.term.columns()
    }

    /// The cursor's row and column. After a character in the last column, it waits on that character.
    pub fn cursor(&self) -> (usize, usize) {
        let point = self.term.grid().cursor.point;
        (point.line.0 as usize, point.column.0)
    }

    pub fn is_alternate(&self) -> bool {
        self.has_mode(TermMode::ALT_SCREEN)
    }

    pub fn has_application_keys(&self) -> bool {
        self.has_mode(TermMode::APP_CURSOR)
    }

    pub fn has_bracketed_paste(&self) -> bool {
        self.has_mode(TermMode::BRACKETED_PASTE)
    }

    pub fn cells(&self, row: usize) -> &[Cell] {
        &self.term.grid()[Line(row as i32)][..]
    }

    pub fn row(&self, row: usize) -> Row {
        Row::from_cells(self.cells(row), self.is_continuation(row))
    }

    /// Whether this row continues the one above, which was too long.
    pub fn is_continuation(&self, row: usize) -> bool {
        self.shown.rows[row].is_continuation
    }

    /// Whether a line feed has brought the cursor to this row, since it was last erased.
    pub fn follows_line_feed(&self, row: usize) -> bool {
        self.shown.rows.get(row).is_some_and(|state| state.follows_line_feed)
    }

    pub fn note(&mut self, row: usize) -> &mut Note {
        &mut self.shown.rows[row].note
    }

    pub(super) fn has_mode(&self, mode: TermMode) -> bool {
        self.term.mode().contains(mode)
    }

    /// The column of the next character, which is just past the last one when the row is full.
    pub(super) fn next_column(&self) -> usize {
        let cursor = &self.term.grid().cursor;
        cursor.point.column.0 + usize::from(cursor.input_needs_wrap)
    }

    pub(super) fn go_to(&mut self, row: usize, col: usize) {
        let (row, col) = (row.min(self.rows() - 1), col.min(self.cols() - 1));
        let cursor = &mut self.term.grid_mut().cursor;
        (cursor.point.line, cursor.point.column, cursor.input_needs_wrap) =
            (Line(row as i32), Column(col), false);
    }

    /// The cell that new text takes its style from.
    pub(super) fn pen(&mut self) -> &mut Cell {
        &mut self.term.grid_mut().cursor.template
    }

    pub(super) fn reset_pen(&mut self) {
        *self.pen() = Cell { flags: PRINTED, ..Cell::default() };
    }

    pub(super) fn cells_mut(&mut self, row: usize) -> &mut [Cell] {
        &mut self.term.grid_mut()[Line(row as i32)][..]
    }

    /// Prints ASCII in the middle of a row, which is most of all output, faster than Alacritty does. It says
    /// whether this was such a case.
    #[inline]
    pub(super) fn try_put_ascii(&mut self, character: char) -> bool {
        let grid = self.term.grid_mut();
        let Cursor { point, template: Cell { fg, bg, flags, .. }, charsets, .. } = grid.cursor;
        let is_translated =
            [CharsetIndex::G0, CharsetIndex::G1].iter().any(|&set| charsets[set] != StandardCharset::Ascii);
        if !(' '..='~').contains(&character) || is_translated || point.column.0 + 1 >= grid.columns() {
            return false;
        }
        let cell = &mut grid[point];
        if cell.flags.intersects(HALVES) {
            return false;
        }
        *cell = Cell { c: character, fg, bg, flags, extra: None };
        grid.cursor.point.column += 1;
        true
    }

    /// Prints a character for which the cursor's row has room.
    #[inline]
    pub(super) fn put(&mut self, character: char, width: usize) {
        let (row, col) = self.cursor();
        if self.cells(row)[col..col + width].iter().any(|cell| cell.flags.intersects(HALVES)) {
            let blank = self.styled_blank();
            self.break_wide(row, col, &blank);
            self.break_wide(row, col + width, &blank);
            self.cells_mut(row)[col..col + width].fill(blank);
        }
        self.term.input(character);
    }

    /// Empties the last cell of a row, if the cursor is on it and a wide character has to go to the next.
    pub(super) fn skip_rest_of_row(&mut self) {
        let ((row, _), col) = (self.cursor(), self.next_column());
        if col < self.cols() {
            let blank = self.styled_blank();
            self.break_wide(row, col, &blank);
            self.cells_mut(row)[col] = blank;
        }
    }

    /// Adds a character of no width to the one before the cursor, and says whether there was one.
    pub(super) fn add_mark(&mut self, mark: char) -> bool {
        let (Some(col), (row, _)) = (self.next_column().checked_sub(1), self.cursor()) else { return false };
        let col = col.saturating_sub(usize::from(is_spacer(&self.cells(row)[col])));
        let cell = &mut self.cells_mut(row)[col];
        if cell.zerowidth().is_none_or(|marks| marks.len() < MAX_MARKS) {
            cell.push_zerowidth(mark);
        }
        true
    }

    /// With `is_selective`, protected cells are spared.
    pub(super) fn erase_cells(&mut self, row: usize, cols: Range<usize>, is_selective: bool) {
        let (blank, end) = (self.blank(), cols.end.min(self.cols()));
        let is_spared = |cell: &Cell| is_selective && cell.flags.contains(PROTECTED);
        for edge in [cols.start, end] {
            if !self.cells(row).get(edge).is_some_and(is_spared) {
                self.break_wide(row, edge, &blank);
            }
        }
        for cell in self.cells_mut(row)[cols.start..end].iter_mut().filter(|cell| !is_spared(cell)) {
            *cell = blank.clone();
        }
    }

    pub(super) fn erase_rows(&mut self, rows: Range<usize>, is_selective: bool) {
        for row in rows {
            if is_selective {
                self.erase_cells(row, 0..usize::MAX, true);
            } else {
                // This skips the cells that are known to be empty.
                self.term.grid_mut().reset_region(Line(row as i32)..Line(row as i32 + 1));
            }
            self.shown.rows[row] = RowState::default();
        }
    }

    pub(super) fn insert_cells(&mut self, count: usize) {
        let ((row, col), blank) = (self.cursor(), self.blank());
        let count = count.min(self.cols() - col);
        self.break_wide(row, col, &blank);
        self.break_wide(row, self.cols() - count, &blank);
        self.term.insert_blank(count);
    }

    pub(super) fn delete_cells(&mut self, count: usize) {
        let (row, col) = self.cursor();
        let count = count.min(self.cols() - col);
        self.erase_cells(row, col..col + count, false);
        self.cells_mut(row)[col..].rotate_left(count);
    }

    /// Moves the rows from `top` to the end of the region up, and adds blank ones below.
    pub(super) fn scroll_up(&mut self, top: usize, count: usize) {
        let end = self.shown.region.end;
        let count = count.min(end - top);
        self.term.grid_mut().scroll_up(&(Line(top as i32)..Line(end as i32)), count);
        for _ in 0..count {
            self.shown.rows.remove(top);
            self.shown.rows.insert(end - 1, RowState::default());
        }
    }

    /// Moves the rows from `top` to the end of the region down, and adds blank ones above.
    pub(super) fn scroll_down(&mut self, top: usize, count: usize) {
        let end = self.shown.region.end;
        let count = count.min(end - top);
        self.term.grid_mut().scroll_down(&(Line(top as i32)..Line(end as i32)), count);
        for _ in 0..count {
            self.shown.rows.remove(end - 1);
            self.shown.rows.insert(top, RowState::default());
        }
    }

    /// Shows the other screen. The cursor stays where it is, and the alternate screen always begins blank.
    pub(super) fn switch_screens(&mut self) {
        let cursor = self.term.grid().cursor.clone();
        self.term.swap_alt();
        self.term.grid_mut().cursor = cursor;
        std::mem::swap(&mut self.shown, &mut self.hidden);
        if self.is_alternate() {
            self.shown.region = 0..self.rows();
            self.erase_rows(0..self.rows(), false);
        }
    }

    pub(super) fn save_cursor(&mut self) {
        self.shown.saved_cursor = self.term.grid().cursor.clone();
    }

    pub(super) fn restore_cursor(&mut self) {
        let saved = self.shown.saved_cursor.clone();
        let point = saved.point;
        self.term.grid_mut().cursor = saved;
        self.pen().flags.insert(PRINTED);
        self.go_to(point.line.0 as usize, point.column.0);
    }

    pub(super) fn reset(&mut self) {
        self.term.reset_state();
        (self.shown, self.hidden) = (ScreenState::new(self.rows()), ScreenState::new(self.rows()));
        self.reset_pen();
    }

    /// What an erasure leaves.
    fn blank(&self) -> Cell {
        self.term.grid().cursor.template.bg.into()
    }

    /// What printing leaves in a cell that it makes unusable.
    fn styled_blank(&mut self) -> Cell {
        Cell { flags: self.pen().flags.difference(PRINTED), ..self.pen().clone() }
    }

    /// If a wide character lies across the left edge of this column, replaces both of its halves.
    fn break_wide(&mut self, row: usize, col: usize, blank: &Cell) {
        if self.cells(row).get(col).is_some_and(is_spacer) {
            self.cells_mut(row)[col.saturating_sub(1)..=col].fill(blank.clone());
        }
    }
}
