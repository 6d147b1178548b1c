//! Whatever the order of events, everything that the host waits for is settled exactly once, no
//! proof is made up, and no output is lost.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[derive(Debug, Clone, Copy)]
enum Step {
    /// The tree takes the next step of its life, noticed by the runtime or not.
    Report {
        noticed: bool,
    },
    Survive,
    Print(u8),
    FailRead(u8),
    StallDisk(bool),
    SlowListing,
    Wait(u64),
    Terminate,
    Release,
    Write,
    Ask,
    Credit,
    Tee(bool),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => any::<bool>().prop_map(|noticed| Step::Report { noticed }),
        4 => (1..=2u8).prop_map(Step::Print),
        4 => prop::sample::select(&[1, 40, 400, 6000][..]).prop_map(Step::Wait),
        1 => any::<bool>().prop_map(Step::StallDisk),
        1 => any::<bool>().prop_map(Step::Tee),
        1 => prop::sample::select(&[Step::FailRead(1), Step::FailRead(2), Step::Survive, Step::SlowListing][..]),
        4 => prop::sample::select(&[Step::Terminate, Step::Release, Step::Write, Step::Ask, Step::Credit][..]),
    ]
}

/// Every sequence of reports that a platform may give.
fn life(index: usize) -> Vec<TreeEvent> {
    let (failed, killed, unproven) = (
        TreeEvent::Failed { failure: lost() },
        TreeEvent::Lost { failure: lost() },
        TreeEvent::Unproven { failure: lost() },
    );
    match index {
        0 => vec![failed],
        1 => vec![TreeEvent::Cancelled],
        2 => vec![killed, TreeEvent::GONE],
        3 => vec![STARTED, unproven],
        4 => vec![STARTED, killed, unproven],
        5 => vec![STARTED, exited(0), killed, TreeEvent::GONE],
        6 => vec![
            STARTED,
            TreeEvent::Terminating { cause: Cause::Cpu },
            TreeEvent::Escalated,
            exited(1),
            TreeEvent::GONE,
        ],
        7 => vec![TreeEvent::Released, STARTED, exited(0), TreeEvent::Released, TreeEvent::GONE],
        _ => vec![STARTED, exited(0), TreeEvent::GONE],
    }
}

/// What was asked of the command while it was open, and what it printed.
#[derive(Default)]
struct Account {
    writes: usize,
    questions: usize,
    released: bool,
    printed: [Vec<u8>; 3],
    failed: [bool; 3],
}

async fn play(spec: Spec, reports: Vec<TreeEvent>, steps: Vec<Step>) -> (Bench, Account, Vec<Event>) {
    let bench = Bench::start(spec);
    let (mut account, mut events) = (Account::default(), Vec::new());
    let (total, mut reports) = (reports.len(), reports.into_iter());
    let request = |request| bench.engine.request(0, request);
    for step in steps {
        let is_alive = (1..total).contains(&reports.len());
        let is_open = usize::from(!events.contains(&Event::Closed));
        match step {
            Step::Report { noticed: true } => {
                if let Some(report) = reports.next() {
                    bench.tree.report(report);
                }
            }
            Step::Report { .. } => {
                if let Some(report) = reports.next() {
                    bench.tree.report_unnoticed(report);
                }
            }
            Step::Survive if is_alive => bench.tree.report(TreeEvent::SURVIVORS),
            Step::Print(fd) if is_alive && !account.failed[usize::from(fd)] => {
                let printed = &mut account.printed[usize::from(fd)];
                let line = format!("{}\n", printed.len() * 1001);
                printed.extend(line.bytes());
                bench.tree.pipe(fd).write(line.as_bytes());
            }
            Step::FailRead(fd) if is_alive => {
                account.failed[usize::from(fd)] = true;
                bench.tree.pipe(fd).end(Err(lost()));
            }
            Step::Survive | Step::Print(_) | Step::FailRead(_) => {}
            Step::StallDisk(stalled) => bench.platform.disk.set_stalled(stalled),
            Step::SlowListing => bench.tree.set_listing(Duration::from_secs(3), Err(lost())),
            Step::Wait(ms) => {
                events.extend(bench.after(ms).await);
                // The engine may have been due at that same instant.
                tokio::task::yield_now().await;
                events.append(&mut bench.recorder.0.lock());
            }
            Step::Terminate => {
                request(Request::Terminate { signal: "SIGTERM".into(), cause: Cause::Terminate })
            }
            Step::Release => {
                account.released = true;
                request(Request::Release);
            }
            Step::Write => {
                account.writes += is_open;
                request(Request::Write { fd: 0, bytes: vec![0; 50_000] });
            }
            Step::Ask => {
                account.questions += is_open;
                request(Request::Ask { question: Question::Processes });
            }
            Step::Credit => request(Request::Credit { fd: 1, bytes: 5 }),
            Step::Tee(on) => request(Request::Tee { fd: 2, from: on.then_some(0) }),
        }
    }
    // In the end the tree always finishes, and the host always reads.
    bench.tree.report(TreeEvent::Escalated);
    reports.for_each(|report| bench.tree.report(report));
    for fd in [1, 2] {
        request(Request::Credit { fd, bytes: 1 << 20 });
    }
    events.extend(bench.after(600_000).await);
    (bench, account, events)
}

fn check(bench: &Bench, account: &Account, events: &[Event], reports: &[TreeEvent], leftovers: Leftovers) {
    let count = |wanted: &str| events.iter().filter(|event| kind(event) == wanted).count();
    assert_eq!((count("Closed"), events.last()), (1, Some(&Event::Closed)));
    assert!(bench.tree.is_dropped());

    assert_eq!(
        count("Gone"),
        usize::from(reports.contains(&TreeEvent::GONE)),
        "the proof is the platform's alone"
    );
    assert_eq!(count("Started"), usize::from(reports.contains(&STARTED)));
    let outcomes: Vec<String> = events
        .iter()
        .map(kind)
        .filter(|kind| ["Done", "Failed", "Cancelled", "Lost", "Unproven"].contains(&&kind[..]))
        .collect();
    assert!(
        !outcomes.is_empty() && outcomes[1..].iter().all(|later| later == "Lost" || later == "Unproven"),
        "{outcomes:?}"
    );
    let by_timer = |order: &&Order| matches!(order, Order::Terminate(Cause::Timeout | Cause::Idle));
    assert!(bench.tree.orders().iter().filter(by_timer).count() <= 1);
    assert_eq!(
        (count("Written"), count("Answer"), count("OutputEnded")),
        (account.writes, account.questions, 2)
    );

    let piped = events
        .iter()
        .filter_map(|event| if let Event::Output { fd: 1, bytes, .. } = event { Some(bytes) } else { None });
    assert_eq!(piped.flatten().copied().collect::<Vec<u8>>(), account.printed[1]);
    assert_eq!(events.contains(&Event::OutputEnded { fd: 1, failure: Some(lost()) }), account.failed[1]);
    let (collector, printed) = (bench.collector(), &account.printed[2]);
    if !account.released && leftovers != Leftovers::Release {
        assert_eq!(collector.total(), printed.len() as u64);
    }
    if let Some(path) = &collector.spill_path {
        let file = &bench.platform.disk.files()[std::path::Path::new(path)];
        assert!(printed.starts_with(file) && file.len() as u64 >= collector.total());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_order_of_events_settles_everything_once(
        index in 0..10usize,
        steps in vec(step(), 0..40),
        timeout_ms in prop::option::of(1..2000u32),
        idle_timeout_ms in prop::option::of(1..500u32),
        leftovers in prop::sample::select(&[Leftovers::Keep, Leftovers::Terminate, Leftovers::Release][..]),
        list_leftovers: bool,
    ) {
        let stdio = vec![Stdio::Input, Stdio::Output, spilling()];
        let spec = Spec { stdio, timeout_ms, idle_timeout_ms, leftovers, list_leftovers, drain_ms: 100, window: 8, ..Spec::default() };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let reports = life(index);
            let (bench, account, events) = play(spec, reports.clone(), steps).await;
            check(&bench, &account, &events, &reports, leftovers);
        });
    }
}
