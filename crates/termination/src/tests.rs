//! The machine's promises, checked on random histories.

pub mod world;

use std::collections::HashMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use spawnkeep_protocol::tree::Cause;

use self::world::{Deed, INT, Line, News, Process, World};
use crate::machine::LINGER;
use crate::{GIVE_UP_AFTER, KILL, Reach, Settings, TERM, Time};

const GRACE: Duration = Duration::from_millis(400);

fn processes() -> impl Strategy<Value = Vec<Process>> {
    let cleanup = prop::option::of((0..1000u64).prop_map(Duration::from_millis));
    let one = (1..3, any::<bool>(), cleanup, prop::bool::weighted(0.05), prop::bool::weighted(0.2));
    prop::collection::vec(one, 1..5).prop_map(|traits| {
        let process = |(pid, (group, ignores_int, cleanup, survives_kill, is_released))| Process {
            pid,
            parent: pid / 2,
            group,
            born: 0,
            ignores_int,
            cleanup,
            survives_kill,
            is_released,
        };
        (1..).zip(traits).map(process).collect()
    })
}

fn deed() -> impl Strategy<Value = Deed> {
    let cause = prop::sample::select(
        &[Cause::Terminate, Cause::Timeout, Cause::Cleanup, Cause::HostExit, Cause::HostGone][..],
    );
    let reach = prop_oneof![
        (1..5).prop_map(Reach::Process),
        (1..3).prop_map(Reach::Group),
        prop::sample::select(&[Reach::Tree, Reach::Keeper, Reach::Unknown, Reach::KilledRoot][..]),
    ];
    prop_oneof![
        8 => cause.prop_map(|cause| Deed::Terminate(TERM, cause)),
        1 => Just(Deed::Terminate(KILL, Cause::Terminate)),
        4 => any::<bool>().prop_map(Deed::Release),
        1 => Just(Deed::Terminate(KILL, Cause::Cpu)),
        1 => Just(Deed::StartFails),
        5 => any::<usize>().prop_map(Deed::Fork),
        10 => (prop::sample::select(&[TERM, INT][..]), reach).prop_map(|(signal, reach)| Deed::Signal(signal, reach)),
        10 => (0..900u64).prop_map(|ms| Deed::Wait(Duration::from_millis(ms))),
    ]
}

/// A grace and a history, after which everything that was begun has had time to finish.
fn history() -> impl Strategy<Value = (Duration, Vec<(Time, Line)>)> {
    let grace = prop_oneof![3 => Just(GRACE), 1 => Just(Duration::ZERO)];
    (processes(), grace, any::<bool>(), prop::collection::vec(deed(), 0..10)).prop_map(
        |(processes, grace, honours_inner_releases, deeds)| {
            let mut world = World::new(Settings { grace, honours_inner_releases }, &processes);
            for deed in deeds.into_iter().chain([Deed::Wait(Duration::from_secs(60))]) {
                world.perform(deed);
            }
            assert_eq!(world.machine.wake_at(), None, "the keeper would never sleep");
            (grace, world.record)
        },
    )
}

/// Whether a deed means that the tree gets no grace.
fn forfeits_grace(line: Line) -> bool {
    matches!(line, Line::Did(Deed::StartFails | Deed::Terminate(KILL, _)))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_proof_comes_once_when_the_tree_is_empty_and_is_the_last_word((_, record) in history()) {
        let mut facts = record.iter().map(|&(_, line)| line).filter(|line| !matches!(line, Line::Did(_) | Line::Born { .. }));
        prop_assert!(facts.by_ref().take_while(|&line| line != Line::Emptied).all(|line| line != Line::Reported(News::Gone)));
        let after: Vec<_> = facts.filter(|&line| line != Line::Released(false)).collect();
        let is_empty = record.iter().any(|&(_, line)| line == Line::Emptied);
        prop_assert_eq!(after, Vec::from_iter(is_empty.then_some(Line::Reported(News::Gone))));
    }

    #[test]
    fn every_termination_ends_within_the_grace_and_the_give_up_time((grace, record) in history()) {
        let (mut is_released, mut has_given_up) = (false, false);
        for (index, &(at, line)) in record.iter().enumerate() {
            let longest_grace = match line {
                Line::Released(released) => { is_released = released; continue }
                Line::Reported(News::Survivors) => { has_given_up = true; continue }
                Line::Emptied => break,
                Line::Did(Deed::StartFails) if has_given_up => continue,
                _ if forfeits_grace(line) => Duration::ZERO,
                Line::Did(Deed::Terminate(_, Cause::Terminate | Cause::Timeout | Cause::HostExit)) => grace,
                // Nobody is waiting for these, so an earlier request first gets a grace of its own.
                Line::Did(Deed::Terminate(_, Cause::Cleanup)) if !has_given_up => LINGER + 2 * grace,
                Line::Did(Deed::Terminate(_, Cause::HostGone)) if !is_released && !has_given_up => LINGER + 2 * grace,
                _ => continue,
            };
            let is_end = |line| matches!(line, Line::Reported(News::Gone | News::Survivors | News::LeftRunning));
            let end = record[index..].iter().find(|&&(_, line)| is_end(line));
            prop_assert!(end.is_some_and(|&(end, _)| end <= at + longest_grace + GIVE_UP_AFTER), "{line:?} at {at:?}");
        }
    }

    #[test]
    fn nobody_is_killed_without_having_been_asked((grace, record) in history()) {
        let (mut asked, mut began) = (HashMap::new(), None);
        for &(at, line) in record.iter().take_while(|&&(_, line)| !forfeits_grace(line)) {
            match line {
                Line::Began => began = Some(at),
                // What is born of a process that has been asked, or once the members have been listed, is part of the cleanup.
                Line::Born { pid, parent } => asked.extend(asked.get(&parent).copied().max(began).map(|at| (pid, at))),
                Line::Sent { pid, signal: TERM, .. } => _ = asked.insert(pid, at),
                Line::Sent { pid, signal: KILL, .. } => {
                    let began = began.unwrap();
                    prop_assert!(asked.get(&pid).is_some_and(|&asked| asked + grace >= began), "{pid} was not asked");
                    prop_assert!(at >= began + grace, "{pid} had no grace");
                }
                _ => {}
            }
        }
    }

    #[test]
    fn nobody_is_asked_twice_within_one_grace((grace, record) in history()) {
        // What an outsider sends once the members have been listed is beyond the machine's knowledge.
        let (mut asked, mut is_under_way) = (HashMap::new(), false);
        for &(at, line) in &record {
            match line {
                Line::Began => is_under_way = true,
                Line::Reported(News::Survivors | News::LeftRunning) => is_under_way = false,
                Line::Sent { pid, signal: TERM, by_machine } if by_machine || !is_under_way => {
                    let earlier = asked.insert(pid, at).filter(|_| by_machine);
                    prop_assert!(earlier.is_none_or(|earlier| earlier + grace <= at), "{pid} at {at:?}");
                }
                _ => {}
            }
        }
    }

    #[test]
    fn a_cause_is_reported_before_any_signal_and_no_release_is_confirmed_after_it((_, record) in history()) {
        let mut causes = Vec::new();
        for &(_, line) in record.iter().take_while(|&&(_, line)| line != Line::Did(Deed::StartFails)) {
            match line {
                Line::Reported(News::Terminating(cause)) => {
                    prop_assert!(!causes.contains(&cause));
                    causes.push(cause);
                }
                Line::Reported(News::LeftRunning) => causes.clear(),
                Line::Reported(News::Released) => prop_assert_eq!(&causes, &[]),
                Line::Sent { by_machine: true, .. } => prop_assert!(!causes.is_empty()),
                _ => {}
            }
        }
    }

    #[test]
    fn a_released_tree_gets_no_signal_until_it_is_terminated_or_passes_a_limit((_, record) in history()) {
        let (mut is_safe, mut is_ending) = (false, false);
        for &(_, line) in &record {
            match line {
                Line::Did(Deed::Release(released)) if !is_ending => is_safe = released,
                Line::Reported(News::LeftRunning) => (is_safe, is_ending) = (true, false),
                Line::Did(Deed::Terminate(_, Cause::HostExit | Cause::HostGone)) if is_safe => {}
                Line::Did(Deed::Terminate(..) | Deed::StartFails) => (is_safe, is_ending) = (false, true),
                Line::Sent { by_machine: true, .. } => prop_assert!(!is_safe && is_ending),
                _ => {}
            }
        }
    }
}

#[test]
fn a_normal_exit_leaves_running_what_an_inner_host_has_released() {
    let daemon = Process { pid: 2, is_released: true, ..Process::default() };
    let settings = Settings { grace: GRACE, honours_inner_releases: true };
    let mut world = World::new(settings, &[Process { pid: 1, ..Process::default() }, daemon]);
    for deed in [
        Deed::Terminate(TERM, Cause::HostExit),
        Deed::Wait(GRACE * 2),
        Deed::Terminate(TERM, Cause::HostGone),
        Deed::Wait(GRACE * 9),
    ] {
        world.perform(deed);
    }
    assert_eq!(world.living, [(daemon, None)]);
    assert!(world.record.iter().any(|&(_, line)| line == Line::Reported(News::LeftRunning)));
}
