//! The view of the files: a read-only machine, with the writable places and a private `/tmp` laid over it.
//!
//! Landlock enforces `write` too. The view adds what Landlock does not cover, such as `chmod`.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use spawnkeep_protocol::Failure;
use spawnkeep_sys::confine::namespaces::make_read_only;
use spawnkeep_sys::os_failure;

use crate::mounts;
use crate::paths::{Paths, is_within};

/// What a place shows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Writable,
    ReadOnly,
    Private,
}

/// One mount of the view.
struct Layer {
    path: PathBuf,
    /// A copy of the machine's own files, or nothing for a private folder.
    source: Option<OwnedFd>,
    /// For a place inside a private folder, the way there, which has to be made again.
    way: Vec<(PathBuf, Metadata)>,
}

/// Builds the view in this process's mount namespace.
pub fn build(paths: &Paths, tmp_bytes: Option<u64>) -> Result<(), Failure> {
    let root = if paths.may_write("/".as_ref()) { Kind::Writable } else { Kind::ReadOnly };
    let layers = choose_layers(paths, root)?;
    if root == Kind::ReadOnly {
        mounts::open("/").and_then(make_read_only).map_err(cannot_mount("/".as_ref()))?;
    }
    let size = tmp_bytes.map_or("25%".into(), |bytes| bytes.to_string());
    for Layer { path, source, way } in layers {
        let attach = || match source {
            None => mounts::attach_empty(&path, &format!("mode=1777,size={size}")),
            Some(source) => {
                way.iter().try_for_each(|(path, original)| make_stand_in(path, original))?;
                mounts::attach(source, mounts::open(&path)?)
            }
        };
        attach().map_err(cannot_mount(&path))?;
    }
    Ok(())
}

/// The mounts that are needed, outermost first. A rename cannot cross a mount, so none is made idly.
fn choose_layers(paths: &Paths, root: Kind) -> Result<Vec<Layer>, Failure> {
    // What the rules name under `/tmp`, and the command's own folder, must not vanish with it. Landlock
    // lets all that is under the private `/tmp` be read, so only what may be read is put back.
    let named = paths.read.iter().chain(&paths.write).flatten().chain(&paths.read_only).chain(&paths.cwd);
    let is_canonical = |path: &&PathBuf| fs::canonicalize(path).is_ok_and(|target| target == **path);
    let put_back =
        named.filter(|path| is_within(path, &paths.private) && paths.may_read(path)).filter(is_canonical);
    // A device can be written on a read-only mount too, and `/dev/ptmx` works only where it is.
    let writable = paths.write.iter().flatten().filter(|path| path.is_dir() || path.is_file());
    let kind_of = |path| if paths.may_write(path) { Kind::Writable } else { Kind::ReadOnly };
    let mut wanted: BTreeMap<&Path, Kind> =
        put_back.chain(writable).map(|path| (&**path, kind_of(path))).collect();
    wanted.extend(paths.private.iter().map(|path| (&**path, Kind::Private)));

    let mut enclosing = vec![(Path::new("/"), root)];
    let mut layers = Vec::new();
    for (path, kind) in wanted {
        enclosing.retain(|(outer, _)| path.starts_with(outer));
        let Some(&(outer, outer_kind)) = enclosing.last().filter(|(_, outer_kind)| *outer_kind != kind)
        else {
            continue;
        };
        enclosing.push((path, kind));
        layers.push(
            prepare(path, kind, (outer_kind == Kind::Private).then_some(outer))
                .map_err(cannot_mount(path))?,
        );
    }
    Ok(layers)
}

/// Takes what a layer needs from the machine's own view, while that can still be seen.
fn prepare(path: &Path, kind: Kind, private_folder: Option<&Path>) -> io::Result<Layer> {
    let source = (kind != Kind::Private).then(|| mounts::copy(mounts::open(path)?)).transpose()?;
    source.iter().filter(|_| kind == Kind::ReadOnly).try_for_each(make_read_only)?;
    let way = path.ancestors().take_while(|step| private_folder.is_some_and(|folder| *step != folder));
    let mut way = way.map(|step| Ok((step.into(), step.metadata()?))).collect::<io::Result<Vec<_>>>()?;
    way.reverse();
    Ok(Layer { path: path.into(), source, way })
}

/// It is as closed as the original, so that a `user` who could not pass there cannot pass here.
fn make_stand_in(path: &Path, original: &Metadata) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    if original.is_dir() { fs::create_dir(path) } else { File::create(path).map(drop) }?;
    // Only root can do this, and only root's commands have another user.
    let _ = chown(path, Some(original.uid()), Some(original.gid()));
    fs::set_permissions(path, Permissions::from_mode(original.mode() | 0o700))
}

fn cannot_mount(path: &Path) -> impl Fn(io::Error) -> Failure {
    let path = path.display();
    move |error| os_failure(error, format_args!("confine: cannot mount '{path}'")).at(path.to_string())
}
