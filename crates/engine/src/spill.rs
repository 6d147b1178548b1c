//! Spill files: whole streams on disk, within a cap for each and a budget for all.

mod store;

use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use spawnkeep_platform::SpillGuard;
use tokio::time::Instant;

use self::store::SpillFile;
pub use self::store::Store;
use crate::collector::{Collector, Shared};

/// How long one write may take once the command is ending. After that the file is given up.
pub const STALL_LIMIT: Duration = Duration::from_secs(5);

/// The start of the stream is copied from the collector in pieces of this size.
const PIECE_BYTES: u64 = 1 << 20;

/// One stream's spill. Dropping it finishes the file, unless a write is under way.
pub struct Spill {
    config: spawnkeep_protocol::Spill,
    fd: u8,
    store: Arc<Store>,
    guard: Option<Arc<dyn SpillGuard>>,
    collector: Weak<Mutex<Collector>>,
    stage: Stage,
    /// The bytes that are being written, or have been and are still to be taken back.
    held: Option<Arc<Vec<u8>>>,
}

enum Stage {
    /// The stream is still short, and the collector holds all of it.
    Short {
        length: u64,
        newlines: usize,
    },
    Open(SpillFile),
    /// The future gives the file back, unless it has had to be given up.
    Writing(BoxFuture<'static, Option<SpillFile>>, Instant),
    GivenUp,
}

impl Spill {
    pub fn new(config: spawnkeep_protocol::Spill, fd: u8, store: Arc<Store>, collector: &Shared) -> Self {
        let stage = Stage::Short { length: 0, newlines: 0 };
        Self { config, fd, store, guard: None, collector: Arc::downgrade(collector), stage, held: None }
    }

    /// Has the command's confinement make the file, if it has one.
    pub fn within(self, guard: Option<Arc<dyn SpillGuard>>) -> Self {
        Self { guard, ..self }
    }

    /// Offers the stream's next bytes, and says whether they have been taken for writing. If so,
    /// nothing more may be offered until [`take_written`](Self::take_written) has given them back.
    pub fn offer(&mut self, bytes: &[u8]) -> bool {
        let file = match std::mem::replace(&mut self.stage, Stage::GivenUp) {
            Stage::Short { length, mut newlines } => {
                let too_many_lines = self.config.after_lines.is_some_and(|limit| {
                    newlines += memchr::memchr_iter(b'\n', bytes).count();
                    newlines + usize::from(!bytes.ends_with(b"\n")) > limit as usize
                });
                let total = length + bytes.len() as u64;
                if total <= self.config.after_bytes.into() && !too_many_lines {
                    self.stage = Stage::Short { length: total, newlines };
                    return false;
                }
                self.begin_file(length).boxed()
            }
            Stage::Open(file) => std::future::ready(Some(file)).boxed(),
            Stage::Writing(..) | Stage::GivenUp => return false,
        };
        let bytes = self.held.insert(Arc::new(bytes.to_vec())).clone();
        let write = async move { file.await?.append(bytes).await };
        self.stage = Stage::Writing(write.boxed(), Instant::now() + STALL_LIMIT);
        true
    }

    /// Makes the file, and copies into it the `length` bytes that have gone before.
    fn begin_file(&self, length: u64) -> impl Future<Output = Option<SpillFile>> + use<> {
        let (store, config, collector, fd) =
            (self.store.clone(), self.config.clone(), self.collector.clone(), self.fd);
        let guard = self.guard.clone();
        async move {
            let mut file = store.create(&config, fd, guard, collector.clone()).await.ok()?;
            for start in (0..length).step_by(PIECE_BYTES as usize) {
                let piece = collector.upgrade()?.lock().bytes_in(start..length.min(start + PIECE_BYTES))?;
                file = file.append_unadvertised(Arc::new(piece)).await?;
            }
            Some(file)
        }
    }

    /// Ready when no write is under way.
    pub fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Stage::Writing(write, _) = &mut self.stage {
            self.stage = ready!(write.poll_unpin(cx)).map_or(Stage::GivenUp, Stage::Open);
        }
        Poll::Ready(())
    }

    /// The bytes of a write that is over, whether it worked or not.
    pub fn take_written(&mut self) -> Option<Vec<u8>> {
        self.held.take_if(|_| !matches!(self.stage, Stage::Writing(..))).map(Arc::unwrap_or_clone)
    }

    /// How many bytes it has taken and not given back.
    pub fn held_bytes(&self) -> usize {
        self.held.as_ref().map_or(0, |bytes| bytes.len())
    }

    /// When the write that is under way counts as stalled.
    pub fn deadline(&self) -> Option<Instant> {
        if let Stage::Writing(_, deadline) = self.stage { Some(deadline) } else { None }
    }

    pub fn give_up_if_stalled(&mut self) {
        if self.deadline().is_some_and(|deadline| deadline <= Instant::now()) {
            self.stage = Stage::GivenUp;
        }
    }
}
