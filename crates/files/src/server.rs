//! The server: it gives each call a thread, so that a slow one delays no other.

mod fault;
mod operations;
mod replace;
#[cfg_attr(unix, path = "server/unix.rs")]
#[cfg_attr(windows, path = "server/windows.rs")]
mod system;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use parking_lot::{FairMutex, Mutex};

use self::fault::Fault;
use crate::protocol::{Answer, HEADER_BYTES, Kind, MAX_PAYLOAD_BYTES, Request, header, parse_header};

/// What the host says to a call that is under way. If it cancels the call or goes, the channel closes.
enum Order {
    Data(Vec<u8>),
    Commit,
    Credit(u32),
}

struct Server {
    /// The calls take turns, a frame at a time.
    output: FairMutex<File>,
    calls: Mutex<HashMap<u32, Sender<Order>>>,
    /// Buffers whose data has been stored. Fresh memory would cost more than the copy into it does.
    spare_buffers: Mutex<Vec<Vec<u8>>>,
}

/// Serves on stdin and stdout until stdin ends. A write that is not yet complete is then given up.
pub fn serve() -> io::Result<()> {
    let (input, output) = system::take_standard_streams()?;
    let server =
        Server { output: FairMutex::new(output), calls: Mutex::default(), spare_buffers: Mutex::default() };
    thread::scope(|scope| {
        let result = server.dispatch(BufReader::new(input), scope);
        server.calls.lock().clear();
        result.or_else(|error| if error.kind() == io::ErrorKind::UnexpectedEof { Ok(()) } else { Err(error) })
    })
}

impl Server {
    /// This never waits for a call. The host bounds how much it sends ahead.
    fn dispatch<'scope>(
        &'scope self,
        mut input: BufReader<File>,
        scope: &'scope thread::Scope<'scope, '_>,
    ) -> io::Result<()> {
        let malformed = || io::Error::other("a request is malformed");
        let mut is_wide = false;
        loop {
            let mut head = [0; HEADER_BYTES];
            input.read_exact(&mut head)?;
            let (id, kind, length) = parse_header(head).ok_or_else(malformed)?;
            // A user's pipes share one allowance, so this one is wide only while a large file comes through it.
            let wants_wide =
                length == MAX_PAYLOAD_BYTES || (is_wide && !matches!(kind, Kind::Commit | Kind::Cancel));
            if std::mem::replace(&mut is_wide, wants_wide) != wants_wide {
                system::set_pipe_size(input.get_ref(), if wants_wide { 1 << 20 } else { 64 << 10 });
            }
            let spare = (kind == Kind::Data).then(|| self.spare_buffers.lock().pop());
            let mut payload = spare.flatten().unwrap_or_default();
            payload.resize(length, 0);
            input.read_exact(&mut payload)?;
            let order = match kind {
                Kind::Message => {
                    self.begin(id, serde_json::from_slice(&payload)?, scope);
                    continue;
                }
                Kind::Cancel => {
                    self.calls.lock().remove(&id);
                    continue;
                }
                Kind::Data => Order::Data(payload),
                Kind::Commit => Order::Commit,
                Kind::Credit => {
                    Order::Credit(u32::from_le_bytes(payload.try_into().map_err(|_| malformed())?))
                }
            };
            // The call may have failed meanwhile.
            if let Some(call) = self.calls.lock().get(&id) {
                let _ = call.send(order);
            }
        }
    }

    fn begin<'scope>(&'scope self, id: u32, request: Request, scope: &'scope thread::Scope<'scope, '_>) {
        let (sender, orders) = channel();
        self.calls.lock().insert(id, sender);
        let work = move || self.finish(id, operations::perform(&Call { id, server: self, orders }, request));
        if let Err(error) = thread::Builder::new().spawn_scoped(scope, work) {
            self.finish(id, Err(error.into()));
        }
    }

    fn finish(&self, id: u32, result: Result<Answer, Fault>) {
        self.calls.lock().remove(&id);
        // If the host has gone, stdin ends too.
        let _ = self.answer(id, &result.unwrap_or_else(Answer::from));
    }

    fn answer(&self, id: u32, answer: &Answer) -> io::Result<()> {
        let json = serde_json::to_vec(answer)?;
        self.output.lock().write_all(&[&header(id, Kind::Message, json.len())[..], &json].concat())
    }
}

/// One call's end of the conversation.
struct Call<'a> {
    id: u32,
    server: &'a Server,
    orders: Receiver<Order>,
}

impl Call<'_> {
    fn next_order(&self) -> Result<Order, Fault> {
        self.orders.recv().map_err(|_| Fault::new("ECANCELED"))
    }

    fn answer(&self, answer: &Answer) -> io::Result<()> {
        self.server.answer(self.id, answer)
    }

    /// Sends what is in `frame` after the room for its header.
    fn send_data(&self, frame: &mut [u8]) -> io::Result<()> {
        let head = header(self.id, Kind::Data, frame.len() - HEADER_BYTES);
        frame[..HEADER_BYTES].copy_from_slice(&head);
        self.server.output.lock().write_all(frame)
    }

    /// Hands each piece of a write's data to `store`, until the host says that it is complete.
    fn receive(&self, mut store: impl FnMut(&[u8]) -> Result<(), Fault>) -> Result<(), Fault> {
        loop {
            match self.next_order()? {
                Order::Data(bytes) => {
                    store(&bytes)?;
                    self.answer(&Answer::Stored)?;
                    let mut spare_buffers = self.server.spare_buffers.lock();
                    if spare_buffers.len() < 16 {
                        spare_buffers.push(bytes);
                    }
                }
                Order::Commit => return Ok(()),
                Order::Credit(_) => return Err(Fault::new("EINVAL")),
            }
        }
    }
}
