//! The tree decides what becomes of it, and the engine follows. Starts that have to wait are here too.

use spawnkeep_protocol::named::TreeAddress;

use super::*;

#[tokio::test(start_paused = true)]
async fn done_waits_until_the_tree_has_said_what_becomes_of_its_leftovers() {
    let cases = [
        (Leftovers::Terminate, TreeEvent::Terminating { cause: Cause::Leftovers }, "Terminating Done"),
        (Leftovers::Release, TreeEvent::Released, "Released Done"),
        (Leftovers::Release, TreeEvent::Terminating { cause: Cause::Terminate }, "Terminating Done"),
    ];
    for (leftovers, answer, expected) in cases {
        let bench = Bench::start(Spec { leftovers, ..Spec::default() });
        bench.tree.report(STARTED);
        bench.tree.report(exited(0));
        assert_eq!(bench.kinds_after(1000).await, "Started Exited");
        bench.tree.report(answer);
        assert_eq!(bench.kinds_after(1).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_release_that_comes_too_late_is_not_confirmed_and_loses_no_output() {
    let bench = Bench::start(with_output(spilling()));
    bench.tree.report(STARTED);
    bench.engine.request(0, Request::Release);
    bench.after(1).await;
    bench.tree.report(TreeEvent::Terminating { cause: Cause::Terminate });
    bench.tree.pipe(1).write(b"bye");
    assert_eq!(bench.kinds_after(10).await, "Terminating");
    assert_eq!(bench.collector().read_from(0).text, "bye");
}

#[tokio::test(start_paused = true)]
async fn an_attached_tree_that_is_unproven_answers_no_question() {
    let (bench, tree) = (Bench::start(Spec::default()), FakeTree::new(0));
    bench.platform.named.lock().insert("web".into(), tree.clone());
    bench.engine.start(1, Start::Attach(TreeAddress { name: "web".into(), id: String::new() }));
    tree.set_listing(Duration::from_secs(1), Ok(Vec::new()));
    bench.engine.request(1, Request::Ask { question: Question::Processes });
    tree.report(TreeEvent::Unproven { failure: lost() });
    bench.after(1).await;
    bench.engine.request(1, Request::Ask { question: Question::Ports });
    assert!(bench.after(2000).await.contains(&Event::Answer { answer: Answer::Refused { failure: lost() } }));
}

fn contended(spec: Spec) -> Bench {
    let bench = Bench::start(Spec::default());
    bench.platform.contended_names.lock().push("web".into());
    bench.engine.start(1, Spec { name: Some("web".into()), ..spec }.into());
    bench
}

#[tokio::test(start_paused = true)]
async fn a_contended_start_gets_its_requests_once_it_is_launched() {
    let bench = contended(Spec::default());
    bench.engine.request(1, Request::Signal { signal: "SIGHUP".into(), tree: false });
    bench.engine.request(1, Request::Release);
    assert_eq!(bench.kinds_after(500).await, "");
    bench.platform.contended_names.lock().clear();
    bench.after(5).await;
    let orders = bench.platform.tree(1).unwrap().orders();
    assert_eq!(orders, [Order::Signal("SIGHUP".into()), Order::SetReleased(true)]);
}

#[tokio::test(start_paused = true)]
async fn a_contended_start_can_time_out_be_terminated_or_give_up() {
    let bench = contended(Spec { timeout_ms: Some(50), ..Spec::default() });
    assert_eq!(bench.after(55).await, Event::cancelled(Cause::Timeout));

    let bench = contended(Spec::default());
    bench.engine.request(1, Request::Terminate { signal: "SIGTERM".into(), cause: Cause::Abort });
    assert_eq!(bench.after(1).await, Event::cancelled(Cause::Abort));

    let bench = contended(Spec::default());
    assert_eq!(bench.kinds_after(1010).await, "Failed Closed");
    assert!(bench.platform.tree(1).is_none());
}
