//! What each control character and escape sequence does. None costs more than one pass over the page.

use alacritty_terminal::term::TermMode;
use alacritty_terminal::term::cell::Cell;
use vte::ansi::{CharsetIndex, Handler, NamedPrivateMode, StandardCharset, TabulationClearMode};
use vte::{Params, Perform};

use super::page::{Page, RowState};
use super::style::{self, PROTECTED};
use super::{Change, ControlEffect, MAX_SIDE, Observer, Query};
use crate::width_of;

pub struct Performer<O: Observer> {
    pub page: Page<O::Note>,
    pub observer: O,
    modes: Modes,
    /// The character that was printed, if nothing has come since. `CSI b` repeats it.
    last_printed: Option<char>,
    /// Whether the cursor was sent to the top left corner, and nothing has been printed since.
    went_home: bool,
}

#[derive(Default)]
struct Modes {
    inserts: bool,
    /// Whether a line feed also returns the carriage.
    feed_returns: bool,
    /// Whether rows are counted from the top of the scrolling region.
    is_origin_in_region: bool,
}

impl<O: Observer> Performer<O> {
    pub fn new(page: Page<O::Note>, observer: O) -> Self {
        Self { page, observer, modes: Modes::default(), last_printed: None, went_home: false }
    }

    fn tell(&mut self, change: Change) {
        self.observer.notice(change, &mut self.page);
    }

    /// Moves to a column of the next row, and scrolls if need be. Says whether the cursor is on another row.
    fn next_row(&mut self, col: usize) -> bool {
        let ((row, _), region) = (self.page.cursor(), self.page.shown.region.clone());
        let scrolls = row + 1 == region.end;
        if scrolls {
            if region.start == 0 {
                self.tell(Change::Scrolling);
            }
            self.page.scroll_up(region.start, 1);
        }
        self.page.go_to(row + usize::from(!scrolls), col);
        scrolls || row + 1 < self.page.rows()
    }

    fn set_continuation(&mut self, is_continuation: bool) {
        let (row, _) = self.page.cursor();
        self.page.shown.rows[row].is_continuation = is_continuation;
    }

    #[inline(never)]
    fn print_any(&mut self, character: char) {
        let (character, width) = match width_of(character) {
            0 => return self.print_mark(character),
            2 if self.page.cols() == 1 => (char::REPLACEMENT_CHARACTER, 1),
            width => (character, width),
        };
        (self.last_printed, self.went_home) = (Some(character), false);
        if self.page.next_column() + width > self.page.cols() && !self.make_room(width) {
            return;
        }
        if self.modes.inserts {
            self.page.insert_cells(width);
        }
        self.page.put(character, width);
    }

    /// Finds a place for a character that does not fit on the cursor's row, and says whether there is one.
    #[cold]
    fn make_room(&mut self, width: usize) -> bool {
        let ((row, _), cols) = (self.page.cursor(), self.page.cols());
        if !self.page.has_mode(TermMode::LINE_WRAP) {
            self.page.go_to(row, cols);
            return width == 1;
        }
        self.page.skip_rest_of_row();
        self.next_row(0);
        self.set_continuation(true);
        true
    }

    #[cold]
    fn print_mark(&mut self, mark: char) {
        // At the start of a row it has nothing to join, and gets a cell of its own.
        if !mark.is_control() && !self.page.add_mark(mark) {
            self.print(' ');
            let (row, _) = self.page.cursor();
            self.page.cells_mut(row)[0].c = mark;
        }
    }

    fn go_to_absolute(&mut self, row: usize, col: usize) {
        let region = &self.page.shown.region;
        let row = if self.modes.is_origin_in_region { (region.start + row).min(region.end - 1) } else { row };
        self.page.go_to(row, col);
    }

    /// The cursor stops at the edge of the scrolling region, unless it is already past that.
    fn up(&mut self, count: usize, col: usize) {
        let ((row, _), top) = (self.page.cursor(), self.page.shown.region.start);
        self.page.go_to(row.saturating_sub(count).max(if row >= top { top } else { 0 }), col);
    }

    fn down(&mut self, count: usize, col: usize) {
        let ((row, _), end) = (self.page.cursor(), self.page.shown.region.end);
        self.page.go_to((row + count).min(if row < end { end - 1 } else { usize::MAX }), col);
    }

    fn back_tabs(&mut self, count: usize) {
        for _ in 0..count.min(self.page.cols()) {
            let before = self.page.cursor();
            self.page.term.move_backward_tabs(1);
            if self.page.cursor() == before {
                return self.page.go_to(before.0, 0);
            }
        }
    }

    fn erase_in_row(&mut self, mode: usize, is_selective: bool) {
        let ((row, _), next) = (self.page.cursor(), self.page.next_column());
        match (mode, next) {
            (0, 0) | (2, _) => self.page.erase_rows(row..row + 1, is_selective),
            (0, _) => self.page.erase_cells(row, next..usize::MAX, is_selective),
            (1, _) => self.page.erase_cells(row, 0..next + 1, is_selective),
            _ => {}
        }
    }

    fn erase_in_page(&mut self, mode: usize, is_selective: bool) {
        let ((row, col), rows) = (self.page.cursor(), self.page.rows());
        if mode == 2 || (mode == 0 && self.went_home && (row, col) == (0, 0)) {
            self.tell(Change::Clearing);
        }
        match mode {
            0 => {
                self.erase_in_row(0, is_selective);
                self.page.erase_rows(row + 1..rows, is_selective);
            }
            1 => {
                self.page.erase_rows(0..row, is_selective);
                self.erase_in_row(1, is_selective);
                self.set_continuation(false);
                if col + 1 == self.page.cols() && row + 1 < rows {
                    self.page.shown.rows[row + 1].is_continuation = false;
                }
            }
            2 => self.page.erase_rows(0..rows, is_selective),
            3 if !self.page.is_alternate() => self.tell(Change::ErasingHistory),
            _ => {}
        }
    }

    fn set_region(&mut self, top: usize, bottom: usize) {
        let bottom = if bottom == 0 { self.page.rows() } else { bottom.min(self.page.rows()) };
        if top < bottom {
            self.page.shown.region = top - 1..bottom;
            self.go_to_absolute(0, 0);
        }
    }

    fn set_mode(&mut self, mode: usize, on: bool) {
        match mode {
            4 => self.modes.inserts = on,
            20 => self.modes.feed_returns = on,
            _ => {}
        }
    }

    fn set_private_mode(&mut self, mode: usize, on: bool) {
        let mut pass_on = |mode: NamedPrivateMode| match on {
            true => self.page.term.set_private_mode(mode.into()),
            false => self.page.term.unset_private_mode(mode.into()),
        };
        match mode {
            1 => pass_on(NamedPrivateMode::CursorKeys),
            7 => pass_on(NamedPrivateMode::LineWrap),
            2004 => pass_on(NamedPrivateMode::BracketedPaste),
            6 => {
                self.modes.is_origin_in_region = on;
                self.go_to_absolute(0, 0);
            }
            47 | 1047 => self.show_alternate(on, false),
            1048 if on => self.page.save_cursor(),
            1048 => self.page.restore_cursor(),
            1049 => self.show_alternate(on, true),
            _ => {}
        }
    }

    fn show_alternate(&mut self, on: bool, keeps_cursor: bool) {
        let switches = on != self.page.is_alternate();
        if on && keeps_cursor {
            self.page.save_cursor();
        }
        if switches {
            self.tell(Change::Switching);
            self.page.switch_screens();
        }
        if !on && keeps_cursor {
            self.page.restore_cursor();
        }
        if switches {
            self.tell(Change::Switched);
        }
    }

    fn soft_reset(&mut self) {
        for (mode, on) in [(1, false), (7, true), (2004, false)] {
            self.set_private_mode(mode, on);
        }
        self.modes = Modes { feed_returns: self.modes.feed_returns, ..Modes::default() };
        self.page.shown.region = 0..self.page.rows();
        self.page.shown.saved_cursor = Default::default();
        self.page.term.grid_mut().cursor.charsets = Default::default();
        self.page.term.set_active_charset(CharsetIndex::G0);
        self.page.reset_pen();
    }

    /// The test pattern of a VT100.
    fn fill_with_letters(&mut self) {
        let letter = Cell { c: 'E', ..self.page.pen().clone() };
        for row in 0..self.page.rows() {
            self.page.cells_mut(row).fill(letter.clone());
            self.page.shown.rows[row] = RowState::default();
        }
        self.go_to_absolute(0, 0);
    }
}

impl<O: Observer> Perform for Performer<O> {
    #[inline]
    fn print(&mut self, character: char) {
        if !self.modes.inserts && self.page.try_put_ascii(character) {
            (self.last_printed, self.went_home) = (Some(character), false);
        } else {
            self.print_any(character);
        }
    }

    fn execute(&mut self, control: u8) {
        self.last_printed = None;
        let (row, col) = self.page.cursor();
        match control {
            b'\r' => self.page.go_to(row, 0),
            b'\n' | 0x0b | 0x0c => {
                if self.next_row(if self.modes.feed_returns { 0 } else { col }) {
                    let (row, _) = self.page.cursor();
                    let state = &mut self.page.shown.rows[row];
                    (state.is_continuation, state.follows_line_feed) = (false, true);
                }
            }
            0x08 => self.page.go_to(row, col.saturating_sub(1)),
            b'\t' if self.page.next_column() < self.page.cols() => self.page.term.put_tab(1),
            0x0e => self.page.term.set_active_charset(CharsetIndex::G1),
            0x0f => self.page.term.set_active_charset(CharsetIndex::G0),
            0x84 => self.esc_dispatch(&[], false, b'D'),
            0x85 => self.esc_dispatch(&[], false, b'E'),
            _ => match O::effect_of(control) {
                Some(ControlEffect::EndsLine) if self.page.next_column() > 0 => {
                    self.execute(b'\r');
                    self.execute(b'\n');
                }
                Some(ControlEffect::MarksCell) => _ = self.page.add_mark(control.into()),
                Some(ControlEffect::EndsLine) | None => {}
            },
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _ignored: bool, action: u8) {
        self.last_printed = None;
        let (row, col) = self.page.cursor();
        let charset = if action == b'0' {
            StandardCharset::SpecialCharacterAndLineDrawing
        } else {
            StandardCharset::Ascii
        };
        match (intermediates, action) {
            ([], b'7') => self.page.save_cursor(),
            ([], b'8') => self.page.restore_cursor(),
            ([], b'D') => _ = self.next_row(col),
            ([], b'E') => _ = self.next_row(0),
            ([], b'H') if self.page.next_column() == col => self.page.term.set_horizontal_tabstop(),
            ([], b'M') if row == self.page.shown.region.start => {
                self.page.go_to(row, col);
                self.page.scroll_down(row, 1);
            }
            ([], b'M') => self.page.go_to(row.saturating_sub(1), col),
            ([], b'c') => {
                self.tell(Change::Clearing);
                self.tell(Change::ErasingHistory);
                self.page.reset();
                self.modes = Modes::default();
            }
            ([b'('], _) => self.page.term.configure_charset(CharsetIndex::G0, charset),
            ([b')'], _) => self.page.term.configure_charset(CharsetIndex::G1, charset),
            ([b'#'], b'8') => self.fill_with_letters(),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], is_malformed: bool, action: char) {
        let last_printed = self.last_printed.take();
        if action == 'm' && intermediates.is_empty() {
            return style::select(self.page.pen(), params);
        }
        let numbers = || params.iter().map(|param| param.first().map_or(0, |&value| usize::from(value)));
        let (first, second) = (numbers().next().unwrap_or(0), numbers().nth(1).unwrap_or(0));
        let ((row, col), count) = (self.page.cursor(), first.max(1));
        let (region, is_row_full) = (self.page.shown.region.clone(), self.page.next_column() > col);
        if intermediates.is_empty() && matches!(action, '@' | 'P' | 'X' | 'L' | 'M') {
            // These act on the last column of a full row, and the next character goes there too.
            self.page.go_to(row, col);
        }
        match (intermediates, action) {
            _ if is_malformed => {}
            ([], 'A') => self.up(count, col),
            ([], 'B') => self.down(count, col),
            ([], 'C' | 'a') => self.page.go_to(row, col + count),
            ([], 'D') => self.page.go_to(row, col.saturating_sub(count)),
            ([], 'E') => self.down(count, 0),
            ([], 'F') => self.up(count, 0),
            ([], 'G' | '`') => self.page.go_to(row, count - 1),
            ([], 'H' | 'f') => {
                self.go_to_absolute(count - 1, second.saturating_sub(1));
                self.went_home = self.page.cursor() == (0, 0);
            }
            ([], 'd') => self.go_to_absolute(count - 1, col),
            ([], 'e') => self.page.go_to(row + count, col),
            ([], 'I') if !is_row_full => self.page.term.move_forward_tabs(count as u16),
            ([], 'Z') if !is_row_full => self.back_tabs(count),
            ([], 'g') if first == 0 && !is_row_full => {
                self.page.term.clear_tabs(TabulationClearMode::Current)
            }
            ([], 'g') if first == 3 => self.page.term.clear_tabs(TabulationClearMode::All),
            ([] | [b'?'], 'J') => self.erase_in_page(first, !intermediates.is_empty()),
            ([] | [b'?'], 'K') => self.erase_in_row(first, !intermediates.is_empty()),
            ([b'"'], 'q') if first <= 2 => self.page.pen().flags.set(PROTECTED, first == 1),
            ([], '@') => self.page.insert_cells(count),
            ([], 'P') => self.page.delete_cells(count),
            ([], 'X') => self.page.erase_cells(row, col..col + count, false),
            ([], 'L') if region.contains(&row) => {
                self.page.scroll_down(row, count);
                self.page.go_to(row, 0);
            }
            ([], 'M') if region.contains(&row) => {
                self.page.scroll_up(row, count);
                self.page.go_to(row, 0);
            }
            ([], 'S') => self.page.scroll_up(region.start, count),
            ([], 'T') => self.page.scroll_down(region.start, count),
            // Programs repeat a character to fill a row. Without a limit, eight bytes could print 65,535 of them.
            ([], 'b') => {
                for character in last_printed.into_iter().cycle().take(count.min(MAX_SIDE.into())) {
                    self.print(character);
                }
                self.last_printed = None;
            }
            ([], 'r') => self.set_region(count, second),
            ([], 's') => self.page.save_cursor(),
            ([], 'u') => self.page.restore_cursor(),
            ([], 'h' | 'l') => numbers().for_each(|mode| self.set_mode(mode, action == 'h')),
            ([b'?'], 'h' | 'l') => numbers().for_each(|mode| self.set_private_mode(mode, action == 'h')),
            ([b'!'], 'p') => self.soft_reset(),
            _ => {
                if let Some(query) = Query::from_csi(intermediates, first, action) {
                    self.observer.answer(query, &self.page);
                }
            }
        }
    }

    fn osc_dispatch(&mut self, params: &[&[u8]], ends_with_bell: bool) {
        self.last_printed = None;
        if let Some(query) = Query::from_osc(params, ends_with_bell) {
            self.observer.answer(query, &self.page);
        }
    }
}
