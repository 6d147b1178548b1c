//! Decides where a request may go. It connects to nothing.

use std::io;
use std::net::{IpAddr, SocketAddr};

use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use spawnkeep_protocol::Domain;
use spawnkeep_protocol::warden::Upstream;
use tokio::sync::watch;

use crate::addresses::is_public;

/// The longest name that DNS has.
const MAX_NAME_BYTES: usize = 253;

/// Where a request asks to go.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    /// In lower case, without brackets or a final dot.
    pub host: String,
    pub port: u16,
}

impl Target {
    /// `None` if the URI names no host, or a port that cannot be.
    pub fn of(uri: &Uri, default_port: Option<u16>) -> Option<Self> {
        let host = uri.host()?;
        let port = if uri.authority()?.as_str().ends_with(host) { default_port } else { uri.port_u16() }?;
        let host = host.trim_matches(['[', ']']);
        let host = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
        (1..=MAX_NAME_BYTES).contains(&host.len()).then_some(Self { host, port })
    }

    /// The host and the port, as a URI has them.
    pub fn authority(&self) -> String {
        let Self { host, port } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

#[derive(Debug)]
pub enum Route {
    /// Connect to one of these. They have been checked, and the name must not be resolved again.
    Direct(Vec<SocketAddr>),
    /// Ask the machine's own proxy.
    Upstream(Box<Intercept>),
    /// The list does not allow it, for this reason.
    Refused(&'static str),
}

pub struct Policy {
    pub domains: watch::Sender<Vec<Domain>>,
    upstream: Matcher,
    resolve: fn(&str) -> io::Result<Vec<IpAddr>>,
    own_addresses: fn() -> io::Result<Vec<IpAddr>>,
}

impl Policy {
    /// The two functions may block.
    pub fn new(
        domains: Vec<Domain>,
        upstream: &Upstream,
        resolve: fn(&str) -> io::Result<Vec<IpAddr>>,
        own_addresses: fn() -> io::Result<Vec<IpAddr>>,
    ) -> Self {
        let Upstream { http_proxy, https_proxy, all_proxy, no_proxy } = upstream.clone();
        let upstream =
            Matcher::builder().http(http_proxy).https(https_proxy).all(all_proxy).no(no_proxy).build();
        Self { domains: watch::Sender::new(domains), upstream, resolve, own_addresses }
    }

    /// An error means that the target is allowed, but cannot be found.
    pub async fn route(&self, target: &Target, is_tunnel: bool) -> io::Result<Route> {
        // This comes before the lookup, since a name can itself carry data out.
        if !self.lists(&target.host, target.port) {
            return Ok(Route::Refused("it is not in confine.network.domains"));
        }
        let scheme = if is_tunnel { "https" } else { "http" };
        let uri = format!("{scheme}://{}", target.authority()).parse().map_err(io::Error::other)?;
        let upstream = self.upstream.intercept(&uri).map(Box::new);
        let (found, own) = match (self.look_up(&target.host).await, upstream.clone()) {
            (Ok(addresses), _) => addresses,
            // A machine behind a proxy often cannot resolve the names outside.
            (Err(_), Some(upstream)) => return Ok(Route::Upstream(upstream)),
            (Err(error), None) => return Err(error),
        };
        let is_allowed = |address: &IpAddr| {
            (is_public(*address) && !own.contains(address)) || self.names(*address, target.port)
        };
        let (allowed, barred): (Vec<_>, Vec<_>) =
            found.iter().map(IpAddr::to_canonical).partition(is_allowed);
        Ok(match upstream.filter(|_| !allowed.iter().any(IpAddr::is_loopback)) {
            // That proxy resolves the name again, and might pick any of its addresses.
            Some(upstream) if barred.is_empty() => Route::Upstream(upstream),
            None if !allowed.is_empty() => {
                Route::Direct(allowed.into_iter().map(|address| (address, target.port).into()).collect())
            }
            _ => Route::Refused(
                "it leads to a private or local address that confine.network.domains does not name",
            ),
        })
    }

    /// Whether the list, as it is now, allows a connection that was made for `target`, perhaps to `address`.
    pub fn still_allows(&self, target: &Target, address: Option<IpAddr>) -> bool {
        let is_allowed = |address| {
            self.names(address, target.port)
                || (is_public(address) && (self.own_addresses)().is_ok_and(|own| !own.contains(&address)))
        };
        self.lists(&target.host, target.port) && address.is_none_or(is_allowed)
    }

    /// Whether the list has this very address.
    fn names(&self, address: IpAddr, port: u16) -> bool {
        let is_localhost = crate::loopback(0).iter().any(|local| local.ip() == address);
        self.lists(&address.to_string(), port) || (is_localhost && self.lists("localhost", port))
    }

    /// The host's addresses, and the machine's own.
    async fn look_up(&self, host: &str) -> io::Result<(Vec<IpAddr>, Vec<IpAddr>)> {
        if host == "localhost" {
            return Ok((crate::loopback(0).map(|address| address.ip()).into(), Vec::new()));
        } else if let Ok(address) = host.parse() {
            return Ok((vec![address], Vec::new()));
        }
        let (resolve, own_addresses, name) = (self.resolve, self.own_addresses, host.to_owned());
        tokio::task::spawn_blocking(move || Ok((resolve(&name)?, own_addresses()?))).await?
    }

    fn lists(&self, host: &str, port: u16) -> bool {
        let address = |text: &str| text.parse::<IpAddr>().ok().map(|address| address.to_canonical());
        let is_name = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        self.domains.borrow().iter().filter(|domain| domain.port.is_none_or(|listed| listed == port)).any(
            |domain| match (address(host), domain.host.strip_prefix('*')) {
                (Some(asked), _) => address(&domain.host) == Some(asked),
                (None, Some(suffix)) => is_name && host.len() > suffix.len() && host.ends_with(suffix),
                (None, None) => domain.host == host,
            },
        )
    }
}
