//! What a command makes of its keeper's reports, and of its keeper's death.

use nix::sys::signal::Signal;
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::keeper::{Placement, Report};
use spawnkeep_protocol::session::{Containment, EXIT_CREDIT, Event};
use spawnkeep_sys::{Pid, signal, table};
use spawnkeep_tree::Tree;

use super::{Command, Root, Terminal};

impl Command {
    pub(super) async fn hear(&mut self, report: Report) {
        match report {
            Report::Ready { .. } => {}
            Report::Retiring => self.reusable = false,
            Report::Started { pid } => {
                self.root = Root::Running(Pid::from_raw(pid));
                self.events.push(Event::Started { pid });
                self.surroundings.pool.replenish();
            }
            Report::Failed(failure) => self.fail(failure),
            Report::Escalated => self.events.push(Event::Escalated),
            Report::Exited(exit) => {
                if let Root::Running(pid) = self.root {
                    self.root = Root::Draining(pid);
                }
                if let Some(terminal) = &mut self.terminal {
                    terminal.close_slave();
                    self.inputs.iter_mut().for_each(|input| input.break_off(&mut self.events));
                }
                self.timers.start_drain();
                self.announce(Event::Exited { exit });
            }
            Report::Survivors => {
                let processes = self.processes().await;
                self.events.push(Event::Survivors { processes });
            }
            Report::Lost => {
                self.reusable = false;
                self.timers.cancel_timeouts();
                if self.surroundings.pool.containment == Containment::ProcessGroup {
                    self.sweep();
                }
                self.terminal.iter_mut().for_each(Terminal::close_slave);
                self.settle();
                let failure = Failure::new(Failure::KEEPER_LOST, "the command's keeper was killed");
                self.events.push(Event::Lost { failure });
            }
            Report::Gone => {
                self.let_keeper_go();
                self.announce(Event::Gone);
            }
        }
    }

    /// Tells of an exit or the proof, and passes on all that was written before it.
    fn announce(&mut self, event: Event) {
        self.outputs.iter_mut().for_each(|output| output.drain(&mut self.events));
        self.events.push(event);
        for output in &mut self.outputs {
            output.grant(EXIT_CREDIT);
            output.drain(&mut self.events);
        }
    }

    fn fail(&mut self, failure: Failure) {
        self.settle();
        // A failure can also be the nursery's, which has no keeper to offer.
        self.reusable &= self.keeper.as_ref().is_some_and(|keeper| keeper.pid.is_some());
        self.let_keeper_go();
        self.events.push(Event::Failed { failure });
    }

    /// The socket has closed without the proof.
    pub(super) fn lose_keeper(&mut self) {
        self.reusable = false;
        if self.root == Root::Starting && self.keeper.as_ref().is_some_and(|keeper| keeper.pid.is_none()) {
            return self
                .fail(Failure::new(Failure::KEEPER_LOST, "the nursery died before it could fork a keeper"));
        }
        self.sweep();
        self.settle();
        self.let_keeper_go();
        let message = "the command's keeper was killed, and nothing can prove that its tree is gone";
        self.events.push(Event::Lost { failure: Failure::new(Failure::KEEPER_LOST, message) });
    }

    /// The last resort, for a tree that no subreaper will inherit: kills what can be seen of it.
    /// Only a root that was alive a moment ago vouches for its id.
    fn sweep(&self) {
        let Root::Running(root) = self.root else { return };
        let session = (!matches!(self.placement, Placement::HostGroup(_))).then_some(root);
        let mut tree = Tree { keeper: None, session, seen: table::entry(root).into_iter().collect() };
        for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
            tree.seen = tree.members();
            tree.seen.iter().for_each(|member| _ = signal::to_entry(member, signal));
        }
    }

    fn let_keeper_go(&mut self) {
        self.timers.cancel_timeouts();
        if let Some(keeper) = self.keeper.take() {
            self.surroundings.pool.give_back(keeper, self.reusable);
        }
    }
}
