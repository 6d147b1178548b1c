//! The rules by which Windows reads command lines, program names and environments.
//!
//! Nothing here calls the operating system, so the tests run everywhere.

pub mod batch;
pub mod command_line;
pub mod environment;
pub mod msys_line;
pub mod search;

/// How long Windows takes `text` to be: it counts UTF-16 units.
pub fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

/// Cases that are the same on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
