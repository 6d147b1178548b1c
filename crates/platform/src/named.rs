//! Named trees: the folder of their records, and the way to a keeper that another process has started.

mod attached;
mod claim;
mod folder;
mod record;

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::named::{NamedTree, TreeAddress};

use self::attached::AttachedTree;
pub use self::claim::Claim;
use self::folder::Folder;
use self::record::OpenRecord;
use crate::background::in_background;
use crate::{Later, LaunchError, Tree, Variables};

/// The most that a listing holds of all command lines. Later trees get only their program.
const MAX_LISTING_BYTES: usize = 2 << 20;

/// How often a process that only names trees, and never lists them, removes the expired records.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60 * 60);

/// Takes a name, without waiting for anybody.
pub fn claim(variables: &Variables, name: &str) -> Result<Claim, LaunchError> {
    static LAST_SWEEP: Mutex<Option<Instant>> = Mutex::new(None);
    let claim = Claim::new(&Folder::create(variables)?, name)?;
    let mut last = LAST_SWEEP.lock();
    if last.is_none_or(|last| last.elapsed() > SWEEP_INTERVAL) {
        *last = Some(Instant::now());
        // It goes on in the background.
        drop(find(variables, None));
    }
    Ok(claim)
}

/// See [`Platform::named_trees`](crate::Platform::named_trees).
pub fn find(variables: &Variables, name: Option<String>) -> Later<Vec<NamedTree>> {
    let location = folder::location(variables);
    in_background(move || {
        let Some(folder) = Folder::existing(location?)? else { return Ok(Vec::new()) };
        let Some(name) = name else { return list(&folder) };
        let record = OpenRecord::open_once_started(&folder.record(&name))?;
        Ok(Vec::from_iter(record.and_then(|mut record| record.describe())))
    })
}

/// Follows a tree that [`find`] has given.
pub fn attach(variables: &Variables, address: &TreeAddress) -> Result<Box<dyn Tree>, Failure> {
    Ok(Box::new(AttachedTree::new(Folder::existing(folder::location(variables)?)?, address)?))
}

/// Describes every record that can be read, and removes those that have expired.
fn list(folder: &Folder) -> Result<Vec<NamedTree>, Failure> {
    let mut trees = Vec::new();
    for path in folder.records()? {
        let Some(mut record) = OpenRecord::open(&path)? else { continue };
        trees.extend(record.describe());
        if record.has_expired() {
            drop(record);
            claim::remove_if_expired(&path);
        }
    }
    trees.sort_by(|one, other| (one.started_at, &one.name).cmp(&(other.started_at, &other.name)));
    let mut budget = MAX_LISTING_BYTES;
    for tree in &mut trees {
        (tree.stdout, tree.stderr) = (None, None);
        match budget.checked_sub(tree.argv.iter().map(|word| word.len() + 4).sum()) {
            Some(left) => budget = left,
            None => tree.argv.truncate(1),
        }
    }
    Ok(trees)
}
