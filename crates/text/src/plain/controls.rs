//! Control characters that do nothing on a screen, but which programs put between fields.
//!
//! Each is kept as a mark of no width on the character before it, and is made visible when its line is rendered.

/// The others move the cursor, ring the bell, switch character sets or end a sequence.
pub fn is_separator(control: u8) -> bool {
    matches!(control, 0x01..=0x06 | 0x10..=0x17 | 0x19 | 0x1c..=0x1f)
}

/// The characters that stand for a cell's marks. A separator becomes its Unicode symbol, such as `␟`.
pub fn visible(marks: &[char]) -> impl Iterator<Item = char> {
    marks.iter().enumerate().filter_map(|(index, &mark)| match (&marks[..index], mark, &marks[index + 1..]) {
        // Prompts put this pair around their colours, to tell readline that those take no room.
        (_, '\x01', ['\x02', ..]) | ([.., '\x01'], '\x02', _) => None,
        (_, ..' ', _) => char::from_u32(u32::from('␀') + u32::from(mark)),
        _ => Some(mark),
    })
}
