//! Fails an input that takes too long or holds too much memory for its length. libFuzzer's own limits are the
//! same for every input, and far too high to notice a costly sequence.

use std::alloc::System;
use std::time::{Duration, Instant};

use cap::Cap;

#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, usize::MAX);

const BASE_TIME: Duration = Duration::from_millis(100);
const BASE_BYTES: usize = 2 << 20;

/// Runs `work` for an input of this length, of which each byte may cost this much time and memory.
pub fn within(length: usize, time_for_each: Duration, bytes_for_each: usize, work: impl Fn()) {
    // Past the limit an allocation fails, and that aborts.
    ALLOCATOR.set_limit(ALLOCATOR.allocated() + BASE_BYTES + length * bytes_for_each).unwrap();
    let limit = BASE_TIME + time_for_each * length as u32;
    // A busy machine can make any one try slow.
    let is_quick = (0..3).any(|_| {
        let began = Instant::now();
        work();
        began.elapsed() <= limit
    });
    ALLOCATOR.set_limit(usize::MAX).unwrap();
    assert!(is_quick, "{length} bytes took more than {limit:?}");
}
