//! Keeping a shell's own SIGCHLD from failing its calls.
//!
//! Until the broker has taken a call, a signal can interrupt it. Unless the handler has `SA_RESTART`, the call then
//! gives `EINTR`, which nobody expects of `stat`. dash and BusyBox always install such a handler for SIGCHLD, so
//! `test -f` would be false whenever a background job ended just then. Neither relies on being interrupted, since
//! they wait for jobs with `sigsuspend`. Other programs may rely on it, so their handlers are left alone.

use nix::libc;

use crate::Result;
use crate::caller::Caller;
use crate::calls::Memory;

const SHELLS: [&str; 2] = ["dash", "busybox"];

/// In the kernel's `sigaction`, the flags follow the handler.
const FLAGS_OFFSET: u64 = 8;

/// Adds `SA_RESTART` to the action that such a shell is about to install.
pub fn restart_in_shells(caller: &Caller, action: u64) -> Result<()> {
    if !caller.program().is_some_and(|program| SHELLS.iter().any(|shell| program.ends_with(shell))) {
        return Ok(());
    }
    let (address, mut flags) = (action.wrapping_add(FLAGS_OFFSET), [0; 8]);
    caller.read(address, &mut flags)?;
    caller.write(address, &(u64::from_ne_bytes(flags) | libc::SA_RESTART as u64).to_ne_bytes())
}
