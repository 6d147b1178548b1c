#![allow(clippy::unwrap_used, reason = "a test may panic")]

use super::Verdict::{Hidden, Open, ReadOnly};
use super::*;

fn order(hide: &str, read_only: &str, except: &str) -> Order {
    let mut order = Order::default();
    for (list, entries) in [(List::Hide, hide), (List::ReadOnly, read_only), (List::Except, except)] {
        for entry in entries.split_whitespace() {
            order.add(list, Pattern::parse(entry).unwrap());
        }
    }
    order
}

fn verdicts<const N: usize>(order: &Order, paths: [&str; N]) -> [Verdict; N] {
    paths.map(|path| order.verdict(path.as_ref(), false, None))
}

#[test]
fn without_except_hide_wins_whichever_is_deeper() {
    let order = order("/a /b/c", "/a/c /b", "");
    assert_eq!(verdicts(&order, ["/a/c/x", "/b/c/x", "/b/x", "/ax"]), [Hidden, Hidden, ReadOnly, Open]);
}

#[test]
fn the_deepest_rule_wins_and_except_wins_a_tie() {
    let order = order("/h /h/w/s /t", "/h/w/r /t", "/h/w /h/w/r/o /t");
    assert_eq!(
        verdicts(&order, ["/h/x", "/h/w/x", "/h/w/s/x", "/h/w/r/x", "/h/w/r/o/x", "/t/x"]),
        [Hidden, Open, Hidden, ReadOnly, Open, Open]
    );
}

#[test]
fn a_deep_exception_lifts_the_deep_rule_that_it_meets_or_else_all() {
    let order = order("/**/.env.* /vault /named/.env.example /all/**", "", "/**/.env.example /**/*.md");
    assert_eq!(
        verdicts(
            &order,
            ["/a/.env.example", "/vault/.env.example", "/named/.env.example", "/vault/a.md", "/all/a/b.md"]
        ),
        [Open, Hidden, Hidden, Open, Open]
    );
}

#[test]
fn a_pattern_of_read_only_holds_only_for_what_was_there() {
    let (order, old) = (order("", "/**/.git", ""), HashSet::from(["/a/.git".into()]));
    let verdict = |path: &str| order.verdict(path.as_ref(), false, Some(&old));
    assert_eq!([verdict("/a/.git/config"), verdict("/b/.git/config")], [ReadOnly, Open]);
}
