//! The events that every command has, as plain numbers. V8 takes ten times as long to parse them as
//! objects. `ts/native/events.ts` reads them back.

use spawnkeep_protocol::engine::{Event, Exit};

/// Appends `event` to `numbers` as its kind and then its fields, and says whether it has such a form.
///
/// A listener may block until its command has started, and must then find that event still in the
/// mailbox. So no event that can come before the start is among these.
pub fn append(event: &Event, numbers: &mut Vec<f64>) -> bool {
    match *event {
        Event::Started { pid } => numbers.extend([0.0, pid.into()]),
        Event::OutputEnded { fd, failure: None } => numbers.extend([1.0, fd.into()]),
        Event::Exited {
            exit: Exit { exit_code: Some(code), signal: None, user_ms, system_ms, max_rss_bytes },
        } => {
            numbers.extend([2.0, code.into(), user_ms, system_ms, max_rss_bytes]);
        }
        Event::Done { ref leftovers } if leftovers.is_empty() => numbers.push(3.0),
        Event::Used { usage } => numbers.extend([4.0, usage.cpu_ms, usage.peak_memory_bytes]),
        Event::Gone => numbers.push(5.0),
        Event::Closed => numbers.push(6.0),
        _ => return false,
    }
    true
}
