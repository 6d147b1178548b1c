//! A start that waits while another process claims the same name. Only this command waits.

use std::path;
use std::sync::Arc;
use std::time::Duration;

use spawnkeep_platform::LaunchError;
use spawnkeep_protocol::engine::{Event, Request};
use spawnkeep_protocol::{ErrorCode, Failure, Id, Spec, Stdio};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use super::Commands;
use crate::collector::{self, Shared};
use crate::command::Command;

/// How long the other claim is waited for. It may yet fail.
const PATIENCE: Duration = Duration::from_secs(1);

const RETRY: Duration = Duration::from_millis(2);

pub struct Contended {
    pub id: Id,
    pub spec: Spec,
    pub asked_at: Instant,
    pub collectors: Vec<Option<Shared>>,
}

impl Contended {
    /// The host may change its directory before the launch.
    pub fn anchor_paths(&mut self) {
        let Spec { program, stdio, .. } = &mut self.spec;
        let files = stdio
            .iter_mut()
            .filter_map(|entry| if let Stdio::File { path, .. } = entry { Some(path) } else { None });
        for given in files.chain([program.cwd.get_or_insert_with(|| ".".into())]) {
            if let Ok(Some(absolute)) = path::absolute(&given).map(|path| path.to_str().map(String::from)) {
                *given = absolute;
            }
        }
    }

    /// Runs the command once it can be launched, and returns its last events.
    pub async fn run(self, commands: Arc<Commands>, requests: UnboundedReceiver<Request>) -> Vec<Event> {
        match self.launch(&commands, requests).await {
            Ok(command) => command.run().await,
            Err(events) => {
                collector::end_all(&self.collectors);
                events
            }
        }
    }

    async fn launch(
        &self,
        commands: &Commands,
        mut requests: UnboundedReceiver<Request>,
    ) -> Result<Command, Vec<Event>> {
        let Self { id, spec, asked_at, collectors } = self;
        let mut held = Vec::new();
        let mut next_try = *asked_at + RETRY;
        let (route, command) = loop {
            tokio::select! {
                biased;
                request = requests.recv() => match request.ok_or_else(Vec::new)? {
                    Request::Terminate { cause, .. } => return Err(Event::cancelled(cause)),
                    request => held.push(request),
                },
                () = sleep_until(next_try) => {
                    if let Some((_, cause)) = spec.first_time_limit().filter(|(limit, _)| asked_at.elapsed() >= *limit) {
                        return Err(Event::cancelled(cause));
                    }
                    match commands.launch(*id, spec.clone(), *asked_at, collectors) {
                        Ok(launched) => break launched,
                        Err(LaunchError::Failed(failure)) => return Err(Event::failed(failure)),
                        Err(LaunchError::Contended) if asked_at.elapsed() > PATIENCE => {
                            let message = "another process is starting a tree with that name, or has locked its record";
                            return Err(Event::failed(Failure::new(ErrorCode::NameTaken, message)));
                        }
                        Err(LaunchError::Contended) => next_try = Instant::now() + RETRY,
                    }
                }
            }
        };
        // Under the lock no request can overtake those that have waited.
        let mut routes = commands.routes.lock();
        for request in held.into_iter().chain(std::iter::from_fn(|| requests.try_recv().ok())) {
            route.send(request);
        }
        // Without its old route the engine has closed, and dropping the new one abandons the tree.
        if let Some(old) = routes.get_mut(id) {
            *old = route;
        }
        Ok(command)
    }
}
