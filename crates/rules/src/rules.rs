//! A confinement's lists, tied to this machine's files.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use spawnkeep_protocol::{Confine, Failure};
use spawnkeep_sys::confine::unreachable_path;
use spawnkeep_sys::os_failure;

use crate::{List, Order, Pattern, Verdict, Way};

/// Paths without links.
#[derive(Debug, Default, Clone)]
pub struct Places(pub HashSet<PathBuf>);

impl Places {
    /// The deepest of them that is `path`, or holds it.
    pub fn around<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().find(|place| self.0.contains(*place))
    }

    /// Whether one of them is `path`, or holds it.
    pub fn cover(&self, path: &Path) -> bool {
        self.around(path).is_some()
    }
}

/// An entry of `hide`, `readOnly` or `except`, whose base is absolute but may have links.
struct Entry {
    list: List,
    pattern: Pattern,
    given: String,
    is_firm: bool,
}

/// Every path in it is absolute, and has no links.
#[derive(Default)]
pub struct Rules {
    /// As in [`Confine`].
    pub read: Option<Places>,
    /// As in [`Confine`].
    pub write: Option<Places>,
    /// As in [`Confine`].
    pub overlay: Places,
    /// As in [`Confine`].
    pub contents: BTreeMap<PathBuf, String>,
    /// The places that the caller has named, and that a private `/tmp` must therefore not take away.
    pub named: HashSet<PathBuf>,
    /// The plain entries of `readOnly`. No command starts while one is missing.
    pub required: Vec<PathBuf>,
    /// The links that lead to a protected place, and so must stay where they are.
    pub links_to_keep: BTreeSet<PathBuf>,
    /// The links that lead to a place that is given back, and so must be seen even in a hidden folder.
    pub links_to_show: BTreeSet<PathBuf>,
    /// What the plain entries of `hide` lead to, or the first thing on the way that does not exist.
    pub hidden_targets: BTreeSet<PathBuf>,
    entries: Vec<Entry>,
    joined: Order,
    /// The spec's own rules, which hold whatever a default gives back.
    firm: Order,
    /// The matches of the patterns when the confinement started.
    old: Option<HashSet<PathBuf>>,
    /// See [`Way::trusting`].
    plain: HashSet<PathBuf>,
}

impl Rules {
    /// Relative paths start from `cwd`, and that from this process's directory. Each `~/` must have been expanded.
    pub fn resolve(confine: &Confine, cwd: Option<&str>) -> Result<Self, Failure> {
        let start = Start::new(cwd)?;
        let mut rules = Self::default();
        let mut canonical = |list, paths: &Vec<String>| {
            let places = paths.iter().map(|given| {
                let way = Way::trusting(&start.path.join(given), &mut rules.plain, |_| true);
                if way.missing.is_some() {
                    return Err(start.missing(list, given));
                }
                rules.links_to_show.extend(way.links);
                rules.named.insert(way.target.clone());
                Ok(way.target)
            });
            places.collect::<Result<_, _>>().map(Places)
        };
        let read = confine.read.as_ref().map(|paths| canonical("read", paths)).transpose()?;
        let write = confine.write.as_ref().map(|paths| canonical("write", paths)).transpose()?;
        (rules.read, rules.write) = (read, write);

        let own = confine.firm.as_deref();
        for (confine, is_firm) in [(confine, false)].into_iter().chain(own.map(|own| (own, true))) {
            for (list, name, entries) in [
                (List::Hide, "hide", &confine.hide),
                (List::ReadOnly, "readOnly", &confine.read_only),
                (List::Except, "except", &confine.except),
            ] {
                for given in entries {
                    let mut pattern = Pattern::parse(given).map_err(|why| refusal(name, given, why))?;
                    pattern.base = start.path.join(&pattern.base);
                    rules.entries.push(Entry { list, pattern, given: given.clone(), is_firm });
                }
            }
        }
        rules.follow_entries(Some(&start))?;

        for given in &confine.overlay {
            let place = rules.follow_to_show(&start.path.join(given));
            match fs::symlink_metadata(&place) {
                Ok(found) if !found.is_dir() => {
                    return Err(unreachable_path(spawnkeep_sys::Errno::ENOTDIR.into(), "overlay", given));
                }
                Err(_) if !rules.is_inside_hide(&place) => return Err(start.missing("overlay", given)),
                _ => _ = rules.overlay.0.insert(place),
            }
        }
        for (given, text) in &confine.contents {
            let path = start.path.join(given);
            let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
                return Err(refusal("contents", given, "is a folder"));
            };
            let place = rules.follow_to_show(folder).join(name);
            let is_overruled = own.is_some_and(|own| !own.contents.contains_key(given))
                && rules.firm.verdict(&place, false, None) == Verdict::Hidden;
            let is_in_tmp = confine.private_tmp && place.starts_with("/tmp");
            match fs::symlink_metadata(&place) {
                _ if is_overruled => {}
                Ok(found) if found.is_dir() => return Err(refusal("contents", given, "is a folder")),
                Err(_) if !rules.is_inside_hide(&place) && !is_in_tmp => {
                    return Err(start.missing("contents", given));
                }
                _ => _ = rules.contents.insert(place, text.clone()),
            }
        }
        rules.links_to_show.extend(start.links.iter().cloned());
        if cwd.is_some() && start.path.exists() && !start.links.iter().any(|link| rules.may_have_made(link)) {
            rules.named.insert(start.path);
        }
        Ok(rules)
    }

    /// Follows the entries again, since a link on their way may have changed. A place that has been
    /// protected stays so. Says whether a pattern now starts somewhere new.
    pub fn follow_again(&mut self) -> bool {
        self.plain.clear();
        self.follow_entries(None).unwrap_or(true)
    }

    fn follow_entries(&mut self, start: Option<&Start>) -> Result<bool, Failure> {
        let (entries, mut has_new_pattern) = (std::mem::take(&mut self.entries), false);
        for Entry { list, pattern, given, is_firm } in &entries {
            let target = match (list, start) {
                (List::Except, None) => continue,
                (List::Except, Some(_)) => self.follow_to_show(&pattern.base),
                (List::Hide | List::ReadOnly, _) => {
                    let Way { target, links, missing } =
                        Way::trusting(&pattern.base, &mut self.plain, |_| true);
                    if let Some(start) = start.filter(|_| pattern.is_plain()) {
                        match (list, missing) {
                            (List::Hide, _) if target == Path::new("/") => {
                                return Err(refusal("hide", given, "is the whole machine"));
                            }
                            (List::Hide, missing) => {
                                _ = self.hidden_targets.insert(missing.unwrap_or(target.clone()))
                            }
                            (_, Some(_)) => return Err(start.missing("readOnly", given)),
                            (_, None) => {
                                self.required.push(target.clone());
                                if !links.iter().any(|link| self.may_have_made(link)) {
                                    self.named.insert(target.clone());
                                }
                            }
                        }
                    }
                    self.links_to_keep.extend(links);
                    target
                }
            };
            if *list == List::Except && pattern.is_plain() {
                self.named.insert(target.clone());
            }
            let mut resolved = pattern.clone();
            resolved.base = target;
            let order = if *is_firm { &mut self.firm } else { &mut self.joined };
            has_new_pattern |= order.add(*list, resolved) && !pattern.is_plain();
        }
        self.entries = entries;
        Ok(has_new_pattern)
    }

    /// A path that shows more follows no link that a command may have made. Where it may write everywhere,
    /// that would be every link, and so only the last name is then taken as it is.
    fn follow_to_show(&mut self, path: &Path) -> PathBuf {
        let write = self.write.as_ref();
        let trusts = |link: &Path| {
            write.map_or_else(|| link.file_name() != path.file_name(), |write| !write.cover(link))
        };
        let way = Way::trusting(path, &mut self.plain, trusts);
        self.links_to_show.extend(way.links);
        way.target
    }

    fn may_have_made(&self, link: &Path) -> bool {
        self.write.as_ref().is_some_and(|write| write.cover(link))
    }

    fn is_inside_hide(&self, path: &Path) -> bool {
        path.ancestors().any(|place| self.joined.lists_of(place, true).any(|list| list == List::Hide))
    }

    /// From now on, the patterns of `readOnly` hold only for these matches. One that is a link stands for
    /// its target too, unless that holds the link. Says whether there was such a target.
    pub fn fix_read_only<'a>(&mut self, matches: impl Iterator<Item = &'a PathBuf>) -> bool {
        let mut has_target = false;
        let old: HashSet<PathBuf> = matches.cloned().collect();
        for path in old.iter().filter(|path| path.is_symlink()) {
            let Way { target, links, .. } = Way::to(path);
            for order in [&mut self.joined, &mut self.firm] {
                let lists: Vec<List> = order.lists_of(path, true).collect();
                if lists.contains(&List::ReadOnly)
                    && !lists.contains(&List::Except)
                    && !path.starts_with(&target)
                {
                    order.add(List::ReadOnly, Pattern::plain(target.clone()));
                    has_target = true;
                    self.links_to_keep.extend(links.iter().cloned());
                }
            }
        }
        self.old = Some(old);
        has_target
    }

    /// What holds for this path.
    pub fn verdict(&self, path: &Path, is_folder: bool) -> Verdict {
        let verdict = |order: &Order| order.verdict(path, is_folder, self.old.as_ref());
        verdict(&self.joined).max(verdict(&self.firm))
    }

    /// What would hold for it in a confinement that started now.
    pub fn fresh_verdict(&self, path: &Path, is_folder: bool) -> Verdict {
        self.joined.verdict(path, is_folder, None).max(self.firm.verdict(path, is_folder, None))
    }

    /// All the rules. The firm ones are among them too.
    pub fn order(&self) -> &Order {
        &self.joined
    }

    /// The spec's own rules, if these are a merge.
    pub fn firm_order(&self) -> &Order {
        &self.firm
    }

    /// What the rules matched when the confinement started.
    pub fn old_matches(&self) -> impl Iterator<Item = &PathBuf> {
        self.old.iter().flatten()
    }

    /// Whether `write` lets the command change this path.
    pub fn may_write(&self, path: &Path) -> bool {
        self.write.as_ref().is_none_or(|write| write.cover(path))
    }

    /// Whether `read` and `write` let the command read this path.
    pub fn may_read(&self, path: &Path) -> bool {
        self.read.as_ref().is_none_or(|read| read.cover(path)) || self.may_have_made(path)
    }
}

/// Where relative paths start.
struct Start {
    given: PathBuf,
    path: PathBuf,
    links: Vec<PathBuf>,
}

impl Start {
    fn new(cwd: Option<&str>) -> Result<Self, Failure> {
        let given = PathBuf::from(cwd.unwrap_or("/"));
        let absolute = std::path::absolute(&given).map_err(|error| cannot_enter(error, &given))?;
        let Way { target, links, .. } = Way::to(&absolute);
        Ok(Self { given, path: target, links })
    }

    /// Asks the kernel why the path leads nowhere.
    fn missing(&self, list: &str, given: &str) -> Failure {
        match (fs::metadata(&self.given), fs::metadata(self.path.join(given))) {
            (Err(error), _) if Path::new(given).is_relative() => cannot_enter(error, &self.given),
            (_, found) => {
                unreachable_path(found.err().unwrap_or(spawnkeep_sys::Errno::ENOENT.into()), list, given)
            }
        }
    }
}

fn cannot_enter(error: io::Error, cwd: &Path) -> Failure {
    let path = cwd.display();
    os_failure(error, format_args!("cwd: cannot enter the directory '{path}'")).at(path.to_string())
}

fn refusal(list: &str, given: &str, why: &str) -> Failure {
    Failure::system("EINVAL", format!("confine.{list}: '{given}' {why}")).at(given)
}
