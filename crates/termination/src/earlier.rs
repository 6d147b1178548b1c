//! Who in a tree has already been asked to stop.
//!
//! Many programs take a second TERM to mean "stop at once", and give up their cleanup. The first one
//! need not have come from this keeper: a terminal, a supervisor or an outer keeper may have sent it.

use std::collections::HashMap;

use crate::messages::{Member, Reach, StopRequest, TERM, Time};

/// What a termination should do about one member.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It has not been asked to stop.
    Ask,
    /// It may be stopping because of a request at this time. That may also have meant something
    /// else to it, or missed it, so it still gets a TERM if it stays.
    AskLater(Time),
    /// It has most likely had a TERM at this time. In case it has not, it gets one late in the grace.
    AskLast(Time),
    /// It has had its TERM.
    Leave,
}

/// The latest request of each kind.
#[derive(Debug, Default)]
pub struct EarlierRequests(Vec<StopRequest>);

impl EarlierRequests {
    pub fn add(&mut self, request: StopRequest) {
        self.0.retain(|earlier| (earlier.signal, earlier.reach) != (request.signal, request.reach));
        self.0.push(request);
    }

    /// A verdict for each of `members`, which come after their parents. A request from before `since`
    /// has had its time, and no longer counts.
    pub fn judge(&self, members: &[impl Member], since: Time) -> Vec<Verdict> {
        let recent: Vec<_> = self.0.iter().filter(|request| request.at >= since).collect();
        let is_explained = recent.iter().any(|request| request.reach != Reach::KilledRoot);
        let mut reached: HashMap<i32, Vec<&StopRequest>> = HashMap::new();
        let mut verdicts = Vec::new();
        for member in members {
            let direct = recent.iter().filter(|request| {
                let is_in_reach = match request.reach {
                    Reach::Process(pid) => pid == member.pid(),
                    Reach::Group(group) => group == member.group(),
                    Reach::Tree | Reach::Keeper | Reach::Unknown => true,
                    Reach::KilledRoot => !is_explained,
                };
                is_in_reach && member.born() <= request.table_time && !member.ignores(request.signal)
            });
            // What a process starts after it has been asked to stop is part of its cleanup.
            let of_parent = reached.get(&member.parent()).into_iter().flatten();
            let inherited = of_parent.filter(|request| member.born() > request.table_time);
            let requests: Vec<_> = direct.chain(inherited).copied().collect();
            verdicts.push(requests.iter().map(|request| request.verdict()).max().unwrap_or(Verdict::Ask));
            reached.insert(member.pid(), requests);
        }
        verdicts
    }
}

impl StopRequest {
    fn verdict(&self) -> Verdict {
        match self.reach {
            Reach::Process(_) | Reach::Group(_) | Reach::Tree if self.signal == TERM => Verdict::Leave,
            Reach::Keeper if self.signal == TERM => Verdict::AskLast(self.at),
            _ => Verdict::AskLater(self.at),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Ask, AskLast, AskLater, Leave};
    use super::*;
    use crate::Signal;
    use crate::tests::world::{INT, Process};

    const AT: Time = Time::from_secs(100);

    /// The members are a root, its child, a child in another group that ignores INT, and a child that
    /// was born after the requests.
    fn verdicts(requests: &[(Signal, Reach)], since: Time) -> Vec<Verdict> {
        let mut known = EarlierRequests::default();
        for &(signal, reach) in requests {
            known.add(StopRequest { signal, reach, at: AT, table_time: 5 });
        }
        let process = |pid, parent, born| Process { pid, parent, group: 10, born, ..Process::default() };
        let deaf = Process { group: 12, ignores_int: true, ..process(12, 10, 3) };
        known.judge(&[process(10, 9, 1), process(11, 10, 2), deaf, process(13, 10, 6)], since)
    }

    #[test]
    fn a_term_counts_for_exactly_those_that_it_reached_and_for_their_cleanup() {
        assert_eq!(verdicts(&[], AT), [Ask; 4]);
        assert_eq!(verdicts(&[(TERM, Reach::Process(10))], AT), [Leave, Ask, Ask, Leave]);
        assert_eq!(verdicts(&[(TERM, Reach::Group(10))], AT), [Leave, Leave, Ask, Leave]);
        assert_eq!(verdicts(&[(TERM, Reach::Tree)], AT), [Leave; 4]);
    }

    #[test]
    fn a_doubtful_request_only_puts_the_term_off() {
        let later = AskLater(AT);
        assert_eq!(verdicts(&[(INT, Reach::Tree)], AT), [later, later, Ask, later]);
        assert_eq!(verdicts(&[(TERM, Reach::KilledRoot)], AT), [later; 4]);
        assert_eq!(verdicts(&[(TERM, Reach::Keeper)], AT), [AskLast(AT); 4]);
        let to_root = (TERM, Reach::Process(10));
        assert_eq!(verdicts(&[(TERM, Reach::KilledRoot), to_root], AT), [Leave, Ask, Ask, Leave]);
        assert_eq!(verdicts(&[(TERM, Reach::Unknown), to_root], AT), [Leave, later, later, Leave]);
    }

    #[test]
    fn an_old_request_counts_for_nobody() {
        assert_eq!(verdicts(&[(TERM, Reach::Tree), (TERM, Reach::Process(10))], AT * 2), [Ask; 4]);
    }
}
