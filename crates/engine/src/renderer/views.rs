//! What is made of an output besides passing it on, and one turn of that work. This runs on another thread.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use spawnkeep_protocol::engine::Event;
use spawnkeep_protocol::{Failure, Size, Spec};
use tokio::sync::oneshot;

use super::display::Display;
use super::transcript::Transcript;
use crate::collector::Shared;

/// After this long a turn gives its thread back, since disks and the process table need those threads too.
pub const TURN: Duration = Duration::from_millis(5);

/// The most output that is rendered between two looks at the clock.
const PIECE_BYTES: usize = 16 << 10;

/// Every few bytes can cost a pass over a terminal's cells, so its pieces are this divided by their number.
const PIECE_CELL_BYTES: usize = 8 << 20;

pub enum Task {
    Render(VecDeque<u8>),
    Resize(Size),
    /// Reports the screen, if it has changed.
    ReportScreen,
    /// Gives out the rest of a large report, one event in each turn. All at once, it would block the event loop.
    ContinueReport(VecDeque<Event>),
    /// Brings the transcript's collector up to date.
    Flush,
    /// Completes the transcript. The screen goes on, since a terminal is read even after its stream has ended.
    EndTranscript,
    /// Reports the last screen, and frees its memory.
    Close,
    Confirm(oneshot::Sender<()>),
}

pub struct Views {
    transcript: Option<Transcript>,
    display: Option<Display>,
    terminal: Option<Size>,
}

impl Views {
    /// The views of this descriptor that `spec` asks for, if there are any.
    pub fn new(spec: &Spec, fd: u8, collectors: &[Option<Shared>]) -> Result<Option<Self>, Failure> {
        let size = spec.terminal.filter(|_| spec.screen && fd == 1);
        let display = size.map(|size| Display::new(size, spec.scrollback)).transpose()?;
        let streams = (0..=u8::MAX).zip(collectors).skip(spec.stdio.len());
        let transcript = match spec.transcripts.iter().zip(streams).find(|(config, _)| config.fd == fd) {
            Some((config, (stream, Some(collector)))) => {
                Some(Transcript::new(config, stream, collector.clone(), spec.terminal)?)
            }
            _ => None,
        };
        let is_wanted = transcript.is_some() || display.is_some();
        Ok(is_wanted.then_some(Self { transcript, display, terminal: spec.terminal }))
    }

    fn piece_bytes(&self) -> usize {
        let cells = self.terminal.map_or(1, |size| usize::from(size.rows) * usize::from(size.cols));
        (PIECE_CELL_BYTES / cells.max(1)).clamp(1, PIECE_BYTES)
    }
}

/// What a turn gives back.
pub struct Turn {
    pub views: Box<Views>,
    /// Those for which it had no time.
    pub tasks: VecDeque<Task>,
    pub rendered_bytes: usize,
    pub took: Duration,
    pub events: Vec<Event>,
    pub replies: String,
    pub confirmations: Vec<oneshot::Sender<()>>,
}

impl Turn {
    /// With `skips_output`, output is counted as left out, and the other tasks are still done.
    pub fn take(views: Box<Views>, tasks: VecDeque<Task>, skips_output: bool) -> Self {
        let began = Instant::now();
        let (events, replies, confirmations) = Default::default();
        let mut turn =
            Self { views, tasks, rendered_bytes: 0, took: Duration::ZERO, events, replies, confirmations };
        while turn.took < TURN
            && let Some(task) = turn.tasks.pop_front()
        {
            turn.perform(task, skips_output);
            turn.took = began.elapsed();
            if matches!(turn.tasks.front(), Some(Task::ContinueReport(_))) {
                break;
            }
        }
        turn
    }

    fn give_out(&mut self, mut report: VecDeque<Event>) {
        self.events.extend(report.pop_front());
        if !report.is_empty() {
            self.tasks.push_front(Task::ContinueReport(report));
        }
    }

    fn perform(&mut self, task: Task, skips_output: bool) {
        let piece_bytes = self.views.piece_bytes();
        let Views { transcript, display, terminal } = &mut *self.views;
        let events = &mut self.events;
        match task {
            Task::Render(bytes) if skips_output => {
                self.rendered_bytes += bytes.len();
                if let Some(transcript) = transcript {
                    transcript.skip(bytes.len());
                }
            }
            Task::Render(mut bytes) => {
                let (front, _) = bytes.as_slices();
                let piece = &front[..front.len().min(piece_bytes)];
                if let Some(transcript) = transcript {
                    transcript.push(piece, events);
                }
                if let Some(display) = display {
                    self.replies.push_str(&display.push(piece, events));
                }
                self.rendered_bytes += bytes.drain(..piece.len()).len();
                if !bytes.is_empty() {
                    self.tasks.push_front(Task::Render(bytes));
                }
            }
            Task::Resize(size) => {
                *terminal = Some(size);
                if let Some(transcript) = transcript {
                    transcript.resize(size);
                }
                if let Some(display) = display {
                    display.resize(size, events);
                }
            }
            Task::ReportScreen => {
                let report = display.iter_mut().flat_map(Display::report).collect();
                self.give_out(report);
            }
            Task::ContinueReport(report) => self.give_out(report),
            Task::Flush => events.extend(transcript.as_mut().map(Transcript::flush)),
            Task::EndTranscript => events.extend(transcript.take().map(Transcript::finish)),
            Task::Close => {
                let report = display.take().iter_mut().flat_map(Display::report).collect();
                self.give_out(report);
            }
            Task::Confirm(sender) => self.confirmations.push(sender),
        }
    }
}
