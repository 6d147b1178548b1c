//! The places for connections, and what becomes of a connection whose client has closed or exited.
//!
//! A client that has exited looks like one that has only closed its sending side, and waits for an answer.
//! So neither keeps its place, and both are served until too many have gathered or the gateway closes.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::io::Interest;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::task::JoinSet;

/// How long a server may take to read the last bytes of a client that has gone.
pub const DRAIN_LIMIT: Duration = Duration::from_secs(60);

pub struct Room {
    size: usize,
    places: Arc<Semaphore>,
    /// Oldest first. Dropping one tells its connection that the client counts as gone.
    half_closed: Mutex<VecDeque<oneshot::Sender<()>>>,
}

/// Becomes true once a connection's client counts as gone.
#[derive(Clone)]
pub struct Departure(pub watch::Receiver<bool>);

impl Departure {
    pub async fn happened(mut self) {
        let _ = self.0.wait_for(|has_gone| *has_gone).await;
    }
}

impl Room {
    /// It serves `size` open connections, and as many that are half closed. Further ones wait in the kernel's queue.
    pub fn new(size: usize) -> Arc<Self> {
        Arc::new(Self { size, places: Arc::new(Semaphore::new(size)), half_closed: Mutex::default() })
    }

    /// Serves `listener` until `closing` happens, and then until all that its clients had sent is passed on.
    pub async fn serve<Served>(
        self: Arc<Self>,
        listener: TcpListener,
        closing: Departure,
        serve_one: impl Fn(TcpStream, Departure) -> Served,
    ) -> io::Result<()>
    where
        Served: Future<Output = ()> + Send + 'static,
    {
        let mut connections = JoinSet::new();
        let mut admit = async |client: TcpStream| {
            while connections.try_join_next().is_some() {}
            let place = self.places.clone().acquire_owned().await;
            let (has_gone, departure) = watch::channel(false);
            let (half_close, room, closing) = (half_close_of(&client), self.clone(), closing.clone());
            let served = serve_one(client, Departure(departure));
            let watched = async move {
                half_close.await;
                drop(place);
                tokio::select! {
                    _ = room.join_half_closed() => {}
                    () = closing.happened() => {}
                }
                has_gone.send_replace(true);
                tokio::time::sleep(DRAIN_LIMIT).await;
            };
            connections.spawn(async {
                tokio::select! {
                    () = served => {}
                    () = watched => {}
                }
            });
        };
        loop {
            tokio::select! {
                biased;
                client = spawnkeep_relay::accept(&listener) => admit(client).await,
                () = closing.clone().happened() => break,
            }
        }
        // A client may have connected, written and exited before the runtime noticed.
        let listener = listener.into_std()?;
        while let Ok((client, _)) = listener.accept() {
            client.set_nonblocking(true)?;
            admit(TcpStream::from_std(client)?).await;
        }
        connections.join_all().await;
        Ok(())
    }

    /// Resolves once it is the oldest of too many.
    fn join_half_closed(&self) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        let mut all = self.half_closed.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|sender| !sender.is_closed());
        all.push_back(sender);
        if all.len() > self.size {
            all.pop_front();
        }
        receiver
    }
}

/// Another descriptor for the same connection.
pub fn copy_of(stream: &TcpStream) -> io::Result<TcpStream> {
    TcpStream::from_std(stream.as_fd().try_clone_to_owned()?.into())
}

/// Resolves when the client has closed its sending side, even if its last bytes are still unread.
fn half_close_of(client: &TcpStream) -> impl Future<Output = ()> + use<> {
    let copy = copy_of(client);
    async move {
        // Out of descriptors, the connection just keeps its place.
        let Ok(copy) = copy else { return std::future::pending().await };
        while copy.ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed()) {
            let _ =
                copy.try_io(Interest::READABLE, || io::Result::<()>::Err(io::ErrorKind::WouldBlock.into()));
        }
    }
}
