//! The samples are what version 1 wrote. Never change them.

use super::*;

const RUNNING: &[u8] = include_bytes!("../samples/v1/running.jsonl");
const ENDED: &[u8] = include_bytes!("../samples/v1/ended.jsonl");
const LOST: &[u8] = include_bytes!("../samples/v1/lost.jsonl");

#[test]
fn the_records_of_version_1_are_read() {
    let stdout = LogFile { path: "/srv/app/dev.log".into(), identity: "2049:131077".into(), start: 120 };
    let header = Header {
        version: 1,
        name: "web / é".into(),
        id: "5f1c0d9e7a3b2c48".into(),
        argv: ["npm", "run", "dev"].map(String::from).into(),
        started_at: 1_798_563_600_000,
        stdout: Some(stdout),
        stderr: None,
    };
    let (bytes, end) = header.to_bytes();
    assert_eq!(bytes[..end as usize], RUNNING[..end as usize]);

    let running = Record { header, pid: Some(4242), outcome: None, gone: None, is_lost: false };
    let usage = Usage { cpu_ms: 812.5, peak_memory_bytes: 73_400_320.0 };
    let ended =
        Record { outcome: Some((None, Some("SIGTERM".into()))), gone: Some(Some(usage)), ..running.clone() };
    let lost = Record { outcome: Some((Some(3), None)), is_lost: true, ..running.clone() };
    assert_eq!([RUNNING, ENDED, LOST].map(Record::parse), [Ok(running), Ok(ended), Ok(lost)]);
}

#[test]
fn the_messages_of_version_1_are_read_and_written() {
    fn rewritten<T: serde::Serialize + for<'a> serde::Deserialize<'a>>(sample: &[u8]) -> Vec<u8> {
        let mut buffer = sample.to_vec();
        std::iter::from_fn(|| take_line::<T>(&mut buffer))
            .flat_map(|message| line(&message.unwrap()))
            .collect()
    }
    let (requests, events) =
        (include_bytes!("../samples/v1/requests.jsonl"), include_bytes!("../samples/v1/events.jsonl"));
    assert_eq!(rewritten::<Request>(requests), requests);
    assert_eq!(rewritten::<Event>(events), events);
}

#[test]
fn additions_are_skipped_and_a_later_version_is_refused() {
    let text = String::from_utf8(ENDED.into()).unwrap();
    let extended = text.replace("{\"", "{\"more\":[1],\"") + "{\"event\":\"new\"}\n";
    assert_eq!(Record::parse(extended.as_bytes()), Record::parse(ENDED));
    assert_eq!(Record::parse(b"{\"version\":2}\n"), Err(Unreadable::TooNew(2)));
    assert_eq!(Record::parse(text.replace("5f1c0d9e", "../../..").as_bytes()), Err(Unreadable::Damaged));
}

#[test]
fn no_damage_makes_a_proof() {
    let has_proof = |bytes: &[u8]| Record::parse(bytes).is_ok_and(|record| record.gone.is_some());
    assert!((0..ENDED.len()).all(|length| !has_proof(&ENDED[..length])));
    for (index, bit) in (0..LOST.len()).flat_map(|index| (0..8).map(move |bit| (index, bit))) {
        let mut bytes = LOST.to_vec();
        bytes[index] ^= 1 << bit;
        assert!(!has_proof(&bytes));
    }
}
