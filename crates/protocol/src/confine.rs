//! What a tree may touch.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// Where the proxy listens inside a private network, unless `host_ports` has that port.
const PROXY_PORT: u16 = 31_280;

/// Settings of git that `contents` may give. They beat all others, whichever files git is told to read.
const GIT_SETTINGS: &str = "/run/spawnkeep/gitconfig";

/// The variables that name a package manager's cache, each with its folder in the tree's own cache. Most
/// others follow `XDG_CACHE_HOME`.
const CACHES: [(&str, &str); 9] = [
    ("XDG_CACHE_HOME", ""),
    ("npm_config_cache", "/npm"),
    ("YARN_CACHE_FOLDER", "/yarn"),
    ("YARN_GLOBAL_FOLDER", "/yarn-global"),
    ("BUN_INSTALL_CACHE_DIR", "/bun"),
    ("PIP_CACHE_DIR", "/pip"),
    ("UV_CACHE_DIR", "/uv"),
    ("GOCACHE", "/go-build"),
    ("GOMODCACHE", "/go-mod"),
];

/// Tools that are installed in the user's cache. Each has its variable, the end of that folder's path, and the
/// way on from there.
const INSTALLED: [(&str, &str, &str); 2] = [
    ("COREPACK_HOME", "/.cache/node", "/corepack"),
    ("PLAYWRIGHT_BROWSERS_PATH", "/.cache/ms-playwright", ""),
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
    /// Places inside `read_only` or `hide` to which that rule does not apply.
    #[ts(as = "Option<_>", optional)]
    pub except: Vec<String>,
    /// Folders whose changes are its own, and go with it.
    #[ts(as = "Option<_>", optional)]
    pub overlay: Vec<String>,
    /// Read-only files that it sees with this text.
    #[ts(type = "Record<string, string>", optional)]
    pub contents: BTreeMap<String, String>,
    /// If these rules are a merge, the spec's own. No `except` or `contents` of the default lifts those.
    pub firm: Option<Box<Confine>>,
    /// Whether it has a folder of its own as `TMPDIR`.
    #[ts(as = "Option<_>", optional)]
    pub folder_tmp: bool,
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
    /// What the engine's platform has added.
    #[serde(skip)]
    pub arranged: Arranged,
}

/// What a platform has arranged for a confinement.
#[derive(Debug, Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Arranged {
    /// The path of the folder that `folder_tmp` asks for.
    pub tmp_folder: Option<String>,
    /// Whether its commands are kept from signalling outsiders by their nursery's Landlock domain.
    pub inherits_signals: bool,
    /// Whether its commands stay in that domain, so that they can look at each other's descriptors.
    pub shares_domain: bool,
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
    /// The `HOME` that its commands are given, if they do not inherit it.
    pub home: Option<String>,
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

/// The most paths that are listed as having appeared while one tree lived.
pub const MAX_APPEARED: usize = 100;

/// Which keys of `confine` a machine can enforce.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs, reason = "each is named after its key")]
pub struct ConfineSupport {
    pub read: bool,
    pub write: bool,
    pub read_only: bool,
    pub hide: bool,
    pub except: bool,
    pub overlay: bool,
    pub contents: bool,
    pub tmp: bool,
    pub network: bool,
    pub private_network: bool,
    pub sockets: bool,
    pub signals: bool,
    /// Whether the broker stands in for namespaces.
    pub is_brokered: bool,
}

impl Confine {
    /// Every path, and the text of `contents`.
    pub fn texts(&self) -> impl Iterator<Item = &String> {
        let lists = [&self.read_only, &self.hide, &self.except, &self.overlay];
        let paths = self.read.iter().chain(&self.write).chain(lists).flatten();
        paths.chain(self.contents.keys()).chain(self.contents.values())
    }

    /// Puts `folder` before each path that `rest_of` gives a rest for. With `doubles`, such an entry of
    /// `hide` or `read_only` also stays as it was.
    fn prefix(&mut self, folder: &str, rest_of: fn(&str) -> Option<&str>, doubles: bool) {
        let joined =
            |folder: &str, path: &str| Some(format!("{}/{}", folder.trim_end_matches('/'), rest_of(path)?));
        let literal = folder.replace('*', r"\*");
        for path in self.read.iter_mut().chain(&mut self.write).chain([&mut self.overlay]).flatten() {
            *path = joined(folder, path).unwrap_or_else(|| path.clone());
        }
        for (list, doubles) in
            [(&mut self.hide, doubles), (&mut self.read_only, doubles), (&mut self.except, false)]
        {
            let changed = std::mem::take(list).into_iter().flat_map(|path| {
                let new = joined(&literal, &path);
                [(doubles || new.is_none()).then_some(path), new]
            });
            *list = changed.flatten().collect();
        }
        let files = std::mem::take(&mut self.contents).into_iter();
        self.contents = files.map(|(path, text)| (joined(folder, &path).unwrap_or(path), text)).collect();
        if let Some(firm) = &mut self.firm {
            firm.prefix(folder, rest_of, doubles);
        }
    }

    /// Makes each relative path start from `folder`.
    pub fn start_from(&mut self, folder: &str) {
        self.prefix(
            folder,
            |path| (!path.starts_with('/') && !path.starts_with("~/")).then_some(path),
            false,
        );
    }

    /// Whether a path begins with `~/`.
    pub fn names_home(&self) -> bool {
        self.texts().any(|path| path.starts_with("~/"))
    }

    /// Puts the user's home in place of each `~/`.
    pub fn expand_home(&mut self, home: &str) {
        self.prefix(home, |path| path.strip_prefix("~/"), false);
    }

    /// Does so for a `HOME` that the command is given. What protects a place still holds for the user's own home too.
    pub fn expand_other_home(&mut self, home: &str) {
        self.prefix(home, |path| path.strip_prefix("~/"), true);
    }

    /// Whether its view of the files is all that is needed to enforce `write`. That view opens no device
    /// but harmless ones and those that `write` names.
    pub fn needs_only_a_view(&self) -> bool {
        self.private_tmp && self.read.is_none()
    }

    /// The entries that tell programs of the private `/tmp` and of the proxy. A bare name removes a
    /// variable that would overrule them. `inherited` gives the value of a variable that is only added to.
    pub fn environment(&self, inherited: impl Fn(&str) -> Option<String>) -> Vec<String> {
        let extended = |name: &str, more: String| {
            let words: Vec<String> =
                inherited(name).into_iter().filter(|it| !it.is_empty()).chain([more]).collect();
            format!("{name}={}", words.join(" "))
        };
        let in_both_cases =
            |name: &str, value: &str| [format!("{name}={value}"), format!("{}={value}", name.to_lowercase())];
        let mut entries = Vec::new();
        let tmp = self.arranged.tmp_folder.as_deref().or(self.private_tmp.then_some("/tmp"));
        if let Some(folder) = tmp {
            entries.extend([format!("TMPDIR={folder}"), "TMP".into(), "TEMP".into()]);
        }
        if let Some(tmp) =
            tmp.filter(|_| (self.private_tmp || self.write.is_some()) && self.overlay.is_empty())
        {
            entries.push("NPM_CONFIG_CACHE".into());
            entries.extend(CACHES.map(|(name, folder)| format!("{name}={tmp}/.cache{folder}")));
            entries.extend(self.private_tmp.then(|| "pnpm_config_store_dir=/tmp/.cache/pnpm-store".into()));
            // They would otherwise follow `XDG_CACHE_HOME`, away from what `except` shows.
            for (name, end, rest) in INSTALLED.into_iter().filter(|(name, ..)| inherited(name).is_none()) {
                let shown = self.except.iter().find(|path| path.starts_with('/') && path.ends_with(end));
                entries.extend(shown.map(|path| format!("{name}={path}{rest}")));
            }
        }
        if self.contents.contains_key(GIT_SETTINGS) {
            entries.push(extended("GIT_CONFIG_PARAMETERS", format!("'include.path={GIT_SETTINGS}'")));
        }
        let mut java = Vec::new();
        // These two take no notice of `TMPDIR`, and `write` may not cover `/tmp`.
        if let Some(folder) = self.arranged.tmp_folder.as_ref().filter(|_| self.write.is_some()) {
            entries.push(format!("TMPPREFIX={folder}/zsh"));
            java.push(format!("\"-Djava.io.tmpdir={folder}\""));
        }
        if self.private_network.is_some() {
            entries.extend(in_both_cases("NO_PROXY", "localhost,127.0.0.1,::1"));
        }
        if let Some(port) = self.private_network.as_ref().and_then(PrivateNetwork::proxy_port) {
            for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
                entries.extend(in_both_cases(name, &format!("http://127.0.0.1:{port}")));
            }
            for name in ["NPM_CONFIG_PROXY", "NPM_CONFIG_HTTPS_PROXY", "NPM_CONFIG_NOPROXY", "PIP_PROXY"] {
                entries.extend([name.into(), name.to_lowercase()]);
            }
            entries.push("NODE_USE_ENV_PROXY=1".into());
            java.extend(
                ["http", "https"].map(|it| format!("-D{it}.proxyHost=127.0.0.1 -D{it}.proxyPort={port}")),
            );
        }
        entries.extend((!java.is_empty()).then(|| extended("JAVA_TOOL_OPTIONS", java.join(" "))));
        entries
    }
}

impl PrivateNetwork {
    /// The port of the private loopback on which the proxy listens, if there is one.
    pub fn proxy_port(&self) -> Option<u16> {
        self.domains.as_ref().and((PROXY_PORT..u16::MAX).find(|port| !self.host_ports.contains(port)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_is_added_to_the_options_that_java_already_has() {
        let network = PrivateNetwork { domains: Some(Vec::new()), ..PrivateNetwork::default() };
        let entries = Confine { private_network: Some(network), ..Confine::default() }
            .environment(|_| Some("-Xmx1g".into()));
        assert!(entries.iter().any(|entry| entry.starts_with("JAVA_TOOL_OPTIONS=-Xmx1g -Dhttp.proxyHost=")));
    }

    #[test]
    fn a_star_in_a_folder_is_no_pattern_and_both_homes_are_protected() {
        let list = || vec!["a".to_owned(), "~/b".to_owned()];
        let mut rules = Confine { write: Some(list()), hide: list(), ..Confine::default() };
        rules.start_from("/w*");
        rules.expand_other_home("/given");
        rules.expand_home("/own");
        assert_eq!(rules.hide, [r"/w\*/a", "/own/b", "/given/b"]);
        assert_eq!(rules.write.unwrap_or_default(), ["/w*/a", "/given/b"]);
    }
}
