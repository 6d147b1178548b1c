//! The engine itself, which starts commands, and routes requests to them.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use spawnkeep_platform::{Platform, named, os_failure};
use spawnkeep_protocol::engine::{Answer, Event, Query, Request};
use spawnkeep_protocol::{ErrorCode, Failure, Id, Spec};
use tokio::runtime::Handle;

use crate::collector::{self, Shared};
use crate::command::{Command, Route};
use crate::forward::Forwards;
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
    platform: Arc<dyn Platform>,
    store: Arc<Store>,
    sink: SharedSink,
    routes: Arc<Mutex<HashMap<Id, Route>>>,
    forwards: Forwards,
}

impl Engine {
    /// An engine whose tasks run on `runtime`.
    pub fn new(config: Config, runtime: Handle, sink: SharedSink) -> Self {
        let platform = config.platform.clone();
        let forwards = Forwards::new(platform.clone(), sink.clone());
        Self {
            runtime,
            platform,
            store: Store::new(config, sink.clone()),
            sink,
            routes: Arc::default(),
            forwards,
        }
    }

    /// Runs the task behind `id`, and routes requests to it until it returns its last events.
    fn spawn(&self, id: Id, route: Route, task: impl Future<Output = Vec<Event>> + Send + 'static) {
        self.routes.lock().insert(id, route);
        let (routes, sink) = (self.routes.clone(), self.sink.clone());
        tokio::spawn(async move {
            let last = AssertUnwindSafe(task).catch_unwind().await.unwrap_or_else(|_| {
                let failure = Failure::new(ErrorCode::KeeperLost, "spawnkeep's engine failed; this is a bug");
                vec![Event::Lost { failure }, Event::Closed]
            });
            routes.lock().remove(&id);
            sink.emit(id, last);
        });
    }

    /// For a host that is exiting: terminates every tree that is not released. The future waits for
    /// the proofs, for at most each tree's grace and [`KILL_LIMIT`](crate::KILL_LIMIT).
    pub fn end_trees(&self) -> impl Future<Output = ()> + Send + use<> {
        futures::future::join_all(
            self.routes.lock().values().filter_map(Route::end_for_exit).collect::<Vec<_>>(),
        )
        .map(drop)
    }

    /// Removes the spill directory. The future waits a bounded time for that.
    pub fn remove_spills(&self) -> impl Future<Output = ()> + Send + use<> {
        self.store.close()
    }

    /// Lets go of everything: the trees that are not released are terminated, and the spill
    /// directory is removed. This goes on if the future is dropped. The future waits a bounded time
    /// for the files and the platform's helpers to go, but not for any tree.
    pub fn close(&self) -> impl Future<Output = ()> + Send + use<> {
        let _context = self.runtime.enter();
        self.routes.lock().clear();
        tokio::spawn(futures::future::join(self.store.close(), self.platform.close())).map(drop)
    }
}

impl Runner for Engine {
    fn start(&self, id: Id, spec: Spec) -> Vec<Option<Shared>> {
        let _context = self.runtime.enter();
        let collectors = collector::for_spec(&spec);
        if let Some(forward) = spec.forward {
            let tree = self.routes.lock().get(&forward.tree).map(|route| route.lookups.clone());
            let (route, task) = self.forwards.open(id, forward, spec.window, tree);
            self.spawn(id, route, task);
            return collectors;
        }
        match Command::launch(id, spec, &collectors, &*self.platform, &self.store, &self.sink) {
            Ok((route, command)) => self.spawn(id, route, command.run()),
            Err(failure) => {
                collector::end_all(&collectors);
                self.sink.emit(id, vec![Event::Failed { failure }, Event::Closed]);
            }
        }
        collectors
    }

    fn request(&self, id: Id, request: Request) {
        let _context = self.runtime.enter();
        if let Some(route) = self.routes.lock().get(&id) {
            route.send(request);
        }
    }

    fn query(&self, id: Id, query: Query) {
        let (platform, store, sink) = (self.platform.clone(), self.store.clone(), self.sink.clone());
        self.runtime.spawn(async move {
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
                Query::CloseConfinement { key } => {
                    Ok(platform.close_confinement(&key).map(|()| Answer::Nothing).await)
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
                Query::NamedTrees { name } => match name {
                    Some(name) => named::find(name).await.map(Vec::from_iter),
                    None => named::list().await,
                }
                .map(|trees| Answer::NamedTrees { trees }),
                Query::PrivateDirectory => match store.private_directory().await {
                    Ok(path) => Ok(Answer::Resolved { path: path.to_string_lossy().into_owned() }),
                    Err(error) => Err(os_failure(error, "cannot make a private directory")),
                },
            };
            let answer = answer.unwrap_or_else(|failure| Answer::Refused { failure });
            sink.emit(id, vec![Event::Answer { answer }, Event::Closed]);
        });
    }
}
