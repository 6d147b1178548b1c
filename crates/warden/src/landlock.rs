//! What a warden leaves for each command to enforce on itself.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use spawnkeep_protocol::warden::Places;
use spawnkeep_rules::{Rules, Verdict};

use crate::view::View;

/// Landlock enforces `read` and `write` on top of the view, which does the rest.
pub fn beside_view(rules: &Rules, view: &View) -> Places {
    let shown = |places: &spawnkeep_rules::Places| {
        let all = places.0.iter().chain(&view.extras.private);
        all.filter(|place| view.open(place).is_ok()).map(|place| bytes(place)).collect()
    };
    let made = rules.overlay.0.iter().chain(rules.contents.keys()).chain(&view.extras.spills);
    // Where no mount has been made, a rule would let the machine's own files be written.
    let is_covered = |place: &&PathBuf| view.has_layer(place);
    Places {
        read: rules.read.as_ref().map(shown),
        write: rules.write.as_ref().map(shown),
        made: made.filter(is_covered).map(|place| bytes(place)).collect(),
        hide: Vec::new(),
    }
}

/// Without a view it also hides, by allowing all else.
pub fn alone(rules: &Rules) -> Places {
    let visible = |places: &spawnkeep_rules::Places| {
        places
            .0
            .iter()
            .filter(|place| rules.verdict(place, true) != Verdict::Hidden)
            .map(|place| bytes(place))
            .collect()
    };
    Places {
        read: rules.read.as_ref().map(visible),
        write: rules.write.as_ref().map(visible),
        made: Vec::new(),
        hide: rules.hidden_targets.iter().map(|place| bytes(place)).collect(),
    }
}

/// It can do so only for plain paths that are neither inside a place that may be written, nor hold one.
pub fn can_hide(rules: &Rules) -> bool {
    let hidden = spawnkeep_rules::Places(rules.hidden_targets.iter().cloned().collect());
    rules.order().patterns().next().is_none()
        && !hidden.0.iter().any(|place| rules.may_write(place))
        && !rules.write.iter().flat_map(|write| &write.0).any(|place| hidden.cover(place))
}

fn bytes(path: &Path) -> Vec<u8> {
    path.as_os_str().as_bytes().to_vec()
}
