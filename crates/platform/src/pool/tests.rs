//! The pool over nurseries that the test controls, on a paused clock.

use futures::FutureExt;
use tokio::time::sleep;

use super::*;

/// A fake nursery or keeper.
#[derive(Default)]
struct Process {
    dead: bool,
    refuses_orders: bool,
    refuses_one_fork: bool,
    dismissed: bool,
    removes: Option<PathBuf>,
    keepers: Vec<Seen>,
}

type Seen = Arc<Mutex<Process>>;

/// The pool's end of a [`Process`].
struct Held(Seen);

impl Drop for Held {
    fn drop(&mut self) {
        self.0.lock().dismissed = true;
    }
}

impl Nursery for Held {
    type Keeper = Held;
    type Settings = u8;

    fn is_usable(&self) -> bool {
        let process = self.0.lock();
        !process.dead && !process.refuses_orders
    }

    fn fork(&self) -> Result<Held, Failure> {
        let mut process = self.0.lock();
        if std::mem::take(&mut process.refuses_one_fork) {
            return Err(Failure::system("ENOBUFS", "cannot start a keeper"));
        }
        let keeper = Seen::default();
        process.keepers.push(keeper.clone());
        Ok(Held(keeper))
    }

    fn is_alive(keeper: &Held) -> bool {
        keeper.is_usable()
    }

    fn remove_at_exit(&self, directory: Option<&Path>) -> bool {
        self.is_usable() && {
            self.0.lock().removes = directory.map(Path::to_owned);
            true
        }
    }

    /// It never exits, as if it had been stopped.
    fn exit(&self) -> BoxFuture<'static, ()> {
        std::future::pending().boxed()
    }
}

/// A pool, and a way to get the nursery that it started first, second and so on.
fn pool() -> (Arc<Pool<Held>>, impl Fn(usize) -> Seen) {
    let started = Arc::new(Mutex::new(Vec::new()));
    let log = started.clone();
    let pool = Pool::new(move || {
        let nursery = Seen::default();
        log.lock().push(nursery.clone());
        Ok(Held(nursery))
    });
    (pool, move |index| started.lock()[index].clone())
}

fn waiting(nursery: &Seen) -> usize {
    nursery.lock().keepers.iter().filter(|keeper| !keeper.lock().dismissed).count()
}

#[tokio::test(start_paused = true)]
async fn it_keeps_a_bounded_number_and_shrinks_to_one() {
    let (pool, nursery) = pool();
    let leases: Vec<_> = (0..40).map(|_| pool.take(0).unwrap()).collect();
    for lease in leases {
        pool.give_back(lease, true);
    }
    sleep(IDLE_LIFE / 2).await;
    assert_eq!(waiting(&nursery(0)), MAX_IDLE);
    sleep(IDLE_LIFE).await;
    assert_eq!(waiting(&nursery(0)), 1);
    let _reused = pool.take(0).unwrap();
    assert_eq!(nursery(0).lock().keepers.len(), 40);
}

#[tokio::test(start_paused = true)]
async fn a_dead_or_used_up_keeper_is_never_handed_out() {
    let (pool, nursery) = pool();
    let (killed, used_up) = (pool.take(0).unwrap(), pool.take(0).unwrap());
    killed.keeper.0.lock().dead = true;
    pool.give_back(killed, true);
    pool.give_back(used_up, false);
    let fresh = pool.take(0).unwrap();
    assert!(Arc::ptr_eq(&fresh.keeper.0, &nursery(0).lock().keepers[2]));
}

#[tokio::test(start_paused = true)]
async fn new_settings_get_a_new_nursery_which_takes_over_the_spill_directory() {
    let (pool, nursery) = pool();
    let running = pool.take(0).unwrap();
    pool.replenish();
    pool.remove_at_exit(Path::new("spill"));
    let _later = pool.take(1).unwrap();
    assert!(nursery(0).lock().dismissed);
    assert_eq!(nursery(0).lock().removes, None);
    assert_eq!(nursery(1).lock().removes, Some("spill".into()));
    assert_eq!(waiting(&nursery(0)), 1, "the running command keeps its keeper");
    pool.give_back(running, true);
    assert_eq!(waiting(&nursery(0)), 0, "a stale keeper is not used again");
}

#[tokio::test(start_paused = true)]
async fn one_refused_fork_costs_one_command_and_nothing_else() {
    let (pool, nursery) = pool();
    let _first = pool.take(0).unwrap();
    nursery(0).lock().refuses_one_fork = true;
    assert!(pool.take(0).is_err());
    let _third = pool.take(0).unwrap();
    assert!(!nursery(0).lock().dismissed);
    assert_eq!(waiting(&nursery(0)), 2);
}

#[tokio::test(start_paused = true)]
async fn a_nursery_that_takes_no_orders_is_replaced_but_does_not_get_to_remove_live_files() {
    let (pool, nursery) = pool();
    let _first = pool.take(0).unwrap();
    pool.remove_at_exit(Path::new("spill"));
    nursery(0).lock().refuses_orders = true;
    let _second = pool.take(0).unwrap();
    assert_eq!(waiting(&nursery(1)), 1);
    assert!(!nursery(0).lock().dismissed);
    pool.close().await;
    assert!(nursery(0).lock().dismissed && nursery(1).lock().dismissed);
}

#[tokio::test(start_paused = true)]
async fn closing_waits_a_bounded_time_for_the_nursery_and_not_at_all_for_a_tree() {
    for (has_tree, expected) in [(false, EXIT_LIMIT), (true, Duration::ZERO)] {
        let (pool, _) = pool();
        let lease = pool.take(0).unwrap();
        if !has_tree {
            pool.give_back(lease, true);
        }
        let began = Instant::now();
        pool.close().await;
        assert_eq!(began.elapsed(), expected);
        assert_eq!(pool.take(0).err().map(|failure| failure.code), Some(ErrorCode::Disposed));
    }
}
