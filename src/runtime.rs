//! The engine's thread. There is one for the whole process, started on first use.

use std::io;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};

/// A failure is not remembered: the host may only be out of descriptors or threads for now.
pub fn handle() -> io::Result<Handle> {
    static HANDLE: Mutex<Option<Handle>> = Mutex::new(None);
    let mut slot = HANDLE.lock();
    if let Some(handle) = &*slot {
        return Ok(handle.clone());
    }
    let runtime = Builder::new_current_thread()
        .enable_all()
        .thread_name("spawnkeep-wait")
        .on_thread_start(spawnkeep_platform::prepare_thread)
        .max_blocking_threads(64)
        .build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().name("spawnkeep".into()).spawn(move || {
        spawnkeep_platform::prepare_thread();
        runtime.block_on(std::future::pending::<()>());
    })?;
    Ok(slot.insert(handle).clone())
}
