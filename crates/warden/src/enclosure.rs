//! A confinement that has been built, and is ready to admit commands.

use std::os::fd::OwnedFd;

use spawnkeep_protocol::Failure;
use spawnkeep_protocol::warden::{Admission, Plan};
use spawnkeep_sys::confine::{Kernel, Needs, unsupported};
use spawnkeep_sys::process::SingleThread;

use crate::guard::Guard;
use crate::namespaces::Entered;
use crate::network::Gateway;
use crate::paths::Paths;
use crate::{namespaces, view};

pub struct Enclosure {
    admission: Admission,
    namespaces: Vec<OwnedFd>,
    /// Set if there are paths to protect with mounts.
    pub guard: Option<Guard>,
}

impl Enclosure {
    /// Moves this process into new namespaces, and furnishes them.
    pub fn new(process: SingleThread, plan: &Plan, gateway: Option<&Gateway>) -> Result<Self, Failure> {
        let needs = Kernel::probe().needs(&plan.rules)?;
        let paths = Paths::resolve(plan)?;
        let Entered { all: namespaces, has_user_namespace } = match namespaces::enter(process, needs) {
            Ok(entered) => entered,
            Err(why) => return Self::without_namespaces(needs, &paths, &why),
        };
        let mut guard = None;
        if needs.mounts.is_some() {
            view::build(&paths, plan.tmp_bytes)?;
            guard = Guard::new(&paths)?;
        }
        if let Some((gateway, network)) = gateway.zip(plan.rules.private_network.as_ref()) {
            gateway.listen(network)?;
        }
        let admission = Admission {
            namespaces: namespaces.len(),
            has_mounts: needs.mounts.is_some(),
            places: (!(needs.avoids_landlock && has_user_namespace)).then(|| paths.for_landlock(&[])),
        };
        Ok(Self { admission, namespaces, guard })
    }

    /// Leaves everything to Landlock if that is enough, and otherwise fails.
    fn without_namespaces(needs: Needs, paths: &Paths, why: &str) -> Result<Self, Failure> {
        let hidden = paths.hidden_targets();
        let refusal = match (needs.mounts, needs.network) {
            (Some("hide"), None) if paths.are_out_of_write(&hidden) => None,
            (Some("hide"), None) => {
                Some(("hide", "a place that the command may write needs a mount namespace"))
            }
            (Some("write"), _) => Some(("write", "before Linux 6.2 it needs a mount namespace")),
            (Some("hide") | None, Some(key)) => Some((key, "a private network needs a network namespace")),
            (Some(key), _) => Some((key, "it needs a mount namespace")),
            (None, None) => None,
        };
        if let Some((key, need)) = refusal {
            return Err(unsupported(key, format_args!("{need}, and {why}")));
        }
        let admission = Admission { places: Some(paths.for_landlock(&hidden)), ..Admission::default() };
        Ok(Self { admission, namespaces: Vec::new(), guard: None })
    }

    /// What the next command gets. Its view is up to date, however lately a file has changed.
    pub fn admit(&mut self) -> Result<(&Admission, &[OwnedFd]), Failure> {
        if let Some(guard) = &mut self.guard {
            guard.prepare_for_command()?;
        }
        Ok((&self.admission, &self.namespaces))
    }
}
