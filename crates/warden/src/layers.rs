//! Chooses the mounts of a view. A rename cannot cross a mount, so none is made idly.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use spawnkeep_rules::{Finder, Kind, List, Rules, Verdict, Way};

/// Where a view has terminals of its own.
pub const TERMINALS: &str = "/dev/pts";
/// It comes with [`TERMINALS`].
pub const TERMINAL_MAKER: &str = "/dev/ptmx";

/// The devices that work even where all others are closed.
const HARMLESS: [&str; 6] =
    ["/dev/null", "/dev/tty", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// What a place shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cover {
    /// The machine's own files.
    Writable,
    /// The same, which cannot be changed.
    ReadOnly,
    /// A device that can be opened.
    Device,
    /// An empty file or folder that cannot be changed.
    Mask,
    /// The text that `contents` gives.
    Text,
    /// The machine's files, under changes that are the tree's own.
    Overlay,
    /// An overlay on nothing.
    Blank,
    /// A private `/tmp`.
    Private,
    /// A set of terminals of its own.
    Terminals,
    /// Spill files, which any user inside may read.
    Spill,
    /// No mount: a link that must be there, and must stay.
    Link,
}

impl Cover {
    /// Whether the way to a place inside it has to be made.
    pub fn is_empty(self) -> bool {
        matches!(self, Self::Mask | Self::Blank | Self::Private)
    }
}

/// One mount of the view.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layer {
    pub path: PathBuf,
    pub cover: Cover,
    pub is_folder: bool,
}

/// What a view has besides its rules.
#[derive(Default)]
pub struct Extras {
    /// The folders that are replaced with empty ones.
    pub private: Vec<PathBuf>,
    pub has_own_terminals: bool,
    /// Whether devices are closed, apart from harmless ones and those that `write` names.
    pub closes_devices: bool,
    pub spills: BTreeSet<PathBuf>,
}

/// Outermost first, beginning with `/`.
pub fn choose(finder: &Finder, extras: &Extras) -> Vec<Layer> {
    let rules = finder.rules();
    let is_open = rules.may_write("/".as_ref()) && rules.verdict("/".as_ref(), true) == Verdict::Open;
    let cover = if is_open { Cover::Writable } else { Cover::ReadOnly };
    let mut layers = vec![Layer { path: "/".into(), cover, is_folder: true }];
    let mut enclosing = vec![0];
    for (path, kind) in candidates(finder, extras) {
        enclosing.retain(|&index| path.starts_with(&layers[index].path));
        let outer = enclosing.last().map_or(cover, |&index| layers[index].cover);
        let Some(cover) = cover_of(path, kind, outer, rules, extras) else { continue };
        let is_folder = kind.map_or(cover != Cover::Text, Kind::is_folder) && cover != Cover::Text;
        enclosing.push(layers.len());
        layers.push(Layer { path: path.into(), cover, is_folder });
    }
    // What a private `/tmp` has taken away needs no mask, unless something in it is put back.
    let mut kept: Vec<Layer> = Vec::new();
    let mut outers: Vec<&Layer> = Vec::new();
    for (index, layer) in layers.iter().enumerate() {
        outers.retain(|outer| layer.path.starts_with(&outer.path));
        let is_gone =
            layer.cover == Cover::Mask && outers.last().is_some_and(|it| it.cover == Cover::Private);
        if !is_gone || layers.get(index + 1).is_some_and(|next| next.path.starts_with(&layer.path)) {
            kept.push(layer.clone());
        }
        outers.push(layer);
    }
    kept
}

/// Every path at which the view may differ from that of its folder, with what the machine has there.
fn candidates<'a>(finder: &'a Finder, extras: &'a Extras) -> BTreeMap<&'a Path, Option<Kind>> {
    let rules = finder.rules();
    let named = rules.named.iter().chain(&rules.overlay.0).chain(rules.contents.keys());
    let others =
        rules.links_to_keep.iter().chain(&rules.links_to_show).chain(&extras.private).chain(&extras.spills);
    let devices = HARMLESS.iter().filter(|_| extras.closes_devices);
    let devices = devices.chain(extras.has_own_terminals.then_some(&TERMINALS)).map(Path::new);
    let mut all: BTreeMap<_, _> = finder.found().iter().map(|(path, kind)| (&**path, Some(*kind))).collect();
    for path in named.chain(others).map(PathBuf::as_path).chain(devices) {
        all.entry(path).or_insert_with(|| Kind::of(path));
    }
    all.remove(Path::new("/"));
    all
}

/// It is `None` if the layer around it, which shows `outer`, is right for this place too.
fn cover_of(path: &Path, kind: Option<Kind>, outer: Cover, rules: &Rules, extras: &Extras) -> Option<Cover> {
    let is_folder = kind.is_none_or(Kind::is_folder);
    let verdict = if kind == Some(Kind::Closed) { Verdict::Hidden } else { rules.verdict(path, is_folder) };
    let is_hidden = verdict == Verdict::Hidden;
    if extras.has_own_terminals && (path.starts_with(TERMINALS) || path == Path::new(TERMINAL_MAKER)) {
        return (path == Path::new(TERMINALS) && kind.is_some() && !is_hidden).then_some(Cover::Terminals);
    } else if extras.private.iter().any(|private| private == path) {
        return Some(if is_hidden { Cover::Mask } else { Cover::Private });
    } else if rules.contents.contains_key(path) {
        return (kind.map_or(outer.is_empty(), |kind| !kind.is_folder())).then_some(Cover::Text);
    } else if extras.spills.contains(path) && outer.is_empty() {
        return kind.and(Some(Cover::Spill));
    } else if rules.overlay.0.contains(path) && verdict != Verdict::ReadOnly {
        return match kind {
            Some(Kind::Folder) if !is_hidden => Some(Cover::Overlay),
            Some(Kind::Folder | Kind::Closed) => Some(Cover::Blank),
            _ => (outer.is_empty() && outer != Cover::Blank).then_some(Cover::Blank),
        };
    }
    let kind = kind?;
    if kind == Kind::Link {
        return cover_of_link(path, verdict, outer, rules);
    } else if is_hidden {
        // People link a file to `/dev/null` to switch it off, and everything else needs that device.
        let is_needed = !matches!(outer, Cover::Mask | Cover::Blank);
        if path != Path::new("/dev/null") {
            return is_needed.then_some(Cover::Mask);
        }
    }
    let is_harmless = HARMLESS.iter().any(|device| path == Path::new(device));
    if kind == Kind::Special && extras.closes_devices && (is_harmless || rules.may_write(path)) {
        return (outer != Cover::Writable).then_some(Cover::Device);
    }
    // Landlock lets all that is under a private `/tmp` be read, so only what may be read is put back.
    let is_wanted = outer != Cover::Private || rules.named.contains(path);
    if outer.is_empty() && !(is_wanted && rules.may_read(path)) {
        return None;
    }
    let depth = |place: Option<&Path>| place.map(|place| place.as_os_str().len());
    let is_overlaid =
        depth(rules.overlay.around(path)) > depth(rules.write.as_ref().and_then(|it| it.around(path)));
    let cover = match verdict {
        Verdict::Open if is_overlaid && outer == Cover::Overlay => return None,
        Verdict::Open if is_overlaid && outer == Cover::Blank => Cover::ReadOnly,
        Verdict::Open if is_overlaid => {
            if is_folder {
                Cover::Overlay
            } else {
                Cover::ReadOnly
            }
        }
        // A device or a pipe can be written on a read-only mount too.
        Verdict::Open if kind == Kind::Special && !outer.is_empty() => return None,
        Verdict::Open if rules.may_write(path) => Cover::Writable,
        _ => Cover::ReadOnly,
    };
    (cover != outer).then_some(cover)
}

fn cover_of_link(path: &Path, verdict: Verdict, outer: Cover, rules: &Rules) -> Option<Cover> {
    if outer.is_empty() {
        let is_given_back = outer == Cover::Mask && verdict != Verdict::Hidden;
        return (is_given_back || rules.links_to_show.contains(path)).then_some(Cover::Link);
    }
    // A pattern does not hide a link's target, which may be anything. If the link shows more than
    // the rules show anyway, the link itself is masked.
    if verdict == Verdict::Hidden && !rules.links_to_keep.contains(path) {
        let target = Way::to(path).target;
        let is_settled = rules.verdict(&target, false) == Verdict::Hidden
            || rules.order().lists_of(&target, false).any(|list| list == List::Except)
            || target == Path::new("/dev/null");
        let is_spared_folder = target.is_dir() && rules.verdict(path, true) != Verdict::Hidden;
        if !is_settled && !is_spared_folder {
            return Some(Cover::Mask);
        }
    }
    (verdict != Verdict::Open || rules.links_to_keep.contains(path)).then_some(Cover::Link)
}

#[cfg(test)]
mod tests;
