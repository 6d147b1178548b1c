//! What a tree may touch.

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// Where the proxy listens inside a private network, unless `host_ports` has that port.
const PROXY_PORT: u16 = 31_280;

/// The variables that name a package manager's cache, each with its folder in a private `/tmp`. Most
/// others follow `XDG_CACHE_HOME`.
const CACHES: [(&str, &str); 9] = [
    ("XDG_CACHE_HOME", ""),
    ("npm_config_cache", "/npm"),
    ("pnpm_config_store_dir", "/pnpm-store"),
    ("YARN_CACHE_FOLDER", "/yarn"),
    ("BUN_INSTALL_CACHE_DIR", "/bun"),
    ("PIP_CACHE_DIR", "/pip"),
    ("UV_CACHE_DIR", "/uv"),
    ("GOCACHE", "/go-build"),
    ("GOMODCACHE", "/go-mod"),
];

/// What a tree may touch. The default restricts nothing.
#[derive(Debug, Clone, Default, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct Confine {
    /// The only places that it may read and execute from, besides `write`.
    pub read: Option<Vec<String>>,
    /// The only places that it may change.
    pub write: Option<Vec<String>>,
    /// Places that it may not change, move or remove.
    #[ts(as = "Option<_>", optional)]
    pub read_only: Vec<String>,
    /// Places whose contents it may not read or change.
    #[ts(as = "Option<_>", optional)]
    pub hide: Vec<String>,
    /// Whether it has a `/tmp` and a `/dev/shm` of its own.
    #[ts(as = "Option<_>", optional)]
    pub private_tmp: bool,
    /// Whether it is refused every network socket.
    #[ts(as = "Option<_>", optional)]
    pub deny_network: bool,
    /// Gives it a network of its own.
    pub private_network: Option<PrivateNetwork>,
    /// Whether it may connect only to Unix sockets that were made inside.
    #[ts(as = "Option<_>", optional)]
    pub own_sockets: bool,
    /// Whether it may signal only processes inside.
    #[ts(as = "Option<_>", optional)]
    pub own_signals: bool,
    /// The key of a shared confinement. The engine's platform puts its rules in place of these.
    pub shared: Option<String>,
}

/// What a confinement must know of its commands, besides their rules.
#[derive(Debug, Clone, Default, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct Occupant {
    /// Where relative paths start. A private `/tmp` does not hide it.
    pub cwd: Option<String>,
    /// The name or decimal id of the account whose home `~/` is, if that is not the engine's own.
    pub user: Option<String>,
    /// The most that a private `/tmp` holds, if not the default.
    pub tmp_bytes: Option<u64>,
}

/// A loopback of a tree's own, and the ways out of it.
#[derive(Debug, Clone, Default, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct PrivateNetwork {
    /// The ports of the machine's loopback that appear on it.
    pub host_ports: Vec<u16>,
    /// What the proxy lets through. Without this list there is no proxy.
    pub domains: Option<Vec<Domain>>,
}

/// One entry of the proxy's list.
#[derive(Debug, Clone, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(deny_unknown_fields)]
#[ts(optional_fields)]
pub struct Domain {
    /// An address without brackets, or a name in lower case, which may begin with `*.`.
    pub host: String,
    /// Any port, if absent.
    pub port: Option<u16>,
}

/// A connection that the proxy has turned down.
#[derive(Debug, Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, TS)]
pub struct RefusedConnection {
    /// The name or address that was asked for.
    pub host: String,
    /// The port that was asked for.
    pub port: u16,
}

impl RefusedConnection {
    /// The most that are kept for one tree.
    pub const MAX_LISTED: usize = 100;
}

/// Which keys of `confine` a machine can enforce.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs, reason = "each is named after its key")]
pub struct ConfineSupport {
    pub read: bool,
    pub write: bool,
    pub read_only: bool,
    pub hide: bool,
    pub tmp: bool,
    pub network: bool,
    pub private_network: bool,
    pub sockets: bool,
    pub signals: bool,
}

impl Confine {
    /// Every path.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.read.iter().chain(&self.write).flatten().chain(&self.read_only).chain(&self.hide)
    }

    /// Every path, to be changed.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let allowed = self.read.iter_mut().chain(&mut self.write).flatten();
        allowed.chain(&mut self.read_only).chain(&mut self.hide)
    }

    /// The entries that tell programs of the private `/tmp` and of the proxy. A bare name removes a
    /// variable that would overrule them.
    pub fn environment(&self) -> Vec<String> {
        let in_both_cases =
            |name: &str, value: &str| [format!("{name}={value}"), format!("{}={value}", name.to_lowercase())];
        let mut entries = Vec::new();
        if self.private_tmp {
            entries.extend(["TMPDIR=/tmp", "TMP", "TEMP", "NPM_CONFIG_CACHE"].map(String::from));
            entries.extend(CACHES.map(|(name, folder)| format!("{name}=/tmp/.cache{folder}")));
        }
        let Some(network) = &self.private_network else { return entries };
        entries.extend(in_both_cases("NO_PROXY", "localhost,127.0.0.1,::1"));
        if let Some(port) = network.proxy_port() {
            for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
                entries.extend(in_both_cases(name, &format!("http://127.0.0.1:{port}")));
            }
            for name in ["NPM_CONFIG_PROXY", "NPM_CONFIG_HTTPS_PROXY", "NPM_CONFIG_NOPROXY", "PIP_PROXY"] {
                entries.extend([name.into(), name.to_lowercase()]);
            }
            entries.push("NODE_USE_ENV_PROXY=1".into());
        }
        entries
    }
}

impl PrivateNetwork {
    /// The port of the private loopback on which the proxy listens, if there is one.
    pub fn proxy_port(&self) -> Option<u16> {
        self.domains.as_ref().and((PROXY_PORT..u16::MAX).find(|port| !self.host_ports.contains(port)))
    }
}
