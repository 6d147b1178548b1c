//! The tracker, the signaller and the meter, on the model of XNU.

mod histories;

use nix::sys::signal::Signal::SIGTERM;
use spawnkeep_sys::Pid;
use spawnkeep_sys::table::Entry;

use super::model::{File, HOST, KEEPER, LAUNCHD, SERVICE, SHELL, Xnu};
use crate::keeper::meter::Meter;
use crate::signaller::Signaller;
use crate::tracker::Tracker;
use crate::tracker::table_tracker::TableTracker;

const OWN_PIPE: File = File::Pipe(1);
const NO_FILES: [File; 3] = [File::Null; 3];

/// A keeper that has started a command, with a socket as its stdin and a pipe as its stdout.
struct Keeper<'a> {
    xnu: &'a Xnu,
    tracker: TableTracker<&'a Xnu>,
    signaller: Signaller<&'a Xnu>,
    root: i32,
    marker: Vec<u8>,
}

impl<'a> Keeper<'a> {
    /// A child of the `child_process` functions stays `in_host_group`.
    fn start(xnu: &'a Xnu, in_host_group: bool) -> Self {
        let (host_session, host_group) = (Pid::from_raw(SHELL), Some(Pid::from_raw(HOST)));
        let mut tracker = TableTracker::new(xnu, || Ok(Pid::from_raw(LAUNCHD)));
        xnu.change(KEEPER, |keeper| keeper.files = vec![File::Socket, OWN_PIPE, File::Null]);
        tracker.note_own_descriptor(0, 0);
        tracker.note_own_descriptor(1, 1);
        let (root, marker) = (xnu.fork(KEEPER), format!("{}\0", tracker.marker().unwrap()).into_bytes());
        xnu.change(root, |root| {
            (root.is_member, root.environment, root.group) = (true, marker.clone(), HOST)
        });
        if !in_host_group {
            xnu.new_session(root);
        }
        tracker.note_root(Pid::from_raw(root), in_host_group.then_some(host_session));
        xnu.exec(root, true);
        Self { xnu, tracker, signaller: Signaller { kernel: xnu, host_session, host_group }, root, marker }
    }

    fn members(&mut self) -> Vec<Entry> {
        self.tracker.members().unwrap()
    }

    fn member_ids(&mut self) -> Vec<i32> {
        self.members().iter().map(|member| member.pid.as_raw()).collect()
    }

    fn reap_root(&mut self) {
        self.tracker.note_lineage_of_root();
        self.xnu.decay(self.root);
        self.tracker.note_root_reaped();
    }

    fn end_root(&mut self) {
        self.xnu.decay(self.root);
        self.xnu.decay(self.root);
        self.reap_root();
    }

    /// An application that launchd has started with the command's environment, as `open` would have it do.
    fn open_application(&self) -> i32 {
        let application = self.xnu.fork(LAUNCHD);
        self.xnu.new_session(application);
        self.xnu.exec(application, false);
        self.xnu.change(application, |it| it.environment = self.marker.clone());
        application
    }

    fn signalled(&self) -> Vec<i32> {
        self.xnu.signalled.take().into_iter().map(|(pid, _)| pid).collect()
    }
}

fn remove(xnu: &Xnu, pid: i32) {
    while xnu.get(pid).is_some() {
        xnu.decay(pid);
    }
}

#[test]
fn a_member_that_is_exiting_does_not_bring_a_signal_on_the_hosts_group() {
    let xnu = Xnu::new(true);
    let mut keeper = Keeper::start(&xnu, true);
    let child = xnu.fork(keeper.root);
    xnu.decay(child);
    let members = keeper.members();
    keeper.signaller.send(&members, &[SIGTERM], &[]);
    assert_eq!(keeper.signalled(), [keeper.root, child]);
}

#[test]
fn the_hosts_group_is_not_signalled_even_if_the_kernel_puts_it_in_another_session() {
    let xnu = Xnu::new(true);
    let mut keeper = Keeper::start(&xnu, true);
    xnu.change(keeper.root, |root| root.session = 99);
    let (members, root) = (keeper.members(), Pid::from_raw(keeper.root));
    keeper.signaller.send(&members, &[SIGTERM], &[]);
    keeper.signaller.send_to_child(root, SIGTERM).unwrap();
    keeper.signaller.kill_children(&[root]);
    assert_eq!(keeper.signalled(), [keeper.root; 3]);
}

#[test]
fn a_young_orphan_is_not_adopted_for_having_a_socket() {
    let xnu = Xnu::new(true);
    let mut keeper = Keeper::start(&xnu, true);
    let sibling = xnu.fork(HOST);
    let orphan = xnu.fork(sibling);
    xnu.change(orphan, |orphan| orphan.files = vec![File::Socket; 3]);
    remove(&xnu, sibling);
    assert_eq!(keeper.member_ids(), [keeper.root]);
}

/// As in `exec('sleep 100 >/dev/null 2>&1 &')`, where the root is gone before the keeper's first look.
#[test]
fn an_orphan_with_a_hidden_environment_is_known_by_its_parent() {
    for (is_recent, execs_as_orphan) in [(true, true), (true, false), (false, false), (false, true)] {
        let xnu = Xnu::new(is_recent);
        let mut keeper = Keeper::start(&xnu, true);
        let orphan = xnu.fork(keeper.root);
        xnu.change(orphan, |orphan| orphan.files = NO_FILES.into());
        xnu.exec(orphan, true);
        keeper.end_root();
        if execs_as_orphan {
            xnu.exec(orphan, true);
        }
        // The last case is the one that the manual lists as escaping.
        assert_eq!(keeper.member_ids() == [orphan], is_recent || !execs_as_orphan);
    }
}

#[test]
fn an_older_kernel_still_finds_an_orphan_in_the_hosts_session_by_its_marker() {
    let xnu = Xnu::new(false);
    let mut keeper = Keeper::start(&xnu, true);
    let orphan = xnu.fork(keeper.root);
    xnu.change(orphan, |orphan| orphan.files = NO_FILES.into());
    keeper.end_root();
    xnu.exec(orphan, false);
    assert_eq!(keeper.member_ids(), [orphan]);
}

#[test]
fn an_application_is_not_adopted_for_its_marker() {
    for is_recent in [true, false] {
        let xnu = Xnu::new(is_recent);
        let mut keeper = Keeper::start(&xnu, false);
        keeper.open_application();
        assert_eq!(keeper.member_ids(), [keeper.root]);
    }
}

#[test]
fn the_proof_waits_for_an_unseen_member_that_is_still_exiting() {
    let xnu = Xnu::new(true);
    let mut keeper = Keeper::start(&xnu, false);
    let orphan = xnu.fork(keeper.root);
    keeper.end_root();
    xnu.decay(orphan);
    assert!(!keeper.tracker.is_gone());
    xnu.decay(orphan);
    assert!(keeper.tracker.is_gone());
}

#[test]
fn a_stranger_that_has_taken_the_roots_id_is_neither_listed_nor_signalled() {
    let xnu = Xnu::new(true);
    let mut keeper = Keeper::start(&xnu, false);
    let before = keeper.members();
    keeper.end_root();
    xnu.resting_ids.take();
    assert_eq!(xnu.fork(SERVICE), keeper.root);
    xnu.new_session(keeper.root);
    xnu.fork(keeper.root);
    keeper.signaller.send(&before, &[SIGTERM], &[]);
    assert_eq!((keeper.signalled(), keeper.member_ids()), (vec![], vec![]));
}

#[test]
fn the_time_of_a_child_and_of_an_orphan_is_counted_once() {
    let xnu = Xnu::new(true);
    let (mut keeper, mut meter) = (Keeper::start(&xnu, false), Meter::new(&xnu));
    let child = xnu.fork(keeper.root);
    let orphan = xnu.fork(child);
    for (pid, ms) in [(keeper.root, 1), (child, 10), (orphan, 100)] {
        xnu.run(pid, ms);
    }
    let mut sample = || meter.sample(&keeper.tracker.processes().unwrap()).cpu_ms;
    assert_eq!(sample(), 111);
    for pid in [child, orphan] {
        remove(&xnu, pid);
        assert_eq!(sample(), 111);
    }
}
