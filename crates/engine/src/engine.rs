//! The engine itself, which starts commands, and routes requests to them.

mod contended;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use spawnkeep_platform::{LaunchError, Platform, os_failure};
use spawnkeep_protocol::engine::{Answer, Event, Query, Request, Start};
use spawnkeep_protocol::tree::TreeEvent;
use spawnkeep_protocol::{ErrorCode, Failure, Id, Spec};
use tokio::runtime::Handle;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::Instant;

use self::contended::Contended;
use crate::collector::{self, Shared};
use crate::command::Command;
use crate::forward::{self, Forwards};
use crate::lookups::Lookups;
use crate::route::Route;
use crate::spill::Store;
use crate::{Runner, SharedSink};

/// What an engine needs from the process that it runs in.
pub struct Config {
    /// Where commands run.
    pub platform: Arc<dyn Platform>,
    /// Where to make the spill directory.
    pub temp_dir: PathBuf,
    /// The most that the spill directory holds.
    pub max_spill_bytes: u64,
}

/// Runs commands on one platform.
pub struct Engine {
    runtime: Handle,
    commands: Arc<Commands>,
    forwards: Forwards,
}

/// What the engine shares with its tasks.
struct Commands {
    platform: Arc<dyn Platform>,
    store: Arc<Store>,
    sink: SharedSink,
    routes: Mutex<HashMap<Id, Route>>,
}

impl Commands {
    fn launch(
        &self,
        id: Id,
        spec: Spec,
        asked_at: Instant,
        collectors: &[Option<Shared>],
    ) -> Result<(Route, Command), LaunchError> {
        Command::launch(id, spec, asked_at, collectors, &*self.platform, &self.store, &self.sink)
    }
}

impl Engine {
    /// An engine whose tasks run on `runtime`.
    pub fn new(config: Config, runtime: Handle, sink: SharedSink) -> Self {
        let platform = config.platform.clone();
        let forwards = Forwards::new(platform.clone(), sink.clone());
        let store = Store::new(config, sink.clone());
        Self {
            runtime,
            commands: Arc::new(Commands { platform, store, sink, routes: Mutex::default() }),
            forwards,
        }
    }

    fn start_command(&self, id: Id, spec: Spec) -> Vec<Option<Shared>> {
        let (collectors, asked_at) = (collector::for_spec(&spec), Instant::now());
        let spare = spec.name.is_some().then(|| spec.clone());
        match (self.commands.launch(id, spec, asked_at, &collectors), spare) {
            (Ok((route, command)), _) => self.spawn(id, route, command.run()),
            (Err(LaunchError::Failed(failure)), _) => {
                collector::end_all(&collectors);
                self.commands.sink.emit(id, Event::failed(failure));
            }
            (Err(LaunchError::Contended), spare) => {
                let mut waiting = Contended {
                    id,
                    spec: spare.unwrap_or_default(),
                    asked_at,
                    collectors: collectors.clone(),
                };
                waiting.anchor_paths();
                let (task, requests) = unbounded_channel();
                self.spawn(id, Route::without_tree(task), waiting.run(self.commands.clone(), requests));
            }
        }
        collectors
    }

    fn open_forward(&self, id: Id, tree: Id, port: u16) -> (Route, forward::Task) {
        let lookups = self.commands.routes.lock().get(&tree).map(|route| route.lookups.clone());
        self.forwards.open(id, tree, lookups.unwrap_or_else(Lookups::none), port)
    }

    /// Runs the task behind `id`, and routes requests to it until it returns its last events.
    fn spawn(&self, id: Id, route: Route, task: impl Future<Output = Vec<Event>> + Send + 'static) {
        self.commands.routes.lock().insert(id, route);
        let commands = self.commands.clone();
        tokio::spawn(async move {
            let last = AssertUnwindSafe(task).catch_unwind().await.unwrap_or_else(|_| {
                let failure = Failure::new(ErrorCode::KeeperLost, "spawnkeep's engine failed; this is a bug");
                vec![TreeEvent::Unproven { failure }.into(), Event::Closed]
            });
            commands.routes.lock().remove(&id);
            commands.sink.emit(id, last);
        });
    }

    /// For a host that is exiting: terminates every tree that is not released. The future waits for
    /// the proofs, for at most each tree's grace and [`KILL_LIMIT`](crate::KILL_LIMIT).
    pub fn end_trees(&self) -> impl Future<Output = ()> + Send + use<> {
        futures::future::join_all(
            self.commands.routes.lock().values().filter_map(Route::end_for_exit).collect::<Vec<_>>(),
        )
        .map(drop)
    }

    /// Removes the spill directory. The future waits a bounded time for that.
    pub fn remove_spills(&self) -> impl Future<Output = ()> + Send + use<> {
        self.commands.store.close()
    }

    /// Lets go of everything: the trees that are not released are terminated, and the spill
    /// directory is removed. This goes on if the future is dropped. The future waits a bounded time
    /// for the files and the platform's helpers to go, but not for any tree.
    pub fn close(&self) -> impl Future<Output = ()> + Send + use<> {
        let _context = self.runtime.enter();
        self.commands.routes.lock().clear();
        tokio::spawn(futures::future::join(self.commands.store.close(), self.commands.platform.close()))
            .map(drop)
    }
}

impl Runner for Engine {
    fn start(&self, id: Id, start: Start) -> Vec<Option<Shared>> {
        let _context = self.runtime.enter();
        let Commands { platform, sink, .. } = &*self.commands;
        match start {
            Start::Command(spec) => return self.start_command(id, *spec),
            Start::Attach(address) => {
                match platform.attach(&address).map(|tree| Command::follow(id, tree, sink)) {
                    Ok((route, command)) => self.spawn(id, route, command.run()),
                    Err(failure) => sink.emit(id, Event::failed(failure)),
                }
            }
            Start::Connect { tree, port, window } => {
                let (route, task) = self.open_forward(id, tree, port);
                self.spawn(id, route, forward::carry(task, window));
            }
            Start::Listen { tree, port, local_port } => {
                let (route, task) = self.open_forward(id, tree, port);
                self.spawn(id, route, forward::listen(task, local_port));
            }
        }
        Vec::new()
    }

    fn request(&self, id: Id, request: Request) {
        let _context = self.runtime.enter();
        if let Some(route) = self.commands.routes.lock().get(&id) {
            route.send(request);
        }
    }

    fn query(&self, id: Id, query: Query) {
        let commands = self.commands.clone();
        self.runtime.spawn(async move {
            let Commands { platform, store, sink, .. } = &*commands;
            let answer = match query {
                Query::Capabilities => platform.confine_support().await.and_then(|confine| {
                    let capabilities = platform.capabilities()?;
                    Ok(Answer::Capabilities {
                        capabilities,
                        confine,
                        platform: spawnkeep_platform::NAME.into(),
                    })
                }),
                Query::ShareConfinement { key, confine, occupant } => {
                    platform.share_confinement(key, *confine, occupant).await.map(|()| Answer::Nothing)
                }
                Query::SetDomains { key, domains } => {
                    platform.set_domains(&key, domains).await.map(|()| Answer::Nothing)
                }
                Query::CloseConfinement { key } => {
                    Ok(platform.close_confinement(&key).map(|()| Answer::Nothing).await)
                }
                Query::FindLinks { patterns } => {
                    platform.find_links(patterns).await.map(|paths| Answer::Links { paths })
                }
                Query::Resolve { command, path, inherit } => {
                    platform.resolve(command, path, inherit).await.map(|path| Answer::Resolved { path })
                }
                Query::ReadFile { file, offset } => match platform.disk().read(file.clone(), offset).await {
                    Ok((bytes, size)) => Ok(Answer::FileBytes { bytes, size }),
                    Err(error) => {
                        Err(Failure::system("EIO", format!("cannot read '{}': {error}", file.path)))
                    }
                },
                Query::NamedTrees { name } => {
                    platform.named_trees(name).await.map(|trees| Answer::NamedTrees { trees })
                }
                Query::PrivateDirectory => match store.clone().private_directory().await {
                    Ok(path) => Ok(Answer::Resolved { path: path.to_string_lossy().into_owned() }),
                    Err(error) => Err(os_failure(error, "cannot make a private directory")),
                },
            };
            let answer = answer.unwrap_or_else(|failure| Answer::Refused { failure });
            sink.emit(id, vec![Event::Answer { answer }, Event::Closed]);
        });
    }
}
