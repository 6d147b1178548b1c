//! What a termination, a signal and a release do to a tree. Any thread may give these orders.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use spawnkeep_protocol::tree::{Cause, TreeEvent};
use spawnkeep_termination::{Input, KILL, TERM};

use super::shared::{Phase, Shared};
use crate::Control;

/// How long a start that has been terminated may still take, before it is reported as cancelled.
const START_PATIENCE: Duration = Duration::from_millis(500);

/// How long a keeper may take to make its tree independent of the host.
const RELEASE_PATIENCE: Duration = Duration::from_secs(2);

/// The released trees that may still depend on the host.
static RELEASING: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

/// Waits until the released trees can outlive the host. It is for a
/// host that is about to exit, which would end the threads that are seeing to that.
pub fn finish_releases() {
    let deadline = Instant::now() + RELEASE_PATIENCE;
    let trees = std::mem::take(&mut *RELEASING.lock());
    for shared in trees.iter().filter_map(Weak::upgrade) {
        shared.wait_for_hand_over(deadline);
    }
}

pub struct Orders(pub Arc<Shared>);

impl Orders {
    /// Sees to it that a root which has not been created yet never runs. False if it has been created.
    fn prevent_start(&self, signal: &str, cause: Option<Cause>) -> bool {
        let mut state = self.0.state.lock();
        if !matches!(state.phase, Phase::Starting) {
            return false;
        }
        state.killed_with.get_or_insert_with(|| signal.into());
        // The keeper thread runs the machine only once there is a root, which there may never be.
        if let Some(cause) = cause {
            self.0.report(TreeEvent::Terminating { cause });
        }
        // Nothing can interrupt `CreateProcessW`, so if it has stalled, it is left to the keeper thread.
        let shared = self.0.clone();
        self.0.runtime.spawn(async move {
            tokio::time::sleep(START_PATIENCE).await;
            let mut state = shared.state.lock();
            if matches!(state.phase, Phase::Starting) {
                shared.finish(&mut state, TreeEvent::Cancelled);
            }
        });
        true
    }
}

impl Control for Orders {
    fn terminate(&self, name: &str, cause: Cause) {
        let lives_on = cause == Cause::HostExit && self.0.state.lock().ending.is_released();
        if !lives_on && self.prevent_start(name, Some(cause)) {
            return;
        }
        self.0.order(|state| {
            state.terminated_with.get_or_insert_with(|| name.into());
            state
                .ending
                .give(Input::Terminate { signal: if name == "SIGKILL" { KILL } else { TERM }, cause });
            // The tree must end even if the host exits before the grace does.
            if matches!(state.phase, Phase::Started(_)) && !state.ending.is_released() {
                let _ = self.0.job.kill_on_close(true);
                state.is_handing_over = false;
            }
        });
    }

    /// As under Node, a signal kills at once. Only SIGINT for the whole tree has an equivalent, in Ctrl-C.
    fn signal(&self, signal: &str, whole_tree: bool) {
        match (signal, whole_tree) {
            _ if self.prevent_start(signal, None) => {}
            ("SIGINT", true) => self.0.order(|state| state.interrupt = true),
            _ => self.0.kill(signal, whole_tree),
        }
    }

    fn set_released(&self, released: bool) {
        let mut state = self.0.state.lock();
        state.ending.give(Input::Release(released));
        let released = state.ending.is_released();
        state.is_handing_over = match state.phase {
            // Until the root has been resumed, the host's death must still kill it, or it would stay
            // suspended for ever. So this is left to the keeper.
            Phase::Starting => released,
            Phase::Started(_) => {
                let _ = self.0.job.kill_on_close(!released);
                released && (state.is_handing_over || !state.outputs.is_empty())
            }
            Phase::Over => false,
        };
        // The keeper starts the helper that will read the outputs. Nothing waits for that here.
        self.0.orders.set();
        let mut trees = RELEASING.lock();
        trees.retain(|tree| tree.strong_count() > 0);
        trees.extend(state.is_handing_over.then(|| Arc::downgrade(&self.0)));
    }
}
