//! A terminal's emulated screen, and the events that keep the host's copy of it up to date.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use spawnkeep_protocol::engine::{Event, Screen as ScreenState, ScreenRow};
use spawnkeep_protocol::{ErrorCode, Failure, Size};
use spawnkeep_text::{MAX_SIDE, Row, Screen};

/// Rows go in events of about this size, each of which must fit in one of a link's packets.
const EVENT_BYTES: usize = 256 << 10;

pub struct Display {
    /// Made on first use, since a large one takes a while.
    screen: Option<Screen>,
    size: Size,
    scrollback: u32,
    /// Whether the host has the screen as it is now.
    is_reported: bool,
}

impl Display {
    pub fn new(size: Size, scrollback: u32) -> Result<Self, Failure> {
        if ![size.rows, size.cols].iter().all(|side| (1..=MAX_SIDE).contains(side)) {
            let message = format!("screen: it can have from 1 to {MAX_SIDE} rows and columns");
            return Err(Failure::new(ErrorCode::Unsupported, message));
        }
        Ok(Self { screen: None, size, scrollback, is_reported: false })
    }

    /// Returns the answers to the program's queries.
    pub fn push(&mut self, bytes: &[u8], events: &mut Vec<Event>) -> String {
        self.change(events, |screen| screen.push(bytes))
    }

    pub fn resize(&mut self, size: Size, events: &mut Vec<Event>) {
        self.change(events, |screen| screen.resize(size.rows, size.cols));
        self.size = size;
    }

    /// The new rows of history, the screen's rows, and then the rest. There are none if nothing has changed.
    pub fn report(&mut self) -> Vec<Event> {
        if std::mem::replace(&mut self.is_reported, true) {
            return Vec::new();
        }
        let screen = self.screen();
        let mut all: Vec<ScreenRow> = screen.new_history().map(describe).collect();
        all.extend(screen.rows().map(|row| describe(&row)));

        let (mut events, mut rows, mut bytes) = (Vec::new(), Vec::new(), 0);
        for row in all {
            bytes += row.weight();
            rows.push(row);
            if bytes >= EVENT_BYTES {
                events.push(Event::ScreenRows { rows: std::mem::take(&mut rows) });
                bytes = 0;
            }
        }
        let (row, col) = screen.cursor();
        let screen = ScreenState {
            rows,
            height: screen.rows().len() as u16,
            history_length: screen.history_length() as u32,
            row,
            col,
            alternate: screen.is_alternate(),
            application_keys: screen.has_application_keys(),
            bracketed_paste: screen.has_bracketed_paste(),
        };
        events.push(Event::Screen { screen });
        events
    }

    fn screen(&mut self) -> &mut Screen {
        self.screen
            .get_or_insert_with(|| Screen::new(self.size.rows, self.size.cols, self.scrollback as usize))
    }

    /// A bug in the emulator costs the screen's contents, and not the command.
    fn change<T: Default>(&mut self, events: &mut Vec<Event>, work: impl FnOnce(&mut Screen) -> T) -> T {
        events.extend(std::mem::take(&mut self.is_reported).then_some(Event::ScreenChanged));
        catch_unwind(AssertUnwindSafe(|| work(self.screen()))).unwrap_or_else(|_| {
            self.screen = None;
            T::default()
        })
    }
}

fn describe(row: &Row) -> ScreenRow {
    let (mut styles, mut start) = (String::new(), 0);
    for run in &row.runs {
        let end = run.end as usize;
        let _ = write!(styles, "{},{};", row.text[start..end].encode_utf16().count(), run.style);
        start = end;
    }
    ScreenRow { text: row.text.clone(), styles, continues: row.is_continuation }
}
