//! A terminal's emulated screen.

use std::panic::{AssertUnwindSafe, catch_unwind};

use spawnkeep_protocol::session::Screen as Snapshot;
use spawnkeep_protocol::{ErrorCode, Failure, Size};
use spawnkeep_text::Screen;

/// The most text in a snapshot, which must fit in one of a link's packets. Later rows are left empty.
const MAX_SNAPSHOT_BYTES: usize = 3 << 20;

pub struct Display {
    screen: Screen,
    size: Size,
    /// Answers to the program's queries, on their way to its input.
    pub replies: String,
}

impl Display {
    pub fn new(size: Size) -> Result<Self, Failure> {
        let screen = Screen::new(size.rows, size.cols).ok_or_else(|| {
            let message = format!("screen: it can have from 1 to {} rows and columns", Screen::MAX_SIDE);
            Failure::new(ErrorCode::Unsupported, message)
        })?;
        Ok(Self { screen, size, replies: String::new() })
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.guarded(|display| display.screen.push(bytes, &mut display.replies));
    }

    pub fn resize(&mut self, size: Size) {
        self.size = size;
        self.guarded(|display| display.screen.resize(size.rows, size.cols));
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut lines = self.screen.lines();
        let mut total = 0;
        for line in &mut lines {
            total += line.len();
            if total > MAX_SNAPSHOT_BYTES {
                line.clear();
            }
        }
        let (row, col) = self.screen.cursor();
        let (alternate, application_keys) = (self.screen.is_alternate(), self.screen.has_application_keys());
        Snapshot { lines, row, col, alternate, application_keys }
    }

    /// A bug in the emulator costs the screen's contents, and not the command.
    fn guarded(&mut self, work: impl FnOnce(&mut Self)) {
        if catch_unwind(AssertUnwindSafe(|| work(self))).is_err()
            && let Ok(blank) = Self::new(self.size)
        {
            *self = blank;
        }
    }
}
