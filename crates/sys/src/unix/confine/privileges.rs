//! Taking away the capabilities with which root could step out of a confinement.

use rustix::io::Errno;
use rustix::thread::{self, CapabilitySet, CapabilitySets};

/// What root keeps: its say over files, users, signals and low ports, all of which the confinement
/// still limits. Package managers and archivers expect these of root.
///
/// Any other may lead outside. For example, `SYS_ADMIN` can make a mount writable or type into any
/// terminal, `PERFMON` can read another process's environment, and `DAC_READ_SEARCH` can open a file
/// without a path. A capability that a later kernel adds is dropped too.
const KEPT: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::NET_RAW)
    .union(CapabilitySet::AUDIT_WRITE);

/// What root also gives up under a broker. That acts as one user, and only `NET_RAW` can untie a socket from the loopback.
const WITHHELD: CapabilitySet =
    CapabilitySet::SETUID.union(CapabilitySet::SETGID).union(CapabilitySet::NET_RAW);

/// Until its exec, this process holds the keeper's descriptors, which no other command may take from it.
pub fn hide_until_exec() -> Result<(), Errno> {
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
}

pub fn restrict(has_broker: bool) -> Result<(), Errno> {
    let allowed = if has_broker { KEPT.difference(WITHHELD) } else { KEPT };
    // From here on, no exec gives a capability back, not even one by root.
    thread::set_no_new_privs(true)?;
    let held = thread::capabilities(None)?;
    if held.effective.contains(CapabilitySet::SETPCAP) {
        let all = (0..u64::BITS).map(|number| CapabilitySet::from_bits_retain(1 << number));
        for capability in all.filter(|&capability| !allowed.contains(capability)) {
            match thread::remove_capability_from_bounding_set(capability) {
                // The kernel knows no more of them.
                Err(Errno::INVAL) => break,
                result => result?,
            }
        }
    }
    let kept = CapabilitySets {
        effective: held.effective & allowed,
        permitted: held.permitted & allowed,
        inheritable: held.inheritable & allowed,
    };
    thread::set_capabilities(None, kept)
}
