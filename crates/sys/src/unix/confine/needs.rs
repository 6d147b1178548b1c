//! What each key of `confine` needs from the kernel.

use spawnkeep_protocol::{Confine, ConfineSupport, ErrorCode, Failure};

/// The version of Landlock that can let a file move between folders. It came with Linux 5.19.
const RENAMES: u32 = 2;
/// The version that can stop `truncate`. It came with Linux 6.2.
const TRUNCATION: u32 = 3;
/// The version that can stop signals. It came with Linux 6.12.
const SIGNALS: u32 = 6;
/// The version that can stop a connection to a socket that has a path. It came with Linux 7.1.
const SOCKETS: u32 = 9;

/// What can be learnt of the kernel without starting a process.
#[derive(Debug, Clone, Copy)]
pub struct Kernel {
    /// Landlock's version, or 0 without it.
    pub landlock: u32,
    seccomp: bool,
}

/// The namespaces that some rules call for. Each is given by the first key that needs it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Needs {
    /// A mount namespace.
    pub mounts: Option<&'static str>,
    /// A network namespace.
    pub network: Option<&'static str>,
    /// Whether a user namespace should take Landlock's place, if one can be had. Either keeps the
    /// command from tracing outsiders, but the first Landlock refuses every move between folders.
    pub avoids_landlock: bool,
    /// A folder as `TMPDIR`. It needs no namespace, but somebody must remove it.
    pub folder: bool,
    /// Whether `sockets` is asked for, and is beyond this Landlock. Only a broker can then enforce it.
    pub sockets: bool,
}

impl Needs {
    /// Whether the rules need a warden.
    pub fn any(self) -> bool {
        self != Self::default()
    }
}

/// The failure for a key that cannot be enforced.
pub fn unsupported(key: &str, why: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorCode::Unsupported, format!("confine.{key}: {why}"))
}

impl Kernel {
    /// Asks the kernel.
    pub fn probe() -> Self {
        #[cfg(target_os = "linux")]
        return Self { landlock: super::files::version(), seccomp: super::calls::is_offered() };
        #[cfg(not(target_os = "linux"))]
        Self { landlock: 0, seccomp: false }
    }

    /// Says which namespaces `rules` need, or why no namespace would be enough.
    pub fn needs(self, rules: &Confine) -> Result<Needs, Failure> {
        // No `..`, so that a new key does not compile until someone has decided what it needs.
        let Confine {
            read,
            write,
            read_only,
            hide,
            except,
            overlay,
            contents,
            firm: _,
            folder_tmp,
            private_tmp,
            deny_network,
            private_network,
            own_sockets,
            own_signals,
            shared: _,
            arranged: _,
        } = rules;
        let mounts = [
            ("readOnly", !read_only.is_empty()),
            ("tmp", *private_tmp),
            ("overlay", !overlay.is_empty()),
            ("contents", !contents.is_empty()),
            // A read-only view of the machine stops what the older Landlock cannot.
            ("write", write.is_some() && self.landlock < TRUNCATION),
            // This is last because it alone may do without mounts.
            ("hide", !hide.is_empty()),
        ];
        let others = [
            ("read", read.is_some()),
            ("write", write.is_some()),
            ("network", *deny_network || private_network.is_some()),
            ("except", !except.is_empty()),
            ("tmp", *folder_tmp),
            ("sockets", *own_sockets),
            ("signals", *own_signals),
        ];
        let asked = |keys: &[(&'static str, bool)]| {
            keys.iter().filter(|(_, is_asked)| *is_asked).map(|(key, _)| *key).collect::<Vec<_>>()
        };
        if let Some(why) = self.lack() {
            let mut keys = [asked(&others), asked(&mounts)].concat();
            keys.sort_unstable();
            keys.dedup();
            let message = format!("confine: cannot enforce {}: {why}", keys.join(", "));
            return Err(Failure::new(ErrorCode::Unsupported, message));
        }
        if *own_signals && self.landlock < SIGNALS {
            return Err(self.too_old("signals", SIGNALS, "6.12"));
        }
        Ok(Needs {
            mounts: asked(&mounts).first().copied(),
            network: private_network.as_ref().map(|_| "network"),
            avoids_landlock: self.landlock < RENAMES && read.is_none(),
            folder: *folder_tmp,
            sockets: *own_sockets && self.landlock < SOCKETS,
        })
    }

    /// The failure for [`Needs::sockets`], where there is no broker.
    pub fn lacks_sockets(self) -> Failure {
        self.too_old("sockets", SOCKETS, "7.1")
    }

    fn too_old(self, key: &str, version: u32, linux: &str) -> Failure {
        let why = format!(
            "it needs version {version} of Landlock, and this kernel has version {}; an administrator could \
             install Linux {linux} or later",
            self.landlock
        );
        unsupported(key, why)
    }

    /// Whether a nursery can enter a domain that restricts nothing but tracing.
    pub fn can_isolate(self) -> bool {
        self.landlock >= RENAMES
    }

    /// Which keys can be enforced, given which namespaces can be made and whether a broker would work.
    pub fn support(self, has_mounts: bool, has_network: bool, has_broker: bool) -> ConfineSupport {
        if self.lack().is_some() {
            return ConfineSupport::default();
        }
        let is_brokered = has_broker && !(has_mounts && has_network);
        let protects = has_mounts || is_brokered;
        ConfineSupport {
            read: true,
            write: self.landlock >= TRUNCATION || protects,
            read_only: protects,
            hide: protects,
            except: protects,
            overlay: has_mounts,
            contents: protects,
            tmp: has_mounts,
            network: true,
            private_network: has_network || is_brokered,
            sockets: self.landlock >= SOCKETS || is_brokered,
            signals: self.landlock >= SIGNALS,
            is_brokered,
        }
    }

    /// Why nothing at all can be confined, if that is so.
    pub fn lack(self) -> Option<&'static str> {
        if cfg!(not(target_os = "linux")) {
            Some("only Linux can confine a command")
        } else if self.landlock == 0 {
            Some(
                "it needs Landlock, and this system does not offer that; an administrator could install \
                 Linux 5.13 or later, add landlock to its lsm= option, or allow Landlock's calls in the container",
            )
        } else {
            (!self.seccomp).then_some(
                "it needs seccomp filters, and this system does not offer them; an administrator could \
                 install a kernel with CONFIG_SECCOMP_FILTER, or allow the seccomp call in the container",
            )
        }
    }
}
