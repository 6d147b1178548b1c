//! The folder of `tmp: 'folder'`.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, lchown};
use std::path::PathBuf;

use spawnkeep_protocol::{Confine, Failure};
use spawnkeep_rules::Way;
use spawnkeep_sys::os_failure;

use crate::mounts::{self, Status};

/// Dropping it removes the folder.
pub struct TmpFolder {
    pub path: PathBuf,
}

impl TmpFolder {
    /// Makes the folder if the rules have one, and changes them so that it can be used.
    pub fn create(rules: &mut Confine, owner: Option<u32>) -> Result<Option<Self>, Failure> {
        let Some(path) = rules.arranged.tmp_folder.clone() else { return Ok(None) };
        let failure = |error| os_failure(error, format_args!("confine.tmp: cannot make '{path}'")).at(&path);
        DirBuilder::new().mode(0o700).create(&path).map_err(failure)?;
        let folder = Self { path: Way::to(path.as_ref()).target };
        lchown(&path, owner, None).map_err(failure)?;
        if let Some(places) = rules.write.as_mut().or(rules.read.as_mut()) {
            places.push(path.clone());
        }
        let plain = path.replace('*', r"\*");
        if let Some(firm) = &mut rules.firm {
            firm.except.push(plain.clone());
        }
        if !rules.hide.is_empty() || !rules.read_only.is_empty() {
            rules.except.push(plain);
        }
        Ok(Some(folder))
    }
}

impl Drop for TmpFolder {
    fn drop(&mut self) {
        if fs::remove_dir_all(&self.path).is_ok() {
            return;
        }
        // Go, for one, leaves folders that cannot be written.
        let mut ahead = vec![self.path.clone()];
        while let Some(path) = ahead.pop() {
            let Ok(entry) = mounts::open(&path) else { continue };
            if Status::of(&entry).is_ok_and(|status| status.kind().is_dir()) {
                let _ = fs::set_permissions(mounts::path_of(&entry), Permissions::from_mode(0o700));
                ahead.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
            }
        }
        let _ = fs::remove_dir_all(&self.path);
    }
}
