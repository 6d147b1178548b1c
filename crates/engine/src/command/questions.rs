//! How a command answers the host's questions, and those that its program asks of the terminal.

use std::future::ready;

use futures::{FutureExt, TryFutureExt};
use spawnkeep_platform::{Foreground, Later};
use spawnkeep_protocol::session::{Answer, Port, Question, Screen};

use super::{AfterDrain, Command, Stage};

/// The most entries in a list of ports, which must fit in one of a link's packets.
const MAX_PORTS: usize = 50_000;

impl Command {
    pub(super) fn ask(&mut self, question: Question) -> Later<Answer> {
        let now = |answer| ready(Ok(answer)).boxed();
        let describe = |Foreground { group, input_waiting }| Answer::Foreground {
            process_group_id: group,
            input_waiting,
        };
        match (question, self.tree.as_deref_mut()) {
            (Question::Screen, _) => {
                self.read_waiting_output();
                now(self.screen().map_or(Answer::Nothing, |screen| Answer::Screen { screen }))
            }
            (Question::Flush, _) => {
                self.read_waiting_output();
                let transcripts = self.outputs.iter_mut().flat_map(|output| &mut output.views.transcript);
                transcripts.for_each(|transcript| transcript.flush(&mut self.events));
                now(Answer::Flushed)
            }
            (_, None) => now(Answer::Nothing),
            (Question::Processes, Some(tree)) => {
                tree.members().map_ok(|processes| Answer::Processes { processes }).boxed()
            }
            (Question::Usage, Some(tree)) => tree
                .usage()
                .map_ok(|usage| usage.map_or(Answer::Nothing, |usage| Answer::Usage { usage }))
                .boxed(),
            (Question::Ports, Some(tree)) => tree.listeners().map_ok(ports).boxed(),
            (Question::Foreground { signal }, Some(tree)) => {
                tree.foreground(signal).map_ok(move |job| job.map_or(Answer::Nothing, describe)).boxed()
            }
            (Question::Resize { size }, Some(tree)) => {
                let resized = tree.resize(size);
                if resized.is_ok() && matches!(self.stage, Stage::Starting | Stage::Running) {
                    self.outputs.iter_mut().for_each(|output| output.views.resize(size));
                }
                ready(resized.map(|()| Answer::Nothing)).boxed()
            }
        }
    }

    pub(super) fn screen(&self) -> Option<Screen> {
        Some(self.outputs.first()?.views.display.as_ref()?.snapshot())
    }

    /// Types the emulated screen's replies into the terminal.
    pub(super) fn answer_queries(&mut self) {
        if let Some(display) = self.outputs.first_mut().and_then(|output| output.views.display.as_mut())
            && !display.replies.is_empty()
        {
            let replies = std::mem::take(&mut display.replies);
            self.inputs.first_mut().into_iter().for_each(|input| input.reply(replies.clone().into()));
        }
    }

    fn read_waiting_output(&mut self) {
        if self.stage != Stage::Starting {
            self.outputs.iter_mut().for_each(|output| output.drain(AfterDrain::Continue, &mut self.events));
        }
    }
}

/// Lists an address once, for the first of the processes that share it.
fn ports(mut listeners: Vec<(i32, std::net::SocketAddr)>) -> Answer {
    listeners.sort_by_key(|(_, address)| (address.port(), address.ip()));
    listeners.dedup_by_key(|(_, address)| *address);
    listeners.truncate(MAX_PORTS);
    let ports = listeners.into_iter().map(|(pid, address)| Port {
        port: address.port(),
        address: address.ip().to_string(),
        pid,
    });
    Answer::Ports { ports: ports.collect() }
}
