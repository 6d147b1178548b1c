//! The host's end of a link, against a far side that says anything. Well-formed packets are framed
//! and numbered for it, so that the fuzzer gets past the parsers to the ledger and the collectors.

#![no_main]

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use borsh::BorshDeserialize;
use libfuzzer_sys::fuzz_target;
use spawnkeep_engine::collector::{Budget, Shared};
use spawnkeep_engine::{Runner, Sink};
use spawnkeep_link::{Client, LinkConfig};
use spawnkeep_protocol::engine::{Event, Query};
use spawnkeep_protocol::link::{Down, Packet, greeting};
use spawnkeep_protocol::tree::TreeEvent;
use spawnkeep_protocol::{Collect, Id, Spec, Stdio};

const WINDOW: u32 = 32;

#[derive(BorshDeserialize)]
enum Step {
    Say(Down),
    Raw(Vec<u8>),
    Resume,
    Read { offset: u8 },
    Poll { bytes: u8, lines: Option<u8>, whole_lines: bool, from_start: bool },
    Free,
}

/// Checks what reaches JavaScript.
#[derive(Default)]
struct Host {
    /// Once the root has exited there is more credit than any input can use.
    exits: AtomicU64,
    piped: AtomicU64,
}

impl Sink for Host {
    fn emit(&self, id: Id, events: Vec<Event>) {
        assert!(id <= 1);
        for event in events {
            match event {
                Event::Tree(TreeEvent::Started { pid }) => assert!(pid > 1),
                Event::Tree(TreeEvent::Exited { .. } | TreeEvent::Gone { .. }) => {
                    _ = self.exits.fetch_add(1, Ordering::Relaxed)
                }
                Event::Output { fd: 1, offset, bytes } => {
                    assert_eq!(offset, self.piped.fetch_add(bytes.len() as u64, Ordering::Relaxed));
                    let within_credit = offset + bytes.len() as u64 <= WINDOW.into();
                    assert!(within_credit || self.exits.load(Ordering::Relaxed) > 0);
                }
                _ => {}
            }
        }
    }
}

fn connect(runtime: &tokio::runtime::Runtime, resumable: bool) -> (Client, Shared) {
    let config =
        LinkConfig { nonce: "n".into(), lease: Duration::from_secs(60), max_spill_bytes: 0, resumable };
    let client = Client::new(config, None, runtime.handle(), Arc::new(Host::default()), Box::new(drop));
    let collect = Collect { max_bytes: 8, head_bytes: 4, ..Collect::default() };
    let stdio = vec![Stdio::Input, Stdio::Output, Stdio::Collect(collect)];
    let collector =
        client.start(0, Spec { stdio, window: WINDOW, ..Spec::default() }.into()).remove(2).unwrap();
    client.query(1, Query::Capabilities);
    client.feed(format!("{}\n", greeting("n")).as_bytes());
    (client, collector)
}

fuzz_target!(|input: &[u8]| {
    let Some((first, mut steps)) = input.split_first() else { return };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let (client, collector) = connect(&runtime, first & 1 == 1);
    let mut sequence = 0;
    while let Ok(step) = Step::deserialize(&mut steps) {
        match step {
            Step::Say(message) => {
                let mut frame = Vec::new();
                Packet { sequence, message }.write(&mut frame);
                sequence += 1;
                client.feed(&frame);
            }
            Step::Raw(bytes) => client.feed(&bytes),
            Step::Resume => client.resume(),
            Step::Read { offset } => {
                let collector = collector.lock();
                assert!(collector.read_from(offset.into()).next_offset <= collector.total());
                assert!(collector.pieces().iter().all(|(_, bytes)| bytes.len() <= 8));
            }
            Step::Poll { bytes, lines, whole_lines, from_start } => {
                let mut collector = collector.lock();
                let (bytes, lines) = (Some(bytes.into()), lines.map(Into::into));
                let end = collector.excerpt(Budget { bytes, lines, whole_lines, from_start }).end;
                collector.move_mark(end);
            }
            Step::Free => collector.lock().free(),
        }
    }
});
