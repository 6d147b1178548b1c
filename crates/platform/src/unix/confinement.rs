//! Confinements, as the host sees them: a warden for each that needs namespaces, and the ones that commands share.

mod namespace_tasks;
mod warden;

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::path::{self, Path};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use parking_lot::Mutex;
use spawnkeep_protocol::keeper::Isolation;
use spawnkeep_protocol::warden::{Plan, Upstream};
use spawnkeep_protocol::{Confine, ErrorCode, Failure, Occupant, Program};
use spawnkeep_sys::confine::Kernel;
use spawnkeep_sys::{Errno, fd, os_failure};

pub use self::namespace_tasks::{sockets_beside, support};
pub use self::warden::Membership;
use self::warden::Warden;
use super::nursery::NurseryProcess;
use super::{Pool, Unix};
use crate::Later;

/// The shared confinements, by their keys.
pub type Shared = Mutex<HashMap<String, Confinement>>;

/// All that it takes to start a command in one confinement.
#[derive(Clone)]
pub struct Confinement {
    /// What each command enforces on itself.
    rules: Confine,
    pub warden: Option<Arc<Warden>>,
    /// Keepers of its own, if it is shared and has `sockets` or `signals`. Landlock draws those lines
    /// around a process and its descendants, so commands that are to reach each other need a common
    /// ancestor. That is this pool's nursery.
    pub pool: Option<Arc<Pool>>,
}

impl Confinement {
    /// The future waits a bounded time for its processes to exit.
    pub fn close(self) -> BoxFuture<'static, ()> {
        let warden = OptionFuture::from(self.warden.map(|warden| warden.exit()));
        futures::future::join(warden, OptionFuture::from(self.pool.map(|pool| pool.close())))
            .map(drop)
            .boxed()
    }
}

impl Unix {
    /// Finds or makes the program's confinement, and gives the program the rules that are its own to enforce.
    pub(super) fn confinement_of(&self, program: &mut Program) -> Result<Option<Confinement>, Failure> {
        let Some(rules) = program.confine.take() else { return Ok(None) };
        let confinement = match &rules.shared {
            Some(key) => self.confinements.lock().get(key).cloned().ok_or_else(|| {
                let message = "confine: this confinement has been disposed of, has ended with its link, \
                               or belongs to another runtime";
                Failure::new(ErrorCode::Disposed, message)
            })?,
            None => {
                let cwd = program.cwd.clone().unwrap_or_else(|| ".".into());
                let tmp_bytes = program.tree_limits.and_then(|limits| limits.memory_bytes);
                Confinement { warden: self.warden_for(&rules, Some(cwd), tmp_bytes)?, rules, pool: None }
            }
        };
        program.confine = Some(confinement.rules.clone());
        Ok(Some(confinement))
    }

    pub(super) fn share(
        &self,
        key: String,
        mut rules: Confine,
        Occupant { cwd, tmp_bytes, .. }: Occupant,
    ) -> Result<Later<()>, Failure> {
        let base = Path::new(cwd.as_deref().unwrap_or("."));
        for given in rules.paths_mut() {
            let path = path::absolute(base.join(&given)).map(|path| path.into_os_string().into_string());
            *given = match path {
                Ok(Ok(path)) => path,
                Ok(Err(_)) => {
                    return Err(Failure::system(
                        "EILSEQ",
                        "confine: the runtime's directory is not named in UTF-8",
                    ));
                }
                Err(error) => return Err(os_failure(error, "confine: cannot name the runtime's directory")),
            };
        }
        let warden = self.warden_for(&rules, cwd, tmp_bytes)?;
        let isolation = Isolation {
            sockets: std::mem::take(&mut rules.own_sockets),
            signals: std::mem::take(&mut rules.own_signals),
        };
        let pool = (isolation != Isolation::default()).then(|| {
            let (executable, tier) = (self.executable.clone(), self.tier);
            Pool::new(move || NurseryProcess::start(&executable, tier)?.isolated(isolation))
        });
        let opened = OptionFuture::from(warden.as_ref().map(|warden| warden.opened()));
        self.confinements.lock().insert(key, Confinement { rules, warden, pool });
        Ok(opened.map(|outcome| outcome.unwrap_or(Ok(()))).boxed())
    }

    fn warden_for(
        &self,
        rules: &Confine,
        cwd: Option<String>,
        tmp_bytes: Option<u64>,
    ) -> Result<Option<Arc<Warden>>, Failure> {
        if !Kernel::probe().needs(rules)?.any() {
            return Ok(None);
        }
        let directory = host_directory()?;
        let has_proxy = rules.private_network.as_ref().is_some_and(|network| network.domains.is_some());
        let upstream = if has_proxy { upstream() } else { Upstream::default() };
        let plan =
            Plan { rules: rules.clone(), has_directory: directory.is_some(), cwd, tmp_bytes, upstream };
        let channel = self.pool.with_nursery(self.inherited()?.0, NurseryProcess::fork_warden)?;
        Warden::open(channel, plan, directory).map(|warden| Some(Arc::new(warden)))
    }
}

/// The host's working directory, unless the host may not open it.
fn host_directory() -> Result<Option<OwnedFd>, Failure> {
    match fd::working_directory() {
        Ok(directory) => Ok(Some(directory)),
        Err(error) if spawnkeep_sys::errno_of(&error) == Errno::EACCES => Ok(None),
        Err(error) => Err(os_failure(error, "cannot open the host's directory")),
    }
}

fn upstream() -> Upstream {
    let read =
        |name: &str| std::env::var(name).or_else(|_| std::env::var(name.to_uppercase())).unwrap_or_default();
    Upstream {
        http_proxy: read("http_proxy"),
        https_proxy: read("https_proxy"),
        all_proxy: read("all_proxy"),
        no_proxy: read("no_proxy"),
    }
}
