//! A confinement that has been built, and is ready to admit commands.

use std::os::fd::OwnedFd;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};

use spawnkeep_keeper::Account;
use spawnkeep_protocol::warden::{Admission, Opening, Plan};
use spawnkeep_protocol::{Confine, Failure};
use spawnkeep_rules::{Finder, Rules, Way};
use spawnkeep_sys::confine::Kernel;
use spawnkeep_sys::process::SingleThread;

use crate::brokered::{self, Brokered};
use crate::layers::Extras;
use crate::namespaces::Entered;
use crate::network::{self, Gateway};
use crate::terminals::Name;
use crate::tiers::{self, Choice};
use crate::tmp_folder::TmpFolder;
use crate::view::View;
use crate::workplaces::Workplaces;
use crate::{landlock, mounts};

pub struct Enclosure {
    admission: Admission,
    namespaces: Vec<OwnedFd>,
    /// Set if it has a mount namespace.
    files: Option<Files>,
    /// Set if it has brokers in place of namespaces.
    brokered: Option<Brokered>,
    folder: Option<TmpFolder>,
    /// The commands' user, if that is not the warden's.
    uid: Option<u32>,
}

struct Files {
    finder: Finder,
    view: View,
    workplaces: Workplaces,
}

impl Enclosure {
    /// Moves this process into new namespaces and furnishes them, or else prepares for brokers.
    pub fn new(process: SingleThread, plan: &Plan, gateway: Option<&Gateway>) -> Result<Self, Failure> {
        let kernel = Kernel::probe();
        let needs = kernel.needs(&plan.rules)?;
        let mut confine = plan.rules.clone();
        let uid = settle_user(&mut confine, plan.occupant.user.as_deref())?;
        let folder = TmpFolder::create(&mut confine, uid)?;
        let rules = Rules::resolve(&confine, plan.occupant.cwd.as_deref())?;
        let (admission, namespaces) = Default::default();
        let mut enclosure = Self { admission, namespaces, files: None, brokered: None, folder, uid };
        // An attempt at namespaces can leave this process in a network that is of no use.
        let network = plan.rules.private_network.as_ref();
        let proxy = network.filter(|it| it.domains.is_some()).map(network::listen_for_broker);
        let Entered { all, has_user_namespace } = match tiers::choose(process, kernel, needs, plan, &rules)? {
            Choice::Namespaces(entered) => entered,
            Choice::Landlock => {
                enclosure.admission.places = Some(landlock::alone(&rules));
                return Ok(enclosure);
            }
            Choice::Broker => {
                let tmp_folder = enclosure.folder.as_ref().map(|folder| folder.path.as_path());
                let proxy_port = brokered::start_gateway(gateway, proxy)?;
                let terms = brokered::terms(plan, needs, tmp_folder, proxy_port);
                enclosure.brokered = Some(Brokered::new(rules, terms)?);
                return Ok(enclosure);
            }
        };
        drop(proxy);
        let places = if needs.mounts.is_some() {
            let finder = Finder::new(rules)?;
            let view = View::new(&finder, extras(&confine), plan.occupant.tmp_bytes, has_user_namespace)?;
            let workplaces = Workplaces::in_view(finder.rules(), &view);
            let files = enclosure.files.insert(Files { finder, view, workplaces });
            landlock::beside_view(files.finder.rules(), &files.view)
        } else {
            landlock::alone(&rules)
        };
        if let Some((gateway, network)) = gateway.zip(network) {
            gateway.listen(network)?;
        }
        enclosure.admission = Admission {
            namespaces: all.len(),
            has_mounts: needs.mounts.is_some(),
            places: (!(needs.avoids_landlock && has_user_namespace)).then_some(places),
            brokerage: None,
        };
        enclosure.namespaces = all;
        Ok(enclosure)
    }

    pub fn opening(&self) -> Opening {
        self.brokered.as_ref().map(Brokered::opening).unwrap_or_default()
    }

    pub fn finder(&self) -> Option<&Finder> {
        self.files.as_ref().map(|files| &files.finder).or(self.brokered.as_ref().map(|it| &it.finder))
    }

    /// Brings the view up to date, and gives the protected paths that have appeared.
    pub fn update(&mut self) -> Result<Vec<PathBuf>, Failure> {
        if let Some(brokered) = &mut self.brokered {
            return Ok(brokered.update());
        }
        let Some(Files { finder, view, .. }) = &mut self.files else { return Ok(Vec::new()) };
        let news = finder.update();
        if news.has_changed {
            view.update(finder)?;
        }
        Ok(news.appeared)
    }

    /// What the next command gets.
    pub fn admit(&mut self) -> Result<(&Admission, &[OwnedFd]), Failure> {
        if let Some(brokered) = &mut self.brokered {
            return brokered.admit();
        } else if let Some(Files { finder, workplaces, .. }) = &self.files {
            workplaces.check(finder.rules())?;
        }
        Ok((&self.admission, &self.namespaces))
    }

    /// A terminal works without a name too, so a failure is no reason to refuse its command.
    pub fn name_terminal(&self, terminal: &OwnedFd) -> Option<Name> {
        let view =
            self.files.as_ref().map(|files| &files.view).filter(|view| view.extras.has_own_terminals)?;
        Name::give(view, terminal).ok()
    }

    pub fn show_spill(&mut self, file: &Path, has_own_folder: bool) -> Result<(), Failure> {
        if self.files.is_none() && !self.brokered.as_ref().is_some_and(Brokered::covers_files) {
            return Ok(());
        }
        let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else { return Ok(()) };
        let folder = Way::to(folder).target;
        let file = folder.join(name);
        if has_own_folder && self.uid.is_some() {
            for entry in [&folder, &file].into_iter().flat_map(mounts::open) {
                let _ = chown(mounts::path_of(&entry), self.uid, None);
            }
        }
        let shown = if has_own_folder { folder } else { file };
        if let Some(brokered) = &self.brokered {
            brokered.show_spill(&shown);
        } else if let Some(Files { finder, view, .. }) = &mut self.files
            && view.extras.spills.insert(shown)
        {
            view.update(finder)?;
            if let Some(places) = &mut self.admission.places {
                *places = landlock::beside_view(finder.rules(), view);
            }
        }
        Ok(())
    }

    /// No tree may be left.
    pub fn remove_folder(&mut self) {
        if let Some((folder, files)) = self.folder.take().zip(self.files.as_ref()) {
            // A mount point cannot be removed.
            let _ = files.view.open(&folder.path).and_then(mounts::detach);
        }
    }
}

impl Drop for Enclosure {
    fn drop(&mut self) {
        self.remove_folder();
    }
}

/// Expands `~/` for another user, and gives that user's id.
fn settle_user(confine: &mut Confine, user: Option<&str>) -> Result<Option<u32>, Failure> {
    let Some(user) = user else { return Ok(None) };
    match Account::find(user) {
        Some(account) => {
            confine.expand_home(&account.home);
            Ok(Some(account.uid))
        }
        None if confine.names_home() => {
            Err(Failure::system("ENOENT", format!("user: unknown user '{user}'")))
        }
        None => Ok(user.parse().ok()),
    }
}

fn extras(confine: &Confine) -> Extras {
    let private = ["/tmp", "/dev/shm"].into_iter().filter(|_| confine.private_tmp);
    Extras {
        private: private.filter_map(|path| Path::new(path).canonicalize().ok()).collect(),
        has_own_terminals: confine.private_tmp,
        closes_devices: confine.needs_only_a_view() && confine.write.is_some(),
        ..Extras::default()
    }
}
