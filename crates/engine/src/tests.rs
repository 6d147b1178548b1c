//! The engine on the fake platform, with a paused clock.

mod exit;
mod failures;
mod fates;
mod orders;
mod stalls;

use std::time::Duration;

use parking_lot::Mutex;
use spawnkeep_platform::fake::{FakePlatform, FakeTree, Order};
use spawnkeep_protocol::engine::{Answer, Question};
use spawnkeep_protocol::tree::{Cause, Exit, Process, TreeEvent};
use spawnkeep_protocol::{Collect, ErrorCode, Failure, Leftovers, Spec, Spill, Stdio};
use tokio::time::Instant;

use super::*;

const STARTED: TreeEvent = TreeEvent::Started { pid: 7 };

#[derive(Default)]
struct Recorder(Mutex<Vec<Event>>);

impl Sink for Recorder {
    fn emit(&self, _id: Id, events: Vec<Event>) {
        self.0.lock().extend(events);
    }
}

/// An engine with one command.
struct Bench {
    engine: Engine,
    platform: Arc<FakePlatform>,
    tree: FakeTree,
    collectors: Vec<Option<Shared>>,
    recorder: Arc<Recorder>,
}

impl Bench {
    fn start(spec: Spec) -> Self {
        let (platform, recorder) = (Arc::new(FakePlatform::default()), Arc::new(Recorder::default()));
        let config = Config { platform: platform.clone(), temp_dir: "tmp".into(), max_spill_bytes: 1 << 30 };
        let engine = Engine::new(config, tokio::runtime::Handle::current(), recorder.clone());
        let collectors = engine.start(0, spec.into());
        Self { engine, tree: platform.tree(0).unwrap(), platform, collectors, recorder }
    }

    /// Lets `ms` pass, and gives the events since the last call.
    async fn after(&self, ms: u64) -> Vec<Event> {
        tokio::time::sleep(Duration::from_millis(ms)).await;
        std::mem::take(&mut self.recorder.0.lock())
    }

    /// Like `after`, with only the kinds of the events.
    async fn kinds_after(&self, ms: u64) -> String {
        self.after(ms).await.iter().map(kind).collect::<Vec<_>>().join(" ")
    }

    /// Lets `ms` pass, and gives the causes of all the orders to terminate that the tree has had.
    async fn terminations_after(&self, ms: u64) -> Vec<Cause> {
        tokio::time::sleep(Duration::from_millis(ms)).await;
        let cause = |order| if let Order::Terminate(cause) = order { Some(cause) } else { None };
        self.tree.orders().into_iter().filter_map(cause).collect()
    }

    fn collector(&self) -> parking_lot::MutexGuard<'_, collector::Collector> {
        self.collectors.iter().flatten().next().unwrap().lock()
    }
}

fn kind(event: &Event) -> String {
    let text = if let Event::Tree(event) = event { format!("{event:?}") } else { format!("{event:?}") };
    text.chars().take_while(char::is_ascii_alphabetic).collect()
}

/// A command whose descriptor 1 is `output`.
fn with_output(output: Stdio) -> Spec {
    Spec { stdio: vec![Stdio::Ignore, output], window: 1 << 20, drain_ms: 100, ..Spec::default() }
}

/// A collector with a head and a tail of four bytes each, which spills what does not fit.
fn spilling() -> Stdio {
    let spill = Spill { after_bytes: 8, max_bytes: 1 << 30, ..Spill::default() };
    Stdio::Collect(Collect { max_bytes: 4, head_bytes: 4, tee: false, spill: Some(spill) })
}

fn exited(exit_code: u32) -> TreeEvent {
    let exit =
        Exit { exit_code: Some(exit_code), signal: None, user_ms: 0.0, system_ms: 0.0, max_rss_bytes: 0.0 };
    TreeEvent::Exited { exit }
}

fn lost() -> Failure {
    Failure::new(ErrorCode::KeeperLost, "lost")
}
