use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const PIECES: &[&str] = &[
    "a",
    "é€",
    "°\u{85}\x7f",
    "\x1b[38:5;1m",
    "\n",
    "\r",
    "\x08",
    "\0",
    "\x1b",
    "[",
    "\x1b[2A",
    "\x1b[B",
    "\x1b[K",
    "\x1b[2K",
    "\x1b[J",
    "\x1b[2J",
    "\x1b[H",
    "\x1b[3;4H",
    "\x1b7",
    "\x1b8",
    "\x1b[5C",
    "\x1b[31m",
    "\x1b]0;",
    "\x1b[?1049h",
    "\x1b[?1049l",
];

fn rendered<'a>(mut plain: Plain, pieces: impl IntoIterator<Item = &'a str>) -> String {
    pieces.into_iter().for_each(|piece| plain.push(piece));
    plain.flush();
    plain.take()
}

#[test]
fn redraws_leave_the_last_frame() {
    for (input, expected) in [
        ("a 1\nb 1\n\x1b[2Aa 2\nb 2\n", "a 2\nb 2\n"),
        ("a\nb\nc\n\x1b[2K\x1b[1A\x1b[2K\x1b[1A\x1b[2K\x1b[1A\x1b[2K\x1b[Gdone\n", "done\n"),
        ("log\nlong frame\nmore\n\x1b[2F\x1b[Jshort\n", "log\nshort\n"),
        ("a 1\nb 1\n\x1b[2Aa 2", "a 2\nb 1\n"),
        ("\x1b7one\ntwo\n\x1b8ONE\n\n", "ONE\ntwo\n"),
        ("before\n\x1b[2J\x1b[Hframe 1\n\x1b[2J\x1b[Hframe 2\n", "before\nframe 2\n"),
        ("before\n\x1b[?1049h\x1b[2;3Hx\x1b[?1049lafter", "before\n\n  x\nafter"),
        ("before\n\n\n\n\x1b[1;1H\x1b[0Jready\n", "before\nready\n"),
        ("a.txt\0b.txt\0\0", "a.txt\nb.txt\n"),
    ] {
        assert_eq!(plain(input), expected, "{input:?}");
    }
}

#[test]
fn rows_are_counted_from_the_top_of_a_terminal_that_has_scrolled() {
    assert_eq!(rendered(Plain::new(99, Some(2)), ["a\nb\nc\nd\x1b[1;2H!"]), "a\nb\nc!\nd");
}

#[test]
fn a_long_line_is_clipped_and_counted() {
    let mut plain = Plain::new(3, None);
    plain.push("ééééé\rx\nabc\n");
    plain.flush();
    assert_eq!((&*plain.take(), plain.clipped_chars()), ("xéé[... 2 characters omitted ...]\nabc\n", 2));
}

#[test]
fn each_flush_renders_what_is_new_or_redrawn() {
    let mut plain = Plain::new(99, None);
    for (input, expected) in [
        ("name? ", "name? "),
        ("me\n10%", "me\n10%"),
        ("\r20%", "20%"),
        ("\n", "\n"),
        ("\x1b[A30%\n", "30%\n"),
        ("", ""),
    ] {
        plain.push(input);
        plain.flush();
        assert_eq!(plain.take(), expected, "{input:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_text_is_plain_however_it_is_split(pieces in vec(prop::sample::select(PIECES), 0..60), rows in prop::option::of(1..5u16), limit in 1..9usize) {
        let whole = pieces.concat();
        let text = rendered(Plain::new(limit, rows), [&*whole]);
        prop_assert_eq!(&rendered(Plain::new(limit, rows), whole.split_inclusive(|_| true)), &text);
        prop_assert!(text.chars().all(|character| character == '\n' || !character.is_control()));
        prop_assert_eq!(plain(&text), text);
    }

    #[test]
    fn the_shortcut_agrees_with_the_parser(pieces in vec(prop::sample::select(PIECES), 0..60), limit in 1..9usize) {
        let whole = pieces.concat();
        let (mut parsed, mut rest) = (Plain::new(limit, None), &*whole);
        while !rest.is_empty() {
            rest = parsed.parse_line(rest);
        }
        prop_assert_eq!(rendered(parsed, []), rendered(Plain::new(limit, None), [&*whole]));
    }

    #[test]
    fn flushes_of_text_without_redraws_add_up(pieces in vec("[aé\n]{0,4}", 0..30), rows in prop::option::of(1..5u16)) {
        let mut plain = Plain::new(999, rows);
        for piece in &pieces {
            plain.push(piece);
            plain.flush();
        }
        prop_assert_eq!(plain.take(), pieces.concat());
    }
}
