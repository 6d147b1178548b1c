//! What a keeper does for the processes that have attached to its tree, without any I/O.
//!
//! The keeper brings the connections, moves their bytes and carries out their requests. Nothing here
//! ever waits for a caller, so none can hold up the tree or its host.

use spawnkeep_protocol::TreeUsage;
use spawnkeep_protocol::tree::TreeEvent;

use crate::{Event, Request, Usage, line, take_line};

/// A caller is dropped once it has sent this much without a newline.
pub const MAX_REQUEST_BYTES: usize = 4096;

/// A caller is dropped once it has left this much unread. The longest list of members takes half of it.
const MAX_UNREAD_BYTES: usize = 8 << 20;

/// The callers of one tree, each with a connection of type `C`.
pub struct Server<C> {
    /// What a caller that comes late has missed.
    history: Vec<u8>,
    callers: Vec<Caller<C>>,
}

/// One attached process.
pub struct Caller<C> {
    /// The way to it.
    pub connection: C,
    received: Vec<u8>,
    unsent: Vec<u8>,
}

impl<C> Default for Server<C> {
    fn default() -> Self {
        Self { history: Vec::new(), callers: Vec::new() }
    }
}

impl<C> Server<C> {
    /// Whether the root has started. Callers are admitted only from then on.
    pub fn has_started(&self) -> bool {
        !self.history.is_empty()
    }

    /// Adds a caller, which is first told what it has missed.
    pub fn admit(&mut self, connection: C) {
        self.callers.push(Caller { connection, received: Vec::new(), unsent: self.history.clone() });
    }

    /// Passes an event on to the callers, and returns what to append to the record.
    pub fn note(&mut self, event: &TreeEvent) -> Vec<u8> {
        let Some(event) = stored_form(event) else { return Vec::new() };
        let bytes = line(&event);
        for caller in &mut self.callers {
            caller.unsent.extend(&bytes);
        }
        // An earlier termination's survivors are no news for a later caller.
        if event == Event::Survivors {
            return Vec::new();
        }
        self.history.extend(&bytes);
        bytes
    }

    /// Those that are attached now.
    pub fn callers(&self) -> &[Caller<C>] {
        &self.callers
    }

    /// Gives each caller a turn. It is dropped if `serve` returns false, or if it has passed a limit.
    pub fn serve_each(&mut self, mut serve: impl FnMut(&mut Caller<C>) -> bool) {
        self.callers.retain_mut(|caller| {
            serve(caller)
                && caller.received.len() < MAX_REQUEST_BYTES
                && caller.unsent.len() < MAX_UNREAD_BYTES
        });
    }
}

impl<C> Caller<C> {
    /// Takes bytes from the connection. `carry_out` gets each whole request, and returns its answer if it has one.
    pub fn receive(&mut self, bytes: &[u8], mut carry_out: impl FnMut(Request) -> Option<Event>) {
        self.received.extend(bytes);
        while let Some(request) = take_line(&mut self.received) {
            let unknown = || Some(Event::Refused { message: "the keeper does not know that request".into() });
            if let Some(answer) = request.map_or_else(unknown, &mut carry_out) {
                self.unsent.extend(line(&answer));
            }
        }
    }

    /// What is still to be written to the connection.
    pub fn unsent(&self) -> &[u8] {
        &self.unsent
    }

    /// Forgets the first `count` of those bytes.
    pub fn note_sent(&mut self, count: usize) {
        self.unsent.drain(..count);
    }
}

/// What attached processes are told of an event, if anything.
fn stored_form(event: &TreeEvent) -> Option<Event> {
    match event {
        TreeEvent::Started { pid } => Some(Event::Started { pid: *pid }),
        TreeEvent::Exited { exit } => {
            Some(Event::Exited { exit_code: exit.exit_code, signal: exit.signal.clone() })
        }
        TreeEvent::Survivors { .. } => Some(Event::Survivors),
        TreeEvent::Gone { usage, .. } => Some(Event::Gone { usage: usage.map(Usage::from) }),
        TreeEvent::Failed { .. }
        | TreeEvent::Cancelled
        | TreeEvent::Released
        | TreeEvent::Terminating { .. }
        | TreeEvent::Escalated
        | TreeEvent::Lost { .. }
        | TreeEvent::Unproven { .. }
        | TreeEvent::LeftRunning => None,
    }
}

impl From<TreeUsage> for Usage {
    fn from(TreeUsage { cpu_ms, peak_memory_bytes }: TreeUsage) -> Self {
        Self { cpu_ms, peak_memory_bytes }
    }
}

impl From<Usage> for TreeUsage {
    fn from(Usage { cpu_ms, peak_memory_bytes }: Usage) -> Self {
        Self { cpu_ms, peak_memory_bytes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told(server: &Server<()>) -> Vec<&str> {
        server.callers().iter().map(|caller| str::from_utf8(caller.unsent()).unwrap()).collect()
    }

    #[test]
    fn a_late_caller_gets_the_record_but_not_earlier_survivors() {
        let mut server = Server::default();
        let record = server.note(&TreeEvent::Started { pid: 7 });
        server.admit(());
        assert!(
            server.note(&TreeEvent::SURVIVORS).is_empty() && server.note(&TreeEvent::Escalated).is_empty()
        );
        server.admit(());
        let started = "{\"event\":\"started\",\"pid\":7}\n";
        assert_eq!(record, started.as_bytes());
        assert_eq!(told(&server), [&format!("{started}{{\"event\":\"survivors\"}}\n"), started]);
    }

    #[test]
    fn answers_keep_the_order_of_requests_however_those_are_split() {
        let mut server = Server::default();
        server.admit(());
        for byte in "{\"request\":\"members\"}\n{\"request\":\"later\"}\n".bytes() {
            server.serve_each(|caller| {
                caller.receive(&[byte], |_| Some(Event::Members { members: Vec::new() }));
                true
            });
        }
        let kinds: Vec<_> = told(&server)[0].lines().map(|line| line.split('"').nth(3).unwrap()).collect();
        assert_eq!(kinds, ["members", "refused"]);
    }

    #[test]
    fn a_caller_that_never_ends_its_line_or_never_reads_is_dropped() {
        let long = || Some(Event::Refused { message: "x".repeat(MAX_UNREAD_BYTES) });
        for bytes in [&[b'x'; MAX_REQUEST_BYTES][..], b"{\"request\":\"usage\"}\n"] {
            let mut server = Server::default();
            server.admit(());
            server.serve_each(|caller| {
                caller.receive(bytes, |_| long());
                true
            });
            assert!(server.callers().is_empty());
        }
    }
}
