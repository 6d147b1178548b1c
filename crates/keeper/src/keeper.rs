//! The keeper: takes orders, and holds one tree at a time.

mod door;
mod ending;
mod hangup;
mod host_group;
mod members;
pub(crate) mod meter;
mod named;
mod outputs;
mod released;
mod root;
mod tree;
mod watchdog;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use nix::sys::signal::Signal;
use spawnkeep_protocol::keeper::{Action, Launch, Order, Placement, Report};
use spawnkeep_protocol::tree::TreeEvent;
use spawnkeep_protocol::{Failure, Id};
use spawnkeep_sys::Pid;
use spawnkeep_sys::process::{self, SingleThread};
use spawnkeep_sys::signal::SignalEvents;

use self::host_group::GroupMembership;
use self::named::Named;
use self::tree::Tree;
use crate::control::{Control, report, wait};
use crate::signaller::{STOP_SIGNALS, Signaller};
use crate::tracker::Tier;

/// What a keeper has from its nursery.
#[derive(Clone, Copy)]
pub struct Context {
    pub process: SingleThread,
    pub tier: Tier,
    pub signaller: Signaller,
}

pub struct Keeper {
    control: Control,
    signals: SignalEvents,
    context: Context,
    /// The tree, and the id of its command.
    tree: Option<(Id, Tree)>,
    /// Set while the tree has a name.
    named: Option<Named>,
    membership: Option<GroupMembership>,
    /// Set once it has reported that it must get no other command. With a broker's thread, it may not fork.
    has_retired: bool,
    /// Sent in one write at the end of each turn.
    reports: Vec<Report>,
}

impl Keeper {
    pub fn new(socket: OwnedFd, context: Context) -> io::Result<Self> {
        process::set_name(c"spawnkeep-keep");
        context.tier.adopt_orphans()?;
        let signals = SignalEvents::new(STOP_SIGNALS.into_iter().chain([Signal::SIGCHLD]))?;
        let control = Control::new(socket);
        report(&control.socket, &[Report::Ready]);
        Ok(Self {
            control,
            signals,
            context,
            tree: None,
            named: None,
            membership: None,
            has_retired: false,
            reports: Vec::new(),
        })
    }

    /// Runs until the engine and the tree have both gone. After an error the nursery takes over.
    pub fn serve(mut self) -> io::Result<()> {
        while self.control.open || self.tree.is_some() {
            let tree = self.tree.as_ref().map(|(_, tree)| tree);
            let mut sources = vec![
                self.control.source(),
                Some(self.signals.as_fd()),
                tree.and_then(Tree::source),
                tree.and_then(Tree::door),
            ];
            // Once the engine has gone, nothing else empties the outputs.
            sources.extend(tree.filter(|_| !self.control.open).into_iter().flat_map(Tree::outputs).map(Some));
            let outputs_end = sources.len();
            sources.extend(self.named.iter().flat_map(Named::sources).map(Some));
            let deadlines = [
                tree.and_then(Tree::deadline),
                self.named.as_ref().and_then(Named::deadline),
                self.membership.as_ref().map(|stay| stay.due),
            ];
            let ready = wait(&sources, deadlines.into_iter().flatten().min());
            let received = if ready[1] { self.signals.take() } else { Vec::new() };
            if let Some((_, tree)) = &mut self.tree {
                for signal in received {
                    tree.note_signal_to_keeper(signal);
                }
                if ready[3] {
                    tree.read_door(&mut self.reports);
                }
                tree.discard(&ready[4..outputs_end]);
            }
            if ready[0] {
                self.take_orders()?;
            }
            if let (Some(named), Some((_, tree))) = (&mut self.named, &mut self.tree) {
                named.serve(tree, &mut self.reports);
            }
            // Freeing a finished tree's pipes takes a while, so its proof is sent first.
            let _finished = self.tree.take_if(|(_, tree)| tree.advance(&mut self.reports).is_break());
            self.send_reports();
        }
        Ok(())
    }

    /// Leaves the host's group first if that is due, so that the engine knows of it before the proof.
    fn send_reports(&mut self) {
        let gone = self.tree.is_none();
        if let Some(mut named) = self.named.take() {
            named.note(&self.reports);
            if gone { named.close() } else { self.named.insert(named).flush() }
        }
        if let Some(membership) = self.membership.take_if(|stay| gone || stay.due <= Instant::now())
            && !membership.leave(gone)
        {
            self.reports.insert(0, Report::Retiring);
        }
        self.has_retired |= self.reports.contains(&Report::Retiring);
        report(&self.control.socket, &std::mem::take(&mut self.reports));
    }

    fn launch(&mut self, mut order: Launch) -> Result<Tree, Failure> {
        let mut fds = std::mem::take(&mut self.control.fds);
        self.named = order.named.take().map(|files| Named::new(files, &mut fds)).transpose()?;
        let group = match order.placement {
            Placement::HostGroup(group) => Some(Pid::from_raw(group)),
            // A keeper that was born in the host's group must leave it for any command.
            _ => Some(nix::unistd::getpgrp()).filter(|group| group.as_raw() == 0),
        };
        self.membership = group.map(GroupMembership::join).transpose()?;
        Tree::launch(order, fds, self.context)
    }

    fn take_orders(&mut self) -> io::Result<()> {
        self.control.fill();
        while let Some(Order { id, action }) = self.control.inbox.pop()? {
            match (action, &mut self.tree) {
                (Action::Launch(order), None) if !self.has_retired => match self.launch(*order) {
                    Ok(tree) => self.tree = Some((id, tree)),
                    Err(failure) => self.reports.push(Report::Tree(TreeEvent::Failed { failure })),
                },
                (Action::Launch(_), _) => {
                    return Err(io::Error::other("a launch for a busy or retired keeper"));
                }
                (action, Some((held, tree))) if *held == id => tree.obey(action, &mut self.reports),
                // The order is for an earlier command, whose tree has gone.
                _ => {}
            }
        }
        if let Some((_, tree)) = self.tree.as_mut().filter(|_| !self.control.open) {
            tree.host_has_gone(&mut self.reports);
        }
        Ok(())
    }
}
