//! The helper: spawnkeep's own executable, started for the things that a host cannot do.
//!
//! | Task | Why it takes another process |
//! | --- | --- |
//! | `interrupt` | Ctrl-C can only be sent from the console that it is for, and the host must keep its own. |
//! | `read` | A released tree's writes would fail once the host, their only reader, has gone. |
//! | `hold` | A named tree's job must stay open, and its outcome be recorded, after the host has gone. |
//! | `remove` | The spill directory must go even if the host is killed. |

mod executable;
mod hold;
mod tasks;

use std::io::{self, PipeWriter};
use std::os::windows::io::{AsHandle, BorrowedHandle};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use spawnkeep_protocol::Failure;
use spawnkeep_sys::windows::job::Job;
use spawnkeep_sys::windows::process::Process;
use spawnkeep_sys::windows::spawn::{Console, Spawn};
use spawnkeep_sys::windows::{self, wait};
pub use tasks::run_helper;

use super::named::{Naming, pipe_name};
use super::shared::KILLED;
use super::syntax::command_line;
use crate::Executable;

/// How long the helper may take over a task. A virus scanner can hold up its first start.
const PATIENCE: Duration = Duration::from_secs(5);

/// Starts helpers. All its methods but `new` block.
pub struct Helper {
    executable: Executable,
    path: OnceLock<PathBuf>,
    /// For the tasks that last as long as a released tree does.
    lasting_path: OnceLock<Option<PathBuf>>,
}

/// A helper that begins its task when this is dropped, as it is when the host dies.
pub struct Standby {
    process: Process,
    /// The helper waits for the end of this pipe.
    pipe: PipeWriter,
}

impl Helper {
    pub fn new(executable: Executable) -> Result<Self, Failure> {
        executable::check(&executable)?;
        Ok(Self { executable, path: OnceLock::new(), lasting_path: OnceLock::new() })
    }

    /// The executable's file, which is made first if there is none.
    pub fn path(&self) -> io::Result<&PathBuf> {
        match self.path.get() {
            Some(path) => Ok(path),
            None => executable::locate(&self.executable).map(|path| self.path.get_or_init(|| path)),
        }
    }

    /// Sends Ctrl-C to the members of `job`, and says whether any got it.
    pub fn interrupt(&self, job: &Job) -> bool {
        let attempt = || {
            // While the helper holds the job's handle, the host's death does not kill the tree. So it kills the helper.
            let own_job = Job::new()?;
            let process = start(self.path()?, &["interrupt"], &[job.as_handle()], Some(&own_job))?;
            io::Result::Ok(wait::any(&[process.as_handle()], Some(PATIENCE))? && process.exit_code()? == 0)
        };
        attempt().unwrap_or(false)
    }

    /// Has `outputs` read to their ends, and thrown away.
    pub fn read_later<'a>(&self, outputs: impl Iterator<Item = BorrowedHandle<'a>>) -> io::Result<Standby> {
        self.stand_by_lasting(&["read"], &outputs.collect::<Vec<_>>())
    }

    /// Has a named tree held until it is gone. Unless it has been released, it ends when the result is dropped.
    pub fn hold(&self, naming: &Naming, job: &Job, root: &Process, grace: Duration) -> io::Result<Standby> {
        let task =
            ["hold", &pipe_name(&naming.socket), &root.pid().to_string(), &grace.as_millis().to_string()];
        self.stand_by_lasting(&task, &[job.as_handle(), root.as_handle(), naming.record.as_handle()])
    }

    /// Has `directory` removed.
    pub fn remove_later(&self, directory: &Path) -> io::Result<Standby> {
        stand_by(self.path()?, &["remove", &directory.display().to_string()], &[])
    }

    fn stand_by_lasting(&self, task: &[&str], handles: &[BorrowedHandle<'_>]) -> io::Result<Standby> {
        let copy = self.lasting_path.get_or_init(|| executable::outside_package(&self.executable));
        // A policy may forbid programs in the user's cache.
        match copy.as_ref().map(|copy| stand_by(copy, task, handles)) {
            Some(Ok(standby)) => Ok(standby),
            _ => stand_by(self.path()?, task, handles),
        }
    }
}

fn stand_by(program: &Path, task: &[&str], handles: &[BorrowedHandle<'_>]) -> io::Result<Standby> {
    let (theirs, pipe) = io::pipe()?;
    let process = start(program, task, &[&[theirs.as_handle()], handles].concat(), None)?;
    Ok(Standby { process, pipe })
}

fn start(
    program: &Path,
    task: &[&str],
    handles: &[BorrowedHandle<'_>],
    job: Option<&Job>,
) -> io::Result<Process> {
    let argv: Vec<String> =
        ["spawnkeep-keeper", "helper"].iter().chain(task).map(ToString::to_string).collect();
    let spawn = Spawn {
        program,
        command_line: &command_line::join(&argv),
        environment: Some(""),
        // A directory cannot be removed while it is a process's working directory.
        directory: &windows::system_directory()?,
        // They come after the standard three, which attaching to a console would replace.
        descriptors: &[None; tasks::FIRST_HANDLE]
            .into_iter()
            .chain(handles.iter().copied().map(Some))
            .collect::<Vec<_>>(),
        job,
        console: Console::None,
        hide_window: true,
        nice: None,
    };
    let created = spawn.create()?;
    created.resume().map(|()| created.process)
}

impl Standby {
    /// Ends the helper without its task.
    pub fn dismiss(self) {
        let _ = self.process.kill(KILLED);
        self.finish();
    }

    /// Waits for a helper that exits by itself.
    pub fn wait(self) {
        let _ = wait::any(&[self.process.as_handle()], Some(PATIENCE));
    }

    /// Has the helper do its task now, and waits for it to exit.
    pub fn finish(self) {
        drop(self.pipe);
        let _ = wait::any(&[self.process.as_handle()], Some(PATIENCE));
    }
}
