//! One forwarded connection whose client is at the host. Its two directions are the input and the output
//! of descriptor 0, so a link treats it as it does a command's streams.

use std::io;

use spawnkeep_platform::os_failure;
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::engine::{Event, Request};
use spawnkeep_relay::Relayed;
use tokio::io::AsyncWriteExt;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::Task;

const FD: u8 = 0;

/// The most that one `Output` event holds.
const CHUNK_BYTES: usize = 64 << 10;

/// Runs until both directions have ended, the connection breaks, or the host ends it. `Terminate` resets the
/// connection, and `CloseOutput` closes it in good order.
pub async fn carry(Task { id, sink, mut requests, dialer, port }: Task, window: u32) -> Vec<Event> {
    let emit = |event| sink.emit(id, vec![event]);
    let credit = Semaphore::new(window as usize);
    // The host bounds how many of its writes are unanswered.
    let (writes, queue) = unbounded_channel();
    let obey = async {
        let mut writes = Some(writes);
        loop {
            match requests.recv().await {
                Some(Request::Write { bytes, .. }) => _ = writes.as_ref().map(|writes| writes.send(bytes)),
                Some(Request::EndInput { .. }) => writes = None,
                Some(Request::Credit { bytes, .. }) => credit.add_permits(bytes as usize),
                Some(Request::CloseOutput { .. }) => return true,
                Some(Request::Terminate { .. }) | None => return false,
                Some(_) => {}
            }
        }
    };
    let mut connection = None;
    let relay = async {
        let server = connection.insert(Relayed::new(dialer.connect(port, None).await?));
        let (from_server, to_server) = server.split();
        let up = async {
            tokio::select! {
                () = write_input(to_server, queue, &emit) => Ok(()),
                () = dialer.tree_gone() => Ok(()),
            }
        };
        tokio::try_join!(up, read_output(from_server, &credit, &emit))
            .map_err(|error| os_failure(error, "the forwarded connection broke"))?;
        Ok::<_, Failure>(true)
    };
    let outcome = tokio::select! {
        outcome = relay => outcome,
        is_orderly = obey => Ok(is_orderly),
    };
    if let (Ok(true), Some(server)) = (&outcome, connection) {
        server.finish();
    }
    outcome.map_or_else(Event::failed, |_| vec![Event::Closed])
}

/// A failure only ends this direction. The other still passes on what the server sent first.
async fn write_input(mut server: WriteHalf<'_>, mut queue: UnboundedReceiver<Vec<u8>>, emit: impl Fn(Event)) {
    while let Some(bytes) = queue.recv().await {
        if server.write_all(&bytes).await.is_err() {
            return;
        }
        emit(Event::Written { fd: FD, failure: None });
    }
    let _ = server.shutdown().await;
}

async fn read_output(server: ReadHalf<'_>, credit: &Semaphore, emit: impl Fn(Event)) -> io::Result<()> {
    let mut offset = 0;
    loop {
        drop(credit.acquire().await);
        server.readable().await?;
        let mut bytes = vec![0; credit.available_permits().min(CHUNK_BYTES)];
        let count = match server.try_read(&mut bytes) {
            Ok(0) => break,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
            read => read?,
        };
        credit.forget_permits(count);
        bytes.truncate(count);
        bytes.shrink_to_fit();
        emit(Event::Output { fd: FD, offset, bytes });
        offset += count as u64;
        tokio::task::yield_now().await;
    }
    emit(Event::OutputEnded { fd: FD, failure: None });
    Ok(())
}
