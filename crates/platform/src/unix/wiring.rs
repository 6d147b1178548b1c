//! Makes the pipes, sockets or terminal behind a command's descriptors.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use rustix::fs::{Mode, OFlags};
use spawnkeep_protocol::engine::OutputFile;
use spawnkeep_protocol::keeper::{MAX_DESCRIPTORS, Slot};
use spawnkeep_protocol::{Failure, Stdio};
use spawnkeep_sys::{Errno, fd, os_failure, socket};

use super::confinement::Reach;
use super::ready_pipes::ReadyPipes;
use super::stream::{self, Kind};
use super::terminal::Terminal;
use crate::{Reader, Writer, output_file};

#[derive(Default)]
pub struct Wiring {
    pub slots: Vec<Slot>,
    /// The command's ends.
    pub passed: Vec<OwnedFd>,
    /// The keeper's copies of the outputs' reading ends.
    pub for_keeper: Vec<OwnedFd>,
    pub inputs: Vec<(u8, Box<dyn Writer>)>,
    pub outputs: Vec<(u8, Box<dyn Reader>)>,
    pub files: Vec<(u8, OutputFile)>,
}

/// Whether any of the command's ends may be a socket.
pub fn may_pass_sockets(stdio: &[Stdio]) -> bool {
    stdio.iter().any(|entry| matches!(entry, Stdio::Host { .. } | Stdio::Duplex))
}

impl Wiring {
    pub fn new(
        stdio: &[Stdio],
        terminal: Option<&Terminal>,
        pipes: &mut ReadyPipes,
        reach: Option<&Reach>,
    ) -> Result<Self, Failure> {
        if stdio.len() > MAX_DESCRIPTORS {
            return Err(os_failure(
                Errno::EINVAL,
                format_args!("stdio: more than {MAX_DESCRIPTORS} descriptors"),
            ));
        }
        let mut wiring = Self::default();
        for (number, entry) in (0..).zip(stdio) {
            let slot = wiring.connect(number, entry, terminal, pipes, reach);
            let slot = slot.map_err(|error| match entry {
                Stdio::File { path, .. } if error.raw_os_error().is_none() && reach.is_some() => {
                    Failure::system("EACCES", format!("stdio: cannot open '{path}': {error}")).at(path)
                }
                Stdio::File { path, .. } => {
                    os_failure(error, format_args!("stdio: cannot open '{path}'")).at(path)
                }
                _ => os_failure(error, format_args!("stdio: cannot set up descriptor {number}")),
            })?;
            wiring.slots.push(slot);
        }
        Ok(wiring)
    }

    fn connect(
        &mut self,
        number: u8,
        stdio: &Stdio,
        terminal: Option<&Terminal>,
        pipes: &mut ReadyPipes,
        reach: Option<&Reach>,
    ) -> io::Result<Slot> {
        let (kind, (ours, theirs)) = match (stdio, terminal.filter(|_| number <= 2)) {
            (Stdio::Ignore, _) => return Ok(Slot::Empty),
            (Stdio::Stdout, _) => return Ok(Slot::Stdout),
            (Stdio::Host { fd, fresh }, _) => {
                self.passed.push(fd::duplicate_raw(*fd)?);
                return Ok(if *fresh { Slot::Fresh } else { Slot::Borrowed });
            }
            (Stdio::File { path, append }, _) => {
                let file = open_output(path, *append, reach)?;
                let is_ready = *append || output_file::empty_if_quick(&file)?;
                self.files.extend(output_file::describe(&file, path, *append).map(|found| (number, found)));
                self.passed.push(file.into());
                return Ok(if is_ready { Slot::Borrowed } else { Slot::ToEmpty });
            }
            (_, Some(terminal)) => (Kind::Terminal, terminal.ends()?),
            (Stdio::Duplex, None) => (Kind::Socket, socket::pair()?),
            (Stdio::Input, None) => (Kind::Pipe, fd::pipe().map(|(reader, writer)| (writer, reader))?),
            (Stdio::Output | Stdio::Collect(_), None) => {
                let pipe = pipes.take()?;
                self.passed.push(pipe.for_command);
                self.for_keeper.push(pipe.for_keeper);
                self.outputs.push((number, pipe.reader));
                return Ok(Slot::Fresh);
            }
        };
        self.passed.push(theirs);
        if let Stdio::Input = stdio {
            self.inputs.push((number, stream::writer(ours, kind)?));
            return Ok(Slot::Fresh);
        }
        if let Stdio::Duplex = stdio {
            self.inputs.push((number, stream::writer(ours.try_clone()?, kind)?));
        }
        self.for_keeper.push(ours.try_clone()?);
        self.outputs.push((number, stream::reader(ours, kind)?));
        Ok(Slot::Fresh)
    }
}

/// Opens or makes a file, and leaves its contents. A FIFO without a reader fails instead of blocking.
fn open_output(path: &str, append: bool, reach: Option<&Reach>) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let flags = flags | if append { OFlags::APPEND } else { OFlags::empty() };
    let file = File::from(match reach {
        Some(reach) => reach.open(path.as_ref(), flags)?,
        None => rustix::fs::open(path, flags, Mode::from_raw_mode(0o666))?,
    });
    fcntl(&file, FcntlArg::F_SETFL(if append { OFlag::O_APPEND } else { OFlag::empty() }))?;
    Ok(file)
}
