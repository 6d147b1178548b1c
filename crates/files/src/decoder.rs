//! The host's parser of what a server says.

use std::fmt;

use serde::Serialize;

use crate::protocol::{Answer, HEADER_BYTES, Kind, parse_header};

/// The largest integer that JavaScript holds exactly.
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// Something that the server has said about one call.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Event {
    /// Some of a file's contents. It is a range of the chunk that was pushed, so that it is never copied.
    Data {
        /// The call.
        id: u32,
        /// Where it begins in the chunk.
        start: usize,
        /// Where it ends.
        end: usize,
    },
    /// An answer whose shape has been checked.
    Answer {
        /// The call.
        id: u32,
        /// What it says.
        answer: Answer,
    },
}

/// What is wrong with the stream. Nothing after it can be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BadAnswer(&'static str);

impl fmt::Display for BadAnswer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0)
    }
}

/// Splits a server's output into events. It holds one frame at most.
#[derive(Debug, Default)]
pub struct Decoder {
    state: State,
    /// The part of a header or a message that has come so far.
    partial: Vec<u8>,
}

#[derive(Debug, Clone, Copy, Default)]
enum State {
    #[default]
    Header,
    Message {
        id: u32,
        length: usize,
    },
    Data {
        id: u32,
        left: usize,
    },
    Broken(BadAnswer),
}

impl Decoder {
    /// Takes the next chunk of the stream, wherever that was cut.
    pub fn push(&mut self, chunk: &[u8]) -> Result<Vec<Event>, BadAnswer> {
        let (mut events, mut at) = (Vec::new(), 0);
        loop {
            self.state = match self.state {
                State::Broken(fault) => return Err(fault),
                _ if at == chunk.len() => return Ok(events),
                State::Header => match self.gather(chunk, &mut at, HEADER_BYTES) {
                    Some(header) => after_header(&header),
                    None => State::Header,
                },
                State::Message { id, length } => {
                    match self.gather(chunk, &mut at, length).map(|json| parse(&json)) {
                        Some(Ok(answer)) => {
                            events.push(Event::Answer { id, answer });
                            State::Header
                        }
                        Some(Err(fault)) => State::Broken(fault),
                        None => State::Message { id, length },
                    }
                }
                State::Data { id, left } => {
                    let (start, count) = (at, left.min(chunk.len() - at));
                    at += count;
                    events.push(Event::Data { id, start, end: at });
                    if count == left { State::Header } else { State::Data { id, left: left - count } }
                }
            };
        }
    }

    /// Takes bytes from the chunk until there are `length` of them, and then gives them up.
    fn gather(&mut self, chunk: &[u8], at: &mut usize, length: usize) -> Option<Vec<u8>> {
        let count = (length - self.partial.len()).min(chunk.len() - *at);
        self.partial.extend_from_slice(&chunk[*at..*at + count]);
        *at += count;
        (self.partial.len() == length).then(|| std::mem::take(&mut self.partial))
    }
}

fn after_header(header: &[u8]) -> State {
    match header.try_into().ok().and_then(parse_header) {
        Some((id, Kind::Message, length @ 1..)) => State::Message { id, length },
        Some((id, Kind::Data, left @ 1..)) => State::Data { id, left },
        _ => State::Broken(BadAnswer("a frame has an impossible length or kind")),
    }
}

fn parse(json: &[u8]) -> Result<Answer, BadAnswer> {
    let answer = serde_json::from_slice(json).map_err(|_| BadAnswer("an answer is malformed"))?;
    let is_possible = match &answer {
        Answer::Stored | Answer::Done => true,
        Answer::Entries { entries } => {
            !entries.is_empty() && entries.iter().all(|entry| is_name(&entry.name))
        }
        Answer::Stat { size, .. } => *size <= MAX_SAFE_INTEGER,
        Answer::Failed { code, reason, within, above: _ } => {
            is_code(code)
                && reason.iter().all(|text| text.len() <= 200 && !text.contains(char::is_control))
                && within.iter().all(|name| is_name(name))
        }
    };
    is_possible.then_some(answer).ok_or(BadAnswer("an answer holds an impossible value"))
}

/// A caller may join a name to a path, so it must not lead anywhere else.
fn is_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && name.len() <= 4096 && !name.contains(['/', '\0'])
}

/// The server cannot speak for the library, as it would with a code such as `DISPOSED`.
fn is_code(code: &str) -> bool {
    let is_errno =
        code.starts_with('E') && code.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9'));
    (is_errno && code.len() <= 20) || matches!(code, "ERR_FS_EISDIR" | "OUTPUT_LIMIT")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{MAX_PAYLOAD_BYTES, header};

    fn frame(kind: Kind, payload: &str) -> Vec<u8> {
        [&header(7, kind, payload.len())[..], payload.as_bytes()].concat()
    }

    #[test]
    fn a_stream_means_the_same_wherever_it_is_cut() {
        let stream = [frame(Kind::Data, "hello"), frame(Kind::Message, r#"{"type":"done"}"#)].concat();
        for size in 1..=stream.len() {
            let (mut decoder, mut data, mut answers) = (Decoder::default(), Vec::new(), Vec::new());
            for chunk in stream.chunks(size) {
                for event in decoder.push(chunk).unwrap() {
                    match event {
                        Event::Data { start, end, .. } => data.extend(&chunk[start..end]),
                        Event::Answer { id, answer } => answers.push((id, answer)),
                    }
                }
            }
            assert_eq!((data, answers), (b"hello".to_vec(), vec![(7, Answer::Done)]));
        }
    }

    #[test]
    fn a_lie_breaks_the_stream_for_good() {
        let entry = |name| format!(r#"{{"type":"entries","entries":[{{"name":"{name}","type":"file"}}]}}"#);
        let failure =
            |code| format!(r#"{{"type":"failed","code":"{code}","reason":null,"within":[],"above":0}}"#);
        assert!(Decoder::default().push(&frame(Kind::Message, &entry("fine"))).is_ok());
        assert!(Decoder::default().push(&frame(Kind::Message, &failure("ENOENT"))).is_ok());
        let lies = [
            header(7, Kind::Data, MAX_PAYLOAD_BYTES + 1).to_vec(),
            frame(Kind::Data, ""),
            frame(Kind::Credit, "1234"),
            frame(Kind::Message, "{"),
            frame(Kind::Message, &entry("..")),
            frame(Kind::Message, &entry("a/b")),
            frame(Kind::Message, &failure("DISPOSED")),
            frame(Kind::Message, r#"{"type":"stat","kind":"file","size":-1,"mode":0,"mtimeMs":0}"#),
        ];
        for lie in lies {
            let mut decoder = Decoder::default();
            assert!(decoder.push(&lie).is_err(), "{lie:?}");
            assert!(decoder.push(&frame(Kind::Data, "more")).is_err());
        }
    }
}
