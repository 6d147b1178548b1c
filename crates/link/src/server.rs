//! The far side: an engine whose host is at the other end of stdin and stdout.

use std::collections::{BTreeMap, HashMap};
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use spawnkeep_engine::{Config, Engine, Runner, Sink};
use spawnkeep_platform::{Chunk, Duplex, Executable, Platform, ReadLimits, Variables};
use spawnkeep_protocol::engine::{Answer, Event, Request, Start};
use spawnkeep_protocol::frame::{COMPLETION, Decoder};
use spawnkeep_protocol::link::{Down, MAX_UP_BYTES, Packet, Up, greeting};
use spawnkeep_protocol::tree::TreeEvent;
use spawnkeep_protocol::{Id, Spec, Stdio};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, interval_at, sleep_until, timeout};

use crate::collector_sync::CollectorSync;
use crate::heartbeat;
use crate::outbox::Outbox;
use crate::withheld_credit::{READ_AHEAD, WithheldCredit};

/// How many packets may arrive ahead of one that is missing.
const MAX_EARLY: usize = 1 << 16;

/// Serves one host until it closes the link, or is silent for `lease`. Either way the keepers then
/// end the trees, just as when a local host dies.
pub fn serve(nonce: &str, lease: Duration) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        let platform =
            spawnkeep_platform::open(Executable::Current, Variables::default()).map_err(io::Error::other)?;
        serve_on(platform, spawnkeep_platform::standard_streams().map_err(io::Error::other)?, nonce, lease)
            .await
    });
    runtime.shutdown_background();
    result
}

pub(crate) async fn serve_on(
    platform: Arc<dyn Platform>,
    mut stream: Duplex,
    nonce: &str,
    lease: Duration,
) -> io::Result<()> {
    let (sender, events) = unbounded_channel();
    let mut server = Server::new(platform, sender);
    server.outbox.backlog.push(format!("\n{}\n", greeting(nonce)).into());
    let result = server.converse(&mut stream, events, lease).await;
    if let Some(engine) = &server.engine {
        // A host that says goodbye may be exiting, and waits for the completion line as its proof.
        if matches!(result, Ok(true)) {
            engine.end_trees().await;
        }
        engine.close().await;
    }
    if result? {
        server.outbox.backlog.push(format!("{COMPLETION}\n").into());
        while !server.outbox.backlog.is_empty() {
            let write = poll_fn(|cx| server.outbox.backlog.poll_write(cx, &mut *stream.1));
            timeout(lease, write).await?.map_err(io::Error::other)?;
        }
    }
    Ok(())
}

/// The engine's events, on their way to the outbox.
struct EventQueue(UnboundedSender<Down>);

impl Sink for EventQueue {
    fn emit(&self, id: Id, events: Vec<Event>) {
        for event in events {
            _ = self.0.send(Down::Event { id, event });
        }
    }

    fn evicted(&self, path: &str) {
        let _ = self.0.send(Down::Evicted { path: path.into() });
    }
}

struct Server {
    platform: Arc<dyn Platform>,
    events: Arc<EventQueue>,
    /// Made by `Hello`.
    engine: Option<Engine>,
    outbox: Outbox,
    decoder: Decoder,
    expected: u64,
    early: BTreeMap<u64, Up>,
    syncs: HashMap<Id, Vec<CollectorSync>>,
    withheld_credits: BTreeMap<(Id, u8), WithheldCredit>,
    closing: bool,
}

impl Server {
    fn new(platform: Arc<dyn Platform>, events: UnboundedSender<Down>) -> Self {
        Self {
            platform,
            events: Arc::new(EventQueue(events)),
            engine: None,
            outbox: Outbox::default(),
            decoder: Decoder::new(COMPLETION, MAX_UP_BYTES),
            expected: 0,
            early: BTreeMap::new(),
            syncs: HashMap::new(),
            withheld_credits: BTreeMap::new(),
            closing: false,
        }
    }

    /// Returns whether the host said goodbye.
    async fn converse(
        &mut self,
        (input, output): &mut Duplex,
        mut events: UnboundedReceiver<Down>,
        lease: Duration,
    ) -> io::Result<bool> {
        let (mut buffer, limits) = (Vec::new(), ReadLimits::bytes(256 << 10));
        let mut heard_at = Instant::now();
        let mut beat = interval_at(heard_at + heartbeat(lease), heartbeat(lease));
        while !self.closing {
            self.advance_outbox();
            let sync_at = self.update_syncs();
            self.advance_outbox();
            let read = tokio::select! {
                biased;
                read = poll_fn(|cx| input.poll_read(cx, &mut buffer, limits)) => Some(read),
                _ = beat.tick() => {
                    self.outbox.beat();
                    None
                }
                // If this process has been stopped, the host's heartbeats are waiting unnoticed.
                () = sleep_until(heard_at + lease) => match input.try_read(&mut buffer, limits) {
                    Poll::Ready(read) => Some(read),
                    Poll::Pending => return Err(io::Error::other("the host has been silent for the whole lease")),
                },
                Some(message) = events.recv() => {
                    self.forward(message);
                    None
                }
                count = poll_fn(|cx| self.outbox.backlog.poll_write(cx, &mut **output)) => {
                    count.map_err(io::Error::other)?;
                    None
                }
                () = sleep_until(sync_at.unwrap_or(heard_at)), if sync_at.is_some() => None,
            };
            match read.transpose().map_err(io::Error::other)? {
                Some(Chunk::End) => return Ok(false),
                Some(_) => {
                    heard_at = Instant::now();
                    self.receive(&buffer)?;
                    buffer.clear();
                }
                None => {}
            }
        }
        Ok(true)
    }

    /// Packets may come twice, or out of order. Each is obeyed once, in order.
    fn receive(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while let Some(frame) = self.decoder.next(&mut bytes).map_err(io::Error::other)? {
            let Packet { sequence, message } = Packet::read(&frame)?;
            if sequence >= self.expected {
                self.early.insert(sequence, message);
            }
            while let Some(message) = self.early.remove(&self.expected) {
                self.expected += 1;
                self.obey(message)?;
            }
            if self.early.len() > MAX_EARLY {
                return Err(io::Error::other("a packet from the host never arrived"));
            }
        }
        Ok(())
    }

    fn obey(&mut self, message: Up) -> io::Result<()> {
        match (message, &self.engine) {
            (Up::Hello { max_spill_bytes, resumable }, None) => {
                self.outbox.resumable = resumable;
                let config = Config {
                    platform: self.platform.clone(),
                    temp_dir: std::env::temp_dir(),
                    max_spill_bytes,
                };
                self.engine =
                    Some(Engine::new(config, tokio::runtime::Handle::current(), self.events.clone()));
            }
            (_, None) | (Up::Hello { .. }, _) => {
                return Err(io::Error::other("Hello must come first, and once"));
            }
            (Up::Start { id, start: Start::Connect { tree, port, window } }, Some(engine)) => {
                let withheld = window.saturating_sub(READ_AHEAD);
                self.withheld_credits.insert((id, 0), WithheldCredit::new(withheld));
                engine.start(id, Start::Connect { tree, port, window: window - withheld });
            }
            (Up::Start { id, start: start @ (Start::Attach(_) | Start::Listen { .. }) }, Some(engine)) => {
                engine.start(id, start);
            }
            (Up::Start { id, start: Start::Command(mut spec) }, Some(engine)) => {
                let withheld = spec.window.saturating_sub(READ_AHEAD);
                spec.window -= withheld;
                let stdio = spec.stdio.clone();
                let sizes: Vec<_> = spec.collected().map(Option::<&_>::cloned).collect();
                let streams = (0..=u8::MAX).zip(sizes).zip(engine.start(id, localise(*spec)?.into()));
                let syncs = streams.filter_map(|((fd, sizes), collector)| {
                    Some(CollectorSync::new(id, fd, collector?, &sizes?))
                });
                self.syncs.insert(id, syncs.collect());
                for (fd, stdio) in (0..).zip(stdio) {
                    match stdio {
                        Stdio::Output | Stdio::Duplex => {
                            _ = self.withheld_credits.insert((id, fd), WithheldCredit::new(withheld))
                        }
                        // A tee may begin with what is in memory, for which it needs all its credit.
                        Stdio::Collect(_) => grant(engine, id, fd, withheld),
                        _ => {}
                    }
                }
            }
            (Up::Request { id, request: Request::Credit { fd, bytes } }, Some(engine)) => {
                let credit = self.withheld_credits.get_mut(&(id, fd));
                grant(engine, id, fd, credit.map_or(bytes, |credit| credit.add(bytes.into(), 0)));
            }
            (Up::Request { id, request }, Some(engine)) => engine.request(id, request),
            (Up::Query { id, query }, Some(engine)) => engine.query(id, query),
            (Up::Ack { next }, _) => self.outbox.acknowledge(next),
            (Up::Mark { bytes }, _) => self.outbox.scheduler.push(Down::Reached { bytes }),
            (Up::Reached { bytes }, _) => self.outbox.scheduler.window.confirm(bytes),
            (Up::Pause, _) => self.outbox.pause(),
            (Up::Resume { next }, _) => self.outbox.resume(next),
            (Up::Close, _) => self.closing = true,
        }
        Ok(())
    }

    fn forward(&mut self, message: Down) {
        if let Down::Event { id, event } = &message
            && let Some(syncs) = self.syncs.get_mut(id)
        {
            match event {
                Event::Grew { fd } => {
                    return syncs.iter_mut().for_each(|sync| sync.stale |= sync.fd == *fd);
                }
                Event::Tree(TreeEvent::Started { .. }) | Event::Written { .. } => {}
                Event::Screen { .. } | Event::ScreenRows { .. } | Event::ScreenChanged => {}
                Event::Answer { answer } if *answer != Answer::Flushed => {}
                Event::Output { fd, .. } => {
                    syncs
                        .iter_mut()
                        .filter(|sync| sync.fd == *fd)
                        .for_each(|sync| sync.update(&mut self.outbox.scheduler));
                }
                // The host may read its collectors at any other event, and must find them current.
                _ => syncs.iter_mut().for_each(|sync| sync.update(&mut self.outbox.scheduler)),
            }
        }
        if let Down::Event { id, event: Event::Closed } = message {
            self.syncs.remove(&id);
            while let Some((&key, _)) = self.withheld_credits.range((id, 0)..=(id, u8::MAX)).next() {
                self.withheld_credits.remove(&key);
            }
        }
        // This news overtakes the updates that wait, so they must not name the file again.
        if let Down::Evicted { path } = &message {
            for waiting in self.outbox.scheduler.waiting() {
                if let Down::Collected { spill, .. } = waiting {
                    spill.take_if(|named| named == path);
                }
            }
        }
        self.outbox.scheduler.push(message);
    }

    /// Sends what may go now, and lets the engine read as much again.
    fn advance_outbox(&mut self) {
        self.outbox.advance(|id, fd, bytes| {
            if let (Some(credit), Some(engine)) = (self.withheld_credits.get_mut(&(id, fd)), &self.engine) {
                grant(engine, id, fd, credit.add(0, bytes as u64));
            }
        });
    }

    /// Sends the updates that are due, and says when the next one is.
    fn update_syncs(&mut self) -> Option<Instant> {
        let now = Instant::now();
        let next = self.syncs.values_mut().flatten().filter_map(|sync| {
            if sync.due(&mut self.outbox.scheduler)? <= now {
                sync.update(&mut self.outbox.scheduler);
            }
            sync.due(&mut self.outbox.scheduler)
        });
        next.min()
    }
}

fn grant(engine: &Engine, id: Id, fd: u8, bytes: u32) {
    if bytes > 0 {
        engine.request(id, Request::Credit { fd, bytes });
    }
}

/// Gives a spec this machine's environment.
fn localise(mut spec: Spec) -> io::Result<Spec> {
    if spec.share_group || spec.stdio.iter().any(|stdio| matches!(stdio, Stdio::Host { .. })) {
        return Err(io::Error::other("a remote command cannot share the host's descriptors"));
    }
    let env = &mut spec.program.env;
    if env.inherit {
        env.base = spawnkeep_platform::environment();
    }
    Ok(spec)
}
