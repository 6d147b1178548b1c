//! `spawnkeep-keeper`, the static executable. The addon starts it as a nursery or a witness, and a transport
//! starts it on the far side as a server. On Windows, the addon starts it as a helper. As a command, it serves files.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

#[cfg(unix)]
use spawnkeep_sys::process::SingleThread;
#[cfg(target_os = "linux")]
use spawnkeep_warden::run as run_warden;

const USAGE: &str = "the spawnkeep package starts this program by itself; it is not run by hand";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(|argument| argument.to_str().unwrap_or_default()).collect();
    let result = match arguments[..] {
        #[cfg(unix)]
        ["nursery", version, tier] => {
            take_over(|process| spawnkeep_keeper::run_nursery(process, version, tier, run_warden))
        }
        #[cfg(unix)]
        ["witness"] => take_over(spawnkeep_keeper::run_witness),
        #[cfg(target_os = "linux")]
        ["probe"] => take_over(spawnkeep_warden::probe),
        #[cfg(target_os = "linux")]
        ["sockets", pid, family, count] => spawnkeep_warden::make_sockets(pid, family, count),
        ["files"] => spawnkeep_files::serve(),
        ["serve", nonce, lease_ms] => match lease_ms.parse::<u32>() {
            Ok(ms) => spawnkeep_link::serve(nonce, Duration::from_millis(ms.into())),
            Err(error) => Err(io::Error::other(error)),
        },
        #[cfg(windows)]
        ["helper", ref task @ ..] => spawnkeep_platform::run_helper(task),
        _ => Err(io::Error::other(USAGE)),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    // Not `eprintln!`, which panics if stderr has closed with the link.
    let _ = io::Write::write_all(&mut io::stderr(), format!("spawnkeep-keeper: {error}\n").as_bytes());
    ExitCode::FAILURE
}

#[cfg(unix)]
#[allow(unsafe_code, reason = "only `main` can vouch for the state of the whole process")]
fn take_over(run: impl FnOnce(SingleThread) -> io::Result<()>) -> io::Result<()> {
    // SAFETY: `main` has opened nothing and started no thread, and the keeper crate never installs a
    // signal handler, or forks once it has started a thread.
    run(unsafe { SingleThread::take_over_process() }?)
}

#[cfg(target_os = "macos")]
fn run_warden(_: SingleThread, _: std::os::fd::OwnedFd) -> io::Result<()> {
    Err(io::Error::other("only Linux can confine a command"))
}
