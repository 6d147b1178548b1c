//! The first part of a termination: each member is asked to stop once, and is given time to.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use spawnkeep_protocol::session::Cause;
use spawnkeep_sys::process;
use spawnkeep_sys::table::Entry;

use super::hangup::Hangup;
use super::stop_requests::{StopRequests, Verdict};
use crate::signaller::Signaller;

/// The grace of a termination.
pub struct Grace {
    /// When KILL is due.
    pub ends_at: Instant,
    /// Members that may be stopping already, and the time at which they get a TERM all the same.
    put_off: Option<(Instant, Vec<Entry>)>,
    hangup: Option<Hangup>,
}

/// How a termination is to begin.
pub struct Terms<'a> {
    pub signal: Signal,
    /// `None` if the host has died.
    pub cause: Option<Cause>,
    pub grace: Duration,
    pub earlier: &'a StopRequests,
    pub signaller: Signaller,
}

impl Grace {
    /// Asks those of `members` to stop that have not been asked yet. The `spared` must get no signal.
    pub fn begin(terms: &Terms<'_>, members: &[Entry], spared: &[Entry], hangup: Option<Hangup>) -> Self {
        let Terms { signal, cause, grace, signaller, .. } = *terms;
        let (now, clock) = (Instant::now(), process::monotonic_time());
        let verdicts = terms.earlier.judge(members, clock.saturating_sub(grace));
        // An exiting host waits for no more than the grace, so the TERM must come within it.
        let wait = if cause == Some(Cause::HostExit) { grace * 3 / 4 } else { grace };
        let (mut to_ask, mut later, mut others, mut due) = (Vec::new(), Vec::new(), spared.to_vec(), now);
        for (&member, verdict) in members.iter().zip(verdicts) {
            match verdict {
                Verdict::Leave if signal == Signal::SIGTERM => others.push(member),
                Verdict::AskLater(at) if signal == Signal::SIGTERM && cause != Some(Cause::Request) => {
                    due = due.max(now + (at + wait).saturating_sub(clock));
                    later.push(member);
                }
                _ => to_ask.push(member),
            }
        }
        // A stopped process cannot act on an earlier request either.
        signaller.send(&[&later[..], &others[spared.len()..]].concat(), &[Signal::SIGCONT], spared);
        others.extend(&later);
        signaller.send(&to_ask, &[signal, Signal::SIGCONT], &others);
        let ends_at = match cause {
            _ if signal == Signal::SIGKILL => now,
            Some(Cause::HostExit) => Instant::now() + grace,
            _ => due.max(Instant::now()) + grace,
        };
        Self { ends_at, put_off: (!later.is_empty()).then_some((due, later)), hangup }
    }

    /// Has it end within `grace` from now, for a host that has begun to exit.
    pub fn shorten(&mut self, grace: Duration) {
        let now = Instant::now();
        self.ends_at = self.ends_at.min(now + grace);
        if let Some((due, _)) = &mut self.put_off {
            *due = (*due).min(now + grace * 3 / 4);
        }
    }

    /// When to call [`advance`](Self::advance), or else to start killing.
    pub fn deadline(&self) -> Instant {
        let others =
            self.put_off.iter().map(|&(due, _)| due).chain(self.hangup.iter().map(|hangup| hangup.due));
        others.fold(self.ends_at, Instant::min)
    }

    /// Sends the signals that have become due.
    pub fn advance(&mut self) {
        if let Some((_, members)) = self.put_off.take_if(|&mut (due, _)| due <= Instant::now()) {
            // One by one, as their groups may hold members that have had their TERM.
            members.iter().for_each(|member| _ = spawnkeep_sys::signal::to_entry(member, Signal::SIGTERM));
        }
        self.hangup.iter_mut().for_each(Hangup::advance);
    }
}
