//! What the operating system says about another process, parts of which that process chooses.

#![no_main]

#[allow(dead_code, reason = "only the two directions of a line are tried")]
#[path = "../../crates/platform/src/windows/syntax/command_line.rs"]
mod command_line;

use libfuzzer_sys::fuzz_target;
use spawnkeep_sys::{Pid, ports, table, usage};

fuzz_target!(|bytes: &[u8]| {
    // Whatever a process calls itself, its figures are read from the right fields.
    let fields = (4..=52).map(|number| format!(" {number}")).collect::<String>();
    let stat = [b"9 (", bytes, b") S", fields.as_bytes()].concat();
    assert_eq!(table::parse_stat(Pid::from_raw(9), &stat).unwrap().parent.as_raw(), 4);
    assert_eq!(usage::parse_stat(&stat).unwrap().cpu.as_millis(), (14 + 15) * 10);

    let text = String::from_utf8_lossy(bytes);
    usage::parse_stat(bytes);
    ports::parse_listener(&format!("0: {text} 0:0 0A 0:0 0:0 0 0 0 77"));

    // The first argument is a path, which cannot hold a quote, so an ordinary one takes its place.
    let argv = command_line::split(&format!("program {text}"));
    assert_eq!(command_line::split(&command_line::join(&argv)), argv);
});
