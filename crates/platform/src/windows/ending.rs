//! The termination machine of one job, with its clock.

use std::time::{Duration, Instant};

use spawnkeep_termination::{Input, Member, Output, Settings, Signal, Termination};

/// The one member that the machine sees. Ctrl-C goes to a whole console, and a kill to a whole job.
#[derive(Debug, Clone, Copy)]
pub struct WholeJob;

impl Member for WholeJob {
    fn pid(&self) -> i32 {
        1
    }

    fn parent(&self) -> i32 {
        0
    }

    fn group(&self) -> i32 {
        1
    }

    fn born(&self) -> u64 {
        0
    }

    fn ignores(&self, _: Signal) -> bool {
        false
    }
}

pub struct Ending {
    machine: Termination<WholeJob>,
    origin: Instant,
    pub grace: Duration,
}

impl Ending {
    pub fn new(grace: Duration) -> Self {
        // A process cannot leave its job, so what an inner host releases ends with the outer tree.
        let settings = Settings { grace, honours_inner_releases: false };
        Self { machine: Termination::new(Duration::ZERO, settings), origin: Instant::now(), grace }
    }

    pub fn give(&mut self, input: Input<WholeJob>) {
        self.machine.handle(self.origin.elapsed(), input);
    }

    pub fn next_output(&mut self) -> Option<Output<WholeJob>> {
        self.machine.next_output()
    }

    pub fn is_released(&self) -> bool {
        self.machine.is_released()
    }

    /// When to give [`Input::Tick`], if nothing else happens first.
    pub fn deadline(&self) -> Option<Instant> {
        self.machine.wake_at().map(|time| self.origin + time)
    }
}
