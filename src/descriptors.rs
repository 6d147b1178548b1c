//! The socket pairs that JavaScript holds as plain numbers.
//!
//! A worker that is terminated runs no `finally` block, so what it had not closed yet is closed with its thread.

use napi::{Env, Result};
use napi_derive::napi;

use crate::throw;

/// Two connected sockets, which the caller must close. `inWorker` has them closed with this thread at the latest.
#[napi(catch_unwind, ts_return_type = "[number, number]")]
pub fn socket_pair(env: &Env, in_worker: bool) -> Result<Vec<i32>> {
    let pair = spawnkeep_platform::socket_pair().map_err(|failure| throw(env, &failure))?;
    if in_worker {
        #[cfg(unix)]
        pair.into_iter().for_each(unix::close_with_thread);
    }
    Ok(pair.into())
}

/// Closes one of those. Node's `fs.closeSync` warns in a worker about descriptors it did not open.
#[napi(catch_unwind)]
pub fn close_descriptor(fd: i32) {
    #[cfg(unix)]
    unix::forget(fd);
    spawnkeep_platform::close_descriptor(fd);
}

#[cfg(unix)]
mod unix {
    use std::cell::RefCell;
    use std::collections::BTreeMap;

    use spawnkeep_sys::fd::inode_of;

    /// Each descriptor with its socket's inode. The event loop may have taken one over and closed it, and its
    /// number may then be anybody's.
    struct Open(BTreeMap<i32, (u64, u64)>);

    thread_local! {
        static OPEN: RefCell<Open> = const { RefCell::new(Open(BTreeMap::new())) };
    }

    pub fn close_with_thread(fd: i32) {
        OPEN.with_borrow_mut(|open| open.0.extend(inode_of(fd).map(|inode| (fd, inode))));
    }

    pub fn forget(fd: i32) {
        OPEN.with_borrow_mut(|open| open.0.remove(&fd));
    }

    impl Drop for Open {
        fn drop(&mut self) {
            for (&fd, _) in self.0.iter().filter(|&(&fd, &inode)| inode_of(fd) == Some(inode)) {
                spawnkeep_platform::close_descriptor(fd);
            }
        }
    }
}
