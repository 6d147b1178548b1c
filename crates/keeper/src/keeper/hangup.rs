//! Hanging up a terminal's interactive shells, which ignore TERM.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use spawnkeep_sys::signal;
use spawnkeep_sys::table::{self, Entry};

/// Other members get no HUP, which would kill them in the middle of their TERM handlers.
pub struct Hangup {
    members: Vec<Entry>,
    pause: Duration,
    pub due: Instant,
}

impl Hangup {
    /// For the members of the terminal's session that were sent TERM.
    pub fn new(members: Vec<Entry>) -> Self {
        Self { members, pause: Duration::from_millis(10), due: Instant::now() }
    }

    /// Repeats, ever more slowly: a shell that is still starting does not look like one yet, and
    /// bash overlooks a HUP that comes just before it waits for input.
    pub fn advance(&mut self) {
        if self.due > Instant::now() {
            return;
        }
        self.members.retain(|member| match member.refresh() {
            Ok(Some(now)) if is_interactive_shell(&now) => signal::to_entry(member, Signal::SIGHUP).is_ok(),
            now => !matches!(now, Ok(None)),
        });
        self.pause = self.pause.saturating_mul(4).min(Duration::from_secs(60));
        self.due = Instant::now() + self.pause;
    }
}

/// Such a shell ignores TERM, or else does job control and handles HUP.
fn is_interactive_shell(Entry { pid, ignored, handled, .. }: &Entry) -> bool {
    if table::is_gvisor() {
        return starts_interactive_shell(&String::from_utf8_lossy(&table::command_line(*pid, 4096)));
    }
    ignored.contains(Signal::SIGTERM)
        || (ignored.contains(Signal::SIGTTOU) && handled.contains(Signal::SIGHUP))
}

/// Where signals are not shown, the command line has to do: a shell's name, with `-i` or with no script.
fn starts_interactive_shell(command_line: &str) -> bool {
    const SHELLS: [&str; 8] = ["sh", "ash", "dash", "bash", "ksh", "mksh", "zsh", "fish"];
    let words: Vec<&str> = command_line.split_terminator('\0').collect();
    let Some((program, arguments)) = words.split_first() else { return false };
    let is_option = |word: &&&str| word.starts_with('-');
    let asks = |word: &&str| !word.starts_with("--") && word.contains('i');
    program.rsplit(['/', '-']).next().is_some_and(|name| SHELLS.contains(&name))
        && (arguments.iter().all(|word| is_option(&word)) || arguments.iter().filter(is_option).any(asks))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_is_interactive_with_the_option_or_without_a_script() {
        let verdict = |line: &str| starts_interactive_shell(&line.replace(' ', "\0"));
        assert!(["-bash", "/bin/sh -l", "bash --rcfile rc -i"].into_iter().all(verdict));
        assert!(!["bash -c ping", "sh --posix script", "vim -i", ""].into_iter().any(verdict));
    }
}
