//! The view of the files: a copy of the machine's mounts, with the [layers](crate::layers) laid over it.
//!
//! The view is mounted on top of `/`, so a process that joins the namespace finds itself in it. The
//! warden's own root stays underneath. So the warden's plain paths lead to the machine's files, and it
//! reaches the view through a descriptor.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{FileType, Mode};
use spawnkeep_protocol::Failure;
use spawnkeep_rules::{Finder, List, Rules};
use spawnkeep_sys::confine::namespaces::{close_devices, make_read_only};
use spawnkeep_sys::{Errno, errno_of, os_failure};

use crate::layers::{self, Cover, Extras, Layer, TERMINAL_MAKER};
use crate::mounts::{self, Identity, Status};
use crate::scratch::{self, Scratch};

pub struct View {
    pub extras: Extras,
    root: OwnedFd,
    scratch: Scratch,
    mounted: HashMap<PathBuf, Mounted>,
}

/// A layer, as it was last mounted.
struct Mounted {
    cover: Cover,
    /// The mount's id, and what it shows.
    mark: (u64, Identity),
    /// For a folder that is not the machine's, a way into it that is writable and is not part of the view.
    backing: Option<OwnedFd>,
}

impl View {
    /// Builds the view in this process's mount namespace.
    pub fn new(
        finder: &Finder,
        extras: Extras,
        tmp_bytes: Option<u64>,
        has_user_namespace: bool,
    ) -> Result<Self, Failure> {
        rustix::process::umask(Mode::empty());
        let layers = layers::choose(finder, &extras);
        let lay_root = || {
            let root = mounts::copy(mounts::open("/")?)?;
            restrict(&root, layers[0].cover, &extras)?;
            let scratch = Scratch::new(tmp_bytes, has_user_namespace)?;
            mounts::attach(&root, &scratch.root)?;
            Ok((root, scratch))
        };
        let (root, scratch) = lay_root().map_err(|error| cannot_mount(error, "/".as_ref()))?;
        let mut view = Self { extras, root, scratch, mounted: HashMap::new() };
        view.lay_all(&layers, finder.rules())?;
        Ok(view)
    }

    /// Mounts what is missing. A mount is lost when a process outside replaces the file under it, as an
    /// editor's save does. A mask is never taken away, so it follows a file that is renamed.
    pub fn update(&mut self, finder: &Finder) -> Result<(), Failure> {
        self.lay_all(&layers::choose(finder, &self.extras), finder.rules())
    }

    /// What the view has at this path.
    pub fn open(&self, path: &Path) -> io::Result<OwnedFd> {
        mounts::open_in(&self.root, Path::new(".").join(path.strip_prefix("/").unwrap_or(path)))
    }

    pub fn has_layer(&self, path: &Path) -> bool {
        self.mounted.contains_key(path)
    }

    fn lay_all(&mut self, layers: &[Layer], rules: &Rules) -> Result<(), Failure> {
        let (mut enclosing, mut missing) = (vec![&layers[0]], None);
        for layer in &layers[1..] {
            if missing.is_some_and(|missing| layer.path.starts_with(missing)) {
                continue;
            }
            enclosing.retain(|outer| layer.path.starts_with(&outer.path));
            let outer = enclosing.last().copied().unwrap_or(&layers[0]);
            match self.prepare_way(outer, layer).and_then(|()| self.lay(layer, rules)) {
                Ok(()) => enclosing.push(layer),
                // It has changed since it was seen, and the finder will tell of that.
                Err(error)
                    if [Errno::ENOENT, Errno::ENOTDIR, Errno::ELOOP, Errno::ENAMETOOLONG]
                        .contains(&errno_of(&error)) =>
                {
                    missing = Some(&layer.path);
                }
                Err(error) => return Err(cannot_mount(error, &layer.path)),
            }
        }
        Ok(())
    }

    /// Makes the way from `outer` to `layer` if it is not there. Where the command could rename a part of
    /// it, which would take the layer away and leave its name free, that part is pinned.
    fn prepare_way(&self, outer: &Layer, layer: &Layer) -> io::Result<()> {
        let pins = matches!(outer.cover, Cover::Writable | Cover::Overlay | Cover::Blank | Cover::Private);
        if !pins && !outer.cover.is_empty() {
            return Ok(());
        }
        let backing = self.mounted.get(&outer.path).and_then(|mounted| mounted.backing.as_ref());
        let mut here = match backing {
            Some(backing) => backing.try_clone()?,
            None if outer.cover == Cover::Writable => mounts::open(&outer.path)?,
            None => return Err(Errno::ENOTDIR.into()),
        };
        let mut path = outer.path.clone();
        for name in layer.path.iter().skip(outer.path.iter().count()) {
            path.push(name);
            let is_last = path == layer.path;
            let mut entry = mounts::open_in(&here, name);
            if outer.cover.is_empty() && entry.is_err() {
                let original =
                    Status::at(&path).ok().filter(|it| it.kind().is_dir() && layer.cover != Cover::Spill);
                let mode = match (outer.cover, original) {
                    (Cover::Mask, _) => original.map_or(scratch::MASK_BIT | 0o555, scratch::mask_mode),
                    _ => original.map_or(0o777, |it| u32::from(it.0.stx_mode) | 0o700),
                };
                if is_last && layer.cover == Cover::Link {
                    rustix::fs::symlinkat(fs::read_link(&path).map_err(|_| Errno::ENOENT)?, &here, name)?;
                } else {
                    scratch::create(&here, name, !is_last || layer.is_folder, mode, original)?;
                }
                entry = mounts::open_in(&here, name);
            }
            let entry = entry?;
            let needs_pin =
                pins && (!is_last || layer.cover == Cover::Link) && !Status::of(&entry)?.is_mount();
            here = if needs_pin { pin(entry).and_then(|()| mounts::open_in(&here, name))? } else { entry };
        }
        Ok(())
    }

    fn lay(&mut self, Layer { path, cover, is_folder }: &Layer, rules: &Rules) -> io::Result<()> {
        if *cover == Cover::Link {
            return Ok(());
        }
        let place = self.open(path)?;
        let (shown, original) = (Status::of(&place)?, Status::at(path));
        if shown.kind().is_dir() != *is_folder {
            return Err(Errno::ENOTDIR.into());
        }
        let is_machines = matches!(cover, Cover::Writable | Cover::ReadOnly | Cover::Device | Cover::Spill);
        let known = self.mounted.get(path).filter(|it| it.mark == (shown.0.stx_mnt_id, shown.identity()));
        let is_current = !is_machines || original.as_ref().is_ok_and(|it| it.identity() == shown.identity());
        let is_masked = || Status::of(self.scratch.empty_file()?).map(|it| it.identity() == shown.identity());
        if known.is_some_and(|it| it.cover == *cover && is_current) || *cover == Cover::Mask && is_masked()? {
            return Ok(());
        }
        // A file that was given back has been replaced. Its mount would only pile up under the new one.
        let is_stale = known.is_some_and(|it| it.cover == *cover) && !is_folder;
        let source = match cover {
            Cover::Writable | Cover::ReadOnly | Cover::Device | Cover::Spill | Cover::Link => {
                mounts::open(path)?
            }
            Cover::Mask if *is_folder => self.scratch.empty_folder(original?)?,
            Cover::Mask => self.scratch.empty_file()?,
            Cover::Text => {
                let is_mask = rules.order().lists_of(path, false).any(|list| list == List::Hide);
                self.scratch.text(
                    rules.contents.get(path).map_or("", String::as_str),
                    original.ok(),
                    is_mask,
                )?
            }
            Cover::Overlay => self.scratch.overlay(mounts::open(path)?)?,
            Cover::Blank => self.scratch.blank_folder(original.ok().filter(|it| it.kind().is_dir()))?,
            Cover::Private => self.scratch.private_folder()?,
            Cover::Terminals => self.scratch.terminals()?,
        };
        let mount = mounts::copy(&source)?;
        let made = Status::of(&mount)?;
        if made.kind().is_dir() != *is_folder || made.kind() == FileType::Symlink {
            return Err(Errno::ENOTDIR.into());
        }
        restrict(&mount, *cover, &self.extras)?;
        let place = if is_stale { mounts::detach(place).and_then(|()| self.open(path))? } else { place };
        mounts::attach(&mount, place)?;
        // The machine's own would lead to no terminals, if devices are closed.
        if *cover == Cover::Terminals
            && let Ok(maker) = self.open(TERMINAL_MAKER.as_ref())
            && Status::of(&maker)?.kind() == FileType::CharacterDevice
        {
            mounts::attach(mounts::copy(mounts::open_in(&source, "ptmx")?)?, maker)?;
        }
        let backing = (*is_folder && !is_machines).then_some(source);
        self.mounted.insert(
            path.clone(),
            Mounted { cover: *cover, mark: (made.0.stx_mnt_id, made.identity()), backing },
        );
        Ok(())
    }
}

/// A mask is read-only too, or it would swallow what is written to it.
fn restrict(mount: impl AsFd, cover: Cover, extras: &Extras) -> io::Result<()> {
    if cover == Cover::ReadOnly && extras.closes_devices {
        close_devices(&mount)?;
    }
    match cover {
        Cover::ReadOnly | Cover::Device | Cover::Mask | Cover::Text | Cover::Spill => make_read_only(mount),
        Cover::Writable | Cover::Overlay | Cover::Blank | Cover::Private | Cover::Terminals | Cover::Link => {
            Ok(())
        }
    }
}

/// Keeps a folder or link from being renamed or removed.
///
/// The kernel refuses both for anything that is a mount point anywhere in the namespace. A mount in the
/// view would make renames across it fail, so `entry` is reached from under the view, and is mounted on
/// itself. That mount goes when a process outside removes the entry.
fn pin(entry: OwnedFd) -> io::Result<()> {
    mounts::attach(mounts::copy(&entry)?, entry)
}

fn cannot_mount(error: io::Error, path: &Path) -> Failure {
    let path = path.display();
    os_failure(error, format_args!("confine: cannot mount '{path}'")).at(path.to_string())
}
