//! Confinements, as the host sees them: a warden for each that needs namespaces, and the ones that commands share.

mod namespace_tasks;
#[cfg_attr(not(target_os = "linux"), path = "confinement/no_reach.rs")]
mod reach;
mod spills;
mod warden;

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::os::fd::OwnedFd;
use std::path::{self, Path};
use std::sync::{Arc, OnceLock, Weak};

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use parking_lot::Mutex;
use spawnkeep_protocol::keeper::{Isolation, NurseryOrder};
use spawnkeep_protocol::warden::{Opening, Plan, Tier, Upstream};
use spawnkeep_protocol::{Confine, ErrorCode, Failure, Occupant, Program};
use spawnkeep_sys::confine::Kernel;
use spawnkeep_sys::inherited::Settings;
use spawnkeep_sys::{Errno, fd, os_failure};

pub use self::namespace_tasks::{sockets_beside, support};
pub use self::reach::{Reach, Written};
use self::spills::Spills;
pub use self::warden::Membership;
use self::warden::Warden;
use super::nursery::NurseryProcess;
use super::{Pool, Unix};
use crate::{Later, SpillGuard, Variables};

/// The shared confinements, by their keys.
pub type Shared = Mutex<HashMap<String, Confinement>>;

/// All that it takes to start a command in one confinement.
#[derive(Clone)]
pub struct Confinement {
    /// What each command enforces on itself.
    rules: Confine,
    pub warden: Option<Arc<Warden>>,
    pub reach: Arc<Reach>,
    /// The name of the folder for its spill files, if it is shared.
    spill_folder: Option<String>,
    pub pool: Option<OwnPool>,
}

/// The keepers of a shared confinement whose commands are to signal, connect to or look at each other.
/// Landlock draws those lines around a process and its descendants, so such commands need a common
/// ancestor. That is this pool's nursery.
#[derive(Clone)]
pub struct OwnPool {
    pub keepers: Arc<Pool>,
    /// The host's settings at the first command.
    first: Arc<OnceLock<Settings>>,
}

impl OwnPool {
    /// Other settings would start another nursery, whose commands are strangers to the earlier ones. So
    /// only a change of user counts, and a new priority is handed to the program.
    pub fn settings_for(&self, present: Settings, program: &mut Program) -> Settings {
        let first = self.first.get_or_init(|| present.clone());
        if !present.has_identity_of(first) {
            return present;
        }
        program.nice = program.nice.or(present.nice_unlike(first));
        first.clone()
    }
}

impl Confinement {
    pub fn spill_guard(&self) -> Option<Arc<dyn SpillGuard>> {
        let shown = self.warden.as_ref().map(Arc::downgrade).zip(self.spill_folder.clone());
        Some(Arc::new(Spills { reach: self.reach.clone(), shown }))
    }

    /// The future waits a bounded time for its processes to exit.
    pub fn close(self) -> BoxFuture<'static, ()> {
        let warden = OptionFuture::from(self.warden.map(|warden| warden.exit()));
        futures::future::join(warden, OptionFuture::from(self.pool.map(|pool| pool.keepers.close())))
            .map(drop)
            .boxed()
    }
}

impl Unix {
    /// Finds or makes the program's confinement, and gives the program the rules that are its own to enforce.
    pub(super) fn confinement_of(&self, program: &mut Program) -> Result<Option<Confinement>, Failure> {
        let Some(rules) = program.confine.take() else { return Ok(None) };
        let confinement = match &rules.shared {
            Some(key) => self.shared(key)?,
            None => self.confinement_for(rules, occupant_of(program), false)?,
        };
        program.confine = Some(confinement.rules.clone());
        Ok(Some(confinement))
    }

    pub(super) fn shared(&self, key: &str) -> Result<Confinement, Failure> {
        self.confinements.lock().get(key).cloned().ok_or_else(|| {
            let message = "confine: this confinement has been disposed of, has ended with its link, \
                           or belongs to another runtime";
            Failure::new(ErrorCode::Disposed, message)
        })
    }

    pub(super) fn share(
        &self,
        key: String,
        mut rules: Confine,
        occupant: Occupant,
    ) -> Result<Later<()>, Failure> {
        let base = path::absolute(Path::new(occupant.cwd.as_deref().unwrap_or(".")))
            .map_err(|error| os_failure(error, "confine: cannot name the runtime's directory"))?;
        let not_text = || Failure::system("EILSEQ", "confine: the runtime's directory is not named in UTF-8");
        rules.start_from(base.to_str().ok_or_else(not_text)?);
        let mut confinement = self.confinement_for(rules, occupant, true)?;
        let rules = &mut confinement.rules;
        let isolation = Isolation {
            sockets: std::mem::take(&mut rules.own_sockets),
            signals: std::mem::take(&mut rules.own_signals),
        };
        rules.arranged.inherits_signals = isolation.signals;
        rules.arranged.shares_domain = rules.needs_only_a_view() && Kernel::probe().can_isolate();
        confinement.pool = (isolation != Isolation::default() || rules.arranged.shares_domain).then(|| {
            let (executable, tier) = (self.executable.clone(), self.tier);
            let warden = confinement.warden.as_ref().map(Arc::downgrade);
            let keepers = Pool::new(move || {
                let order = isolating_order(isolation, warden.as_ref())?;
                NurseryProcess::start(&executable, tier)?.isolated(&order)
            });
            OwnPool { keepers, first: Arc::default() }
        });
        let opened = OptionFuture::from(confinement.warden.as_ref().map(|warden| warden.opened()));
        self.confinements.lock().insert(key, confinement);
        Ok(opened.map(|outcome| outcome.unwrap_or(Ok(()))).boxed())
    }

    fn confinement_for(
        &self,
        mut rules: Confine,
        occupant: Occupant,
        is_shared: bool,
    ) -> Result<Confinement, Failure> {
        expand_home(&mut rules, &occupant)?;
        if rules.folder_tmp {
            let folder = path::absolute(std::env::temp_dir()).unwrap_or_else(|_| "/tmp".into());
            rules.arranged.tmp_folder = Some(format!("{}/spawnkeep-tmp-{}", folder.display(), random_name()));
        }
        let warden = self.warden_for(&rules, &occupant, is_shared)?;
        // Only the warden needs the text.
        rules.contents.values_mut().for_each(String::clear);
        let reach = Arc::new(Reach::new(rules.clone(), occupant, &self.written));
        Ok(Confinement { rules, warden, reach, spill_folder: is_shared.then(random_name), pool: None })
    }

    fn warden_for(
        &self,
        rules: &Confine,
        occupant: &Occupant,
        is_shared: bool,
    ) -> Result<Option<Arc<Warden>>, Failure> {
        if !Kernel::probe().needs(rules)?.any() {
            return Ok(None);
        }
        let directory = host_directory()?;
        let has_proxy = rules.private_network.as_ref().is_some_and(|network| network.domains.is_some());
        let upstream = if has_proxy { upstream(&self.variables) } else { Upstream::default() };
        let plan = Plan {
            rules: rules.clone(),
            has_directory: directory.is_some(),
            occupant: occupant.clone(),
            upstream,
            is_shared,
            tier: asked_tier(&self.variables)?,
        };
        let channel = self.pool.with_nursery(self.inherited()?.0, NurseryProcess::fork_warden)?;
        Warden::open(channel, plan, directory).map(|warden| Some(Arc::new(warden)))
    }
}

/// It blocks. There is a limit because each link is then looked at by several processes.
#[cfg(target_os = "linux")]
pub fn find_links(patterns: Vec<String>) -> Result<Vec<String>, Failure> {
    use spawnkeep_rules::{Finder, Kind, Rules};
    const MAX_LINKS: usize = 1000;

    let found = Finder::find_once(Rules::resolve(&Confine { hide: patterns, ..Confine::default() }, None)?)?;
    let links = found.iter().filter(|(_, kind)| **kind == Kind::Link);
    let links: Vec<String> = links.map(|(path, _)| path.to_string_lossy().into_owned()).collect();
    match links.get(MAX_LINKS) {
        None => Ok(links),
        Some(path) => Err(Failure::system(
            "E2BIG",
            format!("confine: more than {MAX_LINKS} links have the name of a secret, such as '{path}'"),
        )
        .at(path)),
    }
}

/// The tier that `SPAWNKEEP_CONFINEMENT` names.
pub fn asked_tier(variables: &Variables) -> Result<Option<Tier>, Failure> {
    match variables.get("SPAWNKEEP_CONFINEMENT").as_deref() {
        None => Ok(None),
        Some("namespaces") => Ok(Some(Tier::Namespaces)),
        Some("broker") => Ok(Some(Tier::Broker)),
        Some(other) => Err(Failure::new(
            ErrorCode::Unsupported,
            format!("SPAWNKEEP_CONFINEMENT={other} is no tier; it can be 'namespaces' or 'broker'"),
        )),
    }
}

/// What a shared confinement's nursery must enforce. Brokers see to the sockets themselves.
fn isolating_order(isolation: Isolation, warden: Option<&Weak<Warden>>) -> Result<NurseryOrder, Failure> {
    let has_ended = || Failure::new(ErrorCode::Disposed, "confine: this confinement has been disposed of");
    let opening = warden.map(|warden| warden.upgrade().ok_or_else(has_ended)?.opening()).transpose()?;
    let Opening { is_brokered, shared_bounds } = opening.unwrap_or_default();
    Ok(match shared_bounds {
        Some(bounds) => NurseryOrder::IsolateBrokered { bounds, signals: isolation.signals },
        None => NurseryOrder::Isolate(Isolation { sockets: isolation.sockets && !is_brokered, ..isolation }),
    })
}

fn occupant_of(program: &Program) -> Occupant {
    let home = program.env.overrides.iter().rev().find_map(|entry| entry.strip_prefix("HOME="));
    Occupant {
        cwd: Some(program.cwd.clone().unwrap_or_else(|| ".".into())),
        user: program.user.clone().or(program.uid.map(|uid| uid.to_string())),
        home: home.map(String::from),
        tmp_bytes: program.tree_limits.and_then(|limits| limits.memory_bytes),
    }
}

/// Looking up another user can be slow, so their home is left to the warden and to the command's own process.
fn expand_home(rules: &mut Confine, occupant: &Occupant) -> Result<(), Failure> {
    if let Some(home) = occupant.home.as_deref().filter(|home| home.starts_with('/')) {
        rules.expand_other_home(home);
    }
    if occupant.user.is_none() && rules.names_home() {
        let home = std::env::home_dir().and_then(|home| home.into_os_string().into_string().ok());
        let home = home.filter(|home| home.starts_with('/'));
        rules.expand_home(
            &home.ok_or_else(|| Failure::system("ENOENT", "confine: this user has no home for '~/'"))?,
        );
    }
    Ok(())
}

fn random_name() -> String {
    format!("{:016x}", RandomState::new().hash_one(()))
}

/// The host's working directory, unless the host may not open it.
fn host_directory() -> Result<Option<OwnedFd>, Failure> {
    match fd::working_directory() {
        Ok(directory) => Ok(Some(directory)),
        Err(error) if spawnkeep_sys::errno_of(&error) == Errno::EACCES => Ok(None),
        Err(error) => Err(os_failure(error, "cannot open the host's directory")),
    }
}

fn upstream(variables: &Variables) -> Upstream {
    let read =
        |name: &str| variables.get(name).or_else(|| variables.get(&name.to_uppercase())).unwrap_or_default();
    Upstream {
        http_proxy: read("http_proxy"),
        https_proxy: read("https_proxy"),
        all_proxy: read("all_proxy"),
        no_proxy: read("no_proxy"),
    }
}
