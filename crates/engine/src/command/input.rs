//! One of a command's inputs.

use std::task::{Context, Poll, ready};

use spawnkeep_platform::Writer;
use spawnkeep_protocol::Failure;
use spawnkeep_protocol::session::Event;

use crate::backlog::Backlog;

/// Answers each write with one `Written`. The host bounds how many are outstanding.
pub struct Input {
    pub fd: u8,
    /// `None` once it is closed.
    writer: Option<Box<dyn Writer>>,
    backlog: Backlog,
    ending: bool,
}

impl Input {
    pub fn new(fd: u8, writer: Box<dyn Writer>) -> Self {
        Self { fd, writer: Some(writer), backlog: Backlog::default(), ending: false }
    }

    pub fn write(&mut self, bytes: Vec<u8>, events: &mut Vec<Event>) {
        self.backlog.push(bytes);
        if self.writer.is_none() {
            self.break_off(events);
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
        let waiting = std::mem::take(&mut self.backlog).len();
        events.extend((0..waiting).map(|_| Event::Written { fd: self.fd, failure: Some(failure.clone()) }));
    }

    pub fn poll(&mut self, cx: &mut Context<'_>, events: &mut Vec<Event>) -> Poll<()> {
        let Some(writer) = &mut self.writer else { return Poll::Pending };
        let before = self.backlog.len();
        let result = ready!(self.backlog.poll_write(cx, &mut **writer));
        events.extend((self.backlog.len()..before).map(|_| Event::Written { fd: self.fd, failure: None }));
        match result {
            Err(failure) => self.fail(&failure, events),
            Ok(_) if self.ending => self.end(),
            Ok(_) => {}
        }
        Poll::Ready(())
    }
}
