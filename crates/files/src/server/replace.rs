//! Gives a file new contents, in such a way that a failure leaves the old ones.
//!
//! The data first goes to a file without a name, of which nothing is left if the server is killed. Once it is
//! complete, that file is renamed over the old one. Where that cannot be done, or would change more than the
//! contents, the data is copied into the old file instead.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::{Fault, system};

/// The most that is gathered in memory, if no folder can be written to.
const MAX_IN_MEMORY: usize = 64 << 20;

pub struct Replacement {
    /// The file's own path, and not a link's.
    target: PathBuf,
    /// The file that is there now, open for writing.
    old: Option<File>,
    draft: Draft,
}

/// Where the new contents are gathered.
enum Draft {
    Beside(File),
    Elsewhere(File),
    InMemory(Vec<u8>),
}

impl Replacement {
    pub fn begin(target: PathBuf, old: Option<File>) -> io::Result<Self> {
        let draft = match system::nameless_file(folder_of(&target)) {
            Ok(file) => Draft::Beside(file),
            Err(error) if old.is_none() => return Err(error),
            Err(_) => tempfile::tempfile().map_or(Draft::InMemory(Vec::new()), Draft::Elsewhere),
        };
        Ok(Self { target, old, draft })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        match &mut self.draft {
            Draft::Beside(file) | Draft::Elsewhere(file) => Ok(file.write_all(bytes)?),
            Draft::InMemory(held) if held.len() + bytes.len() > MAX_IN_MEMORY => {
                Err(Fault::because("EFBIG", "over 64 MiB, it needs a writable folder to be gathered in"))
            }
            Draft::InMemory(held) => Ok(held.write_all(bytes)?),
        }
    }

    pub fn commit(self) -> io::Result<()> {
        let Self { target, old, draft } = self;
        match (draft, old) {
            (Draft::Beside(draft), None) => rename_over(&draft, &target, None),
            (Draft::Beside(draft), Some(old)) => {
                // Its other names must see the change too. A file that is a mount point cannot be renamed over.
                let is_replaced =
                    system::is_only_name(&target, &old) && rename_over(&draft, &target, Some(&old)).is_ok();
                if is_replaced { Ok(()) } else { overwrite(&old, draft) }
            }
            (Draft::Elsewhere(draft), Some(old)) => overwrite(&old, draft),
            (Draft::InMemory(draft), Some(old)) => overwrite(&old, io::Cursor::new(draft)),
            (Draft::Elsewhere(_) | Draft::InMemory(_), None) => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The draft has a name of its own only for the moment before the rename.
fn rename_over(mut draft: &File, target: &Path, old: Option<&File>) -> io::Result<()> {
    let like_old = |new: &File| old.map_or(Ok(()), |old| system::copy_attributes(old, new));
    let mut builder = tempfile::Builder::new();
    builder.prefix(".spawnkeep-");
    let linked = builder
        .make_in(folder_of(target), |name| like_old(draft).and_then(|()| system::give_name(draft, name)));
    let name = match linked {
        Ok(linked) => linked.into_temp_path(),
        Err(_) => {
            let mut copy = builder.make_in(folder_of(target), |name| File::create_new(name))?;
            like_old(copy.as_file())?;
            draft.rewind()?;
            io::copy(&mut draft, copy.as_file_mut())?;
            copy.into_temp_path()
        }
    };
    fs::rename(&name, target)?;
    name.keep().map(drop).or(Ok(()))
}

/// The part that needs new room on the disk is written first, and is taken back if it does not fit.
fn overwrite(mut old: &File, mut draft: impl Read + Seek) -> io::Result<()> {
    let (old_length, length) = (old.metadata()?.len(), draft.seek(SeekFrom::End(0))?);
    if length > old_length {
        draft.seek(SeekFrom::Start(old_length))?;
        old.seek(SeekFrom::Start(old_length))?;
        io::copy(&mut draft, &mut old).inspect_err(|_| drop(old.set_len(old_length)))?;
    }
    draft.rewind()?;
    old.rewind()?;
    io::copy(&mut draft.take(old_length), &mut old)?;
    if length < old_length { old.set_len(length) } else { Ok(()) }
}
