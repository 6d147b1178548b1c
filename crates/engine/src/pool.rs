//! Keepers that wait for a command, and the nursery that forks them.

mod channel;
mod executable;
mod keeper;
mod nursery;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use channel::Channel;
pub use executable::Executable;
pub use keeper::Keeper;
use parking_lot::Mutex;
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::session::Containment;
use spawnkeep_sys::process::Credentials;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until};

use self::nursery::Nursery;

/// The most keepers that wait.
const MAX_IDLE: usize = 32;

/// How long any keeper but the last waits.
const IDLE_LIFE: Duration = Duration::from_secs(1);

pub struct Pool {
    pub containment: Containment,
    executable: Executable,
    runtime: Handle,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    nursery: Option<Nursery>,
    /// Longest idle first, each with the time at which it retires.
    idle: Vec<(Keeper, Instant)>,
    /// Keepers of the current nursery that hold a tree, or may.
    busy: usize,
    shrinking: bool,
    spill_directory: Option<Vec<u8>>,
    closed: bool,
}

impl Pool {
    pub fn new(executable: Executable, containment: Containment, runtime: Handle) -> Arc<Self> {
        Arc::new(Self { containment, executable, runtime, state: Mutex::default() })
    }

    /// A keeper to send a launch to. It may not have been forked yet: its socket holds the order.
    pub fn take(&self) -> Result<Keeper, Failure> {
        let state = &mut *self.state.lock();
        if state.closed {
            return Err(Failure::new("DISPOSED", "the runtime has been disposed"));
        }
        let credentials = Credentials::current();
        if let Some(stale) = state.nursery.take_if(|nursery| !nursery.serves(&credentials)) {
            stale.remove_at_exit(None);
            state.idle.clear();
            state.busy = 0;
        }
        let nursery = match &mut state.nursery {
            Some(nursery) => nursery,
            vacant => {
                let nursery = vacant.insert(Nursery::start(&self.executable, self.containment, credentials)?);
                nursery.remove_at_exit(state.spill_directory.clone());
                nursery
            }
        };
        let waiting =
            std::iter::from_fn(|| state.idle.pop()).find(|(keeper, _)| !keeper.channel.has_hung_up());
        let keeper = waiting.map_or_else(|| nursery.fork(), |(keeper, _)| Ok(keeper))?;
        state.busy += 1;
        Ok(keeper)
    }

    /// Forks a keeper ahead of need, if none is waiting.
    pub fn replenish(&self) {
        let state = &mut *self.state.lock();
        if let Some(nursery) = state.nursery.as_ref().filter(|_| state.idle.is_empty()) {
            state.idle.extend(nursery.fork().map(|keeper| (keeper, Instant::now() + IDLE_LIFE)));
        }
    }

    /// Takes back a keeper that holds no tree.
    pub fn give_back(self: &Arc<Self>, keeper: Keeper, reusable: bool) {
        let mut state = self.state.lock();
        if !state.nursery.as_ref().is_some_and(|nursery| nursery.has_forked(&keeper)) {
            return;
        }
        state.busy -= 1;
        if reusable && state.idle.len() < MAX_IDLE {
            state.idle.push((keeper, Instant::now() + IDLE_LIFE));
            if !std::mem::replace(&mut state.shrinking, true) {
                self.runtime.spawn(self.clone().shrink());
            }
        }
    }

    async fn shrink(self: Arc<Self>) {
        loop {
            let due = {
                let mut state = self.state.lock();
                let spare = state.idle.len().saturating_sub(1);
                let overdue = state.idle[..spare].partition_point(|&(_, due)| due <= Instant::now());
                state.idle.drain(..overdue);
                state.shrinking = state.idle.len() > 1;
                match state.idle.first() {
                    Some(&(_, due)) if state.shrinking => due,
                    _ => return,
                }
            };
            sleep_until(due).await;
        }
    }

    /// Has the nursery remove `directory` when the host has gone, however it went.
    pub fn remove_at_exit(&self, directory: &Path) {
        let state = &mut *self.state.lock();
        state.spill_directory = Some(directory.as_os_str().as_bytes().to_vec());
        if let Some(nursery) = &state.nursery {
            nursery.remove_at_exit(state.spill_directory.clone());
        }
    }

    /// Dismisses the idle keepers and the nursery. The future waits for them, unless a tree would
    /// keep it waiting.
    pub fn close(&self) -> impl Future<Output = ()> + Send + use<> {
        let state = std::mem::replace(&mut *self.state.lock(), State { closed: true, ..State::default() });
        let exit = state.nursery.filter(|_| state.busy == 0).map(|nursery| nursery.exit());
        async move {
            if let Some(exit) = exit {
                // A stopped nursery must not hold up the host.
                let _ = tokio::time::timeout(Duration::from_secs(2), exit).await;
            }
        }
    }
}
