//! The first part of a termination: each member is asked to stop once, and is given time to.

use std::time::Duration;

use spawnkeep_protocol::tree::Cause;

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
    /// The same, for those that are most likely stopping. Nothing brings their TERM forward.
    last_call: Option<(Time, Vec<M>)>,
}

impl<M: Member> Grace<M> {
    /// Begins a grace of `length` for `judged`, and says whom to ask now.
    pub fn begin(
        now: Time,
        length: Duration,
        (signal, cause): (Signal, Cause),
        judged: impl Iterator<Item = (M, Verdict)>,
        released: Vec<M>,
    ) -> (Self, Output<M>) {
        let (mut members, mut asked_before, mut later, mut due) = (Vec::new(), Vec::new(), Vec::new(), now);
        let (mut last, mut last_due) = (Vec::new(), now);
        for (member, verdict) in judged {
            match verdict {
                Verdict::Leave if signal == TERM => asked_before.push(member),
                Verdict::AskLater(at)
                    if signal == TERM && longest_delay(cause, length) != Some(Duration::ZERO) =>
                {
                    due = due.max(at + length);
                    asked_before.push(member.clone());
                    later.push(member);
                }
                Verdict::AskLast(at) if signal == TERM => {
                    last_due = last_due.max(at + length).min(now + length * 3 / 4);
                    asked_before.push(member.clone());
                    last.push(member);
                }
                _ => members.push(member),
            }
        }
        let put_off = (!later.is_empty()).then_some((due, later));
        let last_call = (!last.is_empty()).then_some((last_due, last));
        let mut grace = Self { length, ends_at: due + length, put_off, last_call };
        grace.hurry(now, cause);
        (grace, Output::Ask { signal, members, asked_before, released })
    }

    /// Has it end within one grace from now, if `cause` means that somebody is waiting for that.
    pub fn hurry(&mut self, now: Time, cause: Cause) {
        let Some(longest_delay) = longest_delay(cause, self.length) else { return };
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
        self.put_off.iter().chain(&self.last_call).map(|&(due, _)| due).fold(self.ends_at, Time::min)
    }

    /// The members whose TERM can be put off no longer.
    pub fn take_due(&mut self, now: Time) -> Option<Vec<M>> {
        let is_due = |&mut (due, _): &mut (Time, Vec<M>)| due.min(self.ends_at) <= now;
        let due = [self.put_off.take_if(is_due), self.last_call.take_if(is_due)];
        let members: Vec<M> = due.into_iter().flatten().flat_map(|(_, members)| members).collect();
        (!members.is_empty()).then_some(members)
    }
}

/// How long a TERM may be put off for a doubtful request. There is no limit if nobody waits for the tree.
fn longest_delay(cause: Cause, grace: Duration) -> Option<Duration> {
    match cause {
        Cause::Cleanup | Cause::HostGone => None,
        Cause::HostExit => Some(grace * 3 / 4),
        Cause::Terminate
        | Cause::Abort
        | Cause::Timeout
        | Cause::Idle
        | Cause::Output
        | Cause::Memory
        | Cause::Cpu
        | Cause::Processes
        | Cause::Leftovers
        | Cause::ConfinementLost => Some(Duration::ZERO),
    }
}
