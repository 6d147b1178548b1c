//! The keeper: takes orders, and holds one command at a time.

mod command;
mod hangup;

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use nix::sys::signal::Signal;
use spawnkeep_protocol::keeper::{Action, Order, Report};
use spawnkeep_protocol::session::Containment;
use spawnkeep_sys::signal::ChildEvents;
use spawnkeep_sys::{Pid, process};
use spawnkeep_tree::Signaller;

use self::command::Command;
use crate::control::{Control, report, wait};
use crate::launch::launch;

pub struct Keeper {
    control: Control,
    children: ChildEvents,
    containment: Containment,
    signaller: Signaller,
    command: Option<Command>,
}

impl Keeper {
    pub fn new(socket: OwnedFd, containment: Containment, signaller: Signaller) -> io::Result<Self> {
        process::set_name(c"spawnkeep-keep");
        if containment == Containment::Subreaper {
            process::become_subreaper()?;
        }
        let keeper = Self {
            control: Control::new(socket),
            children: ChildEvents::new()?,
            containment,
            signaller,
            command: None,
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
            let ready = wait(&sources, self.command.as_ref().and_then(Command::deadline));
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
                report(&self.control.socket, &reports);
            }
        }
        Ok(())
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
                let outcome = match launch(&order, std::mem::take(&mut self.control.fds)) {
                    Ok(launched) => {
                        let pid = launched.root.as_raw();
                        self.command =
                            Some(Command::new(id, &order, launched, self.containment, self.signaller));
                        Report::Started { pid }
                    }
                    Err(failure) => Report::Failed(failure),
                };
                report(&self.control.socket, &[outcome]);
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
