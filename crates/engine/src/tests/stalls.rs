//! Time limits hold whatever else has stalled, and do not strike a command that was only unheard.

use super::*;
use crate::spill::STALL_LIMIT;

#[tokio::test(start_paused = true)]
async fn both_time_limits_hold_while_the_launch_hangs() {
    for (spec, cause) in [
        (Spec { timeout_ms: Some(300), ..Spec::default() }, Cause::Timeout),
        (Spec { idle_timeout_ms: Some(300), ..Spec::default() }, Cause::Idle),
    ] {
        let bench = Bench::start(spec);
        assert_eq!(bench.terminations_after(299).await, []);
        assert_eq!(bench.terminations_after(2).await, [cause]);
        bench.tree.report(TreeEvent::Cancelled);
        assert_eq!(bench.kinds_after(1).await, "Cancelled Closed");
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_holds_while_the_members_are_being_listed() {
    let bench = Bench::start(Spec { timeout_ms: Some(300), ..Spec::default() });
    bench.tree.set_listing(Duration::from_secs(5), Ok(Vec::new()));
    bench.tree.report(STARTED);
    bench.engine.request(0, Request::Ask { question: Question::Processes });
    assert_eq!(bench.terminations_after(301).await, [Cause::Timeout]);
    assert_eq!(bench.kinds_after(5000).await, "Started Answer");
}

#[tokio::test(start_paused = true)]
async fn an_exit_that_was_waiting_is_no_timeout() {
    let bench = Bench::start(Spec { timeout_ms: Some(300), ..Spec::default() });
    bench.tree.report(STARTED);
    bench.after(100).await;
    bench.tree.report_unnoticed(exited(0));
    bench.tree.report_unnoticed(TreeEvent::GONE);
    assert_eq!(bench.kinds_after(1000).await, "Exited Gone Done Closed");
    assert_eq!(bench.tree.orders(), []);
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_ended_before_the_deadline_is_no_timeout() {
    let spec = Spec {
        timeout_ms: Some(300),
        leftovers: Leftovers::Terminate,
        list_leftovers: true,
        ..with_output(Stdio::Output)
    };
    let bench = Bench::start(spec);
    bench.tree.set_listing(Duration::from_millis(5), Ok(Vec::new()));
    bench.tree.report(STARTED);
    bench.after(100).await;
    bench.tree.report_unnoticed(exited(0));
    assert_eq!(bench.terminations_after(1000).await, [Cause::Leftovers]);
}

#[tokio::test(start_paused = true)]
async fn output_that_was_waiting_is_not_idleness() {
    let bench = Bench::start(Spec { idle_timeout_ms: Some(300), ..with_output(Stdio::Output) });
    bench.tree.report(STARTED);
    bench.after(100).await;
    bench.tree.pipe(1).write_unnoticed(b"busy");
    assert_eq!(bench.kinds_after(450).await, "Output");
    assert_eq!(bench.tree.orders(), []);
    assert_eq!(bench.terminations_after(100).await, [Cause::Idle]);
}

#[tokio::test(start_paused = true)]
async fn a_silence_that_the_host_slept_through_is_excused_once() {
    let bench = Bench::start(Spec { idle_timeout_ms: Some(300), ..with_output(Stdio::Output) });
    bench.tree.report(STARTED);
    bench.after(1).await;
    tokio::time::advance(Duration::from_secs(60)).await;
    assert_eq!(bench.terminations_after(10).await, []);
    tokio::time::advance(Duration::from_secs(60)).await;
    assert_eq!(bench.terminations_after(10).await, [Cause::Idle]);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_disk_delays_no_termination_and_costs_only_the_file() {
    let bench =
        Bench::start(Spec { timeout_ms: Some(300), idle_timeout_ms: Some(100), ..with_output(spilling()) });
    bench.tree.report(STARTED);
    bench.tree.pipe(1).write(b"0123456789");
    bench.after(1).await;
    assert!(bench.collector().spill_path.is_some());
    bench.platform.disk.set_stalled(true);
    bench.tree.pipe(1).write(b"abcdef");
    assert_eq!(bench.terminations_after(298).await, [], "waiting for the disk is not idleness");
    assert_eq!(bench.terminations_after(2).await, [Cause::Timeout]);
    bench.tree.report(exited(1));
    bench.tree.report(TreeEvent::GONE);
    assert_eq!(bench.kinds_after(1).await, "Exited Gone");
    assert_eq!(bench.kinds_after(STALL_LIMIT.as_millis() as u64).await, "Done OutputCut OutputEnded Closed");
    assert_eq!(bench.collector().read_from(0).text, "cdef");
    assert_eq!(bench.collector().spill_path, None);
    bench.platform.disk.set_stalled(false);
    bench.after(1).await;
    assert!(bench.platform.disk.files().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_slow_disk_holds_a_running_command_back_and_loses_nothing() {
    let bench = Bench::start(with_output(spilling()));
    bench.platform.disk.set_stalled(true);
    bench.tree.report(STARTED);
    for piece in ["01234567", "89", "abc"] {
        bench.tree.pipe(1).write(piece.as_bytes());
        bench.after(60_000).await;
    }
    assert_eq!(bench.collector().total(), 8, "no reader sees bytes that the file lacks");
    bench.platform.disk.set_stalled(false);
    bench.after(1).await;
    let path = bench.collector().spill_path.clone().unwrap();
    assert_eq!(bench.platform.disk.files()[std::path::Path::new(&path)], b"0123456789abc");
    assert!(path.starts_with(bench.platform.removes_at_exit.lock().as_ref().unwrap().to_str().unwrap()));
    bench.engine.close().await;
    assert!(bench.platform.disk.files().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_unread_output_that_holds_up_the_exit_is_read_once_termination_begins() {
    for (holds_up_exit, left_unread) in [(true, ""), (false, "56")] {
        let bench = Bench::start(Spec { window: 4, ..with_output(Stdio::Output) });
        if holds_up_exit {
            bench.tree.pipe(1).hold_up_exit();
        }
        bench.tree.report(STARTED);
        bench.tree.pipe(1).write(b"123456");
        assert_eq!(bench.kinds_after(10).await, "Started Output");
        bench.engine.request(0, Request::Terminate { signal: "SIGTERM".into(), cause: Cause::Terminate });
        assert_eq!(bench.kinds_after(10).await, if holds_up_exit { "Output" } else { "" });
        assert_eq!(bench.tree.pipe(1).take(), left_unread.as_bytes());
    }
}
