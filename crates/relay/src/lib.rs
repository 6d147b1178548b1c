//! Joins two TCP connections, so that their far ends talk as if they were connected to each other.
//!
//! Each direction ends by itself, so a half-closed connection goes on. A side that does not read holds
//! the other back. A connection that breaks is reset on the other side too, and never looks complete.

use std::cell::RefCell;
use std::io;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

/// The most that is read at once, which is also the most that one direction holds.
const CHUNK_BYTES: usize = 128 << 10;

/// How long to wait after a failed `accept`, which usually means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

thread_local! {
    /// Every connection reads into this, so an idle one holds no memory.
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; CHUNK_BYTES]);
}

/// The next connection. It waits out a failure, since the listener itself stays good.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

/// Closes a connection in the way that tells its peer of a failure.
pub fn reset(stream: TcpStream) {
    let _ = stream.set_zero_linger();
}

/// Relays until both directions have ended. Dropping the future resets both connections.
///
/// Once `client_has_gone` resolves, it only finishes passing on what the client has sent, and does not wait
/// for the server to close.
pub async fn join_for_client(
    client: TcpStream,
    server: TcpStream,
    client_has_gone: impl Future<Output = ()>,
) {
    let (mut client, mut server) = (Relayed::new(client), Relayed::new(server));
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let is_uploaded = Notify::new();
    let up = async { copy(from_client, to_server).await.map(|()| is_uploaded.notify_one()) };
    // Until then the server's bytes are read, or closing its socket would discard what is still unsent.
    let down = async {
        tokio::select! {
            result = copy(from_server, to_client) => result.map(|()| true),
            _ = async { tokio::join!(is_uploaded.notified(), client_has_gone) } => Ok(false),
        }
    };
    if let Ok(((), is_whole)) = tokio::try_join!(up, down) {
        server.finish();
        if is_whole {
            client.finish();
        }
    }
}

/// Like [`join_for_client`], but once `server_has_gone` resolves it only finishes passing on what the server
/// has sent, and does not wait for the client to close.
pub async fn join_for_server(
    client: TcpStream,
    server: TcpStream,
    server_has_gone: impl Future<Output = ()>,
) {
    let (mut client, mut server) = (Relayed::new(client), Relayed::new(server));
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let up = async {
        tokio::select! {
            result = copy(from_client, to_server) => result,
            () = server_has_gone => Ok(()),
        }
    };
    if tokio::try_join!(up, copy(from_server, to_client)).is_ok() {
        client.finish();
        server.finish();
    }
}

/// One side of a relay. Dropping it before it is finished resets the connection.
pub struct Relayed {
    stream: TcpStream,
    is_finished: bool,
}

impl Relayed {
    /// Takes a connection over.
    pub fn new(stream: TcpStream) -> Self {
        // The two ends have made their own choice about delaying small writes.
        let _ = stream.set_nodelay(true);
        Self { stream, is_finished: false }
    }

    /// Its two directions.
    pub fn split(&mut self) -> (ReadHalf<'_>, WriteHalf<'_>) {
        self.stream.split()
    }

    /// Closes it in good order.
    pub fn finish(mut self) {
        self.is_finished = true;
    }
}

impl Drop for Relayed {
    fn drop(&mut self) {
        if !self.is_finished {
            let _ = self.stream.set_zero_linger();
        }
    }
}

/// Fails only if `from` breaks. If `to` does, its own reader finds that out, after it has passed on
/// whatever was sent first, such as a server's reason for refusing an upload.
async fn copy(from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
    loop {
        from.readable().await?;
        let unsent = BUFFER.with_borrow_mut(|buffer| {
            let count = from.try_read(buffer)?;
            io::Result::Ok(
                (count > 0).then(|| buffer[to.try_write(&buffer[..count]).unwrap_or(0)..count].to_vec()),
            )
        });
        match unsent {
            Ok(Some(bytes)) if to.write_all(&bytes).await.is_err() => return Ok(()),
            // A flood must not keep the thread's other tasks from their turn.
            Ok(Some(_)) => tokio::task::yield_now().await,
            Ok(None) => return to.shutdown().await.or(Ok(())),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
}
