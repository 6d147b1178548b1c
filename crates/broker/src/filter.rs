//! The seccomp filter that sends a command's calls to its broker, and refuses the ways around that.
//!
//! It is put together here, because the library that makes the other filter cannot send a call to a listener.

use nix::libc::{self, c_int, c_long};
use spawnkeep_protocol::warden::Instruction;

use crate::calls::{FILE_CALLS, OPENING_CALLS, SOCKET_CALLS, STATUS_CALLS};
use crate::charter::Terms;

#[cfg(target_arch = "x86_64")]
pub const ARCHITECTURE: Option<u32> = Some(0xc000_003e);
#[cfg(target_arch = "aarch64")]
pub const ARCHITECTURE: Option<u32> = Some(0xc000_00b7);
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub const ARCHITECTURE: Option<u32> = None;

/// The highest call that has been checked for what it can do to a file: `mseal`, of Linux 6.10. A later one
/// seems not to exist, and so does every call of the x32 ABI.
const LAST_KNOWN: u32 = 462;

/// These could give a file another path than the one that it is judged by, or reach it without any.
const FORBIDDEN: [c_long; 19] = [
    libc::SYS_setns,
    libc::SYS_chroot,
    libc::SYS_pivot_root,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    libc::SYS_open_by_handle_at,
    libc::SYS_fanotify_init,
    libc::SYS_bpf,
    libc::SYS_acct,
    libc::SYS_swapon,
    libc::SYS_quotactl,
    libc::SYS_quotactl_fd,
];

/// A filter cannot see what these are asked to do. Programs fall back to older calls.
const OPAQUE: [c_long; 4] =
    [libc::SYS_clone3, libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];

/// The kinds of `ioctl` that belong to file systems. Many change a file that is open only for reading.
const FILE_SYSTEM_REQUESTS: [u32; 9] = [0x58, 0x66, 0x72, 0x76, 0x94, 0x97, 0xbc, 0xcf, 0xf5];

/// Those among them that read flags or extents, or clone into a file that is open for writing.
const HARMLESS_REQUESTS: [u32; 5] = [0x8008_6601, 0x801c_581f, 0xc020_660b, 0x4004_9409, 0x4020_940d];

const ALLOW: Instruction = answer(libc::SECCOMP_RET_ALLOW);
const ASK: Instruction = answer(libc::SECCOMP_RET_USER_NOTIF);
/// The call succeeds, and does nothing.
const IGNORE: Instruction = refuse(0);

type Code = Vec<Instruction>;

/// The program for a confinement with these terms.
pub fn filter(terms: &Terms) -> Vec<Instruction> {
    let mut rules = always();
    if terms.network.is_some() {
        rules.extend(for_private_network());
    }
    if terms.covers_files {
        rules.extend(for_files());
    }
    let mut code = vec![
        load(4),
        jump(libc::BPF_JEQ, ARCHITECTURE.unwrap_or(0), 1, 0),
        answer(libc::SECCOMP_RET_KILL_PROCESS),
        load(0),
        jump(libc::BPF_JGT, LAST_KNOWN, 0, 1),
        refuse(libc::ENOSYS),
    ];
    for (number, rule) in rules {
        code.extend(if_equal(number as u32, rule));
    }
    code.push(ALLOW);
    code
}

fn always() -> Vec<(c_long, Code)> {
    let no_namespaces = if_flag(0, libc::CLONE_NEWUSER | libc::CLONE_NEWNS, refuse(libc::EPERM), ALLOW);
    // A datagram socket can send to any path, with no call that the broker would see.
    let pairs = [
        vec![argument(1), mask(0xf)],
        if_equal(libc::SOCK_STREAM as u32, vec![ALLOW]),
        if_equal(libc::SOCK_SEQPACKET as u32, vec![ALLOW]),
        if_equal(libc::SOCK_DGRAM as u32, vec![ASK]),
        vec![refuse(libc::EACCES)],
    ];
    // The broker could not read the arguments of a process that is not dumpable.
    let stays_dumpable =
        [vec![argument(0)], if_equal(libc::PR_SET_DUMPABLE as u32, vec![IGNORE]), vec![ALLOW]];
    // If the broker died, the tree could otherwise answer its own calls.
    let no_listener = if_flag(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int, refuse(libc::EBUSY), ALLOW);
    let mut rules = vec![
        (libc::SYS_clone, no_namespaces.clone()),
        (libc::SYS_unshare, no_namespaces),
        (libc::SYS_socketpair, pairs.concat()),
        (libc::SYS_prctl, stays_dumpable.concat()),
        (libc::SYS_seccomp, no_listener),
    ];
    rules.extend(SOCKET_CALLS.map(|number| (number, vec![ASK])));
    rules.extend(FORBIDDEN.map(|number| (number, vec![refuse(libc::EPERM)])));
    rules.extend(OPAQUE.map(|number| (number, vec![refuse(libc::ENOSYS)])));
    rules
}

fn for_private_network() -> Vec<(c_long, Code)> {
    let no_fast_open = |index| if_flag(index, libc::MSG_FASTOPEN, refuse(libc::EOPNOTSUPP), ALLOW);
    let options = |level: c_int, names: &[c_int], action| {
        let checks = names.iter().flat_map(|&name| if_equal(name as u32, vec![action]));
        if_equal(level as u32, [argument(2)].into_iter().chain(checks).chain([ALLOW]).collect())
    };
    let routes = [libc::IPV6_RTHDR, libc::IPV6_2292RTHDR, libc::IPV6_2292PKTOPTIONS];
    let set_option = [
        vec![argument(1)],
        // With this, a command could share a port with a server outside, and take its connections.
        options(libc::SOL_SOCKET, &[libc::SO_REUSEPORT], IGNORE),
        // These can send a packet to another address than the one that was judged.
        options(libc::IPPROTO_IP, &[libc::IP_OPTIONS], refuse(libc::EPERM)),
        options(libc::IPPROTO_IPV6, &routes, refuse(libc::EPERM)),
        vec![ALLOW],
    ];
    vec![
        (libc::SYS_sendto, no_fast_open(3)),
        (libc::SYS_sendmsg, no_fast_open(2)),
        (libc::SYS_sendmmsg, no_fast_open(3)),
        (libc::SYS_setsockopt, set_option.concat()),
    ]
}

fn for_files() -> Vec<(c_long, Code)> {
    let mut control = vec![argument(1)];
    control.extend(HARMLESS_REQUESTS.iter().flat_map(|&request| if_equal(request, vec![ALLOW])));
    control.push(mask(0xff00));
    control
        .extend(FILE_SYSTEM_REQUESTS.iter().flat_map(|kind| if_equal(kind << 8, vec![refuse(libc::ENOTTY)])));
    control.push(ALLOW);
    let mut rules = vec![(libc::SYS_ioctl, control), (libc::SYS_openat2, vec![refuse(libc::ENOSYS)])];
    #[cfg(target_arch = "x86_64")]
    rules.push((libc::SYS_uselib, vec![refuse(libc::ENOSYS)]));
    // A descriptor from `O_PATH` only names a file, and cannot be handed to another process in this way.
    rules.extend(
        OPENING_CALLS.iter().map(|&(number, flags)| (number, if_flag(flags, libc::O_PATH, ALLOW, ASK))),
    );
    // With that flag the call is about a descriptor, whose answer is right as it is.
    let unless_open = |flags| if_flag(flags, libc::AT_EMPTY_PATH, ALLOW, ASK);
    rules.extend(STATUS_CALLS.map(|(number, flags)| (number, unless_open(flags))));
    let for_children = [vec![argument(0)], if_equal(libc::SIGCHLD as u32, vec![ASK]), vec![ALLOW]];
    rules.push((libc::SYS_rt_sigaction, for_children.concat()));
    rules.extend(FILE_CALLS.iter().map(|&number| (number, vec![ASK])));
    rules
}

/// `then` must end in an answer.
fn if_equal(value: u32, then: Code) -> Code {
    [vec![jump(libc::BPF_JEQ, value, 0, then.len() as u8)], then].concat()
}

fn if_flag(index: u32, flags: c_int, then: Instruction, otherwise: Instruction) -> Code {
    vec![argument(index), jump(libc::BPF_JSET, flags as u32, 0, 1), then, otherwise]
}

/// Loads an argument's low 32 bits, which for each of these is all that the kernel looks at.
const fn argument(index: u32) -> Instruction {
    load(16 + 8 * index)
}

const fn load(offset: u32) -> Instruction {
    ((libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, 0, 0, offset)
}

const fn mask(bits: u32) -> Instruction {
    ((libc::BPF_ALU | libc::BPF_AND) as u16, 0, 0, bits)
}

const fn jump(test: u32, value: u32, if_so: u8, if_not: u8) -> Instruction {
    ((libc::BPF_JMP | test) as u16, if_so, if_not, value)
}

const fn refuse(errno: c_int) -> Instruction {
    answer(libc::SECCOMP_RET_ERRNO | errno as u32)
}

const fn answer(action: u32) -> Instruction {
    (libc::BPF_RET as u16, 0, 0, action)
}
