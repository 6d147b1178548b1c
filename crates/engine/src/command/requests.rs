//! What a command does at the host's request.

use futures::{FutureExt, TryFutureExt};
use spawnkeep_protocol::Leftovers;
use spawnkeep_protocol::engine::{Answer, Request};
use spawnkeep_protocol::tree::Cause;

use super::{AfterDrain, Command, Input};

impl Command {
    pub(super) fn obey(&mut self, request: Request) {
        let events = &mut self.events;
        match request {
            Request::Terminate { cause: Cause::HostExit, .. } => self.end_for_exit(),
            // The route has already given these to the tree.
            Request::Signal { .. } | Request::SetReleased { .. } => {}
            Request::Terminate { .. } => {
                self.fate.note_told_to_end();
                self.timers.cancel_timeouts();
            }
            Request::Release => {
                self.fate.note_told_to_release();
                self.timers.cancel_timeouts();
            }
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
                        if let Some(tree) = &mut self.tree {
                            tree.close_output(fd);
                        }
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

    pub(super) fn terminate(&mut self, cause: Cause) {
        self.fate.note_told_to_end();
        self.timers.cancel_timeouts();
        if let Some(tree) = &self.tree {
            tree.control().terminate("SIGTERM", cause);
        }
    }

    fn end_for_exit(&mut self) {
        self.host_is_exiting = true;
        self.timers.cancel_timeouts();
        // A cleanup handler must be able to print, and a reader of stdin must see its end.
        for output in &mut self.outputs {
            output.drain(AfterDrain::Discard, &mut self.events);
        }
        self.inputs.clear();
        // A released tree is asked too, and answers that it is left running. By then it bears the mark
        // that an outer keeper looks for.
        if !self.fate.has_given_up() {
            self.terminate(Cause::HostExit);
        }
    }
}
