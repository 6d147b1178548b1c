//! How long an exiting host waits for each kind of tree.

use spawnkeep_protocol::Program;

use super::*;

const GRACE: Duration = Duration::from_secs(2);
const FOR_EXIT: Order = Order::Terminate(Cause::HostExit);

/// Starts a command, prepares it, and exits. Half a second later, the tree reports `last`.
async fn exit(spec: Spec, prepare: impl FnOnce(&Bench), last: Option<TreeEvent>) -> (Duration, Vec<Order>) {
    let bench = Bench::start(Spec { program: Program { grace_ms: 2000, ..Program::default() }, ..spec });
    bench.tree.report(STARTED);
    prepare(&bench);
    bench.after(5).await;
    let (began, tree) = (Instant::now(), bench.tree.clone());
    tokio::spawn(async move {
        tokio::time::sleep(Duration::from_millis(500)).await;
        if let Some(report) = last {
            tree.report(report);
        }
    });
    bench.engine.end_trees().await;
    (began.elapsed(), bench.tree.orders())
}

#[tokio::test(start_paused = true)]
async fn it_waits_for_the_last_report_but_not_for_ever() {
    for last in [
        TreeEvent::GONE,
        TreeEvent::LeftRunning,
        TreeEvent::SURVIVORS,
        TreeEvent::Unproven { failure: lost() },
    ] {
        assert_eq!(
            exit(Spec::default(), |_| {}, Some(last)).await,
            (Duration::from_millis(500), vec![FOR_EXIT])
        );
    }
    assert_eq!(exit(Spec::default(), |_| {}, None).await, (GRACE + KILL_LIMIT, vec![FOR_EXIT]));
}

#[tokio::test(start_paused = true)]
async fn it_does_not_wait_for_survivors_or_for_a_link() {
    let survivors = exit(Spec::default(), |bench| bench.tree.report(TreeEvent::SURVIVORS), None).await;
    assert_eq!(survivors, (Duration::ZERO, vec![]));
    assert_eq!(
        exit(Spec { carries_link: true, ..Spec::default() }, |_| {}, None).await,
        (Duration::ZERO, vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn it_leaves_the_fate_of_a_released_tree_to_its_keeper() {
    let release = |bench: &Bench| bench.engine.request(0, Request::Release);
    let (_, orders) = exit(Spec::default(), release, Some(TreeEvent::LeftRunning)).await;
    assert_eq!(orders, [Order::SetReleased(true), FOR_EXIT]);
}

#[tokio::test(start_paused = true)]
async fn a_cleanup_can_print_although_nobody_reads() {
    let bench = Bench::start(Spec { window: 1, ..with_output(Stdio::Output) });
    bench.tree.report(STARTED);
    let _waiting = bench.engine.end_trees();
    bench.tree.pipe(1).write(&[0; 5 << 20]);
    bench.after(1).await;
    assert!(bench.tree.pipe(1).take().is_empty() && !bench.tree.pipe(1).is_closed());
}
