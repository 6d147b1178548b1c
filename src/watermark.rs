//! Keeps the heap from shrinking in the middle of a flood of output.
//!
//! V8 frees a flood's buffers in batches of about 32 MiB. glibc then returns the top of its heap to
//! the kernel, and the next batch faults every page in again, which doubles the time of the flood.
//! One live block at the top prevents that, without changing the host's allocator settings.

use std::cell::Cell;

/// Anything smaller is no part of a flood.
const FLOOD_BYTES: usize = 16 << 10;

thread_local! {
    static HIGHEST: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Notes that a buffer of this size has just been made. A small one lets the heap shrink again.
pub fn note(bytes: usize) {
    let highest = HIGHEST.take();
    if bytes >= FLOOD_BYTES {
        // glibc maps a large block outside its heap, where it would hold nothing in place, until one of
        // that size has been freed. In a process's first flood, none has been yet.
        drop(std::hint::black_box(Vec::<u8>::with_capacity(bytes)));
        // It is never written, so it costs no pages of its own.
        HIGHEST.set(std::cmp::max_by_key(highest, Vec::with_capacity(bytes), Vec::as_ptr));
    }
}
