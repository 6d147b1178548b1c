//! Where spill files are made, and when they are removed.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use spawnkeep_platform::{Disk, File, SpillGuard};
use spawnkeep_protocol::Spill;

use crate::collector::Collector;
use crate::{Config, SharedSink};

/// How long closing waits for the directory to be removed.
const REMOVAL_LIMIT: Duration = Duration::from_secs(5);

/// An engine's private spill directory. Files in a caller's own directory are no concern of it.
pub struct Store {
    config: Config,
    disk: Arc<dyn Disk>,
    sink: SharedSink,
    /// Made on first need. The lock is held while that happens.
    directory: tokio::sync::Mutex<Option<PathBuf>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    used: u64,
    /// Oldest first.
    finished: VecDeque<Record>,
    closed: bool,
}

#[derive(Default)]
struct Record {
    path: PathBuf,
    size: u64,
    /// The collector that tells its readers of the path.
    collector: Weak<Mutex<Collector>>,
}

impl Record {
    fn advertise(&self, advertised: bool) {
        if let Some(collector) = self.collector.upgrade() {
            collector.lock().spill_path = advertised.then(|| self.path.to_string_lossy().into_owned());
        }
    }
}

impl Store {
    pub fn new(config: Config, sink: SharedSink) -> Arc<Self> {
        let disk = config.platform.disk();
        Arc::new(Self {
            config,
            disk,
            sink,
            directory: tokio::sync::Mutex::default(),
            state: Mutex::default(),
        })
    }

    /// Withdraws every path at once. The future removes the directory and all that is in it.
    pub fn close(self: &Arc<Self>) -> impl Future<Output = ()> + use<> {
        let mut state = self.state.lock();
        state.closed = true;
        state.finished.drain(..).for_each(|record| record.advertise(false));
        let store = self.clone();
        let removal = async move {
            if let Some(directory) = store.directory.lock().await.take() {
                store.disk.remove(directory).await;
            }
        };
        async move { _ = tokio::time::timeout(REMOVAL_LIMIT, removal).await }
    }

    /// The directory, which is made if it is not there. The host may keep files of its own in it.
    pub async fn private_directory(self: Arc<Self>) -> io::Result<PathBuf> {
        let probe = self.clone().create_private("probe-", None).await?.path().to_owned();
        self.disk.remove(probe.clone()).await;
        probe.parent().map(PathBuf::from).ok_or_else(|| ErrorKind::NotFound.into())
    }

    /// A new, empty file, whose path is not advertised yet.
    pub(super) async fn create(
        self: Arc<Self>,
        config: &Spill,
        fd: u8,
        guard: Option<Arc<dyn SpillGuard>>,
        collector: Weak<Mutex<Collector>>,
    ) -> io::Result<SpillFile> {
        let prefix = if fd == 2 { "stderr-" } else { "stdout-" };
        let file = match (&config.dir, guard) {
            (Some(directory), Some(guard)) => guard.create_in_callers(directory.into(), prefix).await?,
            (Some(directory), None) => {
                self.disk.ensure_directory(directory.into()).await?;
                self.disk.create_file(directory.into(), prefix).await?
            }
            // As a task of its own, so that a directory is recorded even if this caller gives up.
            (None, guard) => tokio::spawn(self.clone().create_private(prefix, guard)).await??,
        };
        let record = Record { path: file.path().to_owned(), size: 0, collector };
        Ok(SpillFile {
            file,
            record,
            max_bytes: config.max_bytes,
            is_private: config.dir.is_none(),
            fate: Fate::Remove,
            store: self,
        })
    }

    async fn create_private(
        self: Arc<Self>,
        prefix: &'static str,
        guard: Option<Arc<dyn SpillGuard>>,
    ) -> io::Result<Box<dyn File>> {
        let create_in = |directory: &PathBuf| match &guard {
            Some(guard) => guard.clone().create_in_private(directory.clone(), prefix),
            None => self.disk.create_file(directory.clone(), prefix),
        };
        let mut directory = self.directory.lock().await;
        if self.state.lock().closed {
            return Err(ErrorKind::NotFound.into());
        }
        if let Some(directory) = &*directory {
            match create_in(directory).await {
                // A cleaner of temporary files has taken the directory, or the host has changed its user.
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {}
                result => return result,
            }
        }
        let made = directory.insert(self.disk.create_private_directory(self.config.temp_dir.clone()).await?);
        self.config.platform.remove_at_exit(made);
        create_in(made).await
    }

    /// Makes room for `bytes` more, at the cost of the oldest finished files.
    async fn reserve(&self, bytes: u64) -> io::Result<()> {
        loop {
            let oldest = {
                let mut state = self.state.lock();
                if state.used + bytes <= self.config.max_spill_bytes {
                    state.used += bytes;
                    return Ok(());
                }
                state.finished.pop_front().ok_or(ErrorKind::QuotaExceeded)?
            };
            self.sink.evicted(&oldest.path.to_string_lossy());
            self.remove(oldest, true).await;
        }
    }

    /// The path is withdrawn first, so that it is never advertised without its file. The removal goes
    /// on if the future is dropped.
    fn remove(&self, record: Record, is_private: bool) -> impl Future<Output = ()> + use<> {
        record.advertise(false);
        if is_private {
            self.state.lock().used -= record.size;
        }
        self.disk.remove(record.path)
    }
}

/// A spill file that is still being added to.
pub struct SpillFile {
    file: Box<dyn File>,
    record: Record,
    max_bytes: u64,
    /// Whether it is in the store's own directory, and so counts towards the budget.
    is_private: bool,
    fate: Fate,
    store: Arc<Store>,
}

/// What becomes of a file when it is dropped.
enum Fate {
    /// It holds the whole stream so far.
    Keep,
    /// It lacks some of the stream.
    Remove,
    AlreadyRemoved,
}

impl SpillFile {
    /// Adds the bytes with which the file holds the whole stream so far, and advertises its path.
    /// If that fails, the file is removed.
    pub async fn append(self, bytes: Arc<Vec<u8>>) -> Option<Self> {
        let mut file = self.append_unadvertised(bytes).await?;
        file.fate = Fate::Keep;
        file.record.advertise(true);
        Some(file)
    }

    /// Adds bytes that more will follow at once. If that fails, the file is removed.
    pub async fn append_unadvertised(mut self, bytes: Arc<Vec<u8>>) -> Option<Self> {
        self.fate = Fate::Remove;
        if self.try_append(bytes).await.is_ok() {
            return Some(self);
        }
        self.fate = Fate::AlreadyRemoved;
        self.store.remove(std::mem::take(&mut self.record), self.is_private).await;
        None
    }

    async fn try_append(&mut self, bytes: Arc<Vec<u8>>) -> io::Result<()> {
        let length = bytes.len() as u64;
        if self.record.size + length > self.max_bytes {
            return Err(ErrorKind::FileTooLarge.into());
        }
        if self.is_private {
            self.store.reserve(length).await?;
        }
        self.record.size += length;
        self.file.append(bytes).await
    }
}

impl Drop for SpillFile {
    fn drop(&mut self) {
        let record = std::mem::take(&mut self.record);
        match self.fate {
            Fate::Keep if self.is_private => {
                let mut state = self.store.state.lock();
                if state.closed { record.advertise(false) } else { state.finished.push_back(record) }
            }
            Fate::Remove => drop(self.store.remove(record, self.is_private)),
            Fate::Keep | Fate::AlreadyRemoved => {}
        }
    }
}
