//! The host's end of an IPC channel on Bun and Deno, whose own sockets cannot carry descriptors.

use std::io::{self, ErrorKind};
use std::os::fd::{IntoRawFd, OwnedFd};
use std::sync::Arc;

use napi::bindgen_prelude::{Buffer, Function};
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi::{Env, Result};
use napi_derive::napi;
use spawnkeep_sys::{errno_of, fd, socket};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::mailbox::Notifier;
use crate::runtime;

const READ_BYTES: usize = 64 << 10;

#[napi(object)]
pub struct Received {
    /// They are empty once the other side has closed the channel.
    pub bytes: Buffer,
    /// The caller must close these.
    pub descriptors: Vec<i32>,
}

/// A socket whose calls never wait. One that would have to returns `null`, and `on_ready` is called
/// when it is worth repeating.
#[napi]
pub struct IpcSocket {
    open: Option<Open>,
}

struct Open {
    socket: Arc<AsyncFd<OwnedFd>>,
    on_ready: Arc<Notifier>,
    runtime: Handle,
    /// The task that waits until the socket can be read, and the one that waits until it can be written.
    waits: [Option<JoinHandle<()>>; 2],
}

#[napi]
impl IpcSocket {
    /// Uses a copy of `descriptor`, so the caller still has to close its own.
    #[napi(constructor, catch_unwind)]
    pub fn new(env: &Env, descriptor: i32, on_ready: Function<'_, (), ()>) -> Result<Self> {
        let on_ready =
            on_ready.build_threadsafe_function().callee_handled::<false>().weak::<true>().build()?;
        let open = || {
            let runtime = runtime::handle()?;
            let _entered = runtime.enter();
            let socket = fd::watch(fd::duplicate_raw(descriptor)?, Interest::READABLE | Interest::WRITABLE)?;
            let (socket, on_ready) = (Arc::new(socket), Arc::new(on_ready));
            Ok(Open { socket, on_ready, runtime: runtime.clone(), waits: [None, None] })
        };
        open().map(|open| Self { open: Some(open) }).map_err(|error| throw(env, &error))
    }

    /// Sends as much of `bytes` as fits, with a copy of `descriptor`, and says how much that was.
    #[napi(catch_unwind)]
    pub fn send(&mut self, env: &Env, bytes: &[u8], descriptor: Option<i32>) -> Result<Option<f64>> {
        self.attempt(env, Interest::WRITABLE, |socket| {
            let copy = descriptor.map(fd::duplicate_raw).transpose()?;
            socket::send(socket, bytes, copy.as_slice()).map(|count| count as f64)
        })
    }

    #[napi(catch_unwind)]
    pub fn receive(&mut self, env: &Env) -> Result<Option<Received>> {
        let mut space = vec![0; READ_BYTES];
        self.attempt(env, Interest::READABLE, |socket| {
            let mut descriptors = Vec::<OwnedFd>::new();
            let count = socket::receive(socket, &mut space, &mut descriptors)?;
            let descriptors = descriptors.into_iter().map(IntoRawFd::into_raw_fd).collect();
            Ok(Received { bytes: space[..count].into(), descriptors })
        })
    }

    #[napi(catch_unwind)]
    pub fn close(&mut self) {
        self.open = None;
    }

    fn attempt<T>(
        &mut self,
        env: &Env,
        interest: Interest,
        mut call: impl FnMut(&OwnedFd) -> io::Result<T>,
    ) -> Result<Option<T>> {
        let Some(open) = &mut self.open else { return Ok(None) };
        let would_block = |error: &io::Error| error.kind() == ErrorKind::WouldBlock;
        // The kernel is asked first, since tokio may not have heard yet of a child's last message.
        // The second try is what makes tokio forget that the socket was ready.
        let result = match call(open.socket.get_ref()) {
            Err(error) if would_block(&error) => open.socket.try_io(interest, call),
            result => result,
        };
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if would_block(&error) => {
                open.wait_for(interest);
                Ok(None)
            }
            Err(error) => Err(throw(env, &error)),
        }
    }
}

impl Open {
    fn wait_for(&mut self, interest: Interest) {
        let (socket, on_ready) = (self.socket.clone(), self.on_ready.clone());
        let wait = self.runtime.spawn(async move {
            let _ = socket.ready(interest).await;
            on_ready.call((), ThreadsafeFunctionCallMode::NonBlocking);
        });
        if let Some(earlier) = self.waits[usize::from(interest.is_writable())].replace(wait) {
            earlier.abort();
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.waits.iter().flatten().for_each(JoinHandle::abort);
    }
}

fn throw(env: &Env, error: &io::Error) -> napi::Error {
    let code = format!("{:?}", errno_of(error));
    env.throw_error(&format!("the IPC channel failed: {error}"), Some(&code))
        .err()
        .unwrap_or_else(|| napi::Error::from_status(napi::Status::PendingException))
}
