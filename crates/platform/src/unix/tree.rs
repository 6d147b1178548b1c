//! A tree that a keeper holds: orders go to the keeper, and its reports come back.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{BoxFuture, OptionFuture};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::getsid;
use spawnkeep_protocol::keeper::{self as wire, Action, Member, Order, Target};
use spawnkeep_protocol::tree::{Cause, Process, TreeEvent};
use spawnkeep_protocol::{ErrorCode, Failure, Id, RefusedConnection, SignalName, Size, TreeUsage};
use spawnkeep_sys::{Errno, Pid, os_failure, ports, process};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::Pool;
use super::channel::{Attachment, Channel};
use super::confinement::Membership;
use super::describe::describe;
use super::keeper::KeeperProcess;
use super::terminal::Terminal;
use crate::background::in_background;
use crate::pool::Lease;
use crate::{Control, Foreground, Later, Listener, SpillGuard, Tree};

/// Sends orders about one command. It does not keep the keeper's socket open.
struct Orders {
    id: Id,
    channel: Weak<Channel>,
}

impl Orders {
    /// Does nothing if the keeper has gone, which the tree finds out from the socket.
    fn send(&self, action: Action) {
        let _ = self.send_with(action, Attachment::default());
    }

    fn send_with(&self, action: Action, attachment: Attachment) -> Result<(), Errno> {
        self.channel
            .upgrade()
            .map_or(Ok(()), |channel| channel.send(&Order { id: self.id, action }, attachment))
    }
}

impl Control for Orders {
    fn terminate(&self, signal: &str, cause: Cause) {
        self.send(Action::Terminate { signal: signal.parse().unwrap_or(Signal::SIGTERM) as i32, cause });
    }

    fn signal(&self, signal: &str, whole_tree: bool) {
        if let Ok(signal) = signal.parse::<Signal>() {
            self.send(Action::Signal {
                signal: signal as i32,
                target: if whole_tree { Target::Tree } else { Target::Root },
            });
        }
    }

    fn set_released(&self, released: bool) {
        self.send(Action::SetReleased(released));
    }
}

pub struct KeptTree {
    orders: Arc<Orders>,
    pool: Arc<Pool>,
    /// Given back at the last report.
    lease: Option<Lease<KeeperProcess>>,
    /// Whether the keeper can hold another tree after this one.
    reusable: bool,
    /// The root's id, while it is believed to be running.
    root: Option<Pid>,
    terminal: Option<Terminal>,
    /// Those who wait for a list of members, in the order in which they asked.
    listings: VecDeque<oneshot::Sender<Result<Vec<Member>, Failure>>>,
    /// Those who wait for the usage. The keeper answers these in order too.
    measurements: VecDeque<oneshot::Sender<TreeUsage>>,
    /// A time by which the root was born, in the unit of the process table.
    born_by: u64,
    exited_at: Option<Instant>,
    sweep: Option<JoinHandle<()>>,
    /// Set if it is in a confinement that has a warden.
    pub membership: Option<Membership>,
    /// Set if it is confined.
    pub spill_guard: Option<Arc<dyn SpillGuard>>,
    /// The warden's last word, for which the proof waits.
    parting: Option<BoxFuture<'static, TreeEvent>>,
}

impl KeptTree {
    pub fn new(id: Id, pool: Arc<Pool>, lease: Lease<KeeperProcess>, terminal: Option<Terminal>) -> Self {
        let orders = Arc::new(Orders { id, channel: Arc::downgrade(&lease.keeper.channel) });
        Self {
            orders,
            pool,
            lease: Some(lease),
            reusable: true,
            root: None,
            terminal,
            listings: VecDeque::new(),
            measurements: VecDeque::new(),
            born_by: 0,
            exited_at: None,
            sweep: None,
            membership: None,
            spill_guard: None,
            parting: None,
        }
    }

    pub fn launch(&self, order: wire::Launch, mut fds: Vec<OwnedFd>, hold: bool) -> Result<(), Failure> {
        if let Some(Lease { keeper, .. }) = self.lease.as_ref().filter(|_| order.witness) {
            fds.push(keeper.witness.socket()?);
        }
        match self.orders.send_with(Action::Launch(Box::new(order)), Attachment { fds, hold }) {
            // A closed socket may hold the reason, which will be read as a report.
            Ok(()) | Err(Errno::EPIPE | Errno::ECONNRESET) => Ok(()),
            Err(errno) => Err(os_failure(errno, "cannot pass the command to its keeper")),
        }
    }

    fn next_report(&mut self, mut cx: Option<&mut Context<'_>>) -> Poll<TreeEvent> {
        while let Some(Lease { keeper, .. }) = &mut self.lease {
            if let Some(parting) = &mut self.parting {
                let mut proof =
                    ready!(parting.poll_unpin(cx.unwrap_or(&mut Context::from_waker(Waker::noop()))));
                self.note(&mut proof);
                return Poll::Ready(proof);
            }
            let message = ready!(keeper.next_report(cx.as_deref_mut()));
            keeper.channel.note_answer(1);
            // A failure can also come from the nursery, when it cannot fork a keeper.
            let is_ready = keeper.is_ready;
            self.reusable &= is_ready;
            match message {
                Some(message) => {
                    if let Some(report) = self.translate(message) {
                        return Poll::Ready(report);
                    }
                }
                None if is_ready => self.lose_keeper(),
                None => {
                    self.give_back();
                    let message = "the nursery died before it could fork a keeper";
                    let failure = Failure::new(ErrorCode::KeeperLost, message);
                    return Poll::Ready(TreeEvent::Failed { failure });
                }
            }
        }
        if let Some(sweep) = &mut self.sweep {
            let _ = ready!(sweep.poll_unpin(cx.unwrap_or(&mut Context::from_waker(Waker::noop()))));
            self.sweep = None;
        }
        Poll::Ready(TreeEvent::Unproven { failure: unproven() })
    }

    fn translate(&mut self, message: wire::Report) -> Option<TreeEvent> {
        match message {
            wire::Report::Tree(mut event) => {
                if let TreeEvent::Gone { .. } = event
                    && let Some(parting) = self.membership.as_ref().and_then(Membership::part)
                {
                    self.parting = Some(parting.map(|()| event).boxed());
                    return None;
                }
                self.note(&mut event);
                return Some(event);
            }
            wire::Report::Ready => {}
            wire::Report::Retiring => self.reusable = false,
            wire::Report::Members(members) => {
                _ = self.listings.pop_front().map(|listing| listing.send(members))
            }
            wire::Report::Usage(usage) => _ = self.measurements.pop_front().map(|waiter| waiter.send(usage)),
            wire::Report::BornBy(time) => self.born_by = time,
            wire::Report::ExitedAt(micros) => {
                let age = process::monotonic_time().saturating_sub(Duration::from_micros(micros));
                self.exited_at = Instant::now().checked_sub(age);
            }
        }
        None
    }

    fn note(&mut self, event: &mut TreeEvent) {
        match event {
            TreeEvent::Started { pid } => {
                self.root = Some(Pid::from_raw(*pid));
                self.pool.replenish();
            }
            TreeEvent::Exited { .. } => (self.root, self.terminal) = (None, None),
            TreeEvent::Lost { .. } => (self.reusable, self.terminal) = (false, None),
            TreeEvent::LeftRunning => {
                self.reusable = false;
                self.finish();
            }
            TreeEvent::Gone { refused, appeared, .. } => {
                (*refused, *appeared) = self
                    .membership
                    .as_ref()
                    .map(|it| (it.refused_connections(), it.appeared()))
                    .unwrap_or_default();
                self.finish();
            }
            TreeEvent::Failed { .. } | TreeEvent::Cancelled | TreeEvent::Unproven { .. } => self.finish(),
            TreeEvent::Released
            | TreeEvent::Terminating { .. }
            | TreeEvent::Escalated
            | TreeEvent::Survivors { .. } => {}
        }
    }

    /// Nothing of the tree is left to list.
    fn finish(&mut self) {
        for listing in self.listings.drain(..) {
            let _ = listing.send(Ok(Vec::new()));
        }
        self.give_back();
    }

    /// The socket has closed without the proof, so no nursery has taken the tree over.
    fn lose_keeper(&mut self) {
        self.reusable = false;
        self.give_back();
        let born_by = self.born_by;
        let sweep = |root| tokio::task::spawn_blocking(move || spawnkeep_keeper::sweep(root, born_by));
        self.sweep = self.root.take().map(sweep);
    }

    fn give_back(&mut self) {
        if let Some(lease) = self.lease.take() {
            self.pool.give_back(lease, self.reusable);
        }
    }

    /// Takes the newest group in the terminal's session, which is right unless that is a background job.
    fn guess_foreground(&mut self, signal: Option<SignalName>) -> Later<Option<Foreground>> {
        let (list, orders, session) = (self.list(), self.orders.clone(), self.root);
        async move {
            let is_on_terminal = |member: &Member| getsid(Some(Pid::from_raw(member.pid))).ok() == session;
            let group = list.await?.into_iter().filter(is_on_terminal).map(|member| member.group).max();
            if let Some((group, Ok(signal))) = group.zip(signal.map(|name| name.parse::<Signal>())) {
                orders.send(Action::Signal { signal: signal as i32, target: Target::Group(group) });
            }
            Ok(group.map(|group| Foreground { group, input_waiting: false }))
        }
        .boxed()
    }

    fn list(&mut self) -> impl Future<Output = Result<Vec<Member>, Failure>> + use<> {
        let (sender, receiver) = oneshot::channel();
        self.listings.push_back(sender);
        self.orders.send(Action::List);
        receiver.map(|answer| answer.unwrap_or_else(|_| Err(unproven())))
    }
}

/// The TCP addresses on which these processes listen.
pub fn listeners(pids: Vec<i32>) -> Later<Vec<Listener>> {
    in_background(move || {
        let found =
            ports::listeners(&pids).map_err(|error| os_failure(error, "cannot list the tree's ports"))?;
        let describe = |(pid, descriptor, address)| Listener {
            pid,
            address,
            isolated: ports::is_isolated(pid),
            descriptor: Some(descriptor),
        };
        Ok(found.into_iter().map(describe).collect())
    })
}

fn unproven() -> Failure {
    Failure::new(
        ErrorCode::KeeperLost,
        "the command's keeper was killed, and nothing can prove that its tree is gone",
    )
}

impl Tree for KeptTree {
    fn control(&self) -> Arc<dyn Control> {
        self.orders.clone()
    }

    fn poll_report(&mut self, cx: &mut Context<'_>) -> Poll<TreeEvent> {
        self.next_report(Some(cx))
    }

    fn try_report(&mut self) -> Option<TreeEvent> {
        if let Poll::Ready(report) = self.next_report(None) { Some(report) } else { None }
    }

    fn members(&mut self) -> Later<Vec<Process>> {
        let list = self.list();
        async move { Ok(describe(list.await?).await) }.boxed()
    }

    fn listeners(&mut self) -> Later<Vec<Listener>> {
        let list = self.list();
        async move { listeners(list.await?.iter().map(|member| member.pid).collect()).await }.boxed()
    }

    fn refused_connections(&self) -> Vec<RefusedConnection> {
        self.membership.as_ref().map(Membership::refused_connections).unwrap_or_default()
    }

    fn list_appeared(&self) -> Later<Vec<String>> {
        let listed = self.membership.as_ref().map(Membership::list_appeared);
        async move { Ok(OptionFuture::from(listed).await.unwrap_or_default()) }.boxed()
    }

    fn spill_guard(&self) -> Option<Arc<dyn SpillGuard>> {
        self.spill_guard.clone()
    }

    fn usage(&mut self) -> Later<Option<TreeUsage>> {
        let (sender, receiver) = oneshot::channel();
        self.measurements.push_back(sender);
        self.orders.send(Action::Measure);
        receiver.map(|answer| Ok(answer.ok())).boxed()
    }

    fn exited_at(&self) -> Instant {
        self.exited_at.unwrap_or_else(Instant::now)
    }

    fn close_output(&mut self, fd: u8) {
        self.orders.send(Action::CloseOutput { fd });
    }

    fn resize(&mut self, size: Size) -> Result<(), Failure> {
        let result = self.terminal.as_ref().map_or(Ok(()), |terminal| terminal.resize(size));
        result.map_err(|error| os_failure(error, "cannot resize the terminal"))
    }

    fn foreground(&mut self, signal: Option<SignalName>) -> Later<Option<Foreground>> {
        if self.terminal.as_ref().is_some_and(Terminal::hides_foreground) {
            return self.guess_foreground(signal);
        }
        let Some((group, terminal)) =
            self.terminal.as_ref().and_then(|terminal| Some((terminal.foreground_group()?, terminal)))
        else {
            return std::future::ready(Ok(None)).boxed();
        };
        let (is_waiting, inspects) = (terminal.input_wait_test(), signal.is_none());
        if let Some(name) = signal {
            // Signal 0 delivers nothing, and shows whether the real one would be refused. The keeper
            // sends the real one, because only it knows that the group is still the tree's.
            match killpg(group, None).and_then(|()| name.parse::<Signal>()) {
                Ok(signal) => self
                    .orders
                    .send(Action::Signal { signal: signal as i32, target: Target::Group(group.as_raw()) }),
                Err(errno) => {
                    return std::future::ready(Err(os_failure(
                        errno,
                        format_args!("cannot send {name} to group {group}"),
                    )))
                    .boxed();
                }
            }
        }
        // The keeper answers in order, so by then it has sent the signal too.
        let (list, group) = (self.list(), group.as_raw());
        async move {
            let members = list.await?;
            let in_group = members.iter().filter(|member| member.group == group);
            let pids: Vec<Pid> = in_group.map(|member| Pid::from_raw(member.pid)).collect();
            let input_waiting = inspects && in_background(move || Ok(is_waiting(&pids))).await?;
            Ok(Some(Foreground { group, input_waiting }))
        }
        .boxed()
    }
}

impl Drop for KeptTree {
    fn drop(&mut self) {
        self.reusable = false;
        self.give_back();
    }
}
