//! Keepers that wait for a command, and the nursery that forks them.

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use spawnkeep_protocol::{ErrorCode, Failure};
use tokio::time::{Instant, sleep_until, timeout};

/// The most keepers that wait.
const MAX_IDLE: usize = 32;

/// How long any keeper but the last waits.
const IDLE_LIFE: Duration = Duration::from_secs(1);

/// How long to wait for a nursery to exit. A stopped one must not hold up the host.
const EXIT_LIMIT: Duration = Duration::from_secs(2);

/// What the pool needs of a nursery. Dropping one tells it that the host has gone.
pub trait Nursery: Send + 'static {
    /// Dropping one dismisses it.
    type Keeper: Send;
    /// What its keepers' commands inherit.
    type Settings: PartialEq + Send;

    /// Whether it is alive, and can still be sent orders.
    fn is_usable(&self) -> bool;

    /// Asks for a keeper, without waiting. An order can be sent to it at once.
    fn fork(&self) -> Result<Self::Keeper, Failure>;

    /// Whether an idle keeper is still alive.
    fn is_alive(keeper: &Self::Keeper) -> bool;

    /// Names the directory to remove once the host has gone, or none. Says whether that was sent.
    fn remove_at_exit(&self, directory: Option<&Path>) -> bool;

    /// Resolves once it has exited.
    fn exit(&self) -> BoxFuture<'static, ()>;
}

/// A keeper that has been taken from the pool.
pub struct Lease<K> {
    pub keeper: K,
    /// Which of the pool's nurseries forked it.
    generation: u64,
}

pub struct Pool<N: Nursery> {
    start_nursery: Box<dyn Fn() -> Result<N, Failure> + Send + Sync>,
    state: Mutex<State<N>>,
}

/// Longest idle first, each with the time at which it retires.
type Idle<N> = Vec<(<N as Nursery>::Keeper, Instant)>;

struct State<N: Nursery> {
    /// The current nursery, and the settings that it was started under.
    nursery: Option<(N, N::Settings)>,
    generation: u64,
    /// Earlier nurseries that could not be told to leave the spill directory alone. They would
    /// remove it if they were dismissed, so they are kept for as long as it is in use.
    unreachable: Vec<N>,
    idle: Idle<N>,
    /// Keepers of the current nursery that hold a tree, or may.
    busy: usize,
    shrinking: bool,
    spill_directory: Option<PathBuf>,
    closed: bool,
}

impl<N: Nursery> Pool<N> {
    pub fn new(start_nursery: impl Fn() -> Result<N, Failure> + Send + Sync + 'static) -> Arc<Self> {
        let state = State {
            nursery: None,
            generation: 0,
            unreachable: Vec::new(),
            idle: Vec::new(),
            busy: 0,
            shrinking: false,
            spill_directory: None,
            closed: false,
        };
        Arc::new(Self { start_nursery: Box::new(start_nursery), state: Mutex::new(state) })
    }

    /// A keeper whose commands inherit `settings`, which are the host's as they are now.
    pub fn take(&self, settings: N::Settings) -> Result<Lease<N::Keeper>, Failure> {
        let state = &mut *self.state.lock();
        let (nursery, idle) = self.renew(state, settings)?;
        let waiting = std::iter::from_fn(|| idle.pop()).find(|(keeper, _)| N::is_alive(keeper));
        let keeper = waiting.map_or_else(|| nursery.fork(), |(keeper, _)| Ok(keeper))?;
        state.busy += 1;
        Ok(Lease { keeper, generation: state.generation })
    }

    /// Has the nursery for `settings` do something other than fork a keeper.
    #[cfg(unix)]
    pub fn with_nursery<T>(
        &self,
        settings: N::Settings,
        work: impl FnOnce(&N) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        work(self.renew(&mut self.state.lock(), settings)?.0)
    }

    /// The nursery for `settings`, which is started if need be, and its idle keepers.
    fn renew<'a>(
        &self,
        state: &'a mut State<N>,
        settings: N::Settings,
    ) -> Result<(&'a N, &'a mut Idle<N>), Failure> {
        if state.closed {
            return Err(Failure::new(ErrorCode::Disposed, "the runtime has been disposed"));
        }
        if let Some((stale, _)) =
            state.nursery.take_if(|(nursery, old)| *old != settings || !nursery.is_usable())
        {
            if state.spill_directory.is_some() && !stale.remove_at_exit(None) {
                state.unreachable.push(stale);
            }
            state.idle.clear();
            (state.busy, state.generation) = (0, state.generation + 1);
        }
        let (nursery, _) = match &mut state.nursery {
            Some(current) => current,
            vacant => {
                let nursery = (self.start_nursery)()?;
                if let Some(directory) = &state.spill_directory {
                    nursery.remove_at_exit(Some(directory));
                }
                vacant.insert((nursery, settings))
            }
        };
        Ok((nursery, &mut state.idle))
    }

    /// Forks a keeper ahead of need, if none is waiting.
    pub fn replenish(&self) {
        let state = &mut *self.state.lock();
        if let Some((nursery, _)) = state.nursery.as_ref().filter(|_| state.idle.is_empty()) {
            state.idle.extend(nursery.fork().map(|keeper| (keeper, Instant::now() + IDLE_LIFE)));
        }
    }

    /// Takes a keeper back. It is `reusable` only if it holds no tree.
    pub fn give_back(self: &Arc<Self>, lease: Lease<N::Keeper>, reusable: bool) {
        let mut state = self.state.lock();
        if lease.generation != state.generation || state.closed {
            return;
        }
        state.busy -= 1;
        if reusable && state.idle.len() < MAX_IDLE {
            state.idle.push((lease.keeper, Instant::now() + IDLE_LIFE));
            if !std::mem::replace(&mut state.shrinking, true) {
                tokio::spawn(self.clone().shrink());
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
        state.spill_directory = Some(directory.to_owned());
        if let Some((nursery, _)) = &state.nursery {
            // If this fails the nursery is no longer usable, and its successor is told.
            nursery.remove_at_exit(Some(directory));
        }
    }

    /// Dismisses the idle keepers and the nursery. The future waits for them, unless a tree would
    /// keep it waiting.
    pub fn close(&self) -> impl Future<Output = ()> + Send + use<N> {
        let mut state = self.state.lock();
        (state.closed, state.idle, state.unreachable) = (true, Vec::new(), Vec::new());
        let exit = state.nursery.take().filter(|_| state.busy == 0).map(|(nursery, _)| nursery.exit());
        async move {
            if let Some(exit) = exit {
                let _ = timeout(EXIT_LIMIT, exit).await;
            }
        }
    }
}
