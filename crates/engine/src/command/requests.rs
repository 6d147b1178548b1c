//! What a command does at the host's request.

use futures::{FutureExt, TryFutureExt};
use spawnkeep_protocol::Leftovers;
use spawnkeep_protocol::engine::{Answer, Cause, Event, Request};

use super::{AfterDrain, Command, Input, Intent, Reply};

impl Command {
    pub(super) fn obey(&mut self, request: Request) {
        let events = &mut self.events;
        match request {
            Request::Terminate { cause: Cause::HostExit, .. } => self.end_for_exit(),
            // The route has already given these three to the tree.
            Request::Signal { .. } | Request::SetReleased { .. } => {}
            Request::Terminate { cause, .. } => {
                if cause == Cause::Cleanup && !self.is_terminating() {
                    self.note_outputs_cut();
                }
                self.intent = Intent::Terminate;
                self.timers.cancel_timeouts();
            }
            Request::Release => self.release(),
            Request::Write { fd, bytes } => {
                if let Some(input) = self.inputs.iter_mut().find(|input| input.fd == fd) {
                    input.write(bytes, events);
                }
            }
            Request::EndInput { fd } => {
                self.inputs.iter_mut().filter(|input| input.fd == fd).for_each(Input::end)
            }
            Request::Credit { fd, bytes } => {
                for output in self.outputs.iter_mut().filter(|output| output.fd == fd) {
                    if output.is_held_back() {
                        self.timers.note_activity();
                    }
                    output.grant(bytes.into());
                }
            }
            Request::Tee { fd, from } => {
                self.outputs
                    .iter_mut()
                    .filter(|output| output.fd == fd)
                    .for_each(|output| output.tee(from, events));
            }
            Request::CloseOutput { fd } => {
                for output in self.outputs.iter_mut().filter(|output| output.fd == fd) {
                    if self.has_terminal || self.leftovers == Leftovers::Release {
                        output.discard(events);
                    } else {
                        output.close(None, events);
                        self.tree.iter_mut().for_each(|tree| tree.close_output(fd));
                    }
                }
            }
            Request::Ask { question } => {
                let answer = self.ask(question);
                let answer = answer.unwrap_or_else(|failure| Answer::Refused { failure });
                self.answers.push_back(answer.boxed());
            }
        }
    }

    pub(super) fn terminate(&mut self) {
        self.intent = Intent::Terminate;
        self.timers.cancel_timeouts();
        self.tree.iter().for_each(|tree| tree.control().terminate("SIGTERM", Cause::Request));
    }

    fn end_for_exit(&mut self) {
        self.host_is_exiting = true;
        self.timers.cancel_timeouts();
        // A cleanup handler must be able to print, and a reader of stdin must see its end.
        self.outputs.iter_mut().for_each(|output| output.drain(AfterDrain::Discard, &mut self.events));
        self.inputs.clear();
        // A released tree is asked too, and answers that it is left running. By then it bears the mark
        // that an outer keeper looks for.
        if let (Intent::Keep | Intent::Terminate, Some(tree)) = (self.intent, &self.tree) {
            tree.control().terminate("SIGTERM", Cause::HostExit);
            self.intent = Intent::Terminate;
        }
    }

    pub(super) fn release(&mut self) {
        self.leftovers = Leftovers::Release;
        self.timers.cancel_timeouts();
        // What only the root writes to is for the host itself, and ends with the root in any case.
        let outputs = self.outputs.iter_mut().filter(|output| Some(output.fd) != self.root_only_fd);
        for output in outputs.filter(|output| output.is_collected()) {
            output.drain(AfterDrain::Discard, &mut self.events);
        }
        match self.tree.as_mut().and_then(|tree| tree.pending_release()) {
            Some(pending) => self.replies.push_back(pending.map(|_| Reply::Released).boxed()),
            None => self.events.push(Event::Released),
        }
    }
}
