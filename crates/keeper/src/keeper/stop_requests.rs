//! Who in a tree has already been asked to stop.
//!
//! Many programs take a second TERM to mean "stop at once", and give up their cleanup. The first one
//! need not have come from this keeper: a terminal, a supervisor or an outer keeper may have sent it.

use std::collections::HashMap;
use std::time::Duration;

use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR2};
use spawnkeep_sys::table::{self, Entry};
use spawnkeep_sys::{Pid, process};

/// The signals with which programs are asked to stop. nodemon uses USR2.
pub const STOP_SIGNALS: [Signal; 5] = [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR2];

/// One request to stop.
#[derive(Debug, Clone, Copy)]
pub struct StopRequest {
    pub signal: Signal,
    pub reach: Reach,
    /// A reading of the monotonic clock.
    pub at: Duration,
    /// The same moment, in the unit of the process table.
    pub table_time: u64,
}

/// Who a request reached, and how that is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// The keeper sent it to this process.
    Process(Pid),
    /// The keeper sent it to this group, or the witness saw it sent there.
    Group(Pid),
    /// The keeper sent it to every member. Or the keeper was sent it too, from outside the tree, which
    /// is what a tool does that walks the process table.
    Tree,
    /// The root died of a signal from elsewhere, whose sender may have signalled the others too.
    Unknown,
}

/// What a termination should do about one member.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It has not been asked to stop.
    Ask,
    /// It may be stopping because of a request at this time. That may also have meant something
    /// else to it, or missed it, so it still gets a TERM if it stays.
    AskLater(Duration),
    /// It has had its TERM.
    Leave,
}

/// The latest request of each kind.
pub struct StopRequests {
    launched_at: Duration,
    requests: Vec<StopRequest>,
}

impl StopRequests {
    pub fn new() -> Self {
        Self { launched_at: process::monotonic_time(), requests: Vec::new() }
    }

    /// Notes a signal that is being sent now. One that is no request to stop is ignored.
    pub fn note(&mut self, signal: Signal, reach: Reach) {
        self.add(StopRequest { signal, reach, at: process::monotonic_time(), table_time: table::now() });
    }

    pub fn add(&mut self, request: StopRequest) {
        if STOP_SIGNALS.contains(&request.signal) && request.at >= self.launched_at {
            self.requests
                .retain(|earlier| (earlier.signal, earlier.reach) != (request.signal, request.reach));
            self.requests.push(request);
        }
    }

    /// A verdict for each of `members`, which come after their parents. A request from before `since`
    /// has had its time, and counts only if it was a TERM to that very process.
    pub fn judge(&self, members: &[Entry], since: Duration) -> Vec<Verdict> {
        // A known request explains the root's death, and then says exactly who else it reached.
        let is_recent = |request: &&StopRequest| request.at >= since;
        let is_explained =
            self.requests.iter().filter(is_recent).any(|request| request.reach != Reach::Unknown);
        let mut reached: HashMap<Pid, Vec<&StopRequest>> = HashMap::new();
        let judge = |member: &Entry| {
            let direct = self.requests.iter().filter(|request| {
                member.born <= request.table_time
                    && match request.reach {
                        Reach::Process(pid) => {
                            pid == member.pid && (is_recent(request) || request.signal == SIGTERM)
                        }
                        Reach::Group(group) => group == member.group && is_recent(request),
                        Reach::Tree => is_recent(request),
                        Reach::Unknown => is_recent(request) && !is_explained,
                    }
                    && !member.ignored.contains(request.signal)
            });
            // What a process starts after it has been asked to stop is part of its cleanup.
            let of_parent = reached.get(&member.parent).into_iter().flatten().copied().filter(is_recent);
            let requests: Vec<_> =
                direct.chain(of_parent.filter(|request| member.born > request.table_time)).collect();
            let verdicts = requests.iter().map(|request| match (request.signal, request.reach) {
                (SIGTERM, Reach::Process(_) | Reach::Group(_) | Reach::Tree) => Verdict::Leave,
                _ => Verdict::AskLater(request.at),
            });
            let verdict = verdicts.max().unwrap_or(Verdict::Ask);
            reached.insert(member.pid, requests);
            verdict
        };
        members.iter().map(judge).collect()
    }
}

#[cfg(test)]
mod tests {
    use spawnkeep_sys::table::Signals;

    use super::Verdict::{Ask, AskLater, Leave};
    use super::*;
    use crate::walk::tests::entry;

    const AT: Duration = Duration::from_secs(100);

    /// The members are a root, its child, a child in another group that ignores INT, and a child that
    /// was born after the requests.
    fn verdicts(requests: &[(Signal, Reach)], since: Duration) -> Vec<Verdict> {
        let mut known = StopRequests { launched_at: Duration::ZERO, requests: Vec::new() };
        requests
            .iter()
            .for_each(|&(signal, reach)| known.add(StopRequest { signal, reach, at: AT, table_time: 5 }));
        let deaf = Entry { ignored: Signals(1 << (SIGINT as i32 - 1)), ..entry(12, 10, 12, 3) };
        known.judge(&[entry(10, 9, 10, 1), entry(11, 10, 10, 2), deaf, entry(13, 10, 10, 6)], since)
    }

    #[test]
    fn a_term_counts_for_exactly_those_that_it_reached_and_for_their_cleanup() {
        let id = Pid::from_raw(10);
        assert_eq!(verdicts(&[], AT), [Ask, Ask, Ask, Ask]);
        assert_eq!(verdicts(&[(SIGTERM, Reach::Process(id))], AT), [Leave, Ask, Ask, Leave]);
        assert_eq!(verdicts(&[(SIGTERM, Reach::Group(id))], AT), [Leave, Leave, Ask, Leave]);
        assert_eq!(verdicts(&[(SIGTERM, Reach::Tree)], AT), [Leave; 4]);
        assert_eq!(verdicts(&[(Signal::SIGWINCH, Reach::Tree)], AT), [Ask; 4]);
    }

    #[test]
    fn a_doubtful_request_only_puts_the_term_off() {
        let later = AskLater(AT);
        assert_eq!(verdicts(&[(SIGINT, Reach::Tree)], AT), [later, later, Ask, later]);
        assert_eq!(verdicts(&[(SIGTERM, Reach::Unknown)], AT), [later; 4]);
        let explained = [(SIGTERM, Reach::Unknown), (SIGTERM, Reach::Process(Pid::from_raw(10)))];
        assert_eq!(verdicts(&explained, AT), [Leave, Ask, Ask, Leave]);
    }

    #[test]
    fn an_old_request_counts_only_for_the_process_that_it_named() {
        let requests = [(SIGTERM, Reach::Tree), (SIGTERM, Reach::Process(Pid::from_raw(10)))];
        assert_eq!(verdicts(&requests, AT * 2), [Leave, Ask, Ask, Ask]);
    }
}
