//! Frames: lines of canonical base64, ended by a completion line.

use std::fmt;
use std::sync::LazyLock;

use base64::Engine as _;
use base64::engine::Simd;
use base64::engine::general_purpose::PAD;

/// The line that ends a stream, unless the decoder is given another.
pub const COMPLETION: &str = "!spawnkeep-complete!";

/// Refuses missing padding and stray bits, so each payload has one spelling.
static BASE64: LazyLock<Simd> = LazyLock::new(|| Simd::standard(PAD));

/// Appends `payload` to `buffer`, as one frame.
pub fn encode(payload: &[u8], buffer: &mut Vec<u8>) {
    let start = buffer.len();
    buffer.resize(start + encoded_length(payload.len()), 0);
    // The space was sized just above.
    let _ = BASE64.encode_slice(payload, &mut buffer[start..]);
    buffer.push(b'\n');
}

fn encoded_length(bytes: usize) -> usize {
    bytes.div_ceil(3).saturating_mul(4)
}

/// Why a stream of frames was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadFrame {
    /// A line is not canonical base64.
    Invalid,
    /// A frame holds more than this many bytes.
    Oversized(usize),
    /// Something follows the completion line.
    AfterCompletion,
    /// The stream ends inside a line.
    Cut,
    /// The stream ends without the completion line.
    Incomplete,
}

impl fmt::Display for BadFrame {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid => write!(formatter, "invalid frame: the line is not canonical base64"),
            Self::Oversized(limit) => write!(formatter, "oversized frame: it exceeds {limit} bytes"),
            Self::AfterCompletion => write!(formatter, "data after the completion line"),
            Self::Cut => write!(formatter, "cut frame: the stream ended inside a line"),
            Self::Incomplete => write!(formatter, "missing completion: the stream ended before that line"),
        }
    }
}

impl std::error::Error for BadFrame {}

#[derive(Debug, Clone, Copy)]
enum State {
    Open,
    Complete,
    Broken(BadFrame),
}

/// Decodes frames from chunks that may split anywhere. After an error it only repeats the error.
#[derive(Debug)]
pub struct Decoder {
    completion: Vec<u8>,
    max_frame_bytes: usize,
    partial: Vec<u8>,
    state: State,
}

impl Decoder {
    /// A decoder for frames of up to `max_frame_bytes`, counted after decoding.
    pub fn new(completion: &str, max_frame_bytes: usize) -> Self {
        Self { completion: completion.into(), max_frame_bytes, partial: Vec::new(), state: State::Open }
    }

    /// Whether the completion line has been read.
    pub fn is_complete(&self) -> bool {
        matches!(self.state, State::Complete)
    }

    /// Consumes `input` up to the end of its next frame, and returns that frame's payload.
    /// `None` means that all of `input` has been consumed.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<Vec<u8>>, BadFrame> {
        self.advance(input).inspect_err(|&error| self.state = State::Broken(error))
    }

    /// Checks that the stream may end here.
    pub fn finish(&self, require_complete: bool) -> Result<(), BadFrame> {
        match self.state {
            State::Broken(error) => Err(error),
            State::Open if !self.partial.is_empty() => Err(BadFrame::Cut),
            State::Open if require_complete => Err(BadFrame::Incomplete),
            _ => Ok(()),
        }
    }

    fn advance(&mut self, input: &mut &[u8]) -> Result<Option<Vec<u8>>, BadFrame> {
        loop {
            match self.state {
                State::Broken(error) => return Err(error),
                _ if input.is_empty() => return Ok(None),
                State::Complete => return Err(BadFrame::AfterCompletion),
                State::Open => {}
            }
            let end = memchr::memchr(b'\n', input);
            let piece = &input[..end.unwrap_or(input.len())];
            let longest = encoded_length(self.max_frame_bytes).max(self.completion.len());
            if self.partial.len() + piece.len() > longest.saturating_add("\r".len()) {
                return Err(BadFrame::Oversized(self.max_frame_bytes));
            }
            *input = &input[end.map_or(input.len(), |end| end + 1)..];
            if end.is_none() || !self.partial.is_empty() {
                self.partial.extend_from_slice(piece);
            }
            if end.is_none() {
                return Ok(None);
            }
            let payload = self.decode(if self.partial.is_empty() { piece } else { &self.partial })?;
            self.partial.clear();
            match payload {
                Some(payload) => return Ok(Some(payload)),
                None => self.state = State::Complete,
            }
        }
    }

    /// The payload of a whole line, or `None` for the completion.
    fn decode(&self, line: &[u8]) -> Result<Option<Vec<u8>>, BadFrame> {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line == self.completion {
            return Ok(None);
        }
        let payload = BASE64.decode(line).map_err(|_| BadFrame::Invalid)?;
        if payload.len() > self.max_frame_bytes {
            return Err(BadFrame::Oversized(self.max_frame_bytes));
        }
        Ok(Some(payload))
    }
}

#[cfg(test)]
mod tests;
