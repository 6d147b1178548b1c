//! Taking a name.
//!
//! A record is first written as a draft beside its place. Whoever has the draft's lock is the only one who
//! may replace or remove that record. The draft is then renamed, and its lock becomes the keeper's.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use spawnkeep_named::{Header, LogFile, VERSION};
use spawnkeep_protocol::engine::OutputFile;
use spawnkeep_protocol::{ErrorCode, Failure};

use super::folder::Folder;
use super::record::{OpenRecord, failure_at, socket_path};
use crate::LaunchError;
use crate::native::named as native;

/// The most that a record holds of a command line.
const MAX_ARGV_BYTES: usize = 64 << 10;

/// A name that is free, and that nobody else can take until this is dropped.
pub struct Claim {
    name: String,
    id: String,
    draft: Draft,
}

impl Claim {
    pub(super) fn new(folder: &Folder, name: &str) -> Result<Self, LaunchError> {
        let path = folder.record(name);
        let draft = Draft::lock(&path)?;
        let old = OpenRecord::open(&path)?;
        if old.as_ref().is_some_and(|old| old.is_held) {
            let message = format!("a tree with the name {name:?} is alive");
            return Err(Failure::new(ErrorCode::NameTaken, message).into());
        }
        let draft = draft.ok_or(LaunchError::Contended)?;
        let id = format!("{:016x}", RandomState::new().hash_one(SystemTime::now()));
        match old {
            // Only a later release can read that record, and its listing still finds it there.
            Some(old) if old.is_too_new() => fs::rename(&path, path.with_extension(format!("{id}.jsonl")))
                .map_err(|error| failure_at(error, "cannot set aside the record", &path))?,
            Some(old) => old.remove_socket(),
            None => {}
        }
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
    pub fn publish(mut self, argv: &[String], files: &[(u8, OutputFile)]) -> Result<File, LaunchError> {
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
            file.try_clone()
        };
        let held = write().map_err(|error| failure_at(error, "cannot write the record", record))?;
        match fs::rename(path, &record) {
            // Windows may refuse to replace a file that somebody has open, as a listing or a virus scanner briefly has.
            Err(error) if cfg!(windows) && error.kind() == ErrorKind::PermissionDenied => {
                return Err(LaunchError::Contended);
            }
            renamed => renamed.map_err(|error| failure_at(error, "cannot write the record", record))?,
        }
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
