//! Taking a name.
//!
//! A record is first written as a draft beside its place. Whoever has the draft's lock is the only one who
//! may replace or remove that record. The draft is then renamed, and its lock becomes the keeper's.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use spawnkeep_named::{Header, LogFile, VERSION};
use spawnkeep_protocol::engine::OutputFile;
use spawnkeep_protocol::{ErrorCode, Failure};

use super::folder::Folder;
use super::record::{OpenRecord, failure_at, socket_path};
use crate::native::named as native;

/// How long another process's claim of the same name is waited for. That one may yet fail.
const PATIENCE: Duration = Duration::from_secs(1);

/// The most that a record holds of a command line.
const MAX_ARGV_BYTES: usize = 64 << 10;

/// How often a process that only names trees, and never lists them, removes the expired records.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60 * 60);

/// A name that is free, and that nobody else can take until this is dropped.
pub struct Claim {
    name: String,
    id: String,
    draft: Draft,
}

impl Claim {
    pub fn new(name: &str) -> Result<Self, Failure> {
        let path = Folder::create()?.record(name);
        let taken = || Failure::new(ErrorCode::NameTaken, format!("a tree with the name {name:?} is alive"));
        let deadline = Instant::now() + PATIENCE;
        let draft = loop {
            let draft = Draft::lock(&path)?;
            match OpenRecord::open(&path)? {
                Some(old) if old.is_held => return Err(taken()),
                Some(old) if old.is_too_new() && !old.has_expired() => _ = old.contents()?,
                Some(old) => old.remove_socket(),
                None => {}
            }
            match draft {
                Some(draft) => break draft,
                None if Instant::now() > deadline => return Err(taken()),
                None => thread::sleep(Duration::from_millis(1)),
            }
        };
        sweep_if_due();
        let id = format!("{:016x}", RandomState::new().hash_one(SystemTime::now()));
        Ok(Self { name: name.into(), id, draft })
    }

    /// Where the record will be.
    pub fn record(&self) -> &Path {
        &self.draft.record
    }

    /// Where the keeper is to listen.
    pub fn socket(&self) -> PathBuf {
        socket_path(self.record(), &self.id)
    }

    /// Puts the record in place. The file holds the lock, and its offset is where the first event goes.
    pub fn publish(mut self, argv: &[String], files: &[(u8, OutputFile)]) -> Result<File, Failure> {
        let file_of = |wanted: u8| {
            let OutputFile { path, identity, start } = files.iter().find(|(fd, _)| *fd == wanted)?.1.clone();
            Some(LogFile { path, identity, start })
        };
        let mut budget = MAX_ARGV_BYTES;
        let fits = |word: &&String| budget.checked_sub(word.len() + 4).map(|left| budget = left).is_some();
        let since_1970 = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let (bytes, end) = Header {
            version: VERSION,
            name: self.name,
            id: self.id,
            argv: argv.iter().take_while(fits).cloned().collect(),
            started_at: since_1970.as_millis() as u64,
            stdout: file_of(1),
            stderr: file_of(2),
        }
        .to_bytes();
        let Draft { file, path, record, is_published } = &mut self.draft;
        let mut write = || {
            file.set_len(0)?;
            file.write_all(&bytes)?;
            file.seek(SeekFrom::Start(end))?;
            let held = file.try_clone()?;
            fs::rename(&path, &record).map(|()| held)
        };
        let held = write().map_err(|error| failure_at(error, "cannot write the record", record))?;
        *is_published = true;
        Ok(held)
    }
}

struct Draft {
    file: File,
    path: PathBuf,
    record: PathBuf,
    is_published: bool,
}

impl Draft {
    /// Nothing, if another process has it.
    fn lock(record: &Path) -> Result<Option<Self>, Failure> {
        let path = record.with_extension("draft");
        let file = native::open_locked(&path).map_err(|error| failure_at(error, "cannot lock", &path))?;
        Ok(file.map(|file| Self { file, path, record: record.into(), is_published: false }))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_published {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// A record that cannot be removed now is tried again at the next sweep.
pub fn remove_if_expired(path: &Path) {
    if let Ok(Some(_draft)) = Draft::lock(path)
        && let Ok(Some(record)) = OpenRecord::open(path)
        && record.has_expired()
        && !record.is_too_new()
    {
        record.remove_socket();
        let _ = fs::remove_file(path);
    }
}

fn sweep_if_due() {
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last = LAST.lock();
    if last.is_none_or(|last| last.elapsed() > SWEEP_INTERVAL) {
        *last = Some(Instant::now());
        // It goes on in the background.
        drop(super::list());
    }
}
