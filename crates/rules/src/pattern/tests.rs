#![allow(clippy::unwrap_used, reason = "a test may panic")]

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// A path that ends in `/` stands for a folder.
fn matches(pattern: &str, path: &str) -> bool {
    Pattern::parse(pattern).unwrap().matches(path.trim_end_matches('/').as_ref(), path.ends_with('/'))
}

#[test]
fn each_pattern_matches_what_it_says_and_no_more() {
    let cases = [
        ("/w/*.pem", "/w/a.pem /w/.pem", "/w/a/b.pem /w/a.pem2 /wx/a.pem /w/"),
        ("/w/**/.env", "/w/.env /w/a/b/.env /w/.env/", "/w/a.env /w/node_modules/.env /w/.git/a/.env"),
        ("/w/**/.git", "/w/.git/ /w/a/.git", "/w/.git/a/.git"),
        ("/w/node_modules/**/.env", "/w/node_modules/a/.env", "/w/.env"),
        ("/w/**", "/w/a /w/a/b /w/node_modules/", "/w/"),
        ("/w/*/", "/w/a/", "/w/a"),
        ("/w/app/[id]/?{a,b}", "/w/app/[id]/?{a,b}", "/w/app/i/xa"),
        (r"/w/a\*b", "/w/a*b", r"/w/axb /w/a\xb"),
        (r"/w/\**\x", r"/w/*a\x", r"/w/a\x"),
        ("/*a*a", "/aa /baba", "/a"),
    ];
    for (pattern, matched, others) in cases {
        assert!(matched.split(' ').all(|path| matches(pattern, path)), "{pattern}");
        assert!(!others.split(' ').any(|path| matches(pattern, path)), "{pattern}");
    }
}

#[test]
fn a_pattern_that_cannot_be_followed_is_refused() {
    assert!(Pattern::parse("*/../a").is_err());
    assert!(Pattern::parse(&"*/".repeat(63)).is_err());
    assert!(Pattern::parse("../*").is_ok());
}

fn by_trying_all(parts: &[&str], names: &[&str]) -> bool {
    match (parts, names) {
        ([], _) => names.is_empty(),
        (["**"], _) => !names.is_empty(),
        (["**", rest @ ..], _) => (0..=names.len()).any(|skipped| by_trying_all(rest, &names[skipped..])),
        ([part, parts @ ..], [name, names @ ..]) => {
            name.starts_with(part.trim_end_matches('*'))
                && (part.ends_with('*') || part == name)
                && by_trying_all(parts, names)
        }
        _ => false,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn it_agrees_with_a_search_of_all_ways_and_the_walk_reaches_every_match(
        parts in prop::collection::vec(prop::sample::select(&["a", "b", "a*", "*", "**"][..]), 1..5),
        names in prop::collection::vec(prop::sample::select(&["a", "b", "ab"][..]), 1..6),
    ) {
        let pattern = Pattern::parse(&format!("/{}", parts.join("/"))).unwrap();
        let path = PathBuf::from(format!("/{}", names.join("/")));
        prop_assert_eq!(pattern.matches(&path, false), by_trying_all(&parts, &names));
        if pattern.matches(&path, false) {
            let mut way = path.ancestors().skip(1).filter(|folder| folder.starts_with(&pattern.base));
            prop_assert!(way.all(|folder| pattern.looks_inside(folder)));
        }
    }
}
