//! The processes of a tree: reaping them, listing them and signalling them.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::keeper::{Member, Target};
use spawnkeep_sys::process::{Change, Reaped};
use spawnkeep_sys::table::{self, Entry};
use spawnkeep_sys::{Pid, os_failure, signal};
use spawnkeep_termination::Reach;

use super::meter::Meter;
use super::released;
use super::root::Root;
use crate::signaller::Signaller;
use crate::tracker::Tracker;
use crate::walk;

pub struct Members {
    pub root: Root,
    pub tracker: Box<dyn Tracker>,
    pub signaller: Signaller,
}

impl Members {
    /// Reaps every child that has exited. Gives the root's status if it was among them, and says
    /// whether any child is left.
    pub fn reap(&mut self, meter: &mut Meter) -> (Option<Change>, bool) {
        let mut exit = None;
        loop {
            match self.tracker.reap() {
                // A child that asked to be traced reports its stops too.
                Reaped::Child(change) if change.status.stopped_signal().is_some() => {}
                Reaped::Child(change) => {
                    meter.note_reaped(&change);
                    if change.pid == self.root.pid {
                        exit.get_or_insert(change);
                    }
                }
                Reaped::Nothing => return (exit, true),
                Reaped::NoChildren => return (exit, false),
            }
        }
    }

    /// The helper processes of a spawnkeep host inside the tree are left out. Until its exec, the
    /// root has the keeper's name too, and is listed unless its launch has failed.
    pub fn describe(&mut self) -> Result<Vec<Member>, Failure> {
        let members =
            self.tracker.members().map_err(|error| os_failure(error, "cannot read the process table"))?;
        let root = self.root.failure().is_none().then_some(self.root.pid);
        let listed = members.iter().filter(|entry| !entry.is_helper || Some(entry.pid) == root);
        let member = |entry: &Entry| Member {
            pid: entry.pid.as_raw(),
            parent: entry.parent.as_raw(),
            group: entry.group.as_raw(),
        };
        Ok(listed.take(Member::MAX_LISTED).map(member).collect())
    }

    /// The members that are about to be signalled, and then those that are released and must not be.
    /// Both lists are empty if the table cannot be read.
    pub fn list_for_signal(&mut self, except_released: bool) -> (Vec<Entry>, Vec<Entry>) {
        self.tracker.expect_exits();
        let members = self.tracker.members().unwrap_or_default();
        if except_released && members.iter().any(released::is_marked) {
            released::divide(members)
        } else {
            (members, Vec::new())
        }
    }

    /// The members are listed twice, because one walk can miss a member that forks and exits.
    pub fn are_all_released(&mut self) -> bool {
        let is_so = |(to_end, released): (Vec<_>, Vec<_>)| to_end.is_empty() && !released.is_empty();
        (0..2).all(|_| self.tracker.members().map(released::divide).is_ok_and(is_so))
    }

    /// Sends `signals` to `members`, and to none of `others`. If the lists are empty because the table
    /// could not be read, the root is still known to be a child, so it and its group get them.
    pub fn send(&self, members: &[Entry], signals: &[Signal], others: &[Entry]) {
        if members.is_empty() && others.is_empty() && self.root.is_unreaped() {
            for &signal in signals {
                let _ = self.signaller.send_to_child(self.root.pid, signal);
            }
        }
        self.signaller.send(members, signals, others);
    }

    /// Sends one signal at the host's request, and says who got it.
    pub fn signal(&mut self, signal: Signal, target: Target) -> Reach {
        match target {
            Target::Root => {
                if self.root.is_unreaped() {
                    self.tracker.expect_exits();
                    let _ = signal::to_child(self.root.pid, signal);
                }
                Reach::Process(self.root.pid.as_raw())
            }
            Target::Group(group) => {
                let mut members = self.tracker.members().unwrap_or_default();
                members.retain(|member| member.group.as_raw() == group);
                self.signaller.send(&members, &[signal], &[]);
                Reach::Group(group)
            }
            Target::Tree => {
                let (members, _) = self.list_for_signal(false);
                self.send(&members, &[signal], &[]);
                Reach::Tree
            }
        }
    }

    /// Kills the keeper's children and, if `thorough`, whatever hides behind one that does not die.
    /// Says whether the kernel took any of the signals.
    pub fn kill(&mut self, thorough: bool, except_released: bool) -> bool {
        let mut accepted = false;
        // A child may be the keeper of a released tree, or share its group with one.
        if !except_released {
            let root = self.root.is_unreaped().then_some(self.root.pid);
            let children = walk::own_children().unwrap_or_else(|_| root.into_iter().collect());
            accepted |= self.signaller.kill_children(&children);
        }
        if thorough {
            let (members, _) = self.list_for_signal(except_released);
            accepted |= self.signaller.kill_each(&members);
        }
        accepted
    }

    /// What a signal to the keeper says about the members. From one of them, it says nothing.
    pub fn reach_of_signal_from(&mut self, sender: Option<Pid>) -> Option<Reach> {
        let Some(sender) = sender else { return Some(Reach::Unknown) };
        let Ok(processes) = self.tracker.processes() else { return Some(Reach::Unknown) };
        if sender == self.root.pid || processes.iter().any(|process| process.pid == sender) {
            return None;
        }
        // It is looked for after the walk, so if it is still there, the walk would have found a member.
        let is_outsider = table::entry(sender).is_ok_and(|entry| entry.is_some());
        Some(if is_outsider { Reach::Keeper } else { Reach::Unknown })
    }
}
