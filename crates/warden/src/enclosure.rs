//! A confinement that has been built, and is ready to admit commands.

use std::os::fd::OwnedFd;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};

use spawnkeep_keeper::Account;
use spawnkeep_protocol::warden::{Admission, Plan};
use spawnkeep_protocol::{Confine, Failure};
use spawnkeep_rules::{Finder, Rules, Way};
use spawnkeep_sys::confine::{Kernel, Needs, unreachable_path, unsupported};
use spawnkeep_sys::process::SingleThread;

use crate::layers::{Extras, TERMINALS};
use crate::mounts::{self, Identity, Status};
use crate::namespaces::Entered;
use crate::network::Gateway;
use crate::terminals::Name;
use crate::tmp_folder::TmpFolder;
use crate::view::View;
use crate::{landlock, namespaces};

pub struct Enclosure {
    admission: Admission,
    namespaces: Vec<OwnedFd>,
    /// Set if it has a mount namespace.
    files: Option<Files>,
    folder: Option<TmpFolder>,
    /// The commands' user, if that is not the warden's.
    uid: Option<u32>,
}

struct Files {
    finder: Finder,
    view: View,
    /// The folders of `write`, as they were at the start.
    workplaces: Vec<(PathBuf, Identity)>,
}

impl Enclosure {
    /// Moves this process into new namespaces, and furnishes them.
    pub fn new(process: SingleThread, plan: &Plan, gateway: Option<&Gateway>) -> Result<Self, Failure> {
        let needs = Kernel::probe().needs(&plan.rules)?;
        let mut confine = plan.rules.clone();
        let uid = settle_user(&mut confine, plan.occupant.user.as_deref())?;
        let folder = TmpFolder::create(&mut confine, uid)?;
        let rules = Rules::resolve(&confine, plan.occupant.cwd.as_deref())?;
        let mut enclosure =
            Self { admission: Admission::default(), namespaces: Vec::new(), files: None, folder, uid };
        let Entered { all, has_user_namespace } = match namespaces::enter(process, needs) {
            Ok(entered) => entered,
            Err(why) => {
                check_without_namespaces(needs, &plan.rules, &rules, &why)?;
                enclosure.admission.places = Some(landlock::alone(&rules));
                return Ok(enclosure);
            }
        };
        let places = if needs.mounts.is_some() {
            let finder = Finder::new(rules)?;
            let view = View::new(&finder, extras(&confine), plan.occupant.tmp_bytes, has_user_namespace)?;
            let workplaces = workplaces(finder.rules(), &view);
            let files = enclosure.files.insert(Files { finder, view, workplaces });
            landlock::beside_view(files.finder.rules(), &files.view)
        } else {
            landlock::alone(&rules)
        };
        if let Some((gateway, network)) = gateway.zip(plan.rules.private_network.as_ref()) {
            gateway.listen(network)?;
        }
        enclosure.admission = Admission {
            namespaces: all.len(),
            has_mounts: needs.mounts.is_some(),
            places: (!(needs.avoids_landlock && has_user_namespace)).then_some(places),
        };
        enclosure.namespaces = all;
        Ok(enclosure)
    }

    pub fn finder(&self) -> Option<&Finder> {
        self.files.as_ref().map(|files| &files.finder)
    }

    /// Brings the view up to date, and gives the protected paths that have appeared.
    pub fn update(&mut self) -> Result<Vec<PathBuf>, Failure> {
        let Some(Files { finder, view, .. }) = &mut self.files else { return Ok(Vec::new()) };
        let news = finder.update();
        if news.has_changed {
            view.update(finder)?;
        }
        Ok(news.appeared)
    }

    /// What the next command gets.
    pub fn admit(&self) -> Result<(&Admission, &[OwnedFd]), Failure> {
        if let Some(Files { finder, workplaces, .. }) = &self.files {
            let has_gone = |(path, identity): &&(PathBuf, Identity)| {
                !Status::at(path).is_ok_and(|status| status.identity() == *identity)
            };
            if let Some((path, _)) = workplaces.iter().find(has_gone) {
                let path = path.display();
                let message = format!(
                    "confine.write: '{path}' has been removed since the confinement was made; make a new \
                     confinement or session"
                );
                return Err(Failure::system("ESTALE", message).at(path.to_string()));
            }
            for path in &finder.rules().required {
                path.metadata().map_err(|error| unreachable_path(error, "readOnly", path.display()))?;
            }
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
        let Some(Files { finder, view, .. }) = &mut self.files else { return Ok(()) };
        let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else { return Ok(()) };
        let folder = Way::to(folder).target;
        let file = folder.join(name);
        if has_own_folder && self.uid.is_some() {
            for entry in [&folder, &file].into_iter().flat_map(mounts::open) {
                let _ = chown(mounts::path_of(&entry), self.uid, None);
            }
        }
        if view.extras.spills.insert(if has_own_folder { folder } else { file }) {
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

fn workplaces(rules: &Rules, view: &View) -> Vec<(PathBuf, Identity)> {
    let places = rules.write.iter().flat_map(|write| &write.0).filter(|path| !path.starts_with(TERMINALS));
    let mounted = places.filter_map(|path| {
        let (real, shown) = (Status::at(path).ok()?, view.open(path).and_then(Status::of).ok()?);
        let is_mounted = real.kind().is_dir() && shown.is_mount() && shown.identity() == real.identity();
        is_mounted.then(|| (path.clone(), real.identity()))
    });
    mounted.collect()
}

/// Fails unless Landlock is enough.
fn check_without_namespaces(needs: Needs, given: &Confine, rules: &Rules, why: &str) -> Result<(), Failure> {
    let (key, need) = match (needs.mounts, needs.network) {
        (Some("hide"), None) if !given.except.is_empty() => ("except", "it needs a mount namespace"),
        (Some("hide"), None) if landlock::can_hide(rules) => return Ok(()),
        (Some("hide"), None) => {
            ("hide", "a pattern, or a place that the command may write, needs a mount namespace")
        }
        (Some("write"), _) => ("write", "before Linux 6.2 it needs a mount namespace"),
        (Some("hide") | None, Some(key)) => (key, "a private network needs a network namespace"),
        (Some(key), _) => (key, "it needs a mount namespace"),
        (None, None) => return Ok(()),
    };
    Err(unsupported(key, format_args!("{need}, and {why}")))
}
