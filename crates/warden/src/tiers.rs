//! Chooses what enforces a confinement: namespaces if they can be had, and otherwise the least that is enough.

use spawnkeep_protocol::warden::{Plan, Tier};
use spawnkeep_protocol::{Confine, Failure};
use spawnkeep_rules::Rules;
use spawnkeep_sys::confine::{Kernel, Needs, unsupported};
use spawnkeep_sys::process::SingleThread;

use crate::namespaces::{self, Entered};
use crate::{brokered, landlock};

pub enum Choice {
    /// This process has moved into them.
    Namespaces(Entered),
    Landlock,
    Broker,
}

pub fn choose(
    process: SingleThread,
    kernel: Kernel,
    needs: Needs,
    plan: &Plan,
    rules: &Rules,
) -> Result<Choice, Failure> {
    // A machine has one tier. So where namespaces work, `sockets` is not given a broker either.
    let tried = if needs.sockets { Needs { mounts: Some(""), network: Some(""), ..needs } } else { needs };
    let why = match plan.tier {
        Some(Tier::Broker) => "SPAWNKEEP_CONFINEMENT asks for the broker".into(),
        Some(Tier::Namespaces) | None => match namespaces::enter(process, tried) {
            Ok(_) if needs.sockets => return Err(kernel.lacks_sockets()),
            Ok(entered) => return Ok(Choice::Namespaces(entered)),
            Err(why) => why,
        },
    };
    let refusal = |key, need| unsupported(key, format_args!("{need}, and {why}"));
    let without_broker = match beyond_landlock(needs, &plan.rules, rules) {
        Some((key, need)) => Err(refusal(key, need)),
        None if needs.sockets => Err(kernel.lacks_sockets()),
        None => Ok(Choice::Landlock),
    };
    if plan.rules.private_tmp {
        return Err(refusal("tmp", "unlike 'folder', 'private' needs a mount namespace"));
    } else if !plan.rules.overlay.is_empty() {
        return Err(refusal("overlay", "it needs a mount namespace"));
    } else if plan.tier == Some(Tier::Namespaces) || without_broker.is_ok() && needs.mounts.is_none() {
        return without_broker;
    }
    // One command finds out about the listener by itself, for less.
    let Some(obstacle) = brokered::obstacle(kernel, plan.is_shared || without_broker.is_ok()) else {
        return Ok(Choice::Broker);
    };
    without_broker.map_err(|mut failure| {
        failure.message += &format!(". The broker cannot stand in, because {obstacle}");
        failure
    })
}

/// The first key for which Landlock is not enough, and what it needs.
fn beyond_landlock(needs: Needs, given: &Confine, rules: &Rules) -> Option<(&'static str, &'static str)> {
    Some(match (needs.mounts, needs.network) {
        (Some("hide"), None) if !given.except.is_empty() => ("except", "it needs a mount namespace"),
        (Some("hide"), None) if landlock::can_hide(rules) => return None,
        (Some("hide"), None) => {
            ("hide", "a pattern, or a place that the command may write, needs a mount namespace")
        }
        (Some("write"), _) => ("write", "before Linux 6.2 it needs a mount namespace"),
        (Some("hide") | None, Some(key)) => (key, "a private network needs a network namespace"),
        (Some(key), _) => (key, "it needs a mount namespace"),
        (None, None) => return None,
    })
}
