//! A second collector for an output, which holds its text after decoding and rendering.

use spawnkeep_protocol::session::{Event, Transcribed};
use spawnkeep_protocol::{self as protocol, ErrorCode, Failure, Size};
use spawnkeep_text::{Decoder, Plain};

use crate::collector::Shared;

/// Rendering can lengthen its input, so a large read is rendered a little at a time.
const PIECE_BYTES: usize = 16 << 10;

pub struct Transcript {
    /// The number of its collector among the command's streams.
    stream: u8,
    collector: Shared,
    decoder: Decoder,
    plain: Option<Plain>,
    source_bytes: u64,
    newlines: u64,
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
        let rows = terminal.map(|size| size.rows);
        let plain = config.max_line_chars.map(|limit| Plain::new(limit as usize, rows));
        Ok(Self { stream, collector, decoder, plain, source_bytes: 0, newlines: 0, ends_mid_line: false })
    }

    pub fn push(&mut self, bytes: &[u8], events: &mut Vec<Event>) {
        self.source_bytes += bytes.len() as u64;
        bytes.chunks(PIECE_BYTES).for_each(|piece| self.transcribe(piece, false));
        events.extend(self.collector.lock().take_watch().then_some(Event::Grew { fd: self.stream }));
    }

    /// Collects the lines that could still be redrawn, and says how far the transcript has come.
    pub fn flush(&mut self, events: &mut Vec<Event>) {
        if let Some(plain) = &mut self.plain {
            plain.flush();
            let text = plain.take();
            self.collect(&text);
        }
        let progress = Transcribed {
            source_bytes: self.source_bytes,
            lines: self.newlines + u64::from(self.ends_mid_line),
            clipped_chars: self.plain.as_ref().map_or(0, Plain::clipped_chars),
        };
        events.push(Event::Transcribed { stream: self.stream, progress });
    }

    pub fn finish(mut self, events: &mut Vec<Event>) {
        self.transcribe(&[], true);
        self.flush(events);
        self.collector.lock().end();
    }

    pub fn resize(&mut self, size: Size) {
        self.plain.iter_mut().for_each(|plain| plain.resize(size.rows));
    }

    fn transcribe(&mut self, bytes: &[u8], last: bool) {
        let mut text = self.decoder.decode(bytes, last);
        if let Some(plain) = &mut self.plain {
            plain.push(&text);
            text = plain.take();
        }
        self.collect(&text);
    }

    fn collect(&mut self, text: &str) {
        if !text.is_empty() {
            self.newlines += memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64;
            self.ends_mid_line = !text.ends_with('\n');
            self.collector.lock().push(text.as_bytes());
        }
    }
}
