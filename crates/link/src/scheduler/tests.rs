//! The scheduler on a simulated link, with a paused clock.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::*;

fn output(id: Id, offset: u64, length: usize) -> Down {
    Down::Event { id, event: Event::Output { fd: 1, offset, bytes: vec![0; length] } }
}

/// A transport that takes whatever it is given, and delivers it at a fixed rate after a fixed delay.
struct Link {
    scheduler: Scheduler<Down>,
    bytes_per_second: f64,
    round_trip: Duration,
    free_at: Instant,
    on_the_way: VecDeque<(Instant, Down)>,
    arrived: Vec<Down>,
}

impl Link {
    fn new(bytes_per_second: f64, round_trip_ms: u64) -> Self {
        Self {
            scheduler: Scheduler::default(),
            bytes_per_second,
            round_trip: Duration::from_millis(round_trip_ms),
            free_at: Instant::now(),
            on_the_way: VecDeque::new(),
            arrived: Vec::new(),
        }
    }

    fn flood(&mut self, id: Id, mebibytes: u64) {
        for piece in 0..mebibytes * 4 {
            self.scheduler.push(output(id, piece << 18, 1 << 18));
        }
    }

    async fn run(&mut self, ms: u64) {
        for _ in 0..ms {
            while let Some(message) = self.scheduler.pop() {
                let busy = Duration::from_secs_f64(message.size() as f64 / self.bytes_per_second);
                self.free_at = self.free_at.max(Instant::now()) + busy;
                self.on_the_way.push_back((self.free_at + self.round_trip, message));
            }
            sleep(Duration::from_millis(1)).await;
            let count = self.on_the_way.partition_point(|&(due, _)| due <= Instant::now());
            for (_, message) in self.on_the_way.drain(..count) {
                match message {
                    Down::Mark { bytes } => self.scheduler.window.confirm(bytes),
                    message => self.arrived.push(message),
                }
            }
        }
    }

    fn bytes_of(&self, id: Id) -> usize {
        self.arrived.iter().filter(|message| message.lane() == Some(id)).map(Message::size).sum()
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_fills_the_link_and_holds_up_nothing_else_for_long() {
    for (rate, round_trip_ms) in [(375e3, 1), (375e3, 200), (10e6, 1), (10e6, 200)] {
        let mut link = Link::new(rate, round_trip_ms);
        link.flood(0, 100);
        link.run(3000).await;
        let before = link.bytes_of(0);
        for id in 1..6 {
            link.scheduler.push(output(id, 0, 10));
            link.run(round_trip_ms + 500).await;
            assert_eq!(link.bytes_of(id), 10, "at {rate} bytes a second and {round_trip_ms} ms");
        }
        let capacity = rate * 5.0 * (round_trip_ms + 500) as f64 / 1e3;
        assert!((link.bytes_of(0) - before) as f64 > 0.9 * capacity, "{rate}, {round_trip_ms}");
    }
}

#[tokio::test(start_paused = true)]
async fn floods_share_the_link_and_each_keeps_its_order() {
    let mut link = Link::new(1e6, 10);
    for id in 0..3 {
        link.flood(id, 2);
        link.scheduler.push(Down::Event { id, event: Event::Closed });
    }
    link.run(3000).await;
    assert!((0..3).all(|id| link.bytes_of(id).abs_diff(1_000_000) < 150_000));
    link.run(4000).await;
    let mut offsets = [0; 3];
    for message in &link.arrived {
        match message {
            Down::Event { id, event: Event::Output { offset, bytes, .. } } => {
                assert_eq!(*offset, offsets[*id as usize]);
                offsets[*id as usize] += bytes.len() as u64;
            }
            closed => assert_eq!(offsets[closed.lane().unwrap() as usize], 2 << 20),
        }
    }
    assert_eq!(link.arrived.iter().filter(|message| message.size() == 0).count(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_window_that_shrinks_at_the_end_of_a_flood_still_opens_again() {
    let mut link = Link::new(100e6, 50);
    link.flood(0, 64);
    link.run(400).await;
    link.bytes_per_second = 5e6;
    link.run(15_000).await;
    link.flood(1, 1);
    link.run(1000).await;
    assert_eq!([link.bytes_of(0), link.bytes_of(1)], [64 << 20, 1 << 20]);
}
