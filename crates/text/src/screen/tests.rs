//! The comparison with xterm.js is among the JavaScript tests.

use super::*;

fn lines(screen: &Screen) -> Vec<String> {
    screen.rows().map(|row| row.text).collect()
}

fn new_history(screen: &mut Screen) -> Vec<String> {
    screen.new_history().map(|row| row.text.clone()).collect()
}

#[test]
fn queries_are_answered_in_place_however_the_bytes_are_split() {
    let output = "é\x1b[6n\r\n€€\x1b[6n\x1b[c\x1b[18t\x1b]11;?\x07\x1b[5n!".as_bytes();
    for size in 1..=output.len() {
        let mut screen = Screen::new(3, 10, 0);
        let replies: String = output.chunks(size).map(|piece| screen.push(piece)).collect();
        assert_eq!(replies, "\x1b[1;2R\x1b[2;3R\x1b[?1;2c\x1b[8;3;10t\x1b]11;rgb:0000/0000/0000\x07\x1b[0n");
        assert_eq!(lines(&screen), ["é", "€€!", ""]);
    }
}

#[test]
fn the_cursor_stays_on_a_full_row() {
    let mut screen = Screen::new(2, 3, 0);
    screen.push(b"abc");
    assert_eq!(screen.cursor(), (0, 2));
}

#[test]
fn each_row_of_history_is_given_once_until_a_resize() {
    let mut screen = Screen::new(1, 4, 3);
    screen.push(b"a\r\nb\r\n");
    assert_eq!(new_history(&mut screen), ["a", "b"]);
    screen.push(b"c\r\ndddd\r\n");
    assert_eq!((new_history(&mut screen), screen.history_length()), (vec!["c".into(), "dddd".into()], 3));
    screen.resize(1, 2);
    assert_eq!(new_history(&mut screen), ["c", "dd", "dd"]);
}

#[test]
fn the_history_stays_within_its_memory() {
    let mut screen = Screen::new(1, 1000, 100_000);
    let row = "\x1b[31mx\x1b[32my".repeat(500);
    (0..2500).for_each(|_| _ = screen.push(row.as_bytes()));
    let bytes: usize = screen.new_history().map(Row::footprint).sum();
    assert!((31 << 20..=32 << 20).contains(&bytes), "{bytes}");
}

#[test]
fn a_cell_keeps_a_bounded_number_of_accents() {
    let mut screen = Screen::new(1, 4, 0);
    screen.push(format!("e{}!", "\u{301}".repeat(999)).as_bytes());
    assert_eq!(lines(&screen), [format!("e{}!", "\u{301}".repeat(crate::MAX_MARKS))]);
}

#[test]
fn a_wide_character_is_replaced_on_a_screen_of_one_column() {
    let mut screen = Screen::new(2, 1, 0);
    screen.push("漢x".as_bytes());
    assert_eq!(lines(&screen), ["\u{fffd}", "x"]);
}
