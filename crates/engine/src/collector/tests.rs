//! The model is the whole stream in one string.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const TEXT: &str = "[ab\né€😀]{0,60}";

fn filled(head: usize, tail: usize, bytes: &[u8], size: usize) -> Collector {
    let mut collector = Collector::new(head, tail);
    bytes.chunks(size).for_each(|chunk| collector.push(chunk));
    collector.end();
    collector
}

fn floor(text: &str, offset: usize) -> usize {
    (0..=offset.min(text.len())).rev().find(|&at| text.is_char_boundary(at)).unwrap()
}

fn ceiling(text: &str, offset: usize) -> usize {
    (offset.min(text.len())..).find(|&at| text.is_char_boundary(at)).unwrap()
}

/// Splits an excerpt at its marker.
fn ends(excerpt: &Excerpt) -> (&str, &str) {
    excerpt.text.split_once(&format!("[... {} bytes omitted ...]\n", excerpt.omitted)).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_read_is_the_models_suffix(text in TEXT, head in 0..40usize, tail in 0..60usize, size in 1..30usize, offset in 0..200usize) {
        let first = if text.len() <= head + tail { 0 } else { text.len() - tail };
        let expected = Read {
            text: text[ceiling(&text, offset.max(first))..].into(),
            next_offset: text.len() as u64,
            lossy: offset < first,
        };
        prop_assert_eq!(filled(head, tail, text.as_bytes(), size).read_from(offset as u64), expected);
    }

    #[test]
    fn an_excerpt_is_the_models_two_ends(text in TEXT, head in 0..40usize, tail in 0..60usize, size in 1..30usize) {
        let excerpt = filled(head, tail, text.as_bytes(), size).excerpt(Budget::default());
        if text.len() <= head + tail {
            prop_assert_eq!((excerpt.text, excerpt.omitted), (text, 0));
        } else {
            let (first, last) = (&text[..floor(&text, head)], &text[ceiling(&text, text.len() - tail)..]);
            prop_assert_eq!(excerpt.omitted as usize, text.len() - first.len() - last.len());
            prop_assert_eq!(ends(&excerpt).0.trim_end_matches('\n'), first.trim_end_matches('\n'));
            prop_assert_eq!(ends(&excerpt).1, last);
        }
    }

    #[test]
    fn a_budget_is_kept(text in TEXT, head in 0..99usize, tail in 0..99usize, bytes in prop::option::of(0..99usize), lines in prop::option::of(1..9usize)) {
        let excerpt = filled(head, tail, text.as_bytes(), 7).excerpt(Budget { bytes, lines, ..Budget::default() });
        let kept = text.len() - excerpt.omitted as usize;
        let (first, last) = if excerpt.omitted == 0 { ("", &excerpt.text[..]) } else { ends(&excerpt) };
        prop_assert!(text.starts_with(&first[..kept - last.len()]) && text.ends_with(last));
        prop_assert!(kept <= bytes.unwrap_or(kept));
        prop_assert!(lines.is_none_or(|lines| first.lines().count() + last.lines().count() <= lines));
    }

    #[test]
    fn a_cut_between_lines_leaves_only_whole_ones(lines in vec("<[aé]{0,3}>\n", 0..30), head in 9..40usize, tail in 0..40usize, bytes in prop::option::of(18..99usize)) {
        let budget = Budget { bytes, whole_lines: true, ..Budget::default() };
        let text = filled(head, tail, lines.concat().as_bytes(), 7).excerpt(budget).text;
        prop_assert!(text.lines().all(|line| line.starts_with("[...") || (line.starts_with('<') && line.ends_with('>'))), "{}", text);
    }

    #[test]
    fn reads_after_each_write_add_up_whatever_the_bytes(bytes in vec(prop::sample::select(&b"a\xe2\x82\xac\xf0\x9f\xff\xc3"[..]), 0..60), size in 1..5usize) {
        let mut collector = Collector::new(0, 100);
        let (mut text, mut offset) = (String::new(), 0);
        for chunk in bytes.chunks(size).map(Some).chain([None]) {
            match chunk {
                Some(chunk) => collector.push(chunk),
                None => collector.end(),
            }
            let read = collector.read_from(offset);
            text += &read.text;
            offset = read.next_offset;
        }
        prop_assert_eq!((&text[..], offset), (&String::from_utf8_lossy(&bytes)[..], bytes.len() as u64));
    }

    #[test]
    fn a_copy_fed_with_pieces_reads_like_the_original(text in TEXT, head in 0..20usize, tail in 0..30usize, size in 1..80usize) {
        let (mut far, mut copy) = (Collector::new(head, tail), Collector::new(head, tail));
        for chunk in text.as_bytes().chunks(size) {
            far.push(chunk);
            for (offset, bytes) in far.pieces() {
                copy.skip(offset - copy.total());
                copy.push(&bytes);
            }
            far.move_mark(far.total());
        }
        copy.end();
        let original = filled(head, tail, text.as_bytes(), size);
        prop_assert_eq!(copy.excerpt(Budget::default()), original.excerpt(Budget::default()));
        prop_assert_eq!(copy.read_from(0), original.read_from(0));
    }

    #[test]
    fn consuming_excerpts_account_for_every_byte(text in TEXT, size in 1..40usize) {
        let mut collector = Collector::new(8, 8);
        let mut start = 0;
        for chunk in text.as_bytes().chunks(size) {
            collector.push(chunk);
            let excerpt = collector.excerpt(Budget { bytes: Some(16), ..Budget::default() });
            let new = &text[start..excerpt.end as usize];
            if excerpt.omitted == 0 {
                prop_assert_eq!(&excerpt.text, new);
            } else {
                prop_assert!(ends(&excerpt).0.starts_with(&new[..floor(new, 8)]) && new.ends_with(ends(&excerpt).1));
            }
            collector.move_mark(excerpt.end);
            start = excerpt.end as usize;
        }
        prop_assert_eq!(start, text.len());
    }
}
