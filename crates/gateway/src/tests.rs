//! The policy is tested with a resolver of its own, and connects to nothing. The proxy is tested only
//! against servers of these tests, on the loopback.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use spawnkeep_protocol::Domain;
use spawnkeep_protocol::warden::Upstream;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::policy::{Policy, Route, Target};
use crate::proxy::Proxy;
use crate::room::{Departure, Room};

/// These two are set aside for documentation, and count as public.
const PUBLIC: &str = "203.0.113.1";
const OWN: &str = "203.0.113.2";

/// A name spells its own addresses: `10-0-0-1.fe80__1.test` has two. One that spells none is unknown.
fn resolve(name: &str) -> io::Result<Vec<IpAddr>> {
    assert!(!name.contains("unlisted"), "a name that is not listed was looked up");
    let found: Vec<_> =
        name.split('.').filter_map(|label| label.replace('-', ".").replace('_', ":").parse().ok()).collect();
    if found.is_empty() { Err(io::ErrorKind::NotFound.into()) } else { Ok(found) }
}

fn name_of(addresses: &[&str]) -> String {
    addresses.iter().map(|address| address.replace('.', "-").replace(':', "_") + ".").collect::<String>()
        + "test"
}

fn policy(entries: &[(&str, Option<u16>)], upstream: &Upstream) -> Policy {
    let domains = entries.iter().map(|&(host, port)| Domain { host: host.into(), port }).collect();
    Policy::new(domains, upstream, resolve, || Ok(vec![OWN.parse().unwrap()]))
}

/// What the policy would do, as text.
async fn verdict(policy: &Policy, host: &str, port: u16) -> String {
    match policy.route(&Target { host: host.into(), port }, true).await {
        Ok(Route::Direct(addresses)) => {
            addresses.iter().map(|address| address.ip().to_string()).collect::<Vec<_>>().join(" ")
        }
        Ok(Route::Upstream(_)) => "upstream".into(),
        Ok(Route::Refused(_)) => "refused".into(),
        Err(_) => "unknown".into(),
    }
}

#[tokio::test]
async fn only_listed_names_and_ports_are_even_looked_up() {
    let policy = policy(&[("exact.test", None), ("*.wild.test", Some(443))], &Upstream::default());
    for (host, port) in [("exact.test", 1), ("a.wild.test", 443), ("a.b.wild.test", 443)] {
        assert_eq!(verdict(&policy, host, port).await, "unknown", "{host}");
    }
    for host in [
        "unlisted.exact.test",
        "exact.test.unlisted",
        "wild.test",
        "unlistedwild.test",
        "unlisted%.wild.test",
        PUBLIC,
    ] {
        assert_eq!(verdict(&policy, host, 443).await, "refused", "{host}");
    }
    assert_eq!(verdict(&policy, "unlisted.wild.test", 80).await, "refused");
}

#[tokio::test]
async fn a_listed_name_never_leads_to_a_private_address() {
    let policy = policy(&[("*.test", None)], &Upstream::default());
    let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 127.9.9.9 169.254.7.7 172.31.0.1 192.168.0.1 224.0.0.1 \
                   255.255.255.255 :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::a9fe:707 2002:7f00:1::1";
    for address in private.split_whitespace().chain([OWN]) {
        assert_eq!(verdict(&policy, &name_of(&[address]), 443).await, "refused", "{address}");
        assert_eq!(verdict(&policy, &name_of(&[address, PUBLIC]), 443).await, PUBLIC, "{address}");
    }
    assert_eq!(verdict(&policy, &name_of(&["2001:db8::1"]), 443).await, "2001:db8::1");
}

#[tokio::test]
async fn a_private_address_is_allowed_where_the_list_names_it() {
    let policy =
        policy(&[("*.test", None), ("10.0.0.1", Some(80)), ("localhost", Some(81))], &Upstream::default());
    let cases = [
        (name_of(&["10.0.0.1", "10.0.0.2"]), 80, "10.0.0.1"),
        (name_of(&["10.0.0.1"]), 81, "refused"),
        (name_of(&["127.0.0.1"]), 81, "127.0.0.1"),
        ("::ffff:10.0.0.1".into(), 80, "10.0.0.1"),
        ("localhost".into(), 81, "127.0.0.1 ::1"),
        ("localhost".into(), 80, "refused"),
    ];
    for (host, port, expected) in cases {
        assert_eq!(verdict(&policy, &host, port).await, expected, "{host}:{port}");
    }
}

#[tokio::test]
async fn the_machines_own_proxy_is_used_but_is_no_way_round_the_rules() {
    let upstream = Upstream {
        https_proxy: "http://proxy.test".into(),
        no_proxy: "direct.test".into(),
        ..Upstream::default()
    };
    let policy = policy(&[("*.test", None), ("localhost", Some(81))], &upstream);
    let cases = [
        (name_of(&[PUBLIC]), "upstream"),
        ("unresolved.test".into(), "upstream"),
        (name_of(&[PUBLIC, "10.0.0.1"]), "refused"),
        ("203-0-113-1.direct.test".into(), PUBLIC),
        ("unlisted.example".into(), "refused"),
    ];
    for (host, expected) in cases {
        assert_eq!(verdict(&policy, &host, 443).await, expected, "{host}");
    }
    assert_eq!(verdict(&policy, "localhost", 81).await, "127.0.0.1 ::1");
}

#[test]
fn a_target_has_one_spelling() {
    let of = |uri: &str| Target::of(&uri.parse().unwrap(), Some(80)).map(|target| target.authority());
    assert_eq!(of("http://good.test:1@Other.Test./").unwrap(), "other.test:80");
    assert_eq!(of("http://[::1]:81/").unwrap(), "[::1]:81");
    assert_eq!(
        [of("/path"), of("http://a.test:99999/"), of(&format!("http://{}/", "a".repeat(254)))],
        [None, None, None]
    );
}

/// A server for one connection. It answers a request's head with `reply`, and then echoes what came after it.
async fn server(reply: &'static str) -> (u16, JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let task = tokio::spawn(async move {
        let (mut peer, _) = listener.accept().await.unwrap();
        let (mut head, mut rest) = (Vec::new(), Vec::new());
        while !reply.is_empty() && !head.ends_with(b"\r\n\r\n") {
            head.push(peer.read_u8().await.unwrap());
        }
        peer.write_all(reply.as_bytes()).await.unwrap();
        let _ = peer.read_to_end(&mut rest).await;
        let _ = peer.write_all(&rest).await;
        String::from_utf8(head).unwrap()
    });
    (port, task)
}

/// Sends all of `request` at once, closes that direction, and returns the whole reply.
async fn ask(policy: Policy, request: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let proxy = Arc::new(Proxy::new(policy, UnixStream::pair().unwrap().0));
    let (_stays, departure) = watch::channel(false);
    tokio::spawn(proxy.serve(listener.accept().await.unwrap().0, Departure(departure)));
    let _ = client.write_all(request.as_bytes()).await;
    let _ = client.shutdown().await;
    let mut reply = Vec::new();
    let _ = client.read_to_end(&mut reply).await;
    String::from_utf8(reply).unwrap()
}

fn only(port: u16) -> Policy {
    policy(&[("127.0.0.1", Some(port))], &Upstream::default())
}

#[tokio::test]
async fn a_tunnel_keeps_early_bytes_and_survives_a_half_close() {
    let (port, _server) = server("").await;
    let reply = ask(only(port), &format!("CONNECT 127.0.0.1:{port} HTTP/1.1\r\n\r\nearly")).await;
    assert!(reply.starts_with("HTTP/1.1 200") && reply.ends_with("\r\n\r\nearly"), "{reply}");
}

#[tokio::test]
async fn a_plain_request_goes_to_the_host_of_its_url_without_the_proxys_headers() {
    let (port, server) = server("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok").await;
    let headers = "Host: other.test\r\nProxy-Authorization: x\r\nConnection: X-Hop\r\nX-Hop: 1\r\nX-Kept: 1";
    let reply =
        ask(only(port), &format!("GET http://127.0.0.1:{port}/a?b HTTP/1.1\r\n{headers}\r\n\r\n")).await;
    assert!(reply.ends_with("\r\n\r\nok"), "{reply}");
    assert_eq!(
        server.await.unwrap(),
        format!("GET /a?b HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nX-Kept: 1\r\n\r\n")
    );
}

#[tokio::test]
async fn a_request_that_is_malformed_or_too_large_reaches_no_server() {
    let (port, server) = server("").await;
    let cases = [
        ("GET / HTTP/1.1\r\n\r\n".to_owned(), "400"),
        ("\u{5}\u{1}\0".into(), "400"),
        ("CONNECT 127.0.0.1 HTTP/1.1\r\n\r\n".into(), "400"),
        (format!("GET https://127.0.0.1:{port}/ HTTP/1.1\r\n\r\n"), "400"),
        (format!("GET http://127.0.0.1:{port}/ HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(300_000)), "431"),
    ];
    for (request, status) in cases {
        let reply = ask(only(port), &request).await;
        assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "{request:.40}: {reply}");
    }
    assert!(!server.is_finished());
}

#[tokio::test]
async fn a_tunnel_goes_through_the_machines_own_proxy_with_its_credentials() {
    let (port, upstream) = server("HTTP/1.1 200 OK\r\n\r\nbanner ").await;
    let settings = Upstream { all_proxy: format!("http://me:pw@127.0.0.1:{port}"), ..Upstream::default() };
    let reply =
        ask(policy(&[("far.test", None)], &settings), "CONNECT far.test:22 HTTP/1.1\r\n\r\nearly").await;
    assert!(reply.ends_with("\r\n\r\nbanner early"), "{reply}");
    let head = upstream.await.unwrap();
    assert!(head.starts_with("CONNECT far.test:22 ") && head.contains("Basic bWU6cHc="), "{head}");
}

#[tokio::test]
async fn a_connection_beyond_the_limit_waits_for_another_to_end() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, served) = (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(0)));
    // Each client is told how many were being served with it.
    let (_open, closing) = watch::channel(false);
    tokio::spawn(Room::new(2).serve(listener, Departure(closing), move |mut client, _| {
        let served = served.clone();
        async move {
            client.write_u8(served.fetch_add(1, Ordering::Relaxed) as u8).await.unwrap();
            let _ = client.read_u8().await;
            served.fetch_sub(1, Ordering::Relaxed);
        }
    }));
    let mut clients = Vec::new();
    for _ in 0..10 {
        clients.push(TcpStream::connect(address).await.unwrap());
    }
    for mut client in clients {
        assert!(client.read_u8().await.unwrap() < 2);
        // It ends its connection with a byte, since a client that closes gives up its place even sooner.
        client.write_u8(0).await.unwrap();
        client.read_u8().await.unwrap_err();
    }
}
