//! Work that may block, and so must stay off the engine's thread.

use futures::FutureExt;
use spawnkeep_protocol::Failure;

use crate::Later;
use crate::native::os_failure;

/// Starts `work` at once, on another thread. It goes on even if the result is dropped.
pub fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Later<T> {
    let task = tokio::task::spawn_blocking(work);
    async move { task.await.map_err(|error| os_failure(error, "a background task failed"))? }.boxed()
}
