//! The files that output goes to.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use spawnkeep_protocol::engine::OutputFile;
use tempfile::{Builder, TempPath};
use tokio::sync::Semaphore;

/// A file system. Any call may stall for as long as a disk or a file server does.
pub trait Disk: Send + Sync {
    /// Makes a directory in `parent` that only this user can enter.
    fn create_private_directory(&self, parent: PathBuf) -> BoxFuture<'static, io::Result<PathBuf>>;

    /// Makes `directory` and its parents, unless they exist.
    fn ensure_directory(&self, directory: PathBuf) -> BoxFuture<'static, io::Result<()>>;

    /// Makes a file that only this user can read, with a name that cannot be guessed. If the future
    /// is dropped, no file is left.
    fn create_file(
        &self,
        directory: PathBuf,
        prefix: &'static str,
    ) -> BoxFuture<'static, io::Result<Box<dyn File>>>;

    /// Removes a file, or a directory and all that is in it. This goes on if the future is dropped.
    fn remove(&self, path: PathBuf) -> BoxFuture<'static, ()>;

    /// Reads some of a command's output file from `offset` on. It also gives the file's size.
    fn read(&self, file: OutputFile, offset: u64) -> BoxFuture<'static, io::Result<(Vec<u8>, u64)>>;
}

/// Makes a confined command's spill files as [`Disk::create_file`] does, but follows no link that could
/// lead out of the confinement, and lets the confinement's commands read them.
pub trait SpillGuard: Send + Sync {
    /// In a directory that the caller has named, which is made if it is not there.
    fn create_in_callers(
        self: Arc<Self>,
        directory: PathBuf,
        prefix: &'static str,
    ) -> BoxFuture<'static, io::Result<Box<dyn File>>>;

    /// In the engine's private directory.
    fn create_in_private(
        self: Arc<Self>,
        directory: PathBuf,
        prefix: &'static str,
    ) -> BoxFuture<'static, io::Result<Box<dyn File>>>;
}

/// A file that is being written. Dropping it closes the file, and leaves it in place.
pub trait File: Send {
    /// Where it is.
    fn path(&self) -> &Path;

    /// Adds all of `bytes` to its end.
    fn append(&mut self, bytes: Arc<Vec<u8>>) -> BoxFuture<'static, io::Result<()>>;
}

/// The most threads that wait for disks at once, so that a stalled one cannot take them all.
static THREADS: Semaphore = Semaphore::const_new(8);

/// Runs `work` on another thread. It runs to its end even if the future is dropped.
pub(crate) fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> BoxFuture<'static, io::Result<T>> {
    let task = tokio::spawn(async move {
        let _permit = THREADS.acquire().await;
        tokio::task::spawn_blocking(work).await?
    });
    async move { task.await? }.boxed()
}

/// This machine's file system.
pub(crate) struct RealDisk;

impl Disk for RealDisk {
    fn create_private_directory(&self, parent: PathBuf) -> BoxFuture<'static, io::Result<PathBuf>> {
        let made = in_background(move || {
            Builder::new().prefix("spawnkeep-").disable_cleanup(true).make_in(parent, |path| {
                crate::native::create_private_directory(path).map(|()| path.to_owned())
            })
        });
        async move { Ok(made.await?.into_file()) }.boxed()
    }

    fn ensure_directory(&self, directory: PathBuf) -> BoxFuture<'static, io::Result<()>> {
        fn ensure(directory: &Path) -> io::Result<()> {
            if directory.is_dir() {
                return Ok(());
            }
            directory.parent().filter(|parent| *parent != Path::new("")).map_or(Ok(()), ensure)?;
            // Another command may have made it meanwhile.
            crate::native::create_private_directory(directory)
                .or_else(|error| if directory.is_dir() { Ok(()) } else { Err(error) })
        }
        in_background(move || ensure(&directory))
    }

    fn create_file(
        &self,
        directory: PathBuf,
        prefix: &'static str,
    ) -> BoxFuture<'static, io::Result<Box<dyn File>>> {
        let made = in_background(move || create_spill_file(&directory, prefix));
        async move {
            let (file, mut path) = made.await?;
            path.disable_cleanup(true);
            Ok(RealFile::boxed(file, path.to_path_buf()))
        }
        .boxed()
    }

    fn read(&self, file: OutputFile, offset: u64) -> BoxFuture<'static, io::Result<(Vec<u8>, u64)>> {
        in_background(move || crate::output_file::read(&file, offset))
    }

    fn remove(&self, path: PathBuf) -> BoxFuture<'static, ()> {
        in_background(move || fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path))).map(drop).boxed()
    }
}

/// Dropping the path removes the file.
pub(crate) fn create_spill_file(directory: &Path, prefix: &str) -> io::Result<(fs::File, TempPath)> {
    let made = Builder::new()
        .prefix(prefix)
        .suffix(".log")
        .rand_bytes(12)
        .make_in(directory, crate::native::create_private_file)?;
    Ok(made.into_parts())
}

pub(crate) struct RealFile {
    /// Taken only to be closed.
    file: Option<Arc<fs::File>>,
    path: PathBuf,
}

impl RealFile {
    pub fn boxed(file: fs::File, path: PathBuf) -> Box<dyn File> {
        Box::new(Self { file: Some(Arc::new(file)), path })
    }
}

impl File for RealFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn append(&mut self, bytes: Arc<Vec<u8>>) -> BoxFuture<'static, io::Result<()>> {
        let file = self.file.clone();
        in_background(move || file.as_deref().map_or(Ok(()), |mut file| file.write_all(&bytes)))
    }
}

impl Drop for RealFile {
    fn drop(&mut self) {
        // Closing a file on a network mount waits for the server.
        if let (file, Ok(runtime)) = (self.file.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn_blocking(move || drop(file));
        }
    }
}
