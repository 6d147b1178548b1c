//! A record on the disk. Its keeper holds a lock on it, which the kernel frees however the keeper dies.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use spawnkeep_named::{Event, LogFile, Record, Unreadable, VERSION, line};
use spawnkeep_protocol::engine::OutputFile;
use spawnkeep_protocol::named::NamedTree;
use spawnkeep_protocol::{ErrorCode, Failure};

use crate::native::{named as native, os_failure};
use crate::output_file::identity;

/// How long a record is kept after its last change.
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// How long a tree that is being started is waited for.
const START_PATIENCE: Duration = Duration::from_secs(5);

pub struct OpenRecord {
    pub path: PathBuf,
    file: File,
    pub is_held: bool,
    contents: Result<Record, Unreadable>,
}

impl OpenRecord {
    pub fn open(path: &Path) -> Result<Option<Self>, Failure> {
        // Anything else, such as a folder or a FIFO, is not ours. The folder is private, so nobody swaps it meanwhile.
        let file = match fs::metadata(path)
            .and_then(|found| found.is_file().then(|| File::open(path)).transpose())
        {
            Ok(Some(file)) => file,
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(failure_at(error, "cannot open", path));
            }
            Ok(None) | Err(_) => return Ok(None),
        };
        let mut record = Self { path: path.into(), file, is_held: true, contents: Err(Unreadable::Damaged) };
        record.reload().map(|()| Some(record))
    }

    /// Blocks while the tree is still being started, and fails if the record cannot be used.
    pub fn open_once_started(path: &Path) -> Result<Option<Self>, Failure> {
        let Some(mut record) = Self::open(path)?.filter(|record| !record.has_expired()) else {
            return Ok(None);
        };
        let deadline = Instant::now() + START_PATIENCE;
        while record.contents()?.pid.is_none() && record.is_held {
            if Instant::now() > deadline {
                return Err(Failure::system("ETIMEDOUT", "the tree of that name has stalled in its start"));
            }
            thread::sleep(Duration::from_millis(1));
            record.reload()?;
        }
        Ok(Some(record))
    }

    /// The lock is looked at first. If it is free by then, the contents are final.
    pub fn reload(&mut self) -> Result<(), Failure> {
        let mut bytes = Vec::new();
        let mut read = || {
            self.is_held = native::is_held(&self.file, &self.path)?;
            self.file.rewind()?;
            self.file.read_to_end(&mut bytes)
        };
        read().map_err(|error| failure_at(error, "cannot read", &self.path))?;
        self.contents = Record::parse(&bytes);
        Ok(())
    }

    pub fn contents(&self) -> Result<&Record, Failure> {
        self.contents.as_ref().map_err(|fault| {
            let path = self.path.display();
            let failure = match fault {
                Unreadable::TooNew(version) => Failure::new(
                    ErrorCode::Unsupported,
                    format!("a later spawnkeep has named that tree: '{path}' has version {version}, and this release reads up to {VERSION}"),
                ),
                Unreadable::Damaged => {
                    Failure::new(ErrorCode::KeeperLost, format!("the record of that tree, '{path}', is damaged"))
                }
            };
            failure.at(path.to_string())
        })
    }

    pub fn is_too_new(&self) -> bool {
        matches!(self.contents, Err(Unreadable::TooNew(_)))
    }

    /// The day of a tree whose keeper was lost begins when that is first noticed.
    pub fn has_expired(&self) -> bool {
        let is_old = || {
            let changed = self.file.metadata().and_then(|metadata| metadata.modified());
            changed.is_ok_and(|changed| changed.elapsed().is_ok_and(|age| age > LIFETIME))
        };
        !self.is_held && !self.is_newly_lost() && is_old()
    }

    fn is_newly_lost(&self) -> bool {
        let is_open = |record: &Record| record.pid.is_some() && record.gone.is_none() && !record.is_lost;
        !self.is_held && self.contents.as_ref().is_ok_and(is_open)
    }

    /// Nothing, unless the record is that of a tree that has run, and has not expired.
    pub fn describe(&mut self) -> Option<NamedTree> {
        if self.is_newly_lost() {
            // Without this note the record only stays longer.
            let _ = self.note_loss();
        }
        let Record { header, pid, gone, .. } =
            self.contents.as_ref().ok().filter(|_| !self.has_expired())?.clone();
        let file = |LogFile { path, identity, start }| OutputFile { path, identity, start };
        Some(NamedTree {
            name: header.name,
            id: header.id,
            argv: header.argv,
            pid: pid?,
            started_at: header.started_at,
            alive: self.is_held && gone.is_none(),
            stdout: header.stdout.map(file),
            stderr: header.stderr.map(file),
        })
    }

    fn note_loss(&self) -> io::Result<()> {
        let mut file = File::options().append(true).open(&self.path)?;
        // The name may have been used again since.
        match identity(&file)? == identity(&self.file)? {
            true => file.write_all(&[b"\n", &line(&Event::Lost)[..]].concat()),
            false => Ok(()),
        }
    }

    /// Removes the socket that a keeper which was killed has left.
    pub fn remove_socket(&self) {
        if let Ok(record) = &self.contents {
            let _ = fs::remove_file(socket_path(&self.path, &record.header.id));
        }
    }
}

/// With the id in its name, a socket can never lead to a later tree of the same name.
pub fn socket_path(record: &Path, id: &str) -> PathBuf {
    record.with_extension(id)
}

pub fn failure_at(error: io::Error, what: &str, path: &Path) -> Failure {
    os_failure(error, format_args!("{what} '{}'", path.display())).at(path.display().to_string())
}
