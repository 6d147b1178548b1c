//! The host's parser of a file server's answers, against a server that says anything. However the stream is
//! split it means the same, and no name that gets through leads out of its folder.

#![no_main]

use libfuzzer_sys::fuzz_target;
use spawnkeep_files::{Answer, Decoder, Event, Kind, header};

/// Each byte of data with its call, and each answer with the number of bytes before it.
type Meaning = (Vec<(u32, u8)>, Vec<(usize, u32, Answer)>);

fn decode(stream: &[u8], chunk_size: usize) -> Option<Meaning> {
    let (mut decoder, (mut data, mut answers)) = (Decoder::default(), Meaning::default());
    for chunk in stream.chunks(chunk_size) {
        for event in decoder.push(chunk).ok()? {
            match event {
                Event::Data { id, start, end } => {
                    data.extend(chunk[start..end].iter().map(|&byte| (id, byte)))
                }
                Event::Answer { id, answer } => answers.push((data.len(), id, answer)),
            }
        }
    }
    Some((data, answers))
}

fuzz_target!(|input: (u8, u8, &[u8])| {
    let (chunk_size, shape, bytes) = (usize::from(input.0) + 1, input.1, input.2);
    // Most inputs are put into a frame or an answer, so that the fuzzer gets past the outer layers.
    let (before, after) = match shape % 5 {
        0 => (r#"{"type":"entries","entries":[{"type":"file","name":""#, r#""}]}"#),
        1 => (r#"{"type":"failed","within":[],"above":0,"code":""#, r#""}"#),
        2 => (r#"{"type":"stat","kind":"file","mode":1,"mtimeMs":2,"size":"#, "}"),
        _ => ("", ""),
    };
    let json = [before.as_bytes(), bytes, after.as_bytes()].concat();
    let stream =
        if shape % 5 == 4 { json } else { [&header(1, Kind::Message, json.len())[..], &json].concat() };

    let whole = decode(&stream, usize::MAX);
    assert_eq!(decode(&stream, chunk_size), whole);
    for (.., answer) in whole.iter().flat_map(|(_, answers)| answers) {
        let Answer::Entries { entries } = answer else { continue };
        for entry in entries {
            assert_eq!(std::path::Path::new(&entry.name).file_name(), Some(entry.name.as_ref()));
        }
    }
});
