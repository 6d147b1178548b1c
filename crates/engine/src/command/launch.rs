//! Makes a command's descriptors, and sends it to a keeper.

use std::os::fd::{AsRawFd, OwnedFd};

use nix::unistd::getpgrp;
use spawnkeep_protocol::keeper::{Action, Launch, MAX_DESCRIPTORS, Placement, Slot};
use spawnkeep_protocol::{Failure, Id, Spec, Stdio};
use spawnkeep_sys::{Errno, fd, process, socket};
use spawnkeep_tree::os_failure;
use tokio::sync::mpsc::unbounded_channel;

use super::{Command, Input, Orders, Output, Root, Surroundings, Switchboard, Terminal, Timers};
use crate::collector::Shared;
use crate::spill::Spill;

/// Sends the launch, without waiting for its outcome. The command does nothing until it is run.
pub fn launch(
    id: Id,
    spec: Spec,
    collectors: &[Option<Shared>],
    surroundings: &Surroundings,
) -> Result<(Switchboard, Command), Failure> {
    spec.program.check_size()?;
    if spec.stdio.len() > MAX_DESCRIPTORS {
        return Err(os_failure(
            Errno::EINVAL,
            format_args!("stdio: more than {MAX_DESCRIPTORS} descriptors"),
        ));
    }
    let directory = match fd::working_directory() {
        Ok(directory) => Some(directory),
        Err(Errno::EACCES) => None,
        Err(errno) => return Err(os_failure(errno, "cannot open the host's directory")),
    };
    let terminal = spec
        .terminal
        .map(Terminal::open)
        .transpose()
        .map_err(|errno| os_failure(errno, "cannot open a terminal"))?;
    let mut wiring = Wiring::default();
    for ((number, stdio), collector) in (0..).zip(&spec.stdio).zip(collectors) {
        let slot = wiring.connect(number, stdio, terminal.as_ref(), |source| {
            let mut output = Output::new(number, source, spec.window)?;
            if let (Stdio::Collect(collect), Some(collector)) = (stdio, collector) {
                let spill = collect
                    .spill
                    .clone()
                    .map(|config| Spill::new(config, number, surroundings.store.clone(), collector));
                output.collect(collector.clone(), spill, collect.tee);
            } else if let Some(sink) = surroundings.sink.clone().parcels() {
                output.send_parcels(sink, id);
            }
            Ok(output)
        });
        wiring.slots.push(
            slot.map_err(|errno| {
                os_failure(errno, format_args!("stdio: cannot set up descriptor {number}"))
            })?,
        );
    }
    let Wiring { slots, passed, kept, inputs, outputs } = wiring;

    let placement = match (&terminal, spec.share_group) {
        (Some(_), _) => Placement::Terminal,
        (None, true) => Placement::HostGroup(getpgrp().as_raw()),
        (None, false) => Placement::Session,
    };
    let timers = Timers::new(&spec);
    let order = Launch {
        program: spec.program,
        placement,
        umask: process::umask(),
        directory: directory.is_some(),
        slots,
        outputs: outputs.iter().map(|output| output.fd).collect(),
    };
    let keeper = surroundings.pool.take()?;
    let orders = Orders::new(id, &keeper.channel);
    match orders
        .send_with(Action::Launch(Box::new(order)), directory.into_iter().chain(passed).chain(kept).collect())
    {
        // A closed socket may hold the reason, which the task will read.
        Ok(()) | Err(Errno::EPIPE | Errno::ECONNRESET) => {}
        Err(errno) => {
            surroundings.pool.give_back(keeper, false);
            return Err(os_failure(errno, "cannot pass the command to its keeper"));
        }
    }

    let (task, requests) = unbounded_channel();
    let command = Command {
        orders: orders.clone(),
        requests,
        surroundings: surroundings.clone(),
        keeper: Some(keeper),
        reusable: true,
        root: Root::Starting,
        placement,
        terminating: false,
        leftovers: spec.leftovers,
        list_leftovers: spec.list_leftovers,
        inputs,
        outputs,
        terminal,
        timers,
        events: Vec::new(),
    };
    Ok((Switchboard { orders, task }, command))
}

#[derive(Default)]
struct Wiring {
    slots: Vec<Slot>,
    /// The command's ends.
    passed: Vec<OwnedFd>,
    /// The keeper's copies of the outputs' reading ends.
    kept: Vec<OwnedFd>,
    inputs: Vec<Input>,
    outputs: Vec<Output>,
}

impl Wiring {
    fn connect(
        &mut self,
        number: u8,
        stdio: &Stdio,
        terminal: Option<&Terminal>,
        output: impl FnOnce(OwnedFd) -> nix::Result<Output>,
    ) -> nix::Result<Slot> {
        let copy = |original: &OwnedFd| fd::duplicate(original.as_raw_fd(), 3);
        let (ours, theirs) = match (stdio, terminal) {
            (Stdio::Ignore, _) => return Ok(Slot::Empty),
            (Stdio::Stdout, _) => return Ok(Slot::Stdout),
            (Stdio::Host { fd }, _) => {
                self.passed.push(fd::duplicate(*fd, 3)?);
                return Ok(Slot::Borrowed);
            }
            (_, Some(terminal)) => terminal.ends()?,
            (Stdio::Duplex, None) => socket::pair()?,
            (Stdio::Input, None) => fd::pipe().map(|(reader, writer)| (writer, reader))?,
            (Stdio::Output | Stdio::Collect(_), None) => fd::pipe()?,
        };
        self.passed.push(theirs);
        if let Stdio::Input = stdio {
            self.inputs.push(Input::new(number, ours)?);
            return Ok(Slot::Fresh);
        }
        if let Stdio::Duplex = stdio {
            self.inputs.push(Input::new(number, copy(&ours)?)?);
        }
        self.kept.push(copy(&ours)?);
        self.outputs.push(output(ours)?);
        Ok(Slot::Fresh)
    }
}
