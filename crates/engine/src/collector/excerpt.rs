//! A head, a marker and a tail.

use super::{Collector, utf8};

/// How much an excerpt may hold, beside its marker.
#[derive(Debug, Clone, Copy, Default)]
pub struct Budget {
    /// Bytes, half for each end. Without it, as many as are in memory.
    pub bytes: Option<usize>,
    /// Lines, half for each end.
    pub lines: Option<usize>,
    /// Cuts between lines, unless not even one line would be left.
    pub whole_lines: bool,
    /// Covers the whole stream, and not only what has come since the mark.
    pub from_start: bool,
}

/// The result of [`Collector::excerpt`].
#[derive(Debug, PartialEq, Eq)]
pub struct Excerpt {
    /// Everything, or the two ends with a marker between them.
    pub text: String,
    /// How many bytes the marker stands for.
    pub omitted: u64,
    /// The offset at which the text ends.
    pub end: u64,
}

impl Collector {
    /// The text since the mark, cut to `budget` between characters.
    pub fn excerpt(&self, budget: Budget) -> Excerpt {
        if let Some(rewound) = budget.from_start.then(|| self.rewound()).flatten() {
            return rewound.excerpt(budget);
        }
        let start = if budget.from_start { 0 } else { self.mark };
        let end = self.text_end().max(start);
        let unbroken = self.unbroken_from() <= start;
        if unbroken && budget.bytes.is_none_or(|bytes| end - start <= bytes as u64) {
            let all = self.copy(start, end);
            if budget.lines.is_none_or(|lines| first_lines(&all, lines) == all.len()) {
                return Excerpt { text: utf8::decode(all), omitted: 0, end };
            }
        }

        let kept_head_end = if start == self.mark { self.head_end() } else { start };
        let (mut head_end, mut tail_start) =
            (if unbroken { end } else { kept_head_end }, self.unbroken_from().max(start));
        if let Some(bytes) = budget.bytes {
            head_end = head_end.min(start + (bytes / 2) as u64);
            tail_start = tail_start.max(end.saturating_sub(bytes.div_ceil(2) as u64));
        }
        let mut head = self.copy(start, head_end);
        let mut tail = self.copy(self.next_boundary(tail_start).min(end), end);
        head.truncate(head.len() - utf8::unfinished(&head));
        if budget.whole_lines {
            let starts_line = tail_start == start
                || self.bytes_in(tail_start - 1..tail_start).is_some_and(|byte| byte == b"\n");
            let head_length = memchr::memrchr(b'\n', &head).map_or(0, |index| index + 1);
            let partial = if starts_line { 0 } else { first_lines(&tail, 1) };
            if head_length > 0 || partial < tail.len() {
                head.truncate(head_length);
                tail.drain(..partial);
            }
        }
        if let Some(lines) = budget.lines {
            let for_head = if self.head_capacity == 0 { 0 } else { lines / 2 };
            head.truncate(first_lines(&head, for_head));
            tail.drain(..tail.len() - last_lines(&tail, lines - for_head));
        }

        let omitted = end - start - (head.len() + tail.len()) as u64;
        let gap = if head.is_empty() || head.ends_with(b"\n") { "" } else { "\n" };
        let (head, tail) = (utf8::decode(head), utf8::decode(tail));
        Excerpt { text: format!("{head}{gap}[... {omitted} bytes omitted ...]\n{tail}"), omitted, end }
    }
}

/// The length of the first `count` lines.
fn first_lines(bytes: &[u8], count: usize) -> usize {
    bytes.split_inclusive(|&byte| byte == b'\n').take(count).map(<[u8]>::len).sum()
}

/// The length of the last `count` lines.
fn last_lines(bytes: &[u8], count: usize) -> usize {
    bytes.split_inclusive(|&byte| byte == b'\n').rev().take(count).map(<[u8]>::len).sum()
}
