//! The folder that has one user's records.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use spawnkeep_protocol::Failure;

use super::record::failure_at;
use crate::Variables;
use crate::native::{create_private_directory, named as native};

const EXTENSION: &str = "jsonl";

/// A folder that has been seen to be this user's alone.
pub struct Folder(PathBuf);

impl Folder {
    /// Nothing, if no tree has been named yet.
    pub fn existing(path: PathBuf) -> Result<Option<Self>, Failure> {
        let metadata = match fs::symlink_metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|error| failure_at(error, "cannot look at", &path))?,
        };
        let fault = if metadata.is_dir() { native::fault_of(&metadata) } else { Some("is a link or a file") };
        let Some(fault) = fault else { return Ok(Some(Self(path))) };
        let path = path.display();
        let message = format!(
            "the folder of named trees, '{path}', {fault}; remove it, or name another in SPAWNKEEP_NAMED_DIR"
        );
        Err(Failure::system("EACCES", message).at(path.to_string()))
    }

    pub fn create(variables: &Variables) -> Result<Self, Failure> {
        let path = location(variables)?;
        if let Some(error) =
            create_private_directory(&path).err().filter(|it| it.kind() != ErrorKind::AlreadyExists)
        {
            return Err(failure_at(error, "cannot make the folder of named trees,", &path));
        }
        Self::existing(path.clone())?
            .ok_or_else(|| failure_at(ErrorKind::NotFound.into(), "cannot find", &path))
    }

    /// A name is only ever hashed, so it can hold anything.
    pub fn record(&self, name: &str) -> PathBuf {
        let mut hash = sha1_smol::Sha1::from(name).digest().to_string();
        hash.truncate(20);
        self.0.join(hash).with_extension(EXTENSION)
    }

    pub fn records(&self) -> Result<impl Iterator<Item = PathBuf> + use<>, Failure> {
        let entries = fs::read_dir(&self.0).map_err(|error| failure_at(error, "cannot read", &self.0))?;
        Ok(entries.flatten().map(|entry| entry.path()).filter(|path| is_record(path)))
    }
}

fn is_record(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == EXTENSION)
}

pub fn location(variables: &Variables) -> Result<PathBuf, Failure> {
    let given = variables.get("SPAWNKEEP_NAMED_DIR");
    let path = given.map_or_else(native::usual_folder, PathBuf::from);
    if !path.is_absolute() || path.to_str().is_none_or(|path| path.contains(char::REPLACEMENT_CHARACTER)) {
        return Err(Failure::system("EINVAL", "SPAWNKEEP_NAMED_DIR must be an absolute path in UTF-8"));
    }
    // With a separator at its end, a link would be followed.
    Ok(path.components().collect())
}
