//! What a command makes of its tree's reports.

use futures::FutureExt;
use spawnkeep_protocol::Leftovers;
use spawnkeep_protocol::engine::{EXIT_CREDIT, Event};
use spawnkeep_protocol::tree::{Cause, TreeEvent};

use super::{AfterDrain, Command, Reply, Stage};

impl Command {
    pub(super) fn take_report(&mut self, event: TreeEvent) {
        match event {
            TreeEvent::Started { .. } => {
                self.stage = Stage::Running;
                self.events.push(event.into());
            }
            TreeEvent::Failed { .. } | TreeEvent::Cancelled => {
                self.settle(event.into());
                self.tree = None;
            }
            TreeEvent::Unproven { ref failure } => {
                (self.tree, self.unproven) = (None, Some(failure.clone()));
                self.settle(event.into());
            }
            TreeEvent::Lost { .. } => self.settle(event.into()),
            TreeEvent::Released => self.take_release(),
            TreeEvent::Terminating { cause } => {
                if cause == Cause::Cleanup && !self.fate.has_begun_to_end() {
                    self.note_outputs_cut();
                }
                self.fate.note_terminating();
                self.timers.cancel_timeouts();
                self.events.push(event.into());
            }
            TreeEvent::Escalated => self.events.push(event.into()),
            TreeEvent::Exited { .. } => {
                self.stage = Stage::Draining;
                if self.has_terminal {
                    for input in &mut self.inputs {
                        input.break_off(&mut self.events);
                    }
                }
                for output in self.outputs.iter_mut().filter(|output| Some(output.fd) == self.root_only_fd) {
                    output.drain(AfterDrain::Discard, &mut self.events);
                }
                if let Some(tree) = &self.tree {
                    self.timers.start_drain(tree.exited_at());
                }
                self.announce(event.into());
            }
            TreeEvent::Survivors { .. } => {
                self.fate.note_survivors();
                if let Some(tree) = &mut self.tree {
                    self.replies.push_back(
                        tree.members().map(|list| Reply::Survivors(list.unwrap_or_default())).boxed(),
                    );
                }
            }
            TreeEvent::LeftRunning => self.tree = None,
            TreeEvent::Gone { .. } => {
                self.timers.cancel_timeouts();
                self.tree = None;
                self.announce(event.into());
            }
        }
    }

    fn take_release(&mut self) {
        // The request that this answers was sent to the task first, but may have come since it last looked.
        while let Ok(request) = self.requests.try_recv() {
            self.obey(request);
        }
        if !self.fate.note_released() {
            return;
        }
        self.leftovers = Leftovers::Release;
        // What only the root writes to is for the host itself, and ends with the root in any case.
        let outputs = self.outputs.iter_mut().filter(|output| Some(output.fd) != self.root_only_fd);
        for output in outputs.filter(|output| output.is_collected()) {
            output.drain(AfterDrain::Discard, &mut self.events);
        }
        self.events.push(TreeEvent::Released.into());
    }

    /// Tells of an exit or the proof, and passes on all that was written before it.
    fn announce(&mut self, event: Event) {
        for output in &mut self.outputs {
            output.drain(AfterDrain::Continue, &mut self.events);
        }
        self.events.push(event);
        for output in &mut self.outputs {
            output.grant(EXIT_CREDIT);
            output.drain(AfterDrain::Continue, &mut self.events);
        }
    }

    /// Sends an event that takes the place of `Done`.
    fn settle(&mut self, event: Event) {
        self.stage = Stage::Settled;
        self.timers.cancel_timeouts();
        self.timers.cancel_drain();
        self.events.push(event);
    }
}
