//! A platform without processes or files. A test plays the operating system's part, step by step,
//! and so can make a launch hang, a read fail or a keeper die.

mod disk;
mod pipe;
mod tree;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use disk::FakeDisk;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
pub use pipe::FakePipe;
use spawnkeep_protocol::engine::{Capabilities, Containment};
use spawnkeep_protocol::named::{NamedTree, TreeAddress};
use spawnkeep_protocol::{Failure, Id, Stdio};
pub use tree::{FakeTree, Order};

use crate::{Disk, Later, Launch, LaunchError, Launched, Platform, Tree};

/// Every launch hangs until the test reports something on its [`FakeTree`].
#[derive(Default)]
pub struct FakePlatform {
    /// Where spill files go.
    pub disk: FakeDisk,
    /// The directory that is to be removed when the host has gone.
    pub removes_at_exit: Mutex<Option<PathBuf>>,
    /// The names that another process is just claiming.
    pub contended_names: Mutex<Vec<String>>,
    /// The trees that can be attached to, by name.
    pub named: Mutex<HashMap<String, FakeTree>>,
    trees: Mutex<HashMap<Id, FakeTree>>,
}

impl FakePlatform {
    /// The tree of the command with this id, if it has been launched.
    pub fn tree(&self, id: Id) -> Option<FakeTree> {
        self.trees.lock().get(&id).cloned()
    }
}

impl Platform for FakePlatform {
    fn launch(&self, launch: Launch<'_>) -> Result<Launched, LaunchError> {
        if launch.name.is_some_and(|name| self.contended_names.lock().contains(&name)) {
            return Err(LaunchError::Contended);
        }
        let tree = FakeTree::new(launch.stdio.len());
        let mut launched =
            Launched { tree: tree.held(), inputs: Vec::new(), outputs: Vec::new(), files: Vec::new() };
        for (fd, stdio) in (0..).zip(launch.stdio) {
            match stdio {
                Stdio::Input => launched.inputs.push((fd, tree.pipe(fd).writer())),
                Stdio::Output | Stdio::Collect(_) => launched.outputs.push((fd, tree.pipe(fd).reader())),
                Stdio::Ignore | Stdio::Stdout => {}
                Stdio::Host { .. } | Stdio::Duplex | Stdio::File { .. } => {
                    return Err(Failure::system("EBADF", "the fake has no descriptors").into());
                }
            }
        }
        self.trees.lock().insert(launch.id, tree);
        Ok(launched)
    }

    fn attach(&self, address: &TreeAddress) -> Result<Box<dyn Tree>, Failure> {
        let tree = self.named.lock().get(&address.name).map(FakeTree::held);
        tree.ok_or_else(|| Failure::system("ENOENT", "the fake has no tree of that name"))
    }

    fn named_trees(&self, _name: Option<String>) -> Later<Vec<NamedTree>> {
        std::future::ready(Ok(Vec::new())).boxed()
    }

    fn capabilities(&self) -> Result<Capabilities, Failure> {
        Ok(Capabilities { containment: Containment::Subreaper, survives_host_kill: false })
    }

    fn resolve(&self, command: String, _path: Option<String>, _inherit: bool) -> Later<String> {
        std::future::ready(Err(Failure::system("ENOENT", "the fake has no programs").at(command))).boxed()
    }

    fn disk(&self) -> Arc<dyn Disk> {
        Arc::new(self.disk.clone())
    }

    fn remove_at_exit(&self, directory: &Path) {
        *self.removes_at_exit.lock() = Some(directory.to_owned());
    }

    fn close(&self) -> BoxFuture<'static, ()> {
        std::future::ready(()).boxed()
    }
}
