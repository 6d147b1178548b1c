//! The first part of a termination: each member is asked to stop once, and is given time to.

use std::time::Duration;

use spawnkeep_protocol::engine::Cause;

use crate::earlier::Verdict;
use crate::messages::{Member, Output, Signal, TERM, Time};

/// A grace that has begun.
#[derive(Debug)]
pub struct Grace<M> {
    length: Duration,
    /// When KILL is due.
    pub ends_at: Time,
    /// Members that may be stopping already, and the time at which they get a TERM all the same.
    put_off: Option<(Time, Vec<M>)>,
}

impl<M: Member> Grace<M> {
    /// Begins a grace of `length` for `judged`, and says whom to ask now. There is no `cause` if the
    /// host has died.
    pub fn begin(
        now: Time,
        length: Duration,
        (signal, cause): (Signal, Option<Cause>),
        judged: impl Iterator<Item = (M, Verdict)>,
        released: Vec<M>,
    ) -> (Self, Output<M>) {
        let (mut members, mut asked_before, mut later, mut due) = (Vec::new(), Vec::new(), Vec::new(), now);
        for (member, verdict) in judged {
            match verdict {
                Verdict::Leave if signal == TERM => asked_before.push(member),
                Verdict::AskLater(at) if signal == TERM && cause != Some(Cause::Request) => {
                    due = due.max(at + length);
                    asked_before.push(member.clone());
                    later.push(member);
                }
                _ => members.push(member),
            }
        }
        let put_off = (!later.is_empty()).then_some((due, later));
        let mut grace = Self { length, ends_at: due + length, put_off };
        grace.hurry(now, cause);
        (grace, Output::Ask { signal, members, asked_before, released })
    }

    /// Has it end within one grace from now, if `cause` means that somebody is waiting for that.
    pub fn hurry(&mut self, now: Time, cause: Option<Cause>) {
        let longest_delay = match cause {
            Some(Cause::Request) => Duration::ZERO,
            Some(Cause::HostExit) => self.length * 3 / 4,
            Some(Cause::Cleanup) | None => return,
        };
        self.ends_at = self.ends_at.min(now + self.length);
        if let Some((due, _)) = &mut self.put_off {
            *due = (*due).min(now + longest_delay);
        }
    }

    /// Signalling a large tree takes time, and its last member gets a whole grace too.
    pub fn note_asked(&mut self, now: Time) {
        self.ends_at = self.ends_at.max(now + self.length);
    }

    pub fn wake_at(&self) -> Time {
        self.put_off.as_ref().map_or(self.ends_at, |&(due, _)| due.min(self.ends_at))
    }

    /// The members whose TERM can be put off no longer.
    pub fn take_due(&mut self, now: Time) -> Option<Vec<M>> {
        let ends_at = self.ends_at;
        self.put_off.take_if(|&mut (due, _)| due.min(ends_at) <= now).map(|(_, members)| members)
    }
}
