//! Ends an engine's trees when its worker or its process ends, and makes the process wait for that.
//!
//! Keepers would end the trees anyway, once the host had gone. But then the next run of the same
//! program could find its port still taken.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use napi_derive::napi;
use spawnkeep_engine::Engine;
use spawnkeep_link::Client;
use tokio::runtime::Handle;
use tokio::sync::Notify;

/// Where an engine's commands run.
#[derive(Clone)]
pub enum Backend {
    Local(Arc<Engine>),
    Remote(Client),
}

/// The engines of every thread in the process. Only the standard library's locks are used here, as
/// they still work in an exit handler, when the thread's local variables have been destroyed.
struct Engines {
    last_key: u64,
    open: BTreeMap<u64, (Backend, Handle)>,
    /// How many have begun to end and have not finished, and how many of those are remote.
    ending: usize,
    ending_links: usize,
}

static SESSIONS: Mutex<Engines> =
    Mutex::new(Engines { last_key: 0, open: BTreeMap::new(), ending: 0, ending_links: 0 });
static ONE_HAS_ENDED: Condvar = Condvar::new();
static A_LINK_HAS_ENDED: Notify = Notify::const_new();

fn engines() -> MutexGuard<'static, Engines> {
    SESSIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Notes an open engine, and returns its key.
pub fn register(backend: Backend, runtime: Handle) -> u64 {
    let mut engines = engines();
    #[cfg(unix)]
    if engines.last_key == 0 {
        // This comes after the host's own `exit` listeners, which may still use their children.
        extern "C" fn handler() {
            let _ = std::panic::catch_unwind(finish_trees);
        }
        spawnkeep_platform::at_exit(handler);
    }
    engines.last_key += 1;
    let key = engines.last_key;
    engines.open.insert(key, (backend, runtime));
    key
}

/// Forgets an engine that has been closed.
pub fn unregister(key: u64) {
    engines().open.remove(&key);
}

/// Begins to end an engine, without waiting.
pub fn end(key: u64) {
    let mut engines = engines();
    if let Some(engine) = engines.open.remove(&key) {
        engines.end(engine, true);
    }
}

/// Ends the trees of every engine in the process, and waits for them to be gone. Local engines stay
/// open, so an `exit` listener that comes later can still run a command.
#[napi(catch_unwind)]
pub fn finish_trees() {
    let mut engines = engines();
    engines.open.clone().into_values().for_each(|engine| engines.end(engine, false));
    drop(ONE_HAS_ENDED.wait_while(engines, |engines| engines.ending > 0));
}

impl Engines {
    fn end(&mut self, (backend, runtime): (Backend, Handle), closes: bool) {
        let is_link = matches!(backend, Backend::Remote(_));
        self.ending += 1;
        self.ending_links += usize::from(is_link);
        runtime.spawn(async move {
            let _counted = Ending { is_link };
            match backend {
                Backend::Remote(client) => client.end_trees().await,
                Backend::Local(engine) => {
                    engine.end_trees().await;
                    engine.remove_spills().await;
                    // Closing the engine ends the commands that carry links, so those go first.
                    if closes {
                        links_have_ended().await;
                        drop(engine.close());
                    }
                }
            }
        });
    }
}

async fn links_have_ended() {
    loop {
        let change = A_LINK_HAS_ENDED.notified();
        if engines().ending_links == 0 {
            return;
        }
        change.await;
    }
}

/// Counts an engine as ended when it is dropped, so that not even a panic leaves the process waiting.
struct Ending {
    is_link: bool,
}

impl Drop for Ending {
    fn drop(&mut self) {
        let mut engines = engines();
        engines.ending -= 1;
        engines.ending_links -= usize::from(self.is_link);
        ONE_HAS_ENDED.notify_all();
        A_LINK_HAS_ENDED.notify_waiters();
    }
}
