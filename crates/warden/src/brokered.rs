//! A confinement whose commands have brokers. The warden only works out their terms, and keeps those up to date.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use spawnkeep_broker::{Charter, Ledger, Network, Terms, bounds, filter};
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::warden::{Admission, Brokerage, Opening, Plan};
use spawnkeep_rules::{Finder, Rules};
use spawnkeep_sys::confine::brokered::try_listener;
use spawnkeep_sys::confine::{Kernel, Needs};
use spawnkeep_sys::os_failure;

use crate::landlock;
use crate::network::Gateway;
use crate::workplaces::Workplaces;

pub struct Brokered {
    pub finder: Finder,
    terms: Terms,
    ledger: Ledger,
    workplaces: Workplaces,
    /// If the commands share their nursery's domain, the hidden places that it keeps them from running.
    closed_for_all: Option<BTreeSet<PathBuf>>,
    admission: Admission,
    /// The charter and the ledger. It is empty while the charter has to be written anew.
    files: Vec<OwnedFd>,
}

/// Why no broker could work here, as the end of a sentence.
pub fn obstacle(kernel: Kernel, tries_listener: bool) -> Option<&'static str> {
    spawnkeep_broker::obstacle(kernel).or_else(|| tries_listener.then(try_listener).flatten())
}

/// Gives the gateway its proxy's socket, and returns that socket's port. Brokers connect to the host's ports directly.
pub fn start_gateway(
    gateway: Option<&Gateway>,
    proxy: Option<io::Result<TcpListener>>,
) -> Result<Option<u16>, Failure> {
    let proxy = proxy.map(|proxy| proxy.and_then(|it| Ok((it.local_addr()?.port(), OwnedFd::from(it)))));
    let (port, listener) = proxy
        .transpose()
        .map_err(|error| os_failure(error, "confine.network: cannot listen for the proxy"))?
        .unzip();
    gateway.map_or(Ok(()), |gateway| gateway.serve(listener.as_slice()))?;
    Ok(port)
}

pub fn terms(plan: &Plan, needs: Needs, tmp_folder: Option<&Path>, proxy_port: Option<u16>) -> Terms {
    let (rules, covers_files) = (&plan.rules, needs.mounts.is_some());
    Terms {
        covers_files,
        tmp_folder: tmp_folder.map(|folder| folder.as_os_str().as_bytes().into()),
        closes_devices: tmp_folder.is_some() && rules.write.is_some() && rules.read.is_none(),
        network: rules.private_network.as_ref().map(|network| Network {
            host_ports: network.host_ports.clone(),
            proxy: network.proxy_port().zip(proxy_port),
        }),
        own_sockets: rules.own_sockets,
        // Only these keys give a confinement a nursery of its own.
        shares_domain: covers_files && plan.is_shared && (rules.own_sockets || rules.own_signals),
        token: RandomState::new().hash_one(()),
    }
}

impl Brokered {
    pub fn new(rules: Rules, terms: Terms) -> Result<Self, Failure> {
        let finder = Finder::new(rules)?;
        let Terms { covers_files, shares_domain, .. } = terms;
        Ok(Self {
            ledger: Ledger::create().map_err(cannot_prepare)?,
            workplaces: if covers_files { Workplaces::all(finder.rules()) } else { Workplaces::default() },
            closed_for_all: shares_domain.then(|| bounds::closed_places(&finder)),
            admission: Admission {
                places: (!covers_files).then(|| landlock::alone(finder.rules())),
                brokerage: Some(Brokerage { filter: filter(&terms), covers_files, bounds: None }),
                ..Admission::default()
            },
            files: Vec::new(),
            finder,
            terms,
        })
    }

    pub fn opening(&self) -> Opening {
        let shared_bounds = self.closed_for_all.as_ref().map(|closed| bounds::around(&self.finder, closed));
        Opening { is_brokered: true, shared_bounds }
    }

    pub fn covers_files(&self) -> bool {
        self.terms.covers_files
    }

    /// Gives the protected paths that have appeared. Brokers go by name, and so need not be told of those.
    pub fn update(&mut self) -> Vec<PathBuf> {
        let news = self.finder.update();
        if news.has_changed {
            self.files.clear();
        }
        news.appeared
    }

    /// What the next command gets.
    pub fn admit(&mut self) -> Result<(&Admission, &[OwnedFd]), Failure> {
        self.workplaces.check(self.finder.rules())?;
        if self.files.is_empty() {
            let charter = Charter::new(&self.finder, self.terms.clone()).store();
            let files = [charter, self.ledger.as_fd().try_clone_to_owned()];
            self.files = files.into_iter().collect::<Result<_, _>>().map_err(cannot_prepare)?;
        }
        if let Some(brokerage) = self.admission.brokerage.as_mut().filter(|it| it.covers_files) {
            let closed = bounds::closed_places(&self.finder);
            let is_enforced = self.closed_for_all.as_ref().is_some_and(|for_all| closed.is_subset(for_all));
            brokerage.bounds = (!is_enforced).then(|| bounds::around(&self.finder, &closed));
        }
        Ok((&self.admission, &self.files))
    }

    /// If the ledger is full, the file only stays hidden.
    pub fn show_spill(&self, path: &Path) {
        let _ = self.ledger.add_spill(path);
    }
}

fn cannot_prepare(error: impl Into<io::Error>) -> Failure {
    os_failure(error, "confine: cannot prepare for the broker")
}
