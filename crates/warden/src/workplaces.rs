//! The places that must still be there when a command starts.

use std::path::{Path, PathBuf};

use spawnkeep_protocol::Failure;
use spawnkeep_rules::Rules;
use spawnkeep_sys::confine::unreachable_path;

use crate::layers::TERMINALS;
use crate::mounts::{self, Identity, Status};
use crate::view::View;

/// The folders of `write`, as they were at the start. A mount or a Landlock rule stays with such a folder, and
/// does not pass to a new one of the same name.
#[derive(Default)]
pub struct Workplaces(Vec<(PathBuf, Identity, Option<std::os::fd::OwnedFd>)>);

impl Workplaces {
    /// Those that are mounts of the view.
    pub fn in_view(rules: &Rules, view: &View) -> Self {
        let mounted = folders(rules).filter(|(path, identity)| {
            view.open(path).and_then(Status::of).is_ok_and(|it| it.is_mount() && it.identity() == *identity)
        });
        Self(mounted.map(|(path, identity)| (path.into(), identity, None)).collect())
    }

    /// All of them. Each is held open, so that no new folder can get its inode.
    pub fn all(rules: &Rules) -> Self {
        Self(
            folders(rules).map(|(path, identity)| (path.into(), identity, mounts::open(path).ok())).collect(),
        )
    }

    /// It also checks the plain entries of `readOnly`.
    pub fn check(&self, rules: &Rules) -> Result<(), Failure> {
        for (path, identity, _) in &self.0 {
            if !Status::at(path).is_ok_and(|status| status.identity() == *identity) {
                let path = path.display();
                let message = format!(
                    "confine.write: '{path}' has been removed since the confinement was made; make a new \
                     confinement or session"
                );
                return Err(Failure::system("ESTALE", message).at(path.to_string()));
            }
        }
        for path in &rules.required {
            path.metadata().map_err(|error| unreachable_path(error, "readOnly", path.display()))?;
        }
        Ok(())
    }
}

fn folders(rules: &Rules) -> impl Iterator<Item = (&Path, Identity)> {
    let places = rules.write.iter().flat_map(|write| &write.0).filter(|path| !path.starts_with(TERMINALS));
    places
        .filter_map(|path| Some((&**path, Status::at(path).ok().filter(|it| it.kind().is_dir())?.identity())))
}
