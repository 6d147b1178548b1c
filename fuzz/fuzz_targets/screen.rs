//! No output and no resize makes the emulator panic, moves the cursor off the screen, or costs more than its share
//! of time and memory.

#![no_main]

mod budget;

use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use spawnkeep_text::{Plain, Screen};

const SCROLLBACK: usize = 20;

fuzz_target!(|data: &[u8]| budget::within(data.len(), Duration::from_micros(200), 1000, || emulate(data)));

fn emulate(data: &[u8]) {
    let (mut screen, mut plain) = (Screen::new(24, 80, SCROLLBACK), Plain::new(50, Some((24, 80))));
    // Each piece begins with the screen's new size. Most are small, and a few are very wide.
    for piece in data.split(|&byte| byte == 0xff) {
        let Some((&[rows, cols], bytes)) = piece.split_first_chunk() else { continue };
        let (rows, cols) =
            (u16::from(rows % 12) + 1, if cols == 0xfe { 1000 } else { u16::from(cols % 12) + 1 });
        screen.resize(rows, cols);
        screen.push(bytes);
        let (row, col) = screen.cursor();
        assert!(row < rows && col < cols);
        assert_eq!(screen.rows().len(), usize::from(rows));
        assert!(screen.rows().all(|row| !row.text.contains(char::is_control)));
        assert!(
            screen.new_history().count() <= screen.history_length() && screen.history_length() <= SCROLLBACK
        );

        plain.resize(rows, cols);
        plain.push(&String::from_utf8_lossy(bytes));
        plain.take();
    }
}
