//! The environment variables that steer spawnkeep itself.

use std::sync::Arc;

use parking_lot::Mutex;

/// The variables as the host's code sees them. A worker thread and Bun each keep a copy of their own,
/// which the process's environment does not follow.
#[derive(Clone, Default)]
pub struct Variables(Arc<Mutex<Option<String>>>);

impl Variables {
    /// Takes the host's copy, with a NUL after each `NAME=value` entry. Without one, the process's own counts.
    pub fn replace(&self, entries: Option<String>) {
        *self.0.lock() = entries;
    }

    /// A variable's value, unless that is empty.
    pub fn get(&self, name: &str) -> Option<String> {
        let is_wanted = |key: &str| if cfg!(windows) { key.eq_ignore_ascii_case(name) } else { key == name };
        let value = match &*self.0.lock() {
            Some(entries) => entries.split('\0').find_map(|entry| {
                entry.split_once('=').filter(|(key, _)| is_wanted(key)).map(|(_, value)| value.to_owned())
            }),
            None => std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()),
        };
        value.filter(|value| !value.is_empty())
    }
}
