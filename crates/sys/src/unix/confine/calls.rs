//! Refusing system calls, with a seccomp filter.
//!
//! A filter knows the calls of one architecture. It kills a process that makes a call of another,
//! such as a 32-bit one, because that would be a way around it.

use std::collections::BTreeMap;

use nix::libc;
use seccompiler::SeccompCmpOp::{Eq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use spawnkeep_protocol::Failure;

use super::{Confinement, cause};

/// The x32 ABI counts as the same architecture as x86-64. Its calls have this bit set.
const X32: libc::c_long = 0x4000_0000;
const X32_IOCTL: libc::c_long = X32 | 514;

pub fn is_offered() -> bool {
    let action = libc::SECCOMP_RET_KILL_PROCESS;
    // SAFETY: the kernel only reads the one integer.
    let result =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_GET_ACTION_AVAIL, 0, &raw const action) };
    result == 0
}

pub fn restrict(confinement: &Confinement) -> Result<(), Failure> {
    let refused = refused_calls(confinement).map_err(cause)?;
    if refused.is_empty() {
        return Ok(());
    }
    let architecture = std::env::consts::ARCH.try_into().map_err(cause)?;
    let refusal = SeccompAction::Errno(libc::EACCES as u32);
    let filter = SeccompFilter::new(refused, SeccompAction::Allow, refusal, architecture);
    seccompiler::apply_filter(&filter.and_then(BpfProgram::try_from).map_err(cause)?).map_err(cause)
}

/// A call is refused if any of its rules matches, or if it has none.
fn refused_calls(
    confinement: &Confinement,
) -> Result<BTreeMap<libc::c_long, Vec<SeccompRule>>, BackendError> {
    let mut refused = BTreeMap::new();
    let rules = &confinement.rules;
    if rules.deny_network || rules.private_network.is_some() {
        // Two kinds of netlink socket only reach the kernel, and without them a program cannot even list the
        // interfaces or its own sockets. A private network also has IP. Some other families, such as the one that
        // leads to a virtual machine's host, take no notice of namespaces.
        let mut netlink = vec![(0, Eq, libc::AF_NETLINK), (2, Ne, libc::NETLINK_ROUTE)];
        netlink.extend((!rules.deny_network).then_some((2, Ne, libc::NETLINK_SOCK_DIAG)));
        let families = [libc::AF_UNIX, libc::AF_NETLINK, libc::AF_INET, libc::AF_INET6];
        let allowed = &families[..if rules.deny_network { 2 } else { 4 }];
        let sockets =
            vec![rule(&allowed.iter().map(|&family| (0, Ne, family)).collect::<Vec<_>>())?, rule(&netlink)?];
        let calls = [
            (libc::SYS_socket, sockets.clone()),
            (libc::SYS_socketpair, sockets),
            // A ring can open a socket without a system call that the filter would see.
            (libc::SYS_io_uring_setup, Vec::new()),
            (libc::SYS_io_uring_enter, Vec::new()),
            (libc::SYS_io_uring_register, Vec::new()),
        ];
        for (number, rules) in calls {
            refused.extend([(number | X32, rules.clone()), (number, rules)]);
        }
    }
    if confinement.shares_terminal {
        // These two can type a command into the host's shell, which is not confined.
        let typing = vec![rule(&[(1, Eq, libc::TIOCSTI as _)])?, rule(&[(1, Eq, libc::TIOCLINUX as _)])?];
        refused.extend([(X32_IOCTL, typing.clone()), (libc::SYS_ioctl, typing)]);
    }
    if rules.own_signals || rules.arranged.inherits_signals {
        // A limit can end another process as surely as a signal. The C library names its own process as 0.
        let sets_another = SeccompRule::new(vec![
            SeccompCondition::new(0, SeccompCmpArgLen::Dword, Ne, 0)?,
            SeccompCondition::new(2, SeccompCmpArgLen::Qword, Ne, 0)?,
        ])?;
        refused.extend([0, X32].map(|abi| (libc::SYS_prlimit64 | abi, vec![sets_another.clone()])));
    }
    if !refused.is_empty() || !rules.hide.is_empty() {
        // Kerberos and credential helpers keep secrets in the kernel's keyrings, which no path leads to.
        for number in [libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key] {
            refused.extend([(number | X32, Vec::new()), (number, Vec::new())]);
        }
    }
    Ok(refused)
}

/// Matches if all of the comparisons hold. Like the kernel, it looks only at an argument's low 32 bits.
fn rule(comparisons: &[(u8, SeccompCmpOp, libc::c_int)]) -> Result<SeccompRule, BackendError> {
    let conditions = comparisons.iter().cloned().map(|(argument, operator, value)| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, operator, value as u64)
    });
    SeccompRule::new(conditions.collect::<Result<_, _>>()?)
}
