//! Why a call has failed.

use std::io;

use super::system;
use crate::protocol::Answer;

#[derive(Debug)]
pub struct Fault {
    pub code: String,
    pub reason: Option<&'static str>,
    /// The names on the way from the call's path to the entry at fault.
    pub within: Vec<String>,
    /// How many names to take off the call's path, if a folder above it is at fault.
    pub above: u16,
}

impl Fault {
    pub fn new(code: &str) -> Self {
        Self { code: code.into(), reason: None, within: Vec::new(), above: 0 }
    }

    pub fn because(code: &str, reason: &'static str) -> Self {
        Self { reason: Some(reason), ..Self::new(code) }
    }

    pub fn hidden() -> Self {
        Self::because("EACCES", "the confinement hides it")
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        if system::says_hidden(&error) { Self::hidden() } else { Self::new(&system::code_of(&error)) }
    }
}

impl From<Fault> for Answer {
    fn from(Fault { code, reason, within, above }: Fault) -> Self {
        Self::Failed { code, reason: reason.map(Into::into), within, above }
    }
}
