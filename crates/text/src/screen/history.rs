//! The rows that have scrolled off a screen.

use std::collections::VecDeque;

use crate::emulator::Row;

/// The most memory that the rows hold. Past it the oldest go, however many were asked for.
const MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct History {
    pub max_rows: usize,
    rows: VecDeque<Row>,
    bytes: usize,
    /// How many of the newest rows `take_new` has not given yet.
    new_rows: usize,
}

impl History {
    pub fn new(max_rows: usize) -> Self {
        Self { max_rows, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn push(&mut self, row: Row) {
        self.bytes += row.footprint();
        self.rows.push_back(row);
        while self.rows.len() > self.max_rows || self.bytes > MAX_BYTES {
            self.bytes -= self.rows.pop_front().map_or(0, |row| row.footprint());
        }
        self.new_rows = self.rows.len().min(self.new_rows + 1);
    }

    pub fn take_new(&mut self) -> impl Iterator<Item = &Row> {
        self.rows.range(self.rows.len() - std::mem::take(&mut self.new_rows)..)
    }

    pub fn take_all(&mut self) -> Vec<Row> {
        std::mem::replace(self, Self::new(self.max_rows)).rows.into()
    }
}
