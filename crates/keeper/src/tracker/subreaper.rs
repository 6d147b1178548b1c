//! The tracker for a keeper that is a child subreaper.
//!
//! The kernel hands such a process every orphan among its descendants. So the members are exactly
//! its descendants, and having no children proves that there are none.

use std::io;

use spawnkeep_sys::table::Entry;

use super::Tracker;
use crate::walk;

pub struct Subreaper;

impl Tracker for Subreaper {
    fn processes(&mut self) -> io::Result<Vec<Entry>> {
        walk::own_descendants()
    }

    fn is_gone(&mut self) -> bool {
        true
    }
}
