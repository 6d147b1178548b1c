//! The keeper: takes orders, and holds one command at a time.

mod command;
mod hangup;
mod visit;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use nix::sys::signal::Signal;
use spawnkeep_protocol::keeper::{Action, Launch, Order, Placement, Report};
use spawnkeep_protocol::session::Containment;
use spawnkeep_protocol::{Failure, Id};
use spawnkeep_sys::signal::ChildEvents;
use spawnkeep_sys::{Pid, process};
use spawnkeep_tree::Signaller;

use self::command::Command;
use self::visit::Visit;
use crate::control::{Control, report, wait};
use crate::launch::launch;

/// What a keeper has from its nursery.
#[derive(Clone, Copy)]
pub struct Setting {
    pub containment: Containment,
    pub signaller: Signaller,
    pub host_has_terminal: bool,
}

pub struct Keeper {
    control: Control,
    children: ChildEvents,
    setting: Setting,
    command: Option<Command>,
    visit: Option<Visit>,
}

impl Keeper {
    pub fn new(socket: OwnedFd, setting: Setting) -> io::Result<Self> {
        process::set_name(c"spawnkeep-keep");
        if setting.containment == Containment::Subreaper {
            process::become_subreaper()?;
        }
        let keeper = Self {
            control: Control::new(socket),
            children: ChildEvents::new()?,
            setting,
            command: None,
            visit: None,
        };
        report(&keeper.control.socket, &[Report::Ready { keeper: Pid::this().as_raw() }]);
        Ok(keeper)
    }

    /// Runs until the engine and the tree have both gone. After an error the nursery takes over.
    pub fn serve(mut self) -> io::Result<()> {
        while self.control.open || self.command.is_some() {
            let mut sources = vec![self.control.source(), Some(self.children.as_fd())];
            if let Some(command) = self.command.as_ref().filter(|_| !self.control.open) {
                sources.extend(command.outputs().map(Some));
            }
            let deadlines = [
                self.command.as_ref().and_then(Command::deadline),
                self.visit.as_ref().map(|visit| visit.due),
            ];
            let ready = wait(&sources, deadlines.into_iter().flatten().min());
            if ready[1] {
                self.children.clear();
            }
            if let Some(command) = &mut self.command {
                command.discard(&ready[2..]);
            }
            if ready[0] {
                self.take_orders()?;
            }
            if let Some(command) = &mut self.command {
                let reports = command.advance();
                if reports.last() == Some(&Report::Gone) {
                    self.command = None;
                }
                self.report(reports);
            }
        }
        Ok(())
    }

    /// Ends the visit first if it is over, so that the engine knows of that before the proof.
    fn report(&mut self, mut reports: Vec<Report>) {
        let gone = self.command.is_none();
        if let Some(visit) = self.visit.take_if(|visit| gone || visit.due <= Instant::now())
            && !visit.end(gone)
        {
            reports.insert(0, Report::Retiring);
        }
        report(&self.control.socket, &reports);
    }

    fn launch(&mut self, id: Id, order: &Launch) -> Result<Pid, Failure> {
        let fds = std::mem::take(&mut self.control.fds);
        if let Placement::HostGroup(group) = order.placement {
            self.visit = Some(Visit::begin(Pid::from_raw(group))?);
        }
        let launched = launch(order, fds)?;
        let root = launched.root;
        self.command = Some(Command::new(id, order, launched, self.setting));
        Ok(root)
    }

    fn take_orders(&mut self) -> io::Result<()> {
        self.control.fill();
        while let Some(order) = self.control.inbox.pop()? {
            self.obey(order)?;
        }
        if let Some(command) = self.command.as_mut().filter(|_| !self.control.open) {
            command.host_has_gone();
        }
        Ok(())
    }

    fn obey(&mut self, Order { id, action }: Order) -> io::Result<()> {
        match (action, self.command.as_mut()) {
            (Action::Launch(order), None) => {
                let outcome = self.launch(id, &order);
                self.report(vec![
                    outcome.map_or_else(Report::Failed, |root| Report::Started { pid: root.as_raw() }),
                ]);
            }
            (Action::Launch(_), Some(_)) => return Err(io::Error::other("a launch for a busy keeper")),
            (_, None) => {}
            (_, Some(command)) if command.id != id => {}
            (Action::Terminate { signal }, Some(command)) => command.terminate(Signal::try_from(signal)?),
            (Action::Signal { signal, tree }, Some(command)) => {
                command.signal(Signal::try_from(signal)?, tree)
            }
            (Action::Detach(detached), Some(command)) => command.detached = detached,
            (Action::CloseOutput { fd }, Some(command)) => command.close_output(fd),
        }
        Ok(())
    }
}
