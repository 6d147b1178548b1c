//! A disk in memory, which can stall.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use spawnkeep_protocol::engine::OutputFile;
use tokio::sync::watch;

use crate::{Disk, File};

/// The test's view of a disk.
#[derive(Clone, Default)]
pub struct FakeDisk {
    files: Arc<Mutex<BTreeMap<PathBuf, Vec<u8>>>>,
    names: Arc<Mutex<u32>>,
    stalled: watch::Sender<bool>,
}

impl FakeDisk {
    /// While it is stalled, no call finishes.
    pub fn set_stalled(&self, stalled: bool) {
        self.stalled.send_replace(stalled);
    }

    /// Every file, with its contents.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        self.files.lock().clone()
    }

    fn when_ready<T: Send + 'static>(
        &self,
        work: impl FnOnce(Self) -> T + Send + 'static,
    ) -> BoxFuture<'static, T> {
        let disk = self.clone();
        async move {
            let _ = disk.stalled.subscribe().wait_for(|stalled| !stalled).await;
            work(disk)
        }
        .boxed()
    }

    fn new_name(&self, directory: &Path, prefix: &str) -> PathBuf {
        let mut names = self.names.lock();
        *names += 1;
        directory.join(format!("{prefix}{names}"))
    }
}

impl Disk for FakeDisk {
    fn create_private_directory(&self, parent: PathBuf) -> BoxFuture<'static, io::Result<PathBuf>> {
        self.when_ready(move |disk| Ok(disk.new_name(&parent, "spawnkeep-")))
    }

    fn ensure_directory(&self, _directory: PathBuf) -> BoxFuture<'static, io::Result<()>> {
        self.when_ready(|_| Ok(()))
    }

    fn create_file(
        &self,
        directory: PathBuf,
        prefix: &'static str,
    ) -> BoxFuture<'static, io::Result<Box<dyn File>>> {
        self.when_ready(move |disk| {
            let path = disk.new_name(&directory, prefix);
            disk.files.lock().insert(path.clone(), Vec::new());
            Ok(Box::new(FakeFile { disk, path }) as Box<dyn File>)
        })
    }

    fn read(&self, _file: OutputFile, _offset: u64) -> BoxFuture<'static, io::Result<(Vec<u8>, u64)>> {
        self.when_ready(|_| Err(io::ErrorKind::NotFound.into()))
    }

    fn remove(&self, path: PathBuf) -> BoxFuture<'static, ()> {
        let removal =
            self.when_ready(move |disk| disk.files.lock().retain(|file, _| !file.starts_with(&path)));
        tokio::spawn(removal).map(drop).boxed()
    }
}

struct FakeFile {
    disk: FakeDisk,
    path: PathBuf,
}

impl File for FakeFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn append(&mut self, bytes: Arc<Vec<u8>>) -> BoxFuture<'static, io::Result<()>> {
        let path = self.path.clone();
        self.disk.when_ready(move |disk| {
            disk.files.lock().get_mut(&path).ok_or(io::ErrorKind::NotFound)?.extend_from_slice(&bytes);
            Ok(())
        })
    }
}
