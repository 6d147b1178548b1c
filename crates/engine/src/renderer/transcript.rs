//! A second collector for an output, which holds its text after decoding and rendering.

use std::panic::{AssertUnwindSafe, catch_unwind};

use spawnkeep_protocol::engine::{Event, Transcribed};
use spawnkeep_protocol::{self as protocol, ErrorCode, Failure, Size};
use spawnkeep_text::{BinaryFilter, Decoder, Plain};

use crate::collector::Shared;

pub struct Transcript {
    /// The number of its collector among the command's streams.
    stream: u8,
    collector: Shared,
    /// Only plain text in UTF-8 has one. Other encodings make text of bytes that it would take for binary.
    filter: Option<BinaryFilter>,
    decoder: Decoder,
    /// Set if plain text is wanted.
    max_line_chars: Option<u32>,
    terminal: Option<Size>,
    /// Made on first use, since that of a large terminal takes a while.
    plain: Option<Plain>,
    progress: Transcribed,
    /// Bytes that have been left out, and that the text does not yet tell of.
    skipped_bytes: usize,
    ends_mid_line: bool,
}

impl Transcript {
    pub fn new(
        config: &protocol::Transcript,
        stream: u8,
        collector: Shared,
        terminal: Option<Size>,
    ) -> Result<Self, Failure> {
        let decoder = match &config.encoding {
            None => Decoder::utf8(),
            Some(label) => Decoder::for_label(label).ok_or_else(|| {
                Failure::new(ErrorCode::Unsupported, format!("encoding: '{label}' cannot be decoded"))
            })?,
        };
        Ok(Self {
            stream,
            collector,
            filter: (config.encoding.is_none() && config.max_line_chars.is_some())
                .then(BinaryFilter::default),
            decoder,
            max_line_chars: config.max_line_chars,
            terminal,
            plain: None,
            progress: Transcribed::default(),
            skipped_bytes: 0,
            ends_mid_line: false,
        })
    }

    pub fn push(&mut self, bytes: &[u8], events: &mut Vec<Event>) {
        self.progress.source_bytes += bytes.len() as u64;
        let filtered = self.filter.as_mut().map(|filter| filter.push(bytes));
        self.transcribe(filtered.as_deref().unwrap_or(bytes), false);
        events.extend(self.collector.lock().take_watch().then_some(Event::Grew { fd: self.stream }));
    }

    /// Counts output that there was no time to render.
    pub fn skip(&mut self, length: usize) {
        self.progress.source_bytes += length as u64;
        self.skipped_bytes += length;
    }

    /// Collects the lines that could still be redrawn, and says how far the transcript has come.
    pub fn flush(&mut self) -> Event {
        self.catch_up(false)
    }

    pub fn finish(mut self) -> Event {
        self.catch_up(true)
    }

    pub fn resize(&mut self, size: Size) {
        self.render(|plain| plain.resize(size.rows, size.cols));
        self.terminal = Some(size);
    }

    fn catch_up(&mut self, is_last: bool) -> Event {
        let held = self.filter.as_mut().map(BinaryFilter::flush).unwrap_or_default();
        self.transcribe(&held, is_last);
        self.render(Plain::flush);
        if let skipped @ 1.. = std::mem::take(&mut self.skipped_bytes) {
            let gap = if self.ends_mid_line { "\n" } else { "" };
            self.collect(&format!("{gap}[... {skipped} bytes omitted ...]\n"));
            self.progress.skipped_bytes += skipped as u64;
        }
        let progress = Transcribed {
            lines: self.progress.lines + u64::from(self.ends_mid_line),
            binary_bytes: self.filter.as_ref().map_or(0, BinaryFilter::omitted_bytes),
            ..self.progress
        };
        Event::Transcribed { stream: self.stream, progress }
    }

    fn transcribe(&mut self, bytes: &[u8], is_last: bool) {
        let text = self.decoder.decode(bytes, is_last);
        if self.max_line_chars.is_none() {
            self.collect(&text);
        } else if !self.render(|plain| plain.push(&text)) {
            self.skipped_bytes += bytes.len();
        }
    }

    /// Says whether that worked. A bug in the emulator costs the lines that it held, and not the command.
    fn render(&mut self, work: impl FnOnce(&mut Plain)) -> bool {
        let Some(limit) = self.max_line_chars else { return true };
        let terminal = self.terminal.map(|size| (size.rows, size.cols));
        let mut plain = self.plain.take().unwrap_or_else(|| Plain::new(limit as usize, terminal));
        let has_worked = catch_unwind(AssertUnwindSafe(|| work(&mut plain))).is_ok();
        self.progress.left_out += plain.take_left_out();
        self.collect(&plain.take());
        self.plain = has_worked.then_some(plain);
        has_worked
    }

    fn collect(&mut self, text: &str) {
        if !text.is_empty() {
            self.progress.lines += memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64;
            self.ends_mid_line = !text.ends_with('\n');
            self.collector.lock().push(text.as_bytes());
        }
    }
}

impl Drop for Transcript {
    fn drop(&mut self) {
        self.collector.lock().end();
    }
}
