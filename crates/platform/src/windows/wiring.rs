//! Makes a command's descriptors, and chooses its console.

use std::fs::{File, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::os::windows::io::{AsHandle, OwnedHandle};
use std::path::{self, PathBuf};
use std::sync::Arc;

use spawnkeep_protocol::engine::OutputFile;
use spawnkeep_protocol::{Failure, Stdio};
use spawnkeep_sys::windows::pipe::{self, ChildEnd};
use spawnkeep_sys::windows::{console, libuv};

use super::terminal::{Terminal, Unopened};
use super::{os_failure, stream};
use crate::{Launch, Reader, Writer, output_file};

/// As many descriptors as Node passes to a child.
const MAX_DESCRIPTORS: usize = 255;

/// Our ends of a command's streams.
#[derive(Default)]
pub struct Streams {
    pub inputs: Vec<(u8, Box<dyn Writer>)>,
    pub outputs: Vec<(u8, Box<dyn Reader>)>,
    pub files: Vec<(u8, OutputFile)>,
    /// Copies of the outputs, for the helper that reads them if the tree outlives the host.
    pub copies: Vec<(u8, OwnedHandle)>,
    pub terminal: Option<Arc<Terminal>>,
    to_empty: Vec<File>,
}

/// What the command itself is connected to.
pub enum Ends {
    /// These descriptors, and either the host's console or a hidden one of its own.
    Pipes {
        descriptors: Vec<Option<OwnedHandle>>,
        shares_console: bool,
        /// The descriptors that append to a file, with its absolute path.
        appended: Vec<(usize, PathBuf)>,
        /// The files that were too large to empty at once.
        to_empty: Vec<File>,
    },
    Terminal(Unopened),
}

/// Makes both ends of everything that `launch` asks for.
pub fn connect(launch: &Launch<'_>) -> Result<(Streams, Ends), Failure> {
    let mut streams = Streams::default();
    if let Some(size) = launch.terminal {
        let (terminal, unopened, (reader, writer)) =
            Terminal::new(size).map_err(|error| os_failure(error, "cannot open a terminal"))?;
        streams.inputs.push((0, writer));
        streams.outputs.push((1, reader));
        streams.terminal = Some(terminal);
        return Ok((streams, Ends::Terminal(unopened)));
    }
    if launch.stdio.len() > MAX_DESCRIPTORS {
        return Err(Failure::system("EINVAL", format!("stdio: more than {MAX_DESCRIPTORS} descriptors")));
    }
    let mut descriptors = Vec::new();
    for (fd, stdio) in (0..=u8::MAX).zip(launch.stdio) {
        let theirs = streams.add(fd, stdio, &descriptors);
        descriptors.push(theirs.map_err(|error| match stdio {
            Stdio::File { path, .. } => {
                os_failure(error, format_args!("stdio: cannot open '{path}'")).at(path)
            }
            _ => os_failure(error, format_args!("stdio: cannot set up descriptor {fd}")),
        })?);
    }
    let shares_console = shares_console(launch, &descriptors);
    let appended = launch.stdio.iter().enumerate().filter_map(|(fd, stdio)| {
        let target = if matches!(stdio, Stdio::Stdout) { launch.stdio.get(1)? } else { stdio };
        match target {
            Stdio::File { path, append: true } => Some((fd, path::absolute(path).ok()?)),
            _ => None,
        }
    });
    let to_empty = std::mem::take(&mut streams.to_empty);
    Ok((streams, Ends::Pipes { descriptors, shares_console, appended: appended.collect(), to_empty }))
}

/// Replaces the `appended` descriptors with ones that simply write, from the file's present end. This blocks.
///
/// An MSYS program cannot write to a handle that may only append. Other programs keep such a handle,
/// because with it they do not overwrite what somebody else appends meanwhile.
pub fn write_from_end(
    descriptors: &mut [Option<OwnedHandle>],
    appended: &[(usize, PathBuf)],
) -> Result<(), Failure> {
    for (_, path) in appended {
        let mut reopen = || {
            let mut file = OpenOptions::new().write(true).open(path)?;
            file.seek(SeekFrom::End(0))?;
            // Descriptors for one file share their position.
            for (fd, _) in appended.iter().filter(|(_, other)| other == path) {
                descriptors[*fd] = Some(file.try_clone()?.into());
            }
            io::Result::Ok(())
        };
        reopen()
            .map_err(|error| os_failure(error, format_args!("stdio: cannot open '{}'", path.display())))?;
    }
    Ok(())
}

/// A console of its own is what lets a command be sent Ctrl-C alone, so it gets one unless it needs the host's.
fn shares_console(launch: &Launch<'_>, descriptors: &[Option<OwnedHandle>]) -> bool {
    // A console's handle means "my console", so on another one the output would vanish.
    let uses_console = launch.stdio.iter().zip(descriptors).any(|(stdio, handle)| {
        matches!(stdio, Stdio::Host { .. })
            && handle.as_ref().is_some_and(|handle| console::is_console(handle.as_handle()))
    });
    uses_console || (launch.share_group && !launch.program.windows_hide && console::is_interactive())
}

impl Streams {
    /// Connects one descriptor, and returns the command's end.
    fn add(
        &mut self,
        fd: u8,
        stdio: &Stdio,
        earlier: &[Option<OwnedHandle>],
    ) -> io::Result<Option<OwnedHandle>> {
        let end = match stdio {
            Stdio::Ignore if fd > 2 => return Ok(None),
            Stdio::Ignore => return nowhere().map(Some),
            Stdio::Stdout => {
                return earlier.get(1).and_then(Option::as_ref).map(OwnedHandle::try_clone).transpose();
            }
            // A graphical host has no standard handles.
            Stdio::Host { fd: own @ 0..=2, .. } => {
                return libuv::duplicate(*own).or_else(|_| nowhere()).map(Some);
            }
            Stdio::Host { fd: own, .. } => return libuv::duplicate(*own).map(Some),
            Stdio::File { path, append } => {
                let file =
                    OpenOptions::new().write(true).create(true).append(*append).truncate(false).open(path)?;
                if !append && !output_file::empty_if_quick(&file)? {
                    self.to_empty.push(file.try_clone()?);
                }
                self.files.extend(output_file::describe(&file, path, *append).map(|found| (fd, found)));
                return Ok(Some(file.into()));
            }
            Stdio::Input => ChildEnd::Reads,
            Stdio::Output | Stdio::Collect(_) => ChildEnd::Writes,
            // A protocol on an extra descriptor writes while a read is waiting.
            Stdio::Duplex if fd > 2 => ChildEnd::Overlapped,
            Stdio::Duplex => ChildEnd::Duplex,
        };
        let (ours, theirs) = pipe::pair(end)?;
        if end != ChildEnd::Writes {
            self.inputs.push((fd, stream::writer(ours.try_clone()?)?));
        }
        if end != ChildEnd::Reads {
            self.copies.push((fd, ours.try_clone()?));
            self.outputs.push((fd, stream::reader(ours)?));
        }
        Ok(Some(theirs))
    }
}

fn nowhere() -> io::Result<OwnedHandle> {
    OpenOptions::new().read(true).write(true).open(r"\\.\NUL").map(Into::into)
}
