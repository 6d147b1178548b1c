//! The engine's only way to the operating system.
//!
//! The engine names the traits in this crate and nothing else. A [`Platform`] launches a command,
//! and gives back its [`Tree`] and its streams. Each operating system implements the traits in a
//! folder of its own, and `fake` implements them for tests.
//!
//! No method of these traits may block, because one thread runs every command's timeouts. Work that
//! can stall, such as a write to a disk, is returned as a future. Every call is made inside a tokio
//! runtime's context.

mod background;
mod disk;
#[cfg(any(test, feature = "fake"))]
pub mod fake;
mod named;
mod output_file;
#[cfg(any(unix, test))]
mod pool;
mod stream;
mod tree;
mod variables;
#[cfg(all(test, not(windows)))]
#[allow(dead_code, reason = "here, only the tests of these rules use them")]
#[path = "windows/syntax/mod.rs"]
mod windows_syntax;

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod native;

use std::future::ready;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use disk::{Disk, File, SpillGuard};
use futures::FutureExt;
use futures::future::BoxFuture;
#[cfg(unix)]
pub use native::at_exit;
pub use native::{
    close_descriptor, environment, open, open_stream, os_failure, prepare_thread, socket_pair,
    standard_streams,
};
#[cfg(windows)]
pub use native::{finish_releases, overlapped_pair, run_helper};
use spawnkeep_protocol::engine::{Capabilities, OutputFile};
use spawnkeep_protocol::named::{NamedTree, TreeAddress};
use spawnkeep_protocol::{
    Confine, ConfineSupport, Domain, ErrorCode, Failure, Id, Occupant, Program, Size, Stdio,
};
pub use stream::{Chunk, Duplex, ReadLimits, Reader, SplicedBytes, Writer};
pub use tree::{Control, Foreground, Listener, Tree};
pub use variables::Variables;

/// This operating system, as Node's `process.platform` names it.
pub const NAME: &str = if cfg!(windows) {
    "win32"
} else if cfg!(target_os = "macos") {
    "darwin"
} else {
    std::env::consts::OS
};

/// A result that takes time. It borrows nothing, and dropping it gives up on the result.
pub type Later<T> = BoxFuture<'static, Result<T, Failure>>;

/// A place where commands run. Each runtime of the host has one, made by [`open`].
pub trait Platform: Send + Sync + 'static {
    /// Begins to start a command, and returns without waiting for its process. The outcome is the
    /// tree's first report. An error here means that nothing was started.
    fn launch(&self, launch: Launch<'_>) -> Result<Launched, LaunchError>;

    /// Follows a named tree, which does not end with this process.
    fn attach(&self, address: &TreeAddress) -> Result<Box<dyn Tree>, Failure>;

    /// The tree of this name or, without one, all that have a name, oldest first. Those that have ended
    /// within a day count too.
    fn named_trees(&self, name: Option<String>) -> Later<Vec<NamedTree>>;

    /// What this machine can promise about its trees.
    fn capabilities(&self) -> Result<Capabilities, Failure>;

    /// Which keys of `confine` this machine can enforce.
    fn confine_support(&self) -> Later<ConfineSupport> {
        ready(Ok(ConfineSupport::default())).boxed()
    }

    /// Builds a confinement for the commands whose `confine` names `key`. Even after a failure,
    /// the caller is to close it.
    fn share_confinement(&self, _key: String, _rules: Confine, _occupant: Occupant) -> Later<()> {
        ready(Err(Failure::new(ErrorCode::Unsupported, "confine: only Linux can confine a command"))).boxed()
    }

    /// Replaces the list of that confinement's proxy, and closes the connections that it no longer allows.
    fn set_domains(&self, _key: &str, _domains: Vec<Domain>) -> Later<()> {
        ready(Err(Failure::new(ErrorCode::Unsupported, "confine: only Linux can confine a command"))).boxed()
    }

    /// The symbolic links that these absolute patterns of a confinement match.
    fn find_links(&self, _patterns: Vec<String>) -> Later<Vec<String>> {
        ready(Err(Failure::new(ErrorCode::Unsupported, "confine: only Linux can confine a command"))).boxed()
    }

    /// Forgets that confinement. The future waits a bounded time for its helper processes to exit.
    fn close_confinement(&self, _key: &str) -> BoxFuture<'static, ()> {
        ready(()).boxed()
    }

    /// Whether a listener that a tree has listed is still there. It costs less than a new list, and may
    /// be false when it cannot tell.
    fn still_listens(&self, _listener: Listener) -> Later<bool> {
        ready(Ok(false)).boxed()
    }

    /// Up to `count` unconnected sockets in the network of a listener that is isolated.
    fn sockets_beside(&self, _listener: Listener, _count: u8) -> Later<Vec<tokio::net::TcpSocket>> {
        ready(Err(Failure::new(ErrorCode::Unsupported, "only Linux can enter another network"))).boxed()
    }

    /// Finds an executable in `path`. Without one, `inherit` chooses between this process's `PATH`
    /// and the system's default.
    fn resolve(&self, command: String, path: Option<String>, inherit: bool) -> Later<String>;

    /// Where spill files are written.
    fn disk(&self) -> Arc<dyn Disk>;

    /// Has `directory` removed once the host has gone, however it went. A later call replaces this one.
    fn remove_at_exit(&self, directory: &Path);

    /// Refuses further launches, and dismisses the platform's own helper processes. The future
    /// waits a bounded time for them to exit, unless a tree that is still alive needs them.
    fn close(&self) -> BoxFuture<'static, ()>;
}

/// What [`Platform::launch`] is to start.
pub struct Launch<'a> {
    /// The command's id, which no other living command of this platform has.
    pub id: Id,
    /// The name by which other processes can find the tree.
    pub name: Option<String>,
    /// The process to start.
    pub program: Program,
    /// One entry for each of the command's descriptors, from 0 up.
    pub stdio: &'a [Stdio],
    /// Puts a terminal of this size behind descriptors 0 to 2, in place of pipes.
    pub terminal: Option<Size>,
    /// Keeps the command on the host's terminal, so that Ctrl-C reaches it.
    pub share_group: bool,
}

/// Why nothing was started.
#[derive(Debug)]
pub enum LaunchError {
    /// For good.
    Failed(Failure),
    /// Another process is claiming the same name, or is in the way of its record. The launch can be tried again.
    Contended,
}

impl From<Failure> for LaunchError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// A command that is on its way. The streams can be used before it has started.
pub struct Launched {
    /// Its processes.
    pub tree: Box<dyn Tree>,
    /// One for each `Input` or `Duplex` descriptor, with its number.
    pub inputs: Vec<(u8, Box<dyn Writer>)>,
    /// One for each `Output`, `Collect` or `Duplex` descriptor, with its number.
    pub outputs: Vec<(u8, Box<dyn Reader>)>,
    /// One for each `File` descriptor that leads to a regular file, with its number.
    pub files: Vec<(u8, OutputFile)>,
}

/// Where to find spawnkeep's own executable, which does the work that must happen outside the host.
pub enum Executable {
    /// It is the program that is running now.
    Current,
    /// It is at this path, and nowhere else.
    At(PathBuf),
    /// It is in the first of these places that works.
    Embedded {
        /// The executable's contents.
        bytes: &'static [u8],
        /// The file that was installed beside the addon.
        beside: PathBuf,
        /// A directory in which to keep a private copy.
        cache: Option<PathBuf>,
    },
}
