//! A named tree, as another process than the one that started it sees it.
//!
//! Only the keeper ever signals. Whatever this cannot hear from the keeper, it reads in the record.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::task::AtomicWaker;
use spawnkeep_named::{Event, Member, Request, Usage, line, take_line};
use spawnkeep_protocol::named::TreeAddress;
use spawnkeep_protocol::tree::{Cause, Exit, Process, TreeEvent};
use spawnkeep_protocol::{ErrorCode, Failure, SignalName, Size, TreeUsage};

use super::folder::Folder;
use super::record::{OpenRecord, failure_at, socket_path};
use crate::native::named::{self as native, Sender};
use crate::{Chunk, Control, Foreground, Later, Listener, ReadLimits, Reader, Tree};

#[derive(Default)]
struct Orders {
    /// There is none for a tree that had ended already.
    sender: Option<Sender>,
    host_is_exiting: AtomicBool,
    waker: AtomicWaker,
}

impl Orders {
    fn send(&self, request: &Request) {
        if let Some(sender) = &self.sender {
            sender.send(&line(request));
        }
    }
}

impl Control for Orders {
    fn terminate(&self, _: &str, cause: Cause) {
        if cause == Cause::HostExit {
            self.host_is_exiting.store(true, Relaxed);
            return self.waker.wake();
        }
        self.send(&Request::Terminate);
    }

    fn signal(&self, signal: &str, tree: bool) {
        self.send(&Request::Signal { signal: signal.into(), tree });
    }

    /// Whether it is released is up to the host that started it.
    fn set_released(&self, _: bool) {}
}

/// Those who wait for one kind of answer. One request is under way at a time, so the socket never fills.
struct Waiters<T> {
    request: Request,
    asked: Vec<oneshot::Sender<T>>,
    next: Vec<oneshot::Sender<T>>,
    /// The answer to everything, once the keeper has gone.
    last: Option<T>,
}

impl<T: Clone> Waiters<T> {
    fn new(request: Request) -> Self {
        Self { request, asked: Vec::new(), next: Vec::new(), last: None }
    }

    fn add(&mut self, orders: &Orders) -> oneshot::Receiver<T> {
        let (sender, receiver) = oneshot::channel();
        match &self.last {
            Some(last) => _ = sender.send(last.clone()),
            None => self.next.push(sender),
        }
        self.ask(orders);
        receiver
    }

    fn answer(&mut self, value: &T, orders: &Orders) {
        for waiter in self.asked.drain(..) {
            let _ = waiter.send(value.clone());
        }
        self.ask(orders);
    }

    fn finish(&mut self, last: T) {
        for waiter in self.asked.drain(..).chain(self.next.drain(..)) {
            let _ = waiter.send(last.clone());
        }
        self.last = Some(last);
    }

    fn ask(&mut self, orders: &Orders) {
        if self.asked.is_empty() && !self.next.is_empty() {
            self.asked = std::mem::take(&mut self.next);
            orders.send(&self.request);
        }
    }
}

pub struct AttachedTree {
    orders: Arc<Orders>,
    /// It stays open, so it is still this tree's after the name has been used again.
    record: OpenRecord,
    /// `None` once the last report is in `reports`.
    reader: Option<Box<dyn Reader>>,
    received: Vec<u8>,
    reports: VecDeque<TreeEvent>,
    has_exited: bool,
    listings: Waiters<Result<Vec<Member>, Failure>>,
    measurements: Waiters<Usage>,
}

impl AttachedTree {
    pub fn new(folder: Option<Folder>, TreeAddress { name, id }: &TreeAddress) -> Result<Self, Failure> {
        let record = folder.map(|folder| OpenRecord::open(&folder.record(name))).transpose()?;
        let replaced = || lost("the tree has ended, and its record has just been replaced");
        let mut record = record.flatten().ok_or_else(replaced)?;
        let contents = record.contents()?;
        let pid = contents.pid.filter(|_| contents.header.id == *id).ok_or_else(replaced)?;
        let socket = socket_path(&record.path, id);
        let connection = match record.is_held.then(|| native::connect(&socket)).transpose() {
            Ok(connection) => connection,
            Err(error) => {
                // The keeper may have left meanwhile.
                record.reload()?;
                if record.is_held && record.contents()?.gone.is_none() {
                    return Err(failure_at(error, "cannot reach the tree's keeper at", &socket));
                }
                None
            }
        };
        let (reader, sender) = connection.unzip();
        let mut tree = Self {
            orders: Arc::new(Orders { sender, ..Orders::default() }),
            record,
            reader,
            received: Vec::new(),
            reports: VecDeque::from([TreeEvent::Started { pid }]),
            has_exited: false,
            listings: Waiters::new(Request::Members),
            measurements: Waiters::new(Request::Usage),
        };
        if tree.reader.is_none() {
            tree.finish_from_record();
        }
        Ok(tree)
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Exited { exit_code, signal } if !self.has_exited => {
                self.has_exited = true;
                let exit = Exit { exit_code, signal, user_ms: 0.0, system_ms: 0.0, max_rss_bytes: 0.0 };
                self.reports.push_back(TreeEvent::Exited { exit });
            }
            Event::Gone { usage } if self.has_exited => {
                self.reader = None;
                self.listings.finish(Ok(Vec::new()));
                self.reports.push_back(TreeEvent::gone(usage.map(TreeUsage::from)));
            }
            Event::Survivors => self.reports.push_back(TreeEvent::SURVIVORS),
            Event::Members { members } => self.listings.answer(&Ok(members), &self.orders),
            Event::Refused { message } => {
                self.listings.answer(&Err(Failure::system("EIO", message)), &self.orders)
            }
            Event::Usage { usage } => self.measurements.answer(&usage, &self.orders),
            Event::Started { .. } | Event::Exited { .. } | Event::Gone { .. } | Event::Lost => {}
        }
    }

    /// The keeper writes the record before it closes its sockets.
    fn finish_from_record(&mut self) {
        self.reader = None;
        let contents = self.record.reload().and_then(|()| self.record.contents().cloned());
        if let Ok(Some((exit_code, signal))) = contents.clone().map(|record| record.outcome) {
            self.take(Event::Exited { exit_code, signal });
        }
        let unproven =
            "the tree's keeper was killed or its machine has restarted, so nothing can prove that it is gone";
        match contents.and_then(|record| record.gone.ok_or_else(|| lost(unproven))) {
            Ok(usage) => self.take(Event::Gone { usage }),
            Err(failure) => {
                self.listings.finish(Err(failure.clone()));
                self.reports.push_back(TreeEvent::Unproven { failure });
            }
        }
    }

    fn next_report(&mut self, mut cx: Option<&mut Context<'_>>) -> Poll<TreeEvent> {
        loop {
            if let Some(report) = self.reports.pop_front() {
                return Poll::Ready(report);
            }
            let Some(reader) = &mut self.reader else { return Poll::Pending };
            if self.orders.host_is_exiting.load(Relaxed) {
                return Poll::Ready(TreeEvent::LeftRunning);
            }
            if let Some(event) = take_line(&mut self.received) {
                if let Some(event) = event {
                    self.take(event);
                }
                continue;
            }
            let (mut chunk, limits) = (Vec::new(), ReadLimits::bytes(64 << 10));
            let result = ready!(match cx.as_deref_mut() {
                Some(cx) => reader.poll_read(cx, &mut chunk, limits),
                None => reader.try_read(&mut chunk, limits),
            });
            match result {
                Ok(Chunk::Bytes) => self.received.append(&mut chunk),
                _ => self.finish_from_record(),
            }
        }
    }

    fn list(&mut self) -> impl Future<Output = Result<Vec<Member>, Failure>> + use<> {
        self.listings
            .add(&self.orders)
            .map(|answer| answer.unwrap_or_else(|_| Err(lost("the tree is no longer followed"))))
    }
}

fn lost(message: &str) -> Failure {
    Failure::new(ErrorCode::KeeperLost, message)
}

impl Tree for AttachedTree {
    fn control(&self) -> Arc<dyn Control> {
        self.orders.clone()
    }

    fn poll_report(&mut self, cx: &mut Context<'_>) -> Poll<TreeEvent> {
        self.orders.waker.register(cx.waker());
        self.next_report(Some(cx))
    }

    fn try_report(&mut self) -> Option<TreeEvent> {
        if let Poll::Ready(report) = self.next_report(None) { Some(report) } else { None }
    }

    fn members(&mut self) -> Later<Vec<Process>> {
        let list = self.list();
        async move { native::describe(list.await?).await }.boxed()
    }

    fn listeners(&mut self) -> Later<Vec<Listener>> {
        let list = self.list();
        async move { native::listeners(list.await?.iter().map(|member| member.pid).collect()).await }.boxed()
    }

    fn usage(&mut self) -> Later<Option<TreeUsage>> {
        self.measurements.add(&self.orders).map(|answer| Ok(answer.ok().map(TreeUsage::from))).boxed()
    }

    fn close_output(&mut self, _: u8) {}

    fn resize(&mut self, _: Size) -> Result<(), Failure> {
        Ok(())
    }

    fn foreground(&mut self, _: Option<SignalName>) -> Later<Option<Foreground>> {
        std::future::ready(Ok(None)).boxed()
    }
}
