//! How a command answers the host's questions, and those that its program asks of the terminal.

use std::future::ready;

use futures::future::join_all;
use futures::{FutureExt, TryFutureExt};
use spawnkeep_platform::{Foreground, Later, Listener};
use spawnkeep_protocol::engine::{Answer, Port, Question};

use super::{Command, Stage};
use crate::renderer::Task;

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
            (Question::Screen, _) => self.after_rendering(|| Task::ReportScreen, Answer::Nothing),
            (Question::Flush, _) => self.after_rendering(|| Task::Flush, Answer::Flushed),
            // Without the proof, an empty list would be a guess.
            (_, None) => ready(self.unproven.clone().map_or(Ok(Answer::Nothing), Err)).boxed(),
            (Question::Processes, Some(tree)) => {
                tree.members().map_ok(|processes| Answer::Processes { processes }).boxed()
            }
            (Question::Usage, Some(tree)) => tree
                .usage()
                .map_ok(|usage| usage.map_or(Answer::Nothing, |usage| Answer::Usage { usage }))
                .boxed(),
            (Question::RefusedConnections, Some(tree)) => {
                now(Answer::RefusedConnections { connections: tree.refused_connections() })
            }
            (Question::Appeared, Some(tree)) => {
                tree.list_appeared().map_ok(|paths| Answer::Appeared { paths }).boxed()
            }
            (Question::Ports, Some(tree)) => tree.listeners().map_ok(ports).boxed(),
            (Question::Foreground { signal }, Some(tree)) => {
                tree.foreground(signal).map_ok(move |job| job.map_or(Answer::Nothing, describe)).boxed()
            }
            (Question::Resize { size }, Some(tree)) => {
                let resized = tree.resize(size);
                if resized.is_ok() && matches!(self.stage, Stage::Starting | Stage::Running) {
                    self.renderers().for_each(|renderer| renderer.order(Task::Resize(size)));
                }
                ready(resized.map(|()| Answer::Nothing)).boxed()
            }
        }
    }

    /// Types the emulated screen's replies into the terminal.
    pub(super) fn answer_queries(&mut self) {
        let replies = self.renderers().next().map(|renderer| std::mem::take(&mut renderer.replies));
        if let (Some(replies), Some(input)) =
            (replies.filter(|text| !text.is_empty()), self.inputs.first_mut())
        {
            input.reply(replies.into());
        }
    }

    /// Answers once each renderer has dealt with the output so far, and then done a task.
    fn after_rendering(&mut self, task: fn() -> Task, answer: Answer) -> Later<Answer> {
        if self.stage != Stage::Starting {
            for output in &mut self.outputs {
                output.feed_renderer(&mut self.events);
            }
        }
        let tasks = self.renderers().map(|renderer| {
            renderer.order(task());
            renderer.caught_up()
        });
        join_all(tasks).map(|_| Ok(answer)).boxed()
    }
}

/// Lists an address once, for the first of the processes that share it.
fn ports(mut listeners: Vec<Listener>) -> Answer {
    listeners.sort_by_key(|Listener { address, isolated, .. }| (address.port(), address.ip(), *isolated));
    listeners.dedup_by_key(|listener| (listener.address, listener.isolated));
    listeners.truncate(MAX_PORTS);
    let ports = listeners.into_iter().map(|Listener { pid, address, isolated, .. }| Port {
        port: address.port(),
        address: address.ip().to_string(),
        pid,
        isolated,
    });
    Answer::Ports { ports: ports.collect() }
}
