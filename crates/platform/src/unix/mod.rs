//! Linux and macOS, where each tree is held by a keeper process.

mod channel;
mod confinement;
mod describe;
mod enlarged_pipe;
mod executable;
#[cfg(target_os = "linux")]
mod input_wait;
mod keeper;
#[cfg(any(target_os = "macos", test))]
mod macos;
pub(crate) mod named;
mod nursery;
mod ready_pipes;
mod resolve;
mod stream;
mod terminal;
mod tree;
mod wiring;
mod witness;

use std::fs::{self, DirBuilder};
use std::io;
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, join_all};
use parking_lot::Mutex;
use spawnkeep_keeper::Tier;
use spawnkeep_protocol::engine::Capabilities;
use spawnkeep_protocol::keeper::{self as wire, Placement};
use spawnkeep_protocol::named::{NamedTree, TreeAddress};
use spawnkeep_protocol::{Confine, ConfineSupport, Domain, Failure, Occupant};
pub use spawnkeep_sys::os_failure;
pub use spawnkeep_sys::process::at_exit;
pub use spawnkeep_sys::signal::block_write_errors as prepare_thread;
use spawnkeep_sys::{Errno, fd, inherited, ports, socket};
pub use stream::{open_stream, standard_streams};

use self::confinement::Confinement;
use self::nursery::NurseryProcess;
use self::ready_pipes::ReadyPipes;
use self::terminal::Terminal;
use self::tree::KeptTree;
use self::wiring::Wiring;
use crate::background::in_background;
use crate::disk::RealDisk;
use crate::{Disk, Executable, Later, Launch, LaunchError, Launched, Listener, Platform, Tree, Variables};

type Pool = crate::pool::Pool<NurseryProcess>;

/// This machine as a [`Platform`]. It starts no process until the first launch.
pub fn open(executable: Executable, variables: Variables) -> Result<Arc<dyn Platform>, Failure> {
    let (tier, executable) = (Tier::probe(variables.get("SPAWNKEEP_CONTAINMENT"))?, Arc::new(executable));
    Ok(Arc::new(Unix {
        tier,
        variables,
        probe: Mutex::default(),
        pipes: Mutex::default(),
        executable: executable.clone(),
        confinements: Mutex::default(),
        written: Arc::default(),
        pool: Pool::new(move || NurseryProcess::start(&executable, tier)),
    }))
}

struct Unix {
    tier: Tier,
    variables: Variables,
    /// Opened at the first launch, since commands inherit from the thread that starts them.
    probe: Mutex<Option<inherited::Probe>>,
    pipes: Mutex<ReadyPipes>,
    pool: Arc<Pool>,
    executable: Arc<Executable>,
    confinements: confinement::Shared,
    written: Arc<confinement::Written>,
}

impl Platform for Unix {
    fn launch(
        &self,
        Launch { id, name, mut program, stdio, terminal, share_group }: Launch<'_>,
    ) -> Result<Launched, LaunchError> {
        #[cfg(target_os = "macos")]
        macos::refuse_unsupported(&program)?;
        let (mut settings, umask) = self.inherited()?;
        // This comes before any output file is emptied, since that may be the log of the tree that has the name.
        let claim = name.map(|name| crate::named::claim(&self.variables, &name)).transpose()?;
        let confinement = self.confinement_of(&mut program)?;
        let warden = confinement.as_ref().and_then(|found| found.warden.clone());
        let own_pool = confinement.as_ref().and_then(|found| found.pool.as_ref());
        if let Some(own_pool) = own_pool {
            settings = own_pool.settings_for(settings, &mut program);
        }
        let (directory, program) = match program.keeps_directory().then(fd::working_directory).transpose() {
            Ok(directory) => (directory, program),
            #[cfg(target_os = "macos")]
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                (None, macos::with_absolute_cwd(program, std::env::current_dir)?)
            }
            Err(error) if spawnkeep_sys::errno_of(&error) == Errno::EACCES => (None, program),
            Err(error) => return Err(os_failure(error, "cannot open the host's directory").into()),
        };
        let terminal = terminal.map(Terminal::open).transpose();
        let terminal = terminal.map_err(|error| os_failure(error, "cannot open a terminal"))?;
        let Wiring { slots, passed, for_keeper, inputs, outputs, files } = Wiring::new(
            stdio,
            terminal.as_ref(),
            &mut self.pipes.lock(),
            confinement.as_ref().map(|found| &*found.reach),
        )?;
        let (named, named_fds) =
            claim.map(|claim| named::publish(claim, program.listed_argv(), &files)).transpose()?.unzip();
        let passes_sockets = named.is_some() || wiring::may_pass_sockets(stdio);
        let order = wire::Launch {
            named,
            program,
            placement: match (&terminal, share_group) {
                (Some(_), _) => Placement::Terminal,
                (None, true) => Placement::HostGroup(nix::unistd::getpgrp().as_raw()),
                (None, false) => Placement::Session,
            },
            umask: umask.unwrap_or_else(inherited::umask),
            directory: directory.is_some(),
            slots,
            door: warden.is_some(),
            witness: share_group,
            outputs: outputs.iter().map(|&(fd, _)| fd).collect(),
        };
        let pool = own_pool.map_or(&self.pool, |own| &own.keepers);
        let slave =
            terminal.as_ref().filter(|_| warden.is_some()).and_then(|it| it.ends().ok()).map(|ends| ends.1);
        let mut tree = KeptTree::new(id, pool.clone(), pool.take(settings)?, terminal);
        let (membership, door) = warden.map(|warden| warden.admit(id, slave)).transpose()?.unzip();
        tree.membership = membership;
        tree.spill_guard = confinement.as_ref().and_then(Confinement::spill_guard);
        let fds = named_fds
            .into_iter()
            .flatten()
            .chain(directory)
            .chain(passed)
            .chain(for_keeper)
            .chain(door)
            .collect();
        tree.launch(order, fds, passes_sockets)?;
        self.pipes.lock().refill();
        Ok(Launched { tree: Box::new(tree), inputs, outputs, files })
    }

    fn attach(&self, address: &TreeAddress) -> Result<Box<dyn Tree>, Failure> {
        crate::named::attach(&self.variables, address)
    }

    fn named_trees(&self, name: Option<String>) -> Later<Vec<NamedTree>> {
        crate::named::find(&self.variables, name)
    }

    fn capabilities(&self) -> Result<Capabilities, Failure> {
        Ok(Capabilities {
            containment: self.tier.containment(),
            // On every tier a keeper is a process of its own, which sees its socket close.
            survives_host_kill: true,
        })
    }

    fn confine_support(&self) -> Later<ConfineSupport> {
        let (executable, tier) = (self.executable.clone(), confinement::asked_tier(&self.variables));
        in_background(move || confinement::support(&executable, tier?))
    }

    fn share_confinement(&self, key: String, rules: Confine, occupant: Occupant) -> Later<()> {
        self.share(key, rules, occupant).unwrap_or_else(|failure| std::future::ready(Err(failure)).boxed())
    }

    fn set_domains(&self, key: &str, domains: Vec<Domain>) -> Later<()> {
        let answer = self.shared(key).and_then(|confinement| {
            confinement
                .warden
                .ok_or_else(|| Failure::system("EINVAL", "confine: there is no proxy"))?
                .set_domains(domains)
        });
        async move { answer?.await }.boxed()
    }

    #[cfg(target_os = "linux")]
    fn find_links(&self, patterns: Vec<String>) -> Later<Vec<String>> {
        in_background(move || confinement::find_links(patterns))
    }

    fn close_confinement(&self, key: &str) -> BoxFuture<'static, ()> {
        OptionFuture::from(self.confinements.lock().remove(key).map(Confinement::close)).map(drop).boxed()
    }

    fn still_listens(&self, Listener { pid, descriptor, address, .. }: Listener) -> Later<bool> {
        in_background(move || Ok(descriptor.and_then(|fd| ports::listener_at(pid, fd)) == Some(address)))
    }

    fn sockets_beside(&self, listener: Listener, count: u8) -> Later<Vec<tokio::net::TcpSocket>> {
        let executable = self.executable.clone();
        in_background(move || confinement::sockets_beside(&executable, listener, count))
    }

    fn resolve(&self, command: String, path: Option<String>, inherit: bool) -> Later<String> {
        // A directory in PATH may be on a slow mount.
        in_background(move || resolve::resolve(&command, path, inherit))
    }

    fn disk(&self) -> Arc<dyn Disk> {
        Arc::new(RealDisk)
    }

    fn remove_at_exit(&self, directory: &Path) {
        self.pool.remove_at_exit(directory);
    }

    fn close(&self) -> BoxFuture<'static, ()> {
        // The engine may outlive its runtime for a while, but its descriptors should not.
        self.probe.lock().take();
        *self.pipes.lock() = ReadyPipes::default();
        let pools: Vec<_> =
            self.confinements.lock().drain().filter_map(|(_, shared)| Some(shared.pool?.keepers)).collect();
        join_all(pools.iter().chain([&self.pool]).map(|pool| pool.close()).collect::<Vec<_>>())
            .map(drop)
            .boxed()
    }
}

impl Unix {
    fn inherited(&self) -> Result<(inherited::Settings, Option<u32>), Failure> {
        let read = match &mut *self.probe.lock() {
            Some(probe) => probe.read(),
            vacant => inherited::Probe::new().and_then(|probe| vacant.insert(probe).read()),
        };
        read.map_err(|error| os_failure(error, "cannot read the host's limits"))
    }
}

/// Two connected descriptors, which the caller must close with [`close_descriptor`].
pub fn socket_pair() -> Result<[i32; 2], Failure> {
    let (one, other) = socket::pair().map_err(|error| os_failure(error, "cannot make a socket"))?;
    Ok([one.into_raw_fd(), other.into_raw_fd()])
}

/// Closes a descriptor that came from [`socket_pair`].
pub fn close_descriptor(fd: i32) {
    let _ = nix::unistd::close(fd);
}

/// This process's environment, with a NUL after each `NAME=value` entry.
pub fn environment() -> Vec<u8> {
    let mut entries = Vec::with_capacity(4096);
    for (name, value) in std::env::vars_os() {
        for part in [name.as_bytes(), b"=", value.as_bytes(), b"\0"] {
            entries.extend_from_slice(part);
        }
    }
    entries
}

pub(crate) fn create_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

pub(crate) fn create_private_file(path: &Path) -> io::Result<fs::File> {
    fs::File::options().write(true).create_new(true).mode(0o600).open(path)
}
