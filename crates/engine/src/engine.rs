//! The local session: starts commands, and routes requests to them.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use spawnkeep_protocol::session::{Event, Query, Request};
use spawnkeep_protocol::{Failure, Id, Spec};
use tokio::runtime::Handle;

use crate::collector::{self, Shared};
use crate::command::{self, Surroundings, Switchboard};
use crate::pool::{Executable, Pool};
use crate::spill::Store;
use crate::{Session, SharedSink, query};

/// What an engine needs from the process that it runs in.
pub struct Config {
    /// Where to find the nursery's executable.
    pub executable: Executable,
    /// Where to make the spill directory.
    pub temp_dir: PathBuf,
    /// The most that the spill directory holds.
    pub max_spill_bytes: u64,
}

/// Runs commands on this machine. It starts no process until the first one.
pub struct Engine {
    runtime: Handle,
    surroundings: Surroundings,
    commands: Arc<Mutex<HashMap<Id, Switchboard>>>,
}

impl Engine {
    /// An engine whose tasks run on `runtime`.
    pub fn new(config: Config, runtime: Handle, sink: SharedSink) -> Result<Self, Failure> {
        let pool = Pool::new(config.executable, spawnkeep_tree::containment()?, runtime.clone());
        let store = Store::new(config.temp_dir, config.max_spill_bytes, pool.clone(), sink.clone());
        Ok(Self { runtime, surroundings: Surroundings { pool, store, sink }, commands: Arc::default() })
    }

    /// Lets go of everything: keepers end the trees that are not released, and the spill directory
    /// is removed. If no tree is alive, the future waits for the nursery to exit.
    pub fn close(&self) -> impl Future<Output = ()> + Send + use<> {
        self.commands.lock().clear();
        self.surroundings.store.close();
        self.surroundings.pool.close()
    }
}

impl Session for Engine {
    fn start(&self, id: Id, spec: Spec) -> Vec<Option<Shared>> {
        let _context = self.runtime.enter();
        let collectors = collector::for_spec(&spec);
        let sink = self.surroundings.sink.clone();
        match command::launch(id, spec, &collectors, &self.surroundings) {
            Ok((switchboard, command)) => {
                self.commands.lock().insert(id, switchboard);
                let commands = self.commands.clone();
                self.runtime.spawn(async move {
                    let last = AssertUnwindSafe(command.run()).catch_unwind().await.unwrap_or_else(|_| {
                        let failure =
                            Failure::new(Failure::KEEPER_LOST, "spawnkeep's engine failed; this is a bug");
                        vec![Event::Lost { failure }, Event::Closed]
                    });
                    commands.lock().remove(&id);
                    sink.emit(id, last);
                });
            }
            Err(failure) => sink.emit(id, collector::fail_start(&collectors, failure)),
        }
        collectors
    }

    fn request(&self, id: Id, request: Request) {
        let _context = self.runtime.enter();
        if let Some(switchboard) = self.commands.lock().get(&id) {
            switchboard.route(request);
        }
    }

    fn query(&self, id: Id, query: Query) {
        let Surroundings { pool, sink, .. } = self.surroundings.clone();
        // A directory in PATH may be on a slow mount.
        self.runtime.spawn_blocking(move || {
            sink.emit(
                id,
                vec![Event::Answer { answer: query::answer(query, pool.containment) }, Event::Closed],
            );
        });
    }
}
