use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const PIECES: &[&str] = &[
    "a",
    "é€",
    "漢",
    "😀",
    "\u{301}",
    "\x1f",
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

fn plain(text: &str) -> String {
    super::plain(text, usize::MAX).unwrap()
}

/// Both renderers, of which the terminal's is too narrow for some of the lines.
fn both(limit: usize) -> [Plain; 2] {
    [Plain::new(limit, None), Plain::new(limit, Some((9, 12)))]
}

/// What a terminal's driver makes of a program's line ends.
fn with_returns(text: &str) -> String {
    text.replace('\n', "\r\n")
}

fn rendered<'a>(mut plain: Plain, pieces: impl IntoIterator<Item = &'a str>) -> String {
    for piece in pieces {
        plain.push(piece);
    }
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
        (
            "before\n\x1b[2J\x1b[Hframe 1\n\x1b[2J\x1b[Hframe 2\n",
            "before\n[... 1 cleared line omitted ...]\nframe 2\n",
        ),
        ("\x1bca\n\nb\x1bcc\x1b[H\x1b[Jd", "[... 3 cleared lines omitted ...]\nd"),
        ("\x1bcerror\n\x1bc", "[... 1 cleared line omitted ...]\n"),
        ("a\n\x1b[H\x1b[2J\x1b[3J\x1bcb", "a\nb"),
        ("before\n\x1b[?1049h\x1b[2;3Hx\x1b[?1049lafter", "before\n\n  x\nafter"),
        ("before\n\n\n\n\x1b[1;1H\x1b[0Jready\n", "before\nready\n"),
        ("a.txt\0b.txt\0\0", "a.txt\nb.txt\n"),
        ("12\x1f34\x0156\x01\x1b[m\x02!", "12␟34␁56!"),
        ("a\tb ", "a\tb "),
        ("working...\r処理完了！\n", "処理完了！\n"),
        ("処理中\rok", "ok理中"),
        ("処理\rabc", "abc"),
        ("処理\r\x1b[Cx", " x理"),
        ("e\u{301}e\u{301}:old\r\x1b[3Cnew", "e\u{301}e\u{301}:new"),
    ] {
        for plain in both(99) {
            assert_eq!(rendered(plain, [&*with_returns(input)]), expected, "{input:?}");
        }
    }
}

#[test]
fn a_text_that_would_be_too_long_is_refused() {
    assert_eq!(super::plain("\x1b[9Cx", 10).as_deref(), Some("         x"));
    assert_eq!(super::plain("\x1b[9Cx", 9), None);
}

#[test]
fn a_resize_neither_loses_nor_repeats_text() {
    let mut plain = Plain::new(99, Some((3, 8)));
    plain.push("first line\r\nsecond line");
    plain.resize(2, 3);
    plain.resize(5, 20);
    assert_eq!(rendered(plain, ["\r\nthird"]), "first line\nsecond line\nthird");
}

#[test]
fn rows_are_counted_from_the_top_of_a_terminal_that_has_scrolled() {
    assert_eq!(rendered(Plain::new(99, Some((2, 9))), ["a\r\nb\r\nc\r\nd\x1b[1;2H!"]), "a\nb\nc!\nd");
}

#[test]
fn a_long_line_is_clipped_and_counted() {
    for mut plain in both(3) {
        plain.push("ééééé\rx\r\nabc\r\n");
        plain.flush();
        assert_eq!((&*plain.take(), plain.take_left_out()), ("xéé[... 2 characters omitted ...]\nabc\n", 2));
    }
}

#[test]
fn each_flush_renders_what_is_new_or_redrawn() {
    for mut plain in both(99) {
        for (input, expected) in [
            ("name? ", "name? "),
            ("me\n10%", "me\n10%"),
            ("\r20%", "20%"),
            ("\n", "\n"),
            ("\x1b[A30%\n", "30%\n"),
            ("", ""),
            ("\x1bcseen\n", "seen\n"),
            ("\x1bcnext\n", "next\n"),
        ] {
            plain.push(&with_returns(input));
            plain.flush();
            assert_eq!(plain.take(), expected, "{input:?}");
        }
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
    fn the_text_is_plain_however_it_is_split(pieces in vec(prop::sample::select(PIECES), 0..60), size in prop::option::of((1..5u16, 1..9u16)), limit in 1..9usize) {
        let whole = pieces.concat();
        let text = rendered(Plain::new(limit, size), [&*whole]);
        prop_assert_eq!(&rendered(Plain::new(limit, size), whole.split_inclusive(|_| true)), &text);
        prop_assert!(text.chars().all(|character| character == '\n' || !character.is_control()));
        prop_assert_eq!(plain(&text), text);
    }

    #[test]
    fn the_shortcut_agrees_with_the_parser(pieces in vec(prop::sample::select(PIECES), 0..60), limit in 1..9usize) {
        let whole = pieces.concat();
        let (mut parsed, mut rest) = (Piped::new(limit), &*whole);
        while !rest.is_empty() {
            rest = parsed.parse_line(rest);
        }
        prop_assert_eq!(rendered(Plain(Renderer::Piped(Box::new(parsed))), []), rendered(Plain::new(limit, None), [&*whole]));
    }

    #[test]
    fn flushes_of_text_without_redraws_add_up(pieces in vec("[aé\n]{0,4}", 0..30), size in prop::option::of((1..5u16, 1..9u16))) {
        let mut plain = Plain::new(999, size);
        for piece in &pieces {
            plain.push(&with_returns(piece));
            plain.flush();
        }
        prop_assert_eq!(plain.take(), pieces.concat());
    }
}
