//! Random histories of a tree among strangers, in which processes also act between any two calls.
//!
//! They assume what holds on a real machine, where ids take many seconds to come round: an id is not reused
//! until the keeper has looked once since it was freed. A list that is older than that is still signalled.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::super::model::{Life, Process};
use super::*;

/// What a process does.
#[derive(Debug, Clone, Copy)]
enum Act {
    Fork,
    Exec { is_apples: bool },
    NewSession,
    NewGroup,
    ClearEnvironment,
    Redirect(File),
    Run,
    Decay,
}

#[derive(Debug, Clone)]
enum Step {
    /// The number picks the process.
    Act(usize, Act),
    /// These happen during the keeper's next step, each after that many of its calls.
    Interrupt(Vec<(usize, usize, Act)>),
    OpenApplication,
    /// The service starts a worker with the command's marker and pipe, and disowns it.
    HandOverSigns,
    Look,
    SignalOldList,
    Terminate,
}

fn act() -> impl Strategy<Value = Act> {
    prop_oneof![
        5 => Just(Act::Fork),
        6 => Just(Act::Decay),
        2 => any::<bool>().prop_map(|is_apples| Act::Exec { is_apples }),
        3 => prop::sample::select(&[Act::NewSession, Act::NewGroup, Act::ClearEnvironment, Act::Run][..]),
        1 => prop::sample::select(&[File::Socket, File::Null, File::Pipe(2)][..]).prop_map(Act::Redirect),
    ]
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        14 => (0..64usize, act()).prop_map(|(who, act)| Step::Act(who, act)),
        2 => vec((0..12usize, 0..64usize, act()), 1..6).prop_map(Step::Interrupt),
        1 => prop::sample::select(vec![Step::OpenApplication, Step::HandOverSigns]),
        4 => prop::sample::select(vec![Step::Look, Step::SignalOldList, Step::Terminate]),
    ]
}

fn perform(xnu: &Xnu, who: usize, act: Act) {
    let candidates: Vec<i32> = xnu.ids(|_| true).into_iter().filter(|&pid| pid != KEEPER).collect();
    let pid = candidates[who % candidates.len()];
    let process = xnu.get(pid).unwrap();
    // A stranger that has been handed a sign, and then makes a daemon, cannot be told from a member.
    let holds_signs = !process.is_member && !process.environment.is_empty();
    match act {
        // The machine's first processes only fork, and only the keeper reaps the root.
        Act::Decay if pid <= SERVICE || (process.parent == KEEPER && process.life == Life::Zombie) => {}
        Act::Decay => xnu.decay(pid),
        _ if process.life != Life::Running || holds_signs => {}
        Act::Fork => _ = xnu.fork(pid),
        _ if pid <= SERVICE => {}
        Act::Exec { is_apples } => xnu.exec(pid, is_apples),
        Act::NewSession => xnu.new_session(pid),
        Act::NewGroup => xnu.change(pid, |process| process.group = pid),
        Act::ClearEnvironment => xnu.change(pid, |process| process.environment.clear()),
        Act::Redirect(file) => xnu.change(pid, |process| process.files = vec![file; 3]),
        Act::Run => xnu.run(pid, 10),
    }
}

impl Keeper<'_> {
    fn root_life(&self) -> Option<Life> {
        self.xnu.get(self.root).filter(|root| root.parent == KEEPER).map(|root| root.life)
    }

    /// Reaps and lists, as a keeper does when it wakes.
    fn look(&mut self) -> Vec<Entry> {
        if self.root_life() == Some(Life::Zombie) {
            self.reap_root();
        }
        let freed_before = self.xnu.resting_ids.borrow().clone();
        let members = self.members();
        self.xnu.resting_ids.borrow_mut().retain(|id| !freed_before.contains(id));
        members
    }

    fn take(&mut self, step: Step, old_list: &mut Vec<Entry>) {
        let xnu = self.xnu;
        match step {
            Step::Act(who, act) => perform(xnu, who, act),
            Step::Interrupt(acts) => {
                let mut queue = xnu.interruptions.borrow_mut();
                for (calls, who, act) in acts {
                    queue.extend((0..calls).map(|_| Box::new(|_: &Xnu| {}) as _));
                    queue.push_back(Box::new(move |xnu| perform(xnu, who, act)));
                }
            }
            Step::OpenApplication => _ = self.open_application(),
            Step::HandOverSigns => xnu.change(xnu.fork(SERVICE), |worker| {
                (worker.parent, worker.environment) = (LAUNCHD, self.marker.clone());
                (worker.files, worker.is_apples) = (vec![OWN_PIPE; 3], false);
            }),
            Step::Look => old_list.extend(self.look()),
            Step::SignalOldList => self.signaller.send(old_list, &[SIGTERM], &[]),
            Step::Terminate => {
                let members = self.look();
                self.signaller.send(&members, &[SIGTERM], &[]);
                if self.root_life().is_some() {
                    self.signaller.kill_children(&[Pid::from_raw(self.root)]);
                }
                self.signaller.kill_each(&members);
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(20),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_stranger_and_no_host_is_ever_signalled(is_recent: bool, in_host_group: bool, steps in vec(step(), 0..120)) {
        let xnu = Xnu::new(is_recent);
        let (mut keeper, mut old_list) = (Keeper::start(&xnu, in_host_group), Vec::new());
        for step in steps.into_iter().chain([Step::Terminate]) {
            keeper.take(step, &mut old_list);
            for (pid, process) in xnu.signalled.take() {
                prop_assert!(process.is_member, "{pid} was signalled: {process:?}");
            }
        }
    }

    /// On macOS every fork wakes the keeper, and this is what holds when it is prompt.
    #[test]
    fn a_keeper_that_keeps_up_knows_every_member_and_counts_no_time_twice(
        is_recent: bool,
        in_host_group: bool,
        acts in vec((0..64usize, act()), 0..60),
    ) {
        let xnu = Xnu::new(is_recent);
        let (mut keeper, mut meter) = (Keeper::start(&xnu, in_host_group), Meter::new(&xnu));
        let own_time = || {
            let members = xnu.ids(|it| it.is_member).into_iter().filter_map(|pid| xnu.get(pid));
            members.map(|member| member.usage.cpu).sum::<Duration>()
        };
        let mut spent = Duration::ZERO;
        for (who, act) in acts {
            let before = own_time();
            perform(&xnu, who, act);
            spent += own_time().saturating_sub(before);
            let mut listed: Vec<i32> = keeper.look().iter().map(|member| member.pid.as_raw()).collect();
            listed.sort_unstable();
            prop_assert_eq!(listed, xnu.ids(|it: &Process| it.is_member && it.life != Life::Zombie));
            let counted = meter.sample(&keeper.tracker.processes().unwrap()).cpu_ms;
            prop_assert!(u128::from(counted) <= spent.as_millis());
        }
    }
}
