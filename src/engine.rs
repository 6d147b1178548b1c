//! An engine, here or far away, as a JavaScript object. Specs, requests and queries come as JSON.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use napi::bindgen_prelude::{Function, Uint8ArraySlice};
use napi::{CleanupEnvHook, Env, Error, Result};
use napi_derive::napi;
use spawnkeep_engine::{Config, Engine};
use spawnkeep_link::{Client, LinkConfig, LinkEvent};
use spawnkeep_platform::Duplex;
use spawnkeep_platform::{Executable, Variables, os_failure};
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::engine::{Request, Start};
use tokio::runtime::Handle;

use crate::exit::{self, Backend};
use crate::mailbox::{JsEvent, Mailbox, QueuedEvent};
use crate::reader::Reader;
use crate::{KEEPER, bug, runtime, throw};

#[napi(object, object_to_js = false)]
pub struct LocalOptions {
    /// The one executable to use, if the user has named it.
    pub keeper: Option<String>,
    pub beside: String,
    pub cache: Option<String>,
    pub temp_dir: String,
    /// As for `useEnvironment`.
    pub environment: Option<String>,
    pub max_spill_bytes: f64,
}

#[napi(object, object_to_js = false)]
pub struct LinkOptions {
    pub nonce: String,
    pub lease_ms: u32,
    pub max_spill_bytes: f64,
    /// A socket to the far side, of which the link takes a copy. Without one it is resumable.
    pub socket: Option<i32>,
    /// Another to write to, if `socket` is only to be read.
    pub write_socket: Option<i32>,
}

/// What is needed when the Node environment ends: the mailbox, and the engine's key in [`exit`].
/// napi never frees the data of a cleanup hook that is removed, so this is emptied first.
type CleanupData = Rc<Cell<Option<(Arc<Mailbox>, u64)>>>;

fn end_with_environment(data: CleanupData) {
    if let Some((mailbox, key)) = data.take() {
        mailbox.close();
        exit::end(key);
    }
}

#[napi(js_name = "Engine")]
pub struct NativeEngine {
    backend: Backend,
    mailbox: Arc<Mailbox>,
    variables: Variables,
    runtime: Handle,
    /// `worker.terminate()` closes none of an addon's descriptors, so keepers would see no EOF.
    cleanup: Option<(CleanupEnvHook<CleanupData>, CleanupData)>,
}

#[napi]
impl NativeEngine {
    #[napi(factory, catch_unwind)]
    pub fn local(env: &Env, options: LocalOptions, on_mail: Function<'_, (), ()>) -> Result<Self> {
        let executable = match options.keeper {
            Some(path) => Executable::At(path.into()),
            None => Executable::Embedded {
                bytes: KEEPER,
                beside: options.beside.into(),
                cache: options.cache.map(Into::into),
            },
        };
        let variables = Variables::default();
        variables.replace(options.environment);
        let config = Config {
            platform: spawnkeep_platform::open(executable, variables.clone())
                .map_err(|failure| throw(env, &failure))?,
            temp_dir: options.temp_dir.into(),
            max_spill_bytes: options.max_spill_bytes as u64,
        };
        Self::new(env, &on_mail, variables, |runtime, mailbox| {
            Ok(Backend::Local(Arc::new(Engine::new(config, runtime.clone(), mailbox))))
        })
    }

    #[napi(factory, catch_unwind)]
    pub fn remote(env: &Env, options: LinkOptions, on_mail: Function<'_, (), ()>) -> Result<Self> {
        let config = LinkConfig {
            nonce: options.nonce,
            lease: Duration::from_millis(options.lease_ms.into()),
            max_spill_bytes: options.max_spill_bytes as u64,
            resumable: options.socket.is_none(),
        };
        Self::new(env, &on_mail, Variables::default(), |runtime, mailbox| {
            let sink = mailbox.clone();
            let transport = Box::new(move |event| mailbox.post([QueuedEvent::Link(event)]));
            let _context = runtime.enter();
            let stream = options.socket.map(|socket| open_link(socket, options.write_socket)).transpose();
            let stream = stream.map_err(|failure| throw(env, &failure))?;
            Ok(Backend::Remote(Client::new(config, stream, runtime, sink, transport)))
        })
    }

    /// Starts something under `id`. For a command, `base` is the environment's lowest layer, with a NUL
    /// after each entry. Without it, that is the process's own.
    #[napi(catch_unwind)]
    pub fn start(&self, id: u32, start: String, base: Option<String>) -> Result<Vec<Option<Reader>>> {
        let mut start: Start = serde_json::from_str(&start).map_err(bug)?;
        if let Start::Command(spec) = &mut start {
            spec.program.env.base = base.map_or_else(spawnkeep_platform::environment, String::into_bytes);
        }
        Ok(self.runner().start(id, start).into_iter().map(|collector| collector.map(Reader::new)).collect())
    }

    /// Says where a local engine finds its own settings, such as `SPAWNKEEP_NAMED_DIR`: among these
    /// entries, or else in the process's environment.
    #[napi(catch_unwind)]
    pub fn use_environment(&self, entries: Option<String>) {
        self.variables.replace(entries);
    }

    #[napi(catch_unwind)]
    pub fn request(&self, id: u32, request: String) -> Result<()> {
        self.runner().request(id, serde_json::from_str(&request).map_err(bug)?);
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn write(&self, id: u32, fd: u8, bytes: Uint8ArraySlice<'_>) {
        self.runner().request(id, Request::Write { fd, bytes: bytes.to_vec() });
    }

    #[napi(catch_unwind)]
    pub fn query(&self, id: u32, query: String) -> Result<()> {
        self.runner().query(id, serde_json::from_str(&query).map_err(bug)?);
        Ok(())
    }

    /// How many events wait. Call it once for each wake-up.
    #[napi(catch_unwind)]
    pub fn answer(&self) -> u32 {
        self.mailbox.answer() as u32
    }

    /// The next event, or its JSON.
    #[napi(catch_unwind, ts_return_type = "EngineEvent | string | null")]
    pub fn pop<'env>(&self, env: &'env Env) -> Result<Option<JsEvent<'env>>> {
        self.mailbox.pop().map(|event| event.into_js(env)).transpose()
    }

    /// Blocks until this command's next event.
    #[napi(catch_unwind, ts_return_type = "EngineEvent | string | null")]
    pub fn wait_for<'env>(
        &self,
        env: &'env Env,
        id: u32,
        timeout_ms: Option<f64>,
    ) -> Result<Option<JsEvent<'env>>> {
        let timeout = timeout_ms.and_then(|ms| Duration::try_from_secs_f64(ms.max(0.0) / 1e3).ok());
        self.mailbox.wait_for(id, timeout).map(|event| event.into_js(env)).transpose()
    }

    #[napi(catch_unwind)]
    pub fn announce_starts(&self, announce: bool) {
        self.mailbox.announce_starts(announce);
    }

    #[napi(catch_unwind)]
    pub fn hold(&self, env: &Env, held: bool) -> Result<()> {
        self.mailbox.hold(env, held)
    }

    /// Cleans up in good order, and then sends `ended`.
    #[napi(catch_unwind)]
    pub fn close(&self) {
        match &self.backend {
            Backend::Remote(client) => client.close(),
            Backend::Local(engine) => {
                let (closed, mailbox) = (engine.close(), self.mailbox.clone());
                self.runtime.spawn(async move {
                    closed.await;
                    mailbox.post([QueuedEvent::Link(LinkEvent::Ended(None))]);
                });
            }
        }
    }

    /// Lets go of everything at once. No event follows.
    #[napi(catch_unwind)]
    pub fn destroy(&mut self, env: &Env) -> Result<()> {
        let Some((hook, data)) = self.cleanup.take() else { return Ok(()) };
        if let Some((_, key)) = data.take() {
            exit::unregister(key);
        }
        self.mailbox.close();
        match &self.backend {
            Backend::Local(engine) => drop(engine.close()),
            Backend::Remote(client) => client.cut("the runtime has ended"),
        }
        env.remove_env_cleanup_hook(hook)
    }

    #[napi(catch_unwind)]
    pub fn feed(&self, text: String) -> Result<()> {
        self.client().map(|client| client.feed(text.as_bytes()))
    }

    #[napi(catch_unwind)]
    pub fn write_raw(&self, bytes: Uint8ArraySlice<'_>) -> Result<()> {
        self.client().map(|client| client.write_raw(bytes.to_vec()))
    }

    #[napi(catch_unwind)]
    pub fn pause(&self) -> Result<()> {
        self.client().map(Client::pause)
    }

    #[napi(catch_unwind)]
    pub fn resume(&self) -> Result<()> {
        self.client().map(Client::resume)
    }

    /// Ends the link, and sends `ended` with this reason after the events that came before.
    #[napi(catch_unwind)]
    pub fn cut(&self, reason: String) -> Result<()> {
        self.client().map(|client| client.cut(&reason))
    }
}

impl NativeEngine {
    fn new(
        env: &Env,
        on_mail: &Function<'_, (), ()>,
        variables: Variables,
        backend: impl FnOnce(&Handle, Arc<Mailbox>) -> Result<Backend>,
    ) -> Result<Self> {
        let runtime =
            runtime::handle().map_err(|error| throw(env, &os_failure(error, "cannot start the engine")))?;
        let mailbox = Arc::new(Mailbox::new(on_mail)?);
        let backend = backend(&runtime, mailbox.clone())?;
        let data =
            Rc::new(Cell::new(Some((mailbox.clone(), exit::register(backend.clone(), runtime.clone())))));
        let cleanup = Some((env.add_env_cleanup_hook(data.clone(), end_with_environment)?, data));
        Ok(Self { backend, mailbox, variables, runtime, cleanup })
    }

    fn runner(&self) -> &dyn spawnkeep_engine::Runner {
        match &self.backend {
            Backend::Local(engine) => &**engine,
            Backend::Remote(client) => client,
        }
    }

    fn client(&self) -> Result<&Client> {
        match &self.backend {
            Backend::Remote(client) => Ok(client),
            Backend::Local(_) => Err(Error::from_reason("a local engine has no link")),
        }
    }
}

fn open_link(socket: i32, write_socket: Option<i32>) -> std::result::Result<Duplex, Failure> {
    let (reader, writer) = spawnkeep_platform::open_stream(socket)?;
    let other = write_socket.map(spawnkeep_platform::open_stream).transpose()?;
    Ok((reader, other.map_or(writer, |(_, writer)| writer)))
}
