//! What a command makes of its tree's reports.

use futures::FutureExt;
use spawnkeep_platform::Report;
use spawnkeep_protocol::engine::{EXIT_CREDIT, Event};

use super::{AfterDrain, Command, Intent, Reply, Stage};

impl Command {
    pub(super) fn take_report(&mut self, report: Report) {
        match report {
            Report::Started { pid } => {
                self.stage = Stage::Running;
                self.events.push(Event::Started { pid });
            }
            Report::Failed(failure) => {
                self.settle(Event::Failed { failure });
                self.tree = None;
            }
            Report::Cancelled => {
                self.settle(Event::Cancelled);
                self.tree = None;
            }
            Report::Escalated => self.events.push(Event::Escalated),
            Report::OverLimit(limit) => {
                self.intent = Intent::Terminate;
                self.timers.cancel_timeouts();
                self.events.push(Event::OverLimit { limit });
            }
            Report::Exited { exit, at } => {
                self.stage = Stage::Draining;
                if self.has_terminal {
                    self.inputs.iter_mut().for_each(|input| input.break_off(&mut self.events));
                }
                for output in self.outputs.iter_mut().filter(|output| Some(output.fd) == self.root_only_fd) {
                    output.drain(AfterDrain::Discard, &mut self.events);
                }
                self.timers.start_drain(at);
                self.announce(Event::Exited { exit });
            }
            Report::LeftRunning => self.tree = None,
            Report::Survivors => {
                self.intent = Intent::GivenUp;
                let listing = self.tree.as_mut().map(|tree| tree.members());
                self.replies.extend(
                    listing.map(|list| list.map(|list| Reply::Survivors(list.unwrap_or_default())).boxed()),
                );
            }
            Report::Lost(failure) => self.settle(Event::Lost { failure }),
            Report::Unproven(failure) => {
                self.settle(Event::Lost { failure });
                self.tree = None;
            }
            Report::Gone => {
                self.timers.cancel_timeouts();
                let refused = self.tree.as_ref().map(|tree| tree.refused_connections());
                self.events.extend(
                    refused.filter(|list| !list.is_empty()).map(|connections| Event::Refused { connections }),
                );
                let appeared =
                    self.tree.as_ref().map(|tree| tree.appeared()).filter(|paths| !paths.is_empty());
                self.events.extend(appeared.map(|paths| Event::Appeared { paths }));
                let usage = self.tree.take().and_then(|tree| tree.final_usage());
                self.events.extend(usage.map(|usage| Event::Used { usage }));
                self.announce(Event::Gone);
            }
        }
    }

    /// Tells of an exit or the proof, and passes on all that was written before it.
    fn announce(&mut self, event: Event) {
        self.outputs.iter_mut().for_each(|output| output.drain(AfterDrain::Continue, &mut self.events));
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
