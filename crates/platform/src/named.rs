//! Named trees: the folder of their records, and the way to a keeper that another process has started.

mod attached;
mod claim;
mod folder;
mod record;

pub(crate) use claim::Claim;
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::named::{NamedTree, TreeAddress};

use self::folder::Folder;
use self::record::OpenRecord;
use crate::background::in_background;
use crate::{Later, Launched};

/// The most that a listing holds of all command lines. Later trees get only their program.
const MAX_LISTING_BYTES: usize = 2 << 20;

/// The tree of this name, if it is alive or has ended within a day.
pub fn find(name: String) -> Later<Option<NamedTree>> {
    in_background(move || {
        let Some(folder) = Folder::existing()? else { return Ok(None) };
        Ok(OpenRecord::open_once_started(&folder.record(&name))?.and_then(|mut record| record.describe()))
    })
}

/// Every tree that [`find`] would give, oldest first. It also removes the records that have expired.
pub fn list() -> Later<Vec<NamedTree>> {
    in_background(|| {
        let mut trees = Folder::existing()?.map_or(Ok(Vec::new()), |folder| folder.sweep())?;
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
    })
}

/// Follows a tree that [`find`] has given. It does not end with this process.
pub fn attach(address: &TreeAddress) -> Result<Launched, Failure> {
    let tree = Box::new(attached::AttachedTree::new(address)?);
    Ok(Launched { tree, inputs: Vec::new(), outputs: Vec::new(), files: Vec::new() })
}
