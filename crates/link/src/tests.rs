//! A client and a far side on the fake platform, with a paused clock. The test carries the bytes
//! between them, so it can stall the link, or say things in the far side's name.

use std::sync::Arc;

use parking_lot::Mutex;
use spawnkeep_engine::{Runner, Sink};
use spawnkeep_platform::fake::{FakePipe, FakePlatform, Order};
use spawnkeep_protocol::engine::{Answer, EXIT_CREDIT, Event, Question, Request};
use spawnkeep_protocol::link::{Down, Packet, greeting};
use spawnkeep_protocol::tree::{Cause, Exit, TreeEvent};
use spawnkeep_protocol::{Collect, Failure, Id, Spec, Spill, Stdio};
use tokio::runtime::Handle;
use tokio::time::sleep;

use super::*;

const LEASE: Duration = Duration::from_secs(4);
const EXIT: Exit =
    Exit { exit_code: Some(0), signal: None, user_ms: 0.0, system_ms: 0.0, max_rss_bytes: 0.0 };

#[derive(Default)]
struct Recorder {
    events: Mutex<Vec<Event>>,
    ended: Mutex<Option<Option<String>>>,
}

impl Sink for Recorder {
    fn emit(&self, _id: Id, events: Vec<Event>) {
        self.events.lock().extend(events);
    }
}

/// The pipes that one end of the link reads and writes.
#[derive(Default)]
struct End {
    input: FakePipe,
    output: FakePipe,
}

struct Bench {
    client: Client,
    recorder: Arc<Recorder>,
    far: Arc<FakePlatform>,
    host_end: End,
    far_end: End,
}

impl Bench {
    /// No byte crosses the link until the test carries it.
    fn new() -> Self {
        let (recorder, far) = (Arc::new(Recorder::default()), Arc::new(FakePlatform::default()));
        let (host_end, far_end, told) = (End::default(), End::default(), recorder.clone());
        let stream = |end: &End| (end.input.reader(), end.output.writer());
        let transport = Box::new(move |event| {
            if let LinkEvent::Ended(reason) = event {
                *told.ended.lock() = Some(reason);
            }
        });
        let config = LinkConfig { nonce: "n".into(), lease: LEASE, max_spill_bytes: 1000, resumable: false };
        let client =
            Client::new(config, Some(stream(&host_end)), &Handle::current(), recorder.clone(), transport);
        tokio::spawn(server::serve_on(far.clone(), stream(&far_end), "n", LEASE));
        Self { client, recorder, far, host_end, far_end }
    }

    /// Lets `ms` pass with the link working.
    async fn carry(&self, ms: u64) {
        for _ in 0..ms {
            sleep(Duration::from_millis(1)).await;
            self.host_end.input.write(&self.far_end.output.take());
            self.far_end.input.write(&self.host_end.output.take());
        }
    }

    fn events(&self) -> Vec<Event> {
        std::mem::take(&mut self.recorder.events.lock())
    }

    fn reason(&self) -> String {
        self.recorder.ended.lock().clone().flatten().unwrap_or_default()
    }
}

fn terminate() -> Request {
    Request::Terminate { signal: "SIGTERM".into(), cause: Cause::Terminate }
}

#[tokio::test(start_paused = true)]
async fn a_command_that_is_ended_while_the_link_connects_never_runs() {
    let bench = Bench::new();
    bench.client.start(0, Spec::default().into());
    bench.client.start(1, Spec { timeout_ms: Some(200), ..Spec::default() }.into());
    bench.client.start(2, Spec { idle_timeout_ms: Some(300), ..Spec::default() }.into());
    bench.client.start(3, Spec::default().into());
    bench.client.request(0, terminate());
    assert_eq!(bench.events(), Event::cancelled(Cause::Terminate));
    sleep(Duration::from_millis(201)).await;
    assert_eq!(bench.events(), Event::cancelled(Cause::Timeout));
    sleep(Duration::from_millis(100)).await;
    assert_eq!(bench.events(), Event::cancelled(Cause::Idle));
    bench.carry(10).await;
    assert_eq!([0, 1, 2, 3].map(|id| bench.far.tree(id).is_some()), [false, false, false, true]);
}

#[tokio::test(start_paused = true)]
async fn the_time_spent_connecting_counts_towards_a_timeout() {
    let bench = Bench::new();
    bench.client.start(0, Spec { timeout_ms: Some(500), ..Spec::default() }.into());
    sleep(Duration::from_millis(400)).await;
    bench.carry(90).await;
    assert_eq!(bench.far.tree(0).unwrap().orders(), []);
    bench.carry(20).await;
    assert_eq!(bench.far.tree(0).unwrap().orders(), [Order::Terminate(Cause::Timeout)]);
}

#[tokio::test(start_paused = true)]
async fn closing_does_not_wait_for_a_link_that_is_connecting() {
    let bench = Bench::new();
    bench.client.close();
    assert!(bench.reason().contains("while it was connecting"));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_link_ends_on_both_sides_with_no_proof() {
    let bench = Bench::new();
    bench.client.start(0, Spec::default().into());
    bench.carry(10).await;
    let tree = bench.far.tree(0).unwrap();
    tree.report(TreeEvent::Started { pid: 7 });
    bench.carry(3 * LEASE.as_millis() as u64).await;
    assert_eq!(
        (bench.reason(), tree.is_dropped()),
        (String::new(), false),
        "heartbeats keep an idle link open"
    );
    sleep(LEASE + Duration::from_millis(10)).await;
    assert!(bench.reason().contains("silent") && tree.is_dropped());
    assert_eq!(bench.events(), [Event::Tree(TreeEvent::Started { pid: 7 })]);
}

#[tokio::test(start_paused = true)]
async fn heartbeats_that_were_waiting_keep_the_lease() {
    let bench = Bench::new();
    bench.carry(10).await;
    sleep(LEASE / 2).await;
    bench.host_end.input.write_unnoticed(&bench.far_end.output.take());
    bench.far_end.input.write_unnoticed(&bench.host_end.output.take());
    sleep(LEASE * 3 / 4).await;
    assert_eq!((bench.reason(), bench.far_end.input.is_closed()), (String::new(), false));
}

#[tokio::test(start_paused = true)]
async fn a_read_error_on_the_link_is_named() {
    let bench = Bench::new();
    bench.host_end.input.end(Err(Failure::system("EIO", "the cable is cut")));
    bench.carry(1).await;
    assert_eq!(bench.reason(), "the cable is cut");
}

#[tokio::test(start_paused = true)]
async fn a_far_spill_is_whole_although_its_start_was_relayed_long_before() {
    let bench = Bench::new();
    let spill = Some(Spill { after_bytes: 8, max_bytes: 99, ..Spill::default() });
    let stdio = vec![Stdio::Collect(Collect { head_bytes: 6, max_bytes: 2, tee: false, spill })];
    let collector = bench.client.start(0, Spec { stdio, ..Spec::default() }.into()).remove(0).unwrap();
    bench.carry(10).await;
    let tree = bench.far.tree(0).unwrap();
    tree.report(TreeEvent::Started { pid: 7 });
    for piece in ["0123", "4567", "89ab"] {
        tree.pipe(0).write(piece.as_bytes());
        bench.carry(10).await;
    }
    assert_eq!(collector.lock().pieces(), [(0, b"012345".into()), (10, b"ab".into())]);
    let path = collector.lock().spill_path.clone().unwrap();
    assert_eq!(bench.far.disk.files()[std::path::Path::new(&path)], b"0123456789ab");
}

#[tokio::test(start_paused = true)]
async fn the_ledger_ends_a_link_at_the_first_event_that_the_far_side_may_not_send() {
    let started = || Event::Tree(TreeEvent::Started { pid: 7 });
    let output = |offset, length| Event::Output { fd: 1, offset, bytes: vec![0; length] };
    let answer = || Event::Answer { answer: Answer::Nothing };
    let failed = || Event::Tree(TreeEvent::Failed { failure: Failure::system("ENOENT", "") });
    let cases = [
        (vec![started(), started()], "same event twice"),
        (vec![Event::Tree(TreeEvent::Started { pid: 1 })], "pid of 1 or less"),
        (vec![started(), failed()], "failed start after a pid"),
        (vec![started(), Event::Tree(TreeEvent::Cancelled)], "failed start after a pid"),
        (vec![Event::Tree(TreeEvent::Cancelled), started()], "pid after the end"),
        (vec![started(), Event::Tree(TreeEvent::Exited { exit: EXIT }), Event::Closed], "without its proof"),
        (vec![output(0, 10), output(10, 5), output(15, 1)], "beyond its credit"),
        (
            vec![
                Event::Tree(TreeEvent::Exited { exit: EXIT }),
                output(0, EXIT_CREDIT as usize + 15),
                output(EXIT_CREDIT + 15, 1),
            ],
            "beyond its credit",
        ),
        (vec![output(0, 1), output(2, 1)], "out of place"),
        (vec![Event::OutputEnded { fd: 1, failure: None }, output(0, 1)], "not open"),
        (vec![Event::Tree(TreeEvent::Terminating { cause: Cause::Cpu }); 2], "same event twice"),
        (vec![answer(), answer()], "not asked for"),
        (vec![Event::Written { fd: 0, failure: None }], "not asked for"),
        (vec![Event::Tree(TreeEvent::GONE), Event::Closed, Event::Tree(TreeEvent::Escalated)], "unknown id"),
    ];
    for (mut events, offence) in cases {
        let bench = Bench::new();
        bench.client.start(
            0,
            Spec { stdio: vec![Stdio::Input, Stdio::Output], window: 10, ..Spec::default() }.into(),
        );
        bench.client.request(0, Request::Credit { fd: 1, bytes: 5 });
        bench.client.request(0, Request::Ask { question: Question::Processes });
        let mut bytes = format!("{}\n", greeting("n")).into_bytes();
        for (sequence, event) in (0..).zip(events.clone()) {
            Packet { sequence, message: Down::Event { id: 0, event } }.write(&mut bytes);
        }
        bench.client.feed(&bytes);
        assert!(bench.reason().contains(offence), "{offence}: {}", bench.reason());
        events.pop();
        assert!(bench.events() == events, "{offence}: only the events before it reach the host");
    }
}
