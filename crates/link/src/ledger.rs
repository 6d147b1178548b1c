//! What the far side may still say about a command. It is not trusted, so every event must have
//! been asked for, paid for with credit, or be the first of its kind. That bounds the host's memory.

use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use spawnkeep_engine::collector::Shared;
use spawnkeep_protocol::engine::{Answer, EXIT_CREDIT, Event, Question, Request, ScreenRow, Start};
use spawnkeep_protocol::tree::{Cause, Process, TreeEvent};
use spawnkeep_protocol::{Spec, Stdio};

/// The largest offset that JavaScript counts exactly.
const MAX_OFFSET: u64 = (1 << 53) - 1;

/// The rows of one screen and its history weigh less than this.
const MAX_SCREEN_BYTES: usize = 192 << 20;

type Verdict<T = ()> = Result<T, &'static str>;

#[derive(Default)]
pub struct Ledger {
    /// A command's grace. Nothing else has one.
    pub grace: Option<Duration>,
    streams: Vec<Stream>,
    seen: Vec<Discriminant<Event>>,
    seen_of_tree: Vec<Discriminant<TreeEvent>>,
    causes: Vec<Cause>,
    files: u64,
    writes: u64,
    answers: u64,
    releases: u64,
    terminations: u64,
    /// How many transcripts the command has, and how many more times one may be flushed.
    transcripts: u64,
    flushes: u64,
    /// How many more screens may come, the weight of the next one's rows so far, and whether a change may be told of.
    screens: u64,
    screen_bytes: usize,
    screen_changes: u64,
    /// True for a command until its proof, or the reason why there is none.
    owes_proof: bool,
}

struct Stream {
    /// False for an input, and once it has ended.
    open: bool,
    is_cut: bool,
    credit: u64,
    /// For a piped stream, the offset that its next bytes must have.
    offset: u64,
    collector: Option<Shared>,
}

impl Ledger {
    pub fn for_start(start: &Start, collectors: &[Option<Shared>]) -> Self {
        match start {
            Start::Command(spec) => Self::for_command(spec, collectors),
            Start::Attach(_) => Self::for_tree(),
            Start::Connect { window, .. } => {
                let stream = Stream {
                    open: true,
                    is_cut: false,
                    credit: (*window).into(),
                    offset: 0,
                    collector: None,
                };
                Self { streams: vec![stream], ..Self::default() }
            }
            Start::Listen { .. } => Self::for_query(),
        }
    }

    fn for_tree() -> Self {
        // A termination that the far side begins can escalate and leave survivors, and a lost keeper is
        // told of twice.
        Self { terminations: 4, owes_proof: true, ..Self::default() }
    }

    fn for_command(spec: &Spec, collectors: &[Option<Shared>]) -> Self {
        let stream = |(stdio, collector): (&Stdio, &Option<Shared>)| Stream {
            open: matches!(stdio, Stdio::Output | Stdio::Collect(_) | Stdio::Duplex),
            is_cut: false,
            credit: spec.window.into(),
            offset: 0,
            collector: collector.clone(),
        };
        // A transcript is like one more collected descriptor.
        let transcripts: Vec<_> =
            spec.transcripts.iter().map(|entry| Stdio::Collect(entry.keep.clone())).collect();
        Self {
            grace: Some(Duration::from_millis(spec.program.grace_ms.into())),
            streams: spec.stdio.iter().chain(&transcripts).zip(collectors).map(stream).collect(),
            transcripts: transcripts.len() as u64,
            flushes: transcripts.len() as u64,
            files: spec.stdio.iter().filter(|stdio| matches!(stdio, Stdio::File { .. })).count() as u64,
            screens: spec.screen.into(),
            // The far side releases by itself for `leftovers: 'release'`.
            releases: 1,
            ..Self::for_tree()
        }
    }

    pub fn for_query() -> Self {
        Self { answers: 1, ..Self::default() }
    }

    /// Notes what a request entitles the far side to say.
    pub fn record(&mut self, request: &Request) {
        match request {
            Request::Terminate { .. } => self.terminations += 2,
            Request::Release => self.releases += 1,
            Request::Write { .. } => self.writes += 1,
            Request::Ask { question } => {
                self.answers += 1;
                self.flushes += if let Question::Flush = question { self.transcripts } else { 0 };
                self.screens += u64::from(matches!(question, Question::Screen));
            }
            Request::Credit { fd, bytes } => {
                if let Ok(stream) = self.stream(*fd) {
                    stream.credit += u64::from(*bytes);
                }
            }
            _ => {}
        }
    }

    pub fn admit(&mut self, event: &Event) -> Verdict {
        match event {
            Event::Output { fd, offset, bytes } => {
                let stream = self.stream(*fd)?;
                stream.credit =
                    stream.credit.checked_sub(bytes.len() as u64).ok_or("output beyond its credit")?;
                let in_place =
                    if stream.collector.is_some() { *offset <= MAX_OFFSET } else { *offset == stream.offset };
                stream.offset += bytes.len() as u64;
                ensure(in_place && !bytes.is_empty(), "output that is empty or out of place")
            }
            Event::OutputEnded { fd, .. } => self.stream(*fd).map(Stream::end),
            Event::OutputCut { fd } => {
                ensure(!std::mem::replace(&mut self.stream(*fd)?.is_cut, true), "the same event twice")
            }
            Event::Grew { .. } => Err("an event that only the host makes"),
            Event::Written { .. } => spend(&mut self.writes),
            Event::Tree(event) => self.admit_of_tree(event),
            Event::Answer { answer } => {
                match answer {
                    Answer::Processes { processes } => check_ids(processes)?,
                    Answer::NamedTrees { trees } => trees.iter().try_for_each(|tree| check_id(tree.pid))?,
                    Answer::Foreground { process_group_id, .. } => check_id(*process_group_id)?,
                    Answer::Ports { ports } => ports.iter().try_for_each(|port| check_id(port.pid))?,
                    _ => {}
                }
                spend(&mut self.answers)
            }
            Event::Done { leftovers } => check_ids(leftovers).and(once(&mut self.seen, discriminant(event))),
            Event::DroppedEnv { .. } => once(&mut self.seen, discriminant(event)),
            Event::ScreenRows { rows } => {
                self.screen_bytes += rows.iter().map(ScreenRow::weight).sum::<usize>();
                let is_due = self.screens > 0 && !rows.is_empty() && self.screen_bytes <= MAX_SCREEN_BYTES;
                ensure(is_due, "rows that belong to no screen")
            }
            Event::Screen { .. } => {
                (self.screen_bytes, self.screen_changes) = (0, 1);
                spend(&mut self.screens)
            }
            Event::WritesToFile { .. } => spend(&mut self.files),
            Event::ScreenChanged => spend(&mut self.screen_changes),
            Event::Transcribed { .. } => spend(&mut self.flushes),
            Event::Closed => ensure(!self.owes_proof, "the end of a command without its proof"),
        }
    }

    fn admit_of_tree(&mut self, event: &TreeEvent) -> Verdict {
        let has_pid = self.seen_of_tree.contains(&discriminant(&TreeEvent::Started { pid: 0 }));
        match event {
            TreeEvent::Released => return spend(&mut self.releases),
            TreeEvent::Terminating { cause } => return once(&mut self.causes, *cause),
            TreeEvent::Escalated => return spend(&mut self.terminations),
            TreeEvent::Survivors { processes } => {
                return check_ids(processes).and(spend(&mut self.terminations));
            }
            TreeEvent::Lost { .. } | TreeEvent::Unproven { .. } => {
                self.owes_proof = false;
                return spend(&mut self.terminations);
            }
            TreeEvent::LeftRunning => return Err("an event that only an exiting host gets"),
            TreeEvent::Started { pid } => {
                ensure(self.owes_proof, "a pid after the end of the command")?;
                check_id(*pid)?;
            }
            TreeEvent::Exited { .. } | TreeEvent::Gone { .. } => {
                self.owes_proof &= !matches!(event, TreeEvent::Gone { .. });
                for stream in &mut self.streams {
                    stream.credit += EXIT_CREDIT;
                }
            }
            TreeEvent::Failed { .. } | TreeEvent::Cancelled => {
                self.owes_proof = false;
                ensure(!has_pid, "a failed start after a pid")?;
            }
        }
        once(&mut self.seen_of_tree, discriminant(event))
    }

    /// Adds a piece to the host's copy of a collector, and returns that.
    pub fn collect(&mut self, fd: u8, offset: u64, bytes: &[u8]) -> Verdict<&Shared> {
        let shared = self.stream(fd)?.collector.as_ref().ok_or("bytes for a stream that is not collected")?;
        let mut collector = shared.lock();
        let gap = offset.checked_sub(collector.total()).filter(|_| offset < MAX_OFFSET - bytes.len() as u64);
        collector.skip(gap.ok_or("collected bytes out of place")?);
        collector.push(bytes);
        Ok(shared)
    }

    pub fn collector(&self, fd: usize) -> Option<&Shared> {
        self.streams.get(fd)?.collector.as_ref()
    }

    fn stream(&mut self, fd: u8) -> Verdict<&mut Stream> {
        self.streams.get_mut(usize::from(fd)).filter(|stream| stream.open).ok_or("a stream that is not open")
    }
}

impl Stream {
    fn end(&mut self) {
        self.open = false;
        if let Some(collector) = &self.collector {
            collector.lock().end();
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.end();
    }
}

fn ensure(condition: bool, offence: &'static str) -> Verdict {
    if condition { Ok(()) } else { Err(offence) }
}

fn once<T: PartialEq>(seen: &mut Vec<T>, kind: T) -> Verdict {
    ensure(!seen.contains(&kind), "the same event twice").map(|()| seen.push(kind))
}

fn spend(allowance: &mut u64) -> Verdict {
    *allowance = allowance.checked_sub(1).ok_or("a reply that was not asked for")?;
    Ok(())
}

/// A caller who signals such an id, wrongly taking it for a local one, would hit many processes.
fn check_id(pid: i32) -> Verdict {
    ensure(pid > 1, "a pid of 1 or less")
}

fn check_ids(processes: &[Process]) -> Verdict {
    processes.iter().try_for_each(|process| check_id(process.pid))
}
