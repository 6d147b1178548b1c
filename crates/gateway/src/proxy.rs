//! The HTTP proxy: `CONNECT` for tunnels, and requests with a whole URL for plain HTTP.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{Either, Empty, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderName};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioIo, TokioTimer};
use spawnkeep_protocol::keeper::encode;
use spawnkeep_protocol::warden::Report;
use spawnkeep_protocol::{Domain, RefusedConnection};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::policy::{Policy, Route, Target};
use crate::room::{Departure, copy_of};

/// The most that is buffered for one side of a connection, which also limits the size of a request's head.
const MAX_BUFFER_BYTES: usize = 64 << 10;

/// How long a client may take over a request's head, and a server over accepting a connection.
const PATIENCE: Duration = Duration::from_secs(30);

/// How long one of a name's addresses is tried alone, before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

/// The most addresses of one name that are tried.
const MAX_ADDRESSES: usize = 8;

/// Headers that concern one connection, and are not passed on.
const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

type Reply = Response<Either<Incoming, Full<Bytes>>>;

/// A client that is about to be handed over, and its server.
type Tunnel = (OnUpgrade, Raw);

/// A connection that no longer speaks HTTP, with the bytes that were read from it too early.
type Raw = (TcpStream, Bytes);

/// What a client has last asked for, and the address that this has led to, unless it is another proxy's.
type Destination = watch::Sender<Option<(Target, Option<IpAddr>)>>;

pub struct Proxy {
    policy: Policy,
    engine: Mutex<UnixStream>,
}

impl Proxy {
    pub fn new(policy: Policy, engine: UnixStream) -> Self {
        Self { policy, engine: Mutex::new(engine) }
    }

    /// From the moment that the engine is told, no connection that the list forbids carries another byte.
    pub async fn set_domains(&self, domains: Vec<Domain>) {
        self.policy.domains.send_replace(domains);
        self.report(&Report::DomainsSet).await;
    }

    /// Serves one client to its end, or resets it once a new list forbids its destination.
    pub async fn serve(self: Arc<Self>, client: TcpStream, departure: Departure) {
        let (copy, destination) = (copy_of(&client), Destination::default());
        let mut domains = self.policy.domains.subscribe();
        let is_forbidden = || {
            destination
                .borrow()
                .as_ref()
                .is_some_and(|(target, address)| !self.policy.still_allows(target, *address))
        };
        tokio::select! {
            biased;
            () = async { while domains.changed().await.is_ok() && !is_forbidden() {} } => {
                if let Ok(client) = copy {
                    spawnkeep_relay::reset(client);
                }
            }
            () = self.converse(client, &destination, departure) => {}
        }
    }

    /// Answers the client's requests, and then runs its tunnel if it has asked for one.
    async fn converse(&self, client: TcpStream, destination: &Destination, departure: Departure) {
        let _ = client.set_nodelay(true);
        let (tunnels, mut tunnel) = mpsc::channel(1);
        let service = hyper::service::service_fn(|request| {
            let tunnels = tunnels.clone();
            async move { Ok::<_, Infallible>(self.answer(request, tunnels, destination).await) }
        });
        let _ = hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(PATIENCE)
            .max_buf_size(MAX_BUFFER_BYTES)
            .preserve_header_case(true)
            .half_close(true)
            .serve_connection(TokioIo::new(client), service)
            .with_upgrades()
            .await;
        if let Ok((client, server)) = tunnel.try_recv() {
            let _ = run_tunnel(client, server, departure).await;
        }
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        tunnels: mpsc::Sender<Tunnel>,
        destination: &Destination,
    ) -> Reply {
        let is_tunnel = request.method() == Method::CONNECT;
        let default_port = match request.uri().scheme_str() {
            Some("http") => Some(80),
            Some("https") => Some(443),
            _ => None,
        };
        let Some(target) = Target::of(request.uri(), default_port) else {
            return explain(
                StatusCode::BAD_REQUEST,
                "this is a proxy; send it CONNECT, or a whole http:// URL",
            );
        };
        destination.send_replace(Some((target.clone(), None)));
        let domains = self.policy.domains.subscribe();
        let reply = async {
            let (server, upstream) = match self.policy.route(&target, is_tunnel).await? {
                Route::Refused(why) => {
                    destination.send_replace(None);
                    return Ok(self.refuse(&target, why).await);
                }
                // Passing this on as it is would send it unencrypted.
                _ if !is_tunnel && default_port != Some(80) => {
                    return Ok(explain(StatusCode::BAD_REQUEST, "use CONNECT for anything but http://"));
                }
                Route::Direct(addresses) => {
                    let server = dial(addresses).await?;
                    let address = Some(server.peer_addr()?.ip());
                    // The list may have changed while it was dialling.
                    if domains.has_changed().unwrap_or(true) && !self.policy.still_allows(&target, address) {
                        return Ok(self.refuse(&target, "it is no longer in confine.network.domains").await);
                    }
                    destination.send_replace(Some((target.clone(), address)));
                    (server, None)
                }
                Route::Upstream(upstream) => (dial_upstream(&upstream).await?, Some(upstream)),
            };
            if !is_tunnel {
                return pass_on(request, server, upstream.as_deref()).await;
            }
            let server = match upstream {
                Some(upstream) => timeout(PATIENCE, tunnel_through(server, &upstream, &target)).await??,
                None => (server, Bytes::new()),
            };
            let _ = tunnels.try_send((hyper::upgrade::on(request), server));
            io::Result::Ok(Response::new(Either::Right(Full::default())))
        };
        reply.await.unwrap_or_else(|error| {
            explain(StatusCode::BAD_GATEWAY, &format!("cannot reach {}: {error}", target.authority()))
        })
    }

    /// The engine is told first, so that it knows by the time that the command has acted on the reply.
    async fn refuse(&self, target: &Target, why: &str) -> Reply {
        self.report(&Report::Refused(RefusedConnection { host: target.host.clone(), port: target.port }))
            .await;
        explain(StatusCode::FORBIDDEN, &format!("{} is refused: {why}", target.authority()))
    }

    async fn report(&self, report: &Report) {
        let mut bytes = Vec::new();
        encode(report, &mut bytes);
        // A released tree outlives its engine.
        let _ = self.engine.lock().await.write_all(&bytes).await;
    }
}

fn explain(status: StatusCode, text: &str) -> Reply {
    let mut reply = Response::new(Either::Right(Full::from(format!("spawnkeep: {text}\n"))));
    *reply.status_mut() = status;
    reply
}

/// Connects to whichever address answers first. One that is silent, as IPv6 often is, delays the rest only a little.
async fn dial(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let (mut waiting, mut attempts) = (addresses.into_iter().take(MAX_ADDRESSES), JoinSet::new());
    let mut last_error = io::Error::other("the name has no address");
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(timeout(PATIENCE, TcpStream::connect(address)));
        }
        match timeout(HEAD_START, attempts.join_next()).await {
            Ok(None) => return Err(last_error),
            Ok(Some(attempt)) => match attempt?.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                Ok(server) => return server.set_nodelay(true).map(|()| server),
                Err(error) => last_error = error,
            },
            Err(_) => {}
        }
    }
}

async fn dial_upstream(upstream: &Intercept) -> io::Result<TcpStream> {
    let proxy = Target::of(upstream.uri(), Some(80)).filter(|_| upstream.uri().scheme_str() == Some("http"));
    let proxy = proxy.ok_or_else(|| io::Error::other("the machine's own proxy is not an http:// one"))?;
    dial(tokio::net::lookup_host(proxy.authority()).await?.collect()).await
}

async fn pass_on(
    mut request: Request<Incoming>,
    server: TcpStream,
    upstream: Option<&Intercept>,
) -> io::Result<Reply> {
    remove_hop_by_hop(request.headers_mut());
    // The client's own `Host` could name another site that shares the address.
    let authority = request.uri().authority().map_or("", |authority| authority.as_str());
    let host = authority.rsplit('@').next().unwrap_or_default().parse().map_err(io::Error::other)?;
    request.headers_mut().insert(header::HOST, host);
    if upstream.is_none() {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() = path.parse().map_err(io::Error::other)?;
    }
    let mut reply = exchange(request, server, upstream).await?;
    remove_hop_by_hop(reply.headers_mut());
    Ok(reply.map(Either::Left))
}

async fn tunnel_through(proxy: TcpStream, upstream: &Intercept, target: &Target) -> io::Result<Raw> {
    let request = Request::connect(target.authority()).header(header::HOST, target.authority());
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    let reply = exchange(request, proxy, Some(upstream)).await?;
    if !reply.status().is_success() {
        return Err(io::Error::other(format!("the machine's own proxy answered {}", reply.status())));
    }
    take_over(hyper::upgrade::on(reply)).await
}

/// Sends one request on a connection of its own, which closes when the reply has been read or dropped.
async fn exchange<B>(
    mut request: Request<B>,
    server: TcpStream,
    upstream: Option<&Intercept>,
) -> io::Result<Response<Incoming>>
where
    B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    if let Some(credentials) = upstream.and_then(Intercept::basic_auth) {
        request.headers_mut().insert(header::PROXY_AUTHORIZATION, credentials.clone());
    }
    let mut builder = hyper::client::conn::http1::Builder::new();
    builder.max_buf_size(MAX_BUFFER_BYTES).preserve_header_case(true);
    let (mut sender, connection) = builder.handshake(TokioIo::new(server)).await.map_err(io::Error::other)?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await.map_err(io::Error::other)
}

async fn take_over(upgrade: OnUpgrade) -> io::Result<Raw> {
    let parts = upgrade.await.map_err(io::Error::other)?.downcast::<TokioIo<TcpStream>>();
    let parts = parts.map_err(|_| io::Error::other("not a TCP connection"))?;
    Ok((parts.io.into_inner(), parts.read_buf))
}

async fn run_tunnel(
    client: OnUpgrade,
    (mut server, from_server): Raw,
    departure: Departure,
) -> io::Result<()> {
    let (mut client, from_client) = take_over(client).await?;
    tokio::try_join!(server.write_all(&from_client), client.write_all(&from_server))?;
    spawnkeep_relay::join_for_client(client, server, departure.happened()).await;
    Ok(())
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let lists = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<HeaderName> =
        lists.flat_map(|list| list.split(',')).filter_map(|name| name.trim().parse().ok()).collect();
    for name in named.iter().map(HeaderName::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}
