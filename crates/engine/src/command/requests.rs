//! What a command does at the host's request.

use nix::sys::signal::Signal;
use spawnkeep_protocol::Leftovers;
use spawnkeep_protocol::keeper::Action;
use spawnkeep_protocol::session::{Answer, Event, Question, Request};

use super::{Command, Input};

impl Command {
    pub(super) async fn obey(&mut self, request: Request) {
        let events = &mut self.events;
        match request {
            // The switchboard has already told the keeper.
            Request::Signal { .. } | Request::Detach { .. } => {}
            Request::Terminate { .. } => {
                self.terminating = true;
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
                    if output.is_stalled() {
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
                    if self.terminal.is_some() || self.leftovers == Leftovers::Release {
                        output.discard(events);
                    } else {
                        output.close(events);
                        self.orders.send(Action::CloseOutput { fd });
                    }
                }
            }
            Request::Ask { question } => {
                let answer = match (question, &self.terminal) {
                    (Question::Processes, _) => Answer::Processes { processes: self.processes().await },
                    (Question::Resize { size }, Some(terminal)) => terminal.resize(size),
                    (Question::Foreground { signal }, Some(terminal)) => {
                        terminal.foreground(self.tree(), signal).await
                    }
                    (_, None) => Answer::Nothing,
                };
                self.events.push(Event::Answer { answer });
            }
        }
    }

    pub(super) fn terminate(&mut self) {
        self.terminating = true;
        self.timers.cancel_timeouts();
        self.orders.send(Action::Terminate { signal: Signal::SIGTERM as i32 });
    }

    pub(super) fn release(&mut self) {
        self.leftovers = Leftovers::Release;
        self.timers.cancel_timeouts();
        for output in self.outputs.iter_mut().filter(|output| output.is_collected()) {
            output.drain(&mut self.events);
            output.discard(&mut self.events);
        }
        self.events.push(Event::Released);
    }
}
