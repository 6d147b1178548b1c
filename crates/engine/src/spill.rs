//! Spill files: whole streams on disk, within a cap for each and a budget for all.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::SharedSink;
use crate::collector::{Collector, Shared};
use crate::pool::Pool;

/// An engine's private spill directory. Files in a caller's own directory are no concern of it.
pub struct Store {
    temp_dir: PathBuf,
    budget: u64,
    pool: Arc<Pool>,
    sink: SharedSink,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    directory: Option<PathBuf>,
    used: u64,
    /// Oldest first.
    finished: VecDeque<Stored>,
    closed: bool,
}

struct Stored {
    path: String,
    size: u64,
    advertiser: Weak<Mutex<Collector>>,
}

impl Stored {
    /// The path is withdrawn first, so that it is never advertised without its file.
    fn remove(&self) {
        if let Some(collector) = self.advertiser.upgrade() {
            collector.lock().spill_path = None;
        }
        let _ = fs::remove_file(&self.path);
    }
}

impl Store {
    pub fn new(temp_dir: PathBuf, budget: u64, pool: Arc<Pool>, sink: SharedSink) -> Arc<Self> {
        Arc::new(Self { temp_dir, budget, pool, sink, state: Mutex::default() })
    }

    /// Removes the directory and all that is in it.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.finished.drain(..).for_each(|stored| stored.remove());
        if let Some(directory) = state.directory.take() {
            let _ = fs::remove_dir_all(directory);
        }
    }

    fn create(&self, fd: u8) -> io::Result<(File, String)> {
        let mut state = self.state.lock();
        match state.directory.as_deref().map(|directory| create_in(directory, fd)) {
            _ if state.closed => return Err(ErrorKind::NotFound.into()),
            // A cleaner of temporary files has taken the directory, or the host has changed its user.
            Some(Err(error)) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            }
            Some(result) => return result,
            None => {}
        }
        let private = Permissions::from_mode(0o700);
        let made =
            tempfile::Builder::new().prefix("spawnkeep-").permissions(private).tempdir_in(&self.temp_dir)?;
        let directory = state.directory.insert(made.keep());
        self.pool.remove_at_exit(directory);
        create_in(directory, fd)
    }

    /// Makes room for `bytes` more, at the cost of the oldest finished files.
    fn reserve(&self, bytes: u64) -> io::Result<()> {
        let mut state = self.state.lock();
        while state.used + bytes > self.budget {
            let oldest = state.finished.pop_front().ok_or(ErrorKind::QuotaExceeded)?;
            oldest.remove();
            state.used -= oldest.size;
            self.sink.evicted(&oldest.path);
        }
        state.used += bytes;
        Ok(())
    }
}

/// A new file with mode 0600 and a name that cannot be guessed.
fn create_in(directory: &Path, fd: u8) -> io::Result<(File, String)> {
    let prefix = if fd == 2 { "stderr-" } else { "stdout-" };
    let (file, path) = tempfile::Builder::new()
        .prefix(prefix)
        .suffix(".log")
        .rand_bytes(12)
        .tempfile_in(directory)?
        .keep()?;
    Ok((file, path.to_string_lossy().into_owned()))
}

/// One stream's spill. Dropping it finishes the file.
pub struct Spill {
    config: spawnkeep_protocol::Spill,
    fd: u8,
    store: Arc<Store>,
    advertiser: Weak<Mutex<Collector>>,
    stage: Stage,
}

enum Stage {
    /// The stream is still short, and this is all of it.
    Waiting {
        bytes: Vec<u8>,
        newlines: usize,
    },
    Writing(File, Stored),
    GivenUp,
}

impl Spill {
    pub fn new(config: spawnkeep_protocol::Spill, fd: u8, store: Arc<Store>, collector: &Shared) -> Self {
        let stage = Stage::Waiting { bytes: Vec::new(), newlines: 0 };
        Self { config, fd, store, advertiser: Arc::downgrade(collector), stage }
    }

    /// Adds the stream's next bytes. Call it before the collector has them, so that the file is
    /// never behind an offset that a reader has seen.
    pub fn write(&mut self, bytes: &[u8]) {
        if self.try_write(bytes).is_err()
            && let Stage::Writing(_, stored) = std::mem::replace(&mut self.stage, Stage::GivenUp)
        {
            stored.remove();
            if self.config.dir.is_none() {
                self.store.state.lock().used -= stored.size;
            }
        }
    }

    fn try_write(&mut self, new: &[u8]) -> io::Result<()> {
        let Stage::Waiting { bytes, newlines } = &mut self.stage else { return self.append(new) };
        bytes.extend_from_slice(new);
        let too_many_lines = self.config.after_lines.is_some_and(|limit| {
            *newlines += memchr::memchr_iter(b'\n', new).count();
            *newlines + usize::from(!bytes.ends_with(b"\n")) > limit as usize
        });
        if bytes.len() <= self.config.after_bytes as usize && !too_many_lines {
            return Ok(());
        }
        let so_far = std::mem::take(bytes);
        let (file, path) = match &self.config.dir {
            Some(dir) => {
                DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
                create_in(Path::new(dir), self.fd)?
            }
            None => self.store.create(self.fd)?,
        };
        self.stage =
            Stage::Writing(file, Stored { path: path.clone(), size: 0, advertiser: self.advertiser.clone() });
        self.append(&so_far)?;
        if let Some(collector) = self.advertiser.upgrade() {
            collector.lock().spill_path = Some(path);
        }
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Stage::Writing(file, stored) = &mut self.stage else { return Ok(()) };
        if stored.size + bytes.len() as u64 > self.config.max_bytes {
            return Err(ErrorKind::FileTooLarge.into());
        }
        if self.config.dir.is_none() {
            self.store.reserve(bytes.len() as u64)?;
        }
        stored.size += bytes.len() as u64;
        file.write_all(bytes)
    }
}

impl Drop for Spill {
    fn drop(&mut self) {
        if let (Stage::Writing(_, stored), None) =
            (std::mem::replace(&mut self.stage, Stage::GivenUp), &self.config.dir)
        {
            let mut state = self.store.state.lock();
            if state.closed { stored.remove() } else { state.finished.push_back(stored) }
        }
    }
}
