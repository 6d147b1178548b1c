//! One of a command's inputs.

use std::collections::VecDeque;
use std::task::{Context, Poll, ready};

use spawnkeep_platform::Writer;
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::engine::Event;

use crate::backlog::Backlog;

/// A program that asks its terminal questions and reads no answers gets no more than this many.
const MAX_WAITING_REPLIES: usize = 64;

/// Answers each write with one `Written`. The host bounds how many are outstanding.
pub struct Input {
    pub fd: u8,
    /// `None` once it is closed.
    writer: Option<Box<dyn Writer>>,
    backlog: Backlog,
    /// The backlog's tickets for the chunks that are a screen's replies, and not the host's writes.
    replies: VecDeque<u64>,
    ending: bool,
}

impl Input {
    pub fn new(fd: u8, writer: Box<dyn Writer>) -> Self {
        Self {
            fd,
            writer: Some(writer),
            backlog: Backlog::default(),
            replies: VecDeque::new(),
            ending: false,
        }
    }

    pub fn write(&mut self, bytes: Vec<u8>, events: &mut Vec<Event>) {
        self.backlog.push(bytes);
        if self.writer.is_none() {
            self.break_off(events);
        }
    }

    /// Queues an emulated screen's answers to the program's queries.
    pub fn reply(&mut self, bytes: Vec<u8>) {
        if self.writer.is_some() && self.replies.len() < MAX_WAITING_REPLIES {
            self.replies.push_back(self.backlog.push(bytes));
        }
    }

    /// Closes it, once the backlog has been written.
    pub fn end(&mut self) {
        self.ending = true;
        self.writer.take_if(|_| self.backlog.is_empty());
    }

    /// Closes it, and fails the writes that wait.
    pub fn break_off(&mut self, events: &mut Vec<Event>) {
        self.fail(
            &Failure::system("EPIPE", "the command has exited or closed its input: broken pipe (EPIPE)"),
            events,
        );
    }

    fn fail(&mut self, failure: &Failure, events: &mut Vec<Event>) {
        self.writer = None;
        let waiting = self.waiting_writes();
        self.backlog = Backlog::default();
        self.replies.clear();
        events.extend((0..waiting).map(|_| Event::Written { fd: self.fd, failure: Some(failure.clone()) }));
    }

    fn waiting_writes(&self) -> usize {
        self.backlog.len() - self.replies.len()
    }

    pub fn poll(&mut self, cx: &mut Context<'_>, events: &mut Vec<Event>) -> Poll<()> {
        let before = self.waiting_writes();
        let Some(writer) = &mut self.writer else { return Poll::Pending };
        let result = ready!(self.backlog.poll_write(cx, &mut **writer));
        self.replies.retain(|&ticket| !self.backlog.has_sent(ticket));
        events.extend((self.waiting_writes()..before).map(|_| Event::Written { fd: self.fd, failure: None }));
        match result {
            Err(failure) => self.fail(&failure, events),
            Ok(_) if self.ending => self.end(),
            Ok(_) => {}
        }
        Poll::Ready(())
    }
}
