//! What the host is told when the platform fails.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_read_error_is_not_a_clean_end() {
    let bench = Bench::start(with_output(Stdio::Output));
    let failure = Failure::system("EIO", "cannot read");
    bench.tree.report(STARTED);
    bench.tree.pipe(1).write(b"so far");
    bench.tree.pipe(1).end(Err(failure.clone()));
    let output = Event::Output { fd: 1, offset: 0, bytes: b"so far".into() };
    assert_eq!(bench.after(1).await[1..], [output, Event::OutputEnded { fd: 1, failure: Some(failure) }]);
    assert_eq!(bench.tree.orders(), [Order::CloseOutput(1)]);
    assert!(bench.tree.pipe(1).is_closed());
}

#[tokio::test(start_paused = true)]
async fn a_write_error_keeps_its_cause() {
    let bench = Bench::start(Spec { stdio: vec![Stdio::Input], ..Spec::default() });
    let failure = Failure::system("ENOMEM", "cannot write");
    bench.tree.report(STARTED);
    bench.tree.pipe(0).end(Err(failure.clone()));
    bench.engine.request(0, Request::Write { fd: 0, bytes: b"x".into() });
    assert_eq!(bench.after(1).await.last(), Some(&Event::Written { fd: 0, failure: Some(failure) }));
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_table_is_not_an_empty_list() {
    let bench = Bench::start(Spec::default());
    let failure = Failure::system("EMFILE", "cannot read the process table");
    bench.tree.set_listing(Duration::ZERO, Err(failure.clone()));
    bench.tree.report(STARTED);
    bench.engine.request(0, Request::Ask { question: Question::Processes });
    assert_eq!(bench.after(5).await.last(), Some(&Event::Answer { answer: Answer::Refused { failure } }));
}

#[tokio::test(start_paused = true)]
async fn a_lost_tree_has_a_proof_only_if_the_platform_gives_one() {
    for (last, expected) in
        [(TreeEvent::GONE, "Gone Closed"), (TreeEvent::Unproven { failure: lost() }, "Unproven Closed")]
    {
        let bench = Bench::start(Spec { timeout_ms: Some(50), ..Spec::default() });
        bench.tree.report(STARTED);
        bench.tree.report(TreeEvent::Lost { failure: lost() });
        assert_eq!(bench.kinds_after(100).await, "Started Lost");
        bench.tree.report(last);
        assert_eq!(bench.kinds_after(1).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn survivors_are_named_and_the_proof_may_still_follow() {
    let bench = Bench::start(Spec::default());
    let processes = vec![Process { pid: 7, ppid: 6, argv: vec!["sudo".into()] }];
    bench.tree.set_listing(Duration::ZERO, Ok(processes.clone()));
    bench.tree.report(STARTED);
    bench.tree.report(TreeEvent::SURVIVORS);
    assert_eq!(bench.after(5).await[1..], [TreeEvent::Survivors { processes }.into()]);
    bench.tree.report(exited(0xC000_0005));
    bench.tree.report(TreeEvent::GONE);
    assert_eq!(bench.kinds_after(1).await, "Exited Gone Done Closed");
}

#[tokio::test(start_paused = true)]
async fn closing_the_engine_lets_go_of_a_tree_even_before_its_start() {
    let bench = Bench::start(Spec::default());
    bench.engine.close().await;
    assert_eq!(bench.kinds_after(1).await, "");
    assert!(bench.tree.is_dropped());
}
