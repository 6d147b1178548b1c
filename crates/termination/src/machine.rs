//! The phases of a tree's life, and what moves it from one to the next.

use std::collections::VecDeque;
use std::time::Duration;

use spawnkeep_protocol::tree::{Cause, TreeEvent};

use crate::earlier::EarlierRequests;
use crate::grace::Grace;
use crate::killing::Killing;
use crate::messages::{Input, KILL, Member, Output, Signal, TERM, Time};

/// A tool that signals a tree one process at a time may reach the host or the root well before it
/// reaches the keeper. So a termination that follows from their death waits this long, to learn of it.
pub const LINGER: Duration = Duration::from_millis(100);

/// While released trees are left alone, nothing says when the rest has gone, so the keeper has to look.
const RELEASED_CHECK: Duration = Duration::from_millis(5);

/// What is fixed when a tree starts.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// From TERM to KILL.
    pub grace: Duration,
    /// Whether the host's normal exit leaves alone what a host inside the tree has released.
    pub honours_inner_releases: bool,
}

#[derive(Debug)]
enum Phase<M> {
    Running,
    Lingering { until: Time, cause: Cause },
    Listing { signal: Signal, cause: Cause },
    Grace(Grace<M>),
    Killing(Killing),
    GivenUp,
    Over,
}

/// One tree's way from its start to its proof.
#[derive(Debug)]
pub struct Termination<M> {
    settings: Settings,
    phase: Phase<M>,
    is_released: bool,
    /// Those of the termination under way, which have been reported.
    causes: Vec<Cause>,
    /// Whether the termination under way leaves released trees alone.
    except_released: bool,
    earlier: EarlierRequests,
    started_at: Time,
    now: Time,
    outputs: VecDeque<Output<M>>,
}

impl<M: Member> Termination<M> {
    /// For a tree that is starting `now`.
    pub fn new(now: Time, settings: Settings) -> Self {
        Self {
            settings,
            phase: Phase::Running,
            is_released: false,
            causes: Vec::new(),
            except_released: false,
            earlier: EarlierRequests::default(),
            started_at: now,
            now,
            outputs: VecDeque::new(),
        }
    }

    /// Whether the tree is to outlive its host.
    pub fn is_released(&self) -> bool {
        self.is_released
    }

    /// The next thing to do. Take them all after each input.
    pub fn next_output(&mut self) -> Option<Output<M>> {
        self.outputs.pop_front()
    }

    /// When to give [`Input::Tick`], if nothing else happens first.
    pub fn wake_at(&self) -> Option<Time> {
        let due = match &self.phase {
            Phase::Running | Phase::Listing { .. } | Phase::GivenUp | Phase::Over => return None,
            Phase::Lingering { until, .. } => *until,
            Phase::Grace(grace) => grace.wake_at(),
            Phase::Killing(killing) => killing.next_round(),
        };
        Some(if self.except_released { due.min(self.now + RELEASED_CHECK) } else { due })
    }

    /// Takes account of something that has happened by `now`.
    pub fn handle(&mut self, now: Time, input: Input<M>) {
        self.now = now;
        match (input, &mut self.phase) {
            (_, Phase::Over) => {}
            (Input::Tick, _) => self.tick(),
            (Input::Terminate { cause: Cause::HostExit, .. }, _) if self.is_released => {
                self.report(TreeEvent::LeftRunning);
            }
            (Input::Terminate { cause: Cause::HostGone, .. }, _) if self.is_released => {}
            (Input::Terminate { signal, cause }, _) => {
                if !self.causes.contains(&cause) {
                    self.causes.push(cause);
                    self.report(TreeEvent::Terminating { cause });
                }
                match cause {
                    Cause::Cleanup | Cause::HostGone => self.linger(cause),
                    _ => self.terminate(signal, cause),
                }
            }
            (Input::Release(released), Phase::Running) => {
                self.set_released(released);
                if released {
                    self.report(TreeEvent::Released);
                }
            }
            (Input::StartFailed, Phase::Killing(_) | Phase::GivenUp) => {}
            (Input::StartFailed, _) => self.begin_killing(),
            (Input::Signalled(request), _) if request.at >= self.started_at => self.earlier.add(request),
            (Input::Empty, _) => {
                // Nothing that was still to be done has anybody to be done to.
                self.outputs.retain(|output| matches!(output, Output::Report(_) | Output::Released(_)));
                self.set_released(false);
                self.phase = Phase::Over;
                self.report(TreeEvent::GONE);
            }
            (Input::Listed { members, released }, &mut Phase::Listing { signal, cause }) => {
                self.begin_grace((signal, cause), members, released);
            }
            (Input::Asked { heard: true }, Phase::Grace(grace)) => grace.note_asked(now),
            (Input::Asked { heard: false }, Phase::Grace(_)) => self.begin_killing(),
            (Input::Killed { accepted }, Phase::Killing(killing)) => {
                if killing.note_round(now, accepted).is_break() {
                    self.phase = Phase::GivenUp;
                    self.report(TreeEvent::SURVIVORS);
                }
            }
            (Input::OnlyReleasedLeft, _) if self.except_released => {
                self.outputs.retain(|output| matches!(output, Output::Released(_)));
                (self.phase, self.except_released) = (Phase::Running, false);
                self.causes.clear();
                self.set_released(true);
                self.report(TreeEvent::LeftRunning);
            }
            // These come too late to change anything.
            (Input::Release(_) | Input::Signalled(_) | Input::OnlyReleasedLeft, _) => {}
            (Input::Listed { .. } | Input::Asked { .. } | Input::Killed { .. }, _) => {}
        }
    }

    fn tick(&mut self) {
        let now = self.now;
        if self.except_released {
            self.outputs.push_back(Output::CheckForReleased);
        }
        match &mut self.phase {
            &mut Phase::Lingering { until, cause } if until <= now => self.terminate(TERM, cause),
            Phase::Grace(grace) => {
                self.outputs.extend(grace.take_due(now).map(Output::AskLate));
                if grace.ends_at <= now {
                    self.report(TreeEvent::Escalated);
                    self.begin_killing();
                }
            }
            // Each death hands the keeper new children. Killing those at once outruns a process that
            // keeps forking and exiting, which no search catches.
            Phase::Killing(killing) => {
                let thorough = killing.next_round() <= now;
                self.kill(thorough);
            }
            Phase::GivenUp => self.kill(false),
            Phase::Running | Phase::Lingering { .. } | Phase::Listing { .. } | Phase::Over => {}
        }
    }

    fn linger(&mut self, cause: Cause) {
        if let Phase::Running = self.phase {
            self.set_released(false);
            self.phase = Phase::Lingering { until: self.now + LINGER.min(self.settings.grace), cause };
        }
    }

    fn terminate(&mut self, signal: Signal, cause: Cause) {
        match &mut self.phase {
            _ if signal == KILL => {
                self.except_released = false;
                self.begin_killing();
            }
            Phase::Killing(_) | Phase::Over => {}
            Phase::Grace(grace) => grace.hurry(self.now, cause),
            Phase::Listing { .. } => {}
            phase @ (Phase::Running | Phase::Lingering { .. } | Phase::GivenUp) => {
                let is_plain_exit = matches!((&phase, cause), (Phase::Running, Cause::HostExit));
                *phase = Phase::Listing { signal, cause };
                self.except_released = is_plain_exit && self.settings.honours_inner_releases;
                self.set_released(false);
                self.outputs.push_back(Output::List { except_released: self.except_released });
            }
        }
    }

    /// The members are listed only once, because a process born during the grace is part of the cleanup.
    fn begin_grace(&mut self, order: (Signal, Cause), members: Vec<M>, released: Vec<M>) {
        let verdicts = self.earlier.judge(&members, self.now.saturating_sub(self.settings.grace));
        self.except_released &= !released.is_empty();
        let judged = members.into_iter().zip(verdicts);
        let (grace, ask) = Grace::begin(self.now, self.settings.grace, order, judged, released);
        self.phase = Phase::Grace(grace);
        self.outputs.push_back(ask);
    }

    fn begin_killing(&mut self) {
        self.set_released(false);
        if !matches!(self.phase, Phase::Killing(_)) {
            self.phase = Phase::Killing(Killing::new(self.now));
        }
        self.kill(true);
    }

    fn kill(&mut self, thorough: bool) {
        self.outputs.push_back(Output::Kill { thorough, except_released: self.except_released });
    }

    fn set_released(&mut self, released: bool) {
        if std::mem::replace(&mut self.is_released, released) != released {
            self.outputs.push_back(Output::Released(released));
        }
    }

    fn report(&mut self, event: TreeEvent) {
        self.outputs.push_back(Output::Report(event));
    }
}
