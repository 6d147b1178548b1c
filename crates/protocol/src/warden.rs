//! What is said to a warden, the process that makes a confinement's namespaces and looks after them.
//!
//! The messages are framed like those of a [`keeper`](crate::keeper).

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{Confine, Domain, Failure, Id, Occupant, RefusedConnection};

/// What a broker gives the file server for a hidden place. It is Linux's `ENOANO`, which no file system gives.
pub const HIDDEN_ERRNO: i32 = 55;

/// From an engine to a warden. After EOF the warden stays until every door has closed.
#[derive(Debug, BorshSerialize, BorshDeserialize)]
pub enum Order {
    /// The first order.
    Open(Box<Plan>),
    /// A *door* comes with this: a socket on which one command gets its [`Admission`]. The command's
    /// keeper holds the other end for as long as the tree lives.
    Admit {
        /// The command.
        tree: Id,
        /// Whether the command's end of its terminal follows the door.
        has_terminal: bool,
    },
    /// Is answered by an `Appeared` for each path that is new to this tree, and then by `Listed`.
    ListAppeared(Id),
    /// Nothing more will be asked about this tree.
    Forget(Id),
    /// The only tree has gone, so the folder that was its `TMPDIR` can go too.
    RemoveFolder,
    /// Lets the commands read a spill file.
    ShowSpill {
        /// Its absolute path.
        file: Vec<u8>,
        /// Whether its folder holds only the spill files of this confinement.
        has_own_folder: bool,
    },
    /// Replaces the proxy's list. The gateway answers with `DomainsSet`.
    SetDomains(Vec<Domain>),
}

/// The confinement that a warden is to make.
#[derive(Debug, Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Plan {
    /// What was asked for.
    pub rules: Confine,
    /// Whether the host's directory is passed. If not, the nursery was started in it.
    pub has_directory: bool,
    /// What it must know of its commands. The paths of a shared confinement are absolute.
    pub occupant: Occupant,
    /// The machine's own proxy.
    pub upstream: Upstream,
    /// Whether it is for more than one command.
    pub is_shared: bool,
    /// The only tier that may be used, if `SPAWNKEEP_CONFINEMENT` names one.
    pub tier: Option<Tier>,
}

/// What enforces the rules that Landlock alone cannot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Tier {
    /// The first choice.
    Namespaces,
    /// For a machine that refuses those.
    Broker,
}

/// What a warden has made.
#[derive(Debug, Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Opening {
    /// Whether its commands have brokers.
    pub is_brokered: bool,
    /// Set if they stay in their nursery's Landlock domain, which must then keep them within these.
    pub shared_bounds: Option<Bounds>,
}

/// The proxy variables of the engine's environment. One that is not set is empty.
#[derive(Debug, Default, Clone, BorshSerialize, BorshDeserialize)]
#[allow(missing_docs, reason = "each is named after its variable")]
pub struct Upstream {
    pub http_proxy: String,
    pub https_proxy: String,
    pub all_proxy: String,
    pub no_proxy: String,
}

/// From a warden and its gateway to their engine.
#[derive(Debug, BorshSerialize, BorshDeserialize)]
pub enum Report {
    /// The answer to `Open`.
    Opened(Result<Opening, Failure>),
    /// The proxy sends this before it answers the command.
    Refused(RefusedConnection),
    /// One path is sent at a time, since the gateway's reports could cut into a long message.
    Appeared(Id, String),
    /// The end of the answer to the oldest `ListAppeared`.
    Listed,
    /// The answer to `SetDomains`.
    DomainsSet,
}

/// From a warden to a command that has not yet reached its program. The descriptors of the
/// namespaces come with it, in the order in which to join them.
#[derive(Debug, Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Admission {
    /// How many namespaces there are.
    pub namespaces: usize,
    /// Whether one of them is a mount namespace.
    pub has_mounts: bool,
    /// What the command must still enforce by itself with Landlock, unless namespaces do it all.
    pub places: Option<Places>,
    /// Set if it gets a broker in place of namespaces. That broker's charter and ledger then come with this.
    pub brokerage: Option<Brokerage>,
}

/// What a command must do so that its keeper can be its broker.
#[derive(Debug, Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Brokerage {
    /// The seccomp filter that sends its calls there.
    pub filter: Vec<Instruction>,
    /// Whether those are the calls on files too, and not only on sockets.
    pub covers_files: bool,
    /// For its own Landlock domain, if files are covered and its nursery's domain is not enough.
    pub bounds: Option<Bounds>,
}

/// One instruction of a seccomp filter: the operation, two jumps and a constant.
pub type Instruction = (u16, u8, u8, u32);

/// What Landlock enforces beside a broker. The paths have no links.
#[derive(Debug, Clone, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Bounds {
    /// Where programs may be run from.
    pub runnable: Vec<Vec<u8>>,
    /// The places of `write`.
    pub writable: Vec<Vec<u8>>,
}

/// Paths for Landlock, as bytes.
#[derive(Debug, Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Places {
    /// As in [`Confine`].
    pub read: Option<Vec<Vec<u8>>>,
    /// As in [`Confine`].
    pub write: Option<Vec<Vec<u8>>>,
    /// Overlays and other places of the warden's making. The view decides which can be written. One that
    /// the command's user cannot reach is left out.
    pub made: Vec<Vec<u8>>,
    /// The places to hide that no mount covers. With any of these, all paths here are canonical.
    pub hide: Vec<Vec<u8>>,
}
