//! No output and no resize makes the emulator panic, or moves the cursor off the screen.

#![no_main]

use libfuzzer_sys::fuzz_target;
use spawnkeep_text::Screen;

fuzz_target!(|data: &[u8]| {
    let mut screen = Screen::new(24, 80).unwrap();
    // Each piece begins with the screen's new size.
    for piece in data.split(|&byte| byte == 0xff) {
        let Some((&[rows, cols], bytes)) = piece.split_first_chunk() else { continue };
        let (rows, cols) = (u16::from(rows % 12) + 1, u16::from(cols % 12) + 1);
        screen.resize(rows, cols);
        screen.push(bytes, &mut String::new());
        let (row, col) = screen.cursor();
        assert!(row < rows && col < cols);
        assert_eq!(screen.lines().len(), usize::from(rows));
    }
});
