//! Decides which message crosses the link next, in either direction.
//!
//! Whatever a transport has been given is delivered in order, and it may hold megabytes. So bytes of
//! output and input are held back here, in a lane for each command, and only a [`Window`] of them is
//! on its way at any time. The lanes take turns. A message without such bytes waits only for the
//! earlier ones in its own lane.

mod window;

use std::collections::VecDeque;

use spawnkeep_protocol::Id;
use spawnkeep_protocol::engine::{Event, Request};
use spawnkeep_protocol::link::{Down, Up};

use self::window::Window;

/// A command that has little to say does not wait for its turn among the floods.
const SMALL_BYTES: usize = 4 << 10;

/// What the scheduler needs to know of a message.
pub trait Message: Sized {
    /// Asks the other side to confirm that this many bytes have arrived in all.
    fn mark(bytes: u64) -> Self;

    /// The command whose other messages it must not overtake, if there is one.
    fn lane(&self) -> Option<Id>;

    /// How many bytes of output or input it carries.
    fn size(&self) -> usize;

    /// Takes off the first `most` bytes as a message of their own, if there are more and that is allowed.
    fn split_front(&mut self, most: usize) -> Option<Self>;
}

pub struct Scheduler<M> {
    ready: VecDeque<M>,
    /// In the order of their turns. None is empty, and each begins with a message that carries bytes.
    lanes: VecDeque<(Id, VecDeque<M>)>,
    pub window: Window,
}

impl<M> Default for Scheduler<M> {
    fn default() -> Self {
        Self { ready: VecDeque::new(), lanes: VecDeque::new(), window: Window::default() }
    }
}

impl<M: Message> Scheduler<M> {
    pub fn push(&mut self, message: M) {
        let Some(id) = message.lane() else { return self.admit(message) };
        match (self.lanes.iter_mut().find(|(lane, _)| *lane == id), message.size()) {
            (Some((_, waiting)), _) => waiting.push_back(message),
            (None, 0) => self.admit(message),
            (None, ..=SMALL_BYTES) if self.window.has_headroom() => self.admit(message),
            (None, _) => self.lanes.push_back((id, [message].into())),
        }
    }

    /// The next message to send, if any may go now.
    pub fn pop(&mut self) -> Option<M> {
        if self.ready.is_empty() {
            match self.window.take_mark() {
                Some(bytes) => return Some(M::mark(bytes)),
                None if !self.lanes.is_empty() && self.window.has_room() => self.give_turn(),
                None => {}
            }
        }
        self.ready.pop_front()
    }

    /// The messages that wait in the lanes.
    pub fn waiting(&mut self) -> impl Iterator<Item = &mut M> {
        self.lanes.iter_mut().flat_map(|(_, waiting)| waiting)
    }

    fn give_turn(&mut self) {
        let Some((id, mut waiting)) = self.lanes.pop_front() else { return };
        let piece = waiting.front_mut().and_then(|first| first.split_front(self.window.turn_bytes()));
        if let Some(message) = piece.or_else(|| waiting.pop_front()) {
            self.admit(message);
        }
        let free = waiting.iter().take_while(|message| message.size() == 0).count();
        self.ready.extend(waiting.drain(..free));
        if !waiting.is_empty() {
            self.lanes.push_back((id, waiting));
        }
    }

    fn admit(&mut self, message: M) {
        self.window.note_sent(message.size());
        self.ready.push_back(message);
    }
}

impl Message for Down {
    fn mark(bytes: u64) -> Self {
        Self::Mark { bytes }
    }

    fn lane(&self) -> Option<Id> {
        if let Self::Event { id, .. } | Self::Collected { id, .. } = self { Some(*id) } else { None }
    }

    fn size(&self) -> usize {
        match self {
            Self::Event { event: Event::Output { bytes, .. }, .. } | Self::Collected { bytes, .. } => {
                bytes.len()
            }
            _ => 0,
        }
    }

    fn split_front(&mut self, most: usize) -> Option<Self> {
        let cut = |offset: &mut u64, bytes: &mut Vec<u8>| {
            *offset += most as u64;
            (*offset - most as u64, bytes.drain(..most).as_slice().to_vec())
        };
        match self {
            Self::Event { id, event: Event::Output { fd, offset, bytes } } if bytes.len() > most => {
                let (offset, bytes) = cut(offset, bytes);
                Some(Self::Event { id: *id, event: Event::Output { fd: *fd, offset, bytes } })
            }
            Self::Collected { id, fd, offset, bytes, spill } if bytes.len() > most => {
                let (offset, bytes) = cut(offset, bytes);
                Some(Self::Collected { id: *id, fd: *fd, offset, bytes, spill: spill.clone() })
            }
            _ => None,
        }
    }
}

impl Message for Up {
    fn mark(bytes: u64) -> Self {
        Self::Mark { bytes }
    }

    /// Other requests overtake a command's input, as they do when it runs locally.
    fn lane(&self) -> Option<Id> {
        match self {
            Self::Request { id, request: Request::Write { .. } | Request::EndInput { .. } } => Some(*id),
            _ => None,
        }
    }

    fn size(&self) -> usize {
        if let Self::Request { request: Request::Write { bytes, .. }, .. } = self { bytes.len() } else { 0 }
    }

    /// Each write gets one answer, so it stays whole. The host cuts its input into small ones.
    fn split_front(&mut self, _: usize) -> Option<Self> {
        None
    }
}

#[cfg(test)]
mod tests;
