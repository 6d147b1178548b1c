//! The rules that only macOS needs. None of them calls its kernel, so they are tested on Linux too.

use std::io;
use std::path::PathBuf;

use rustix::termios::LocalModes;
use spawnkeep_protocol::{ErrorCode, Failure, Limits, Program};
use spawnkeep_sys::os_failure;

/// Fails if the spec asks for something that macOS would not enforce.
pub fn refuse_unsupported(program: &Program) -> Result<(), Failure> {
    // Every field is named, so that a new one cannot be forgotten here.
    let Program {
        oom_score_adj,
        cgroup,
        limits: Limits { cpu_seconds, data_bytes, open_files: _, file_bytes: _ },
        // A confinement is refused where it is made.
        confine: _,
        file: _,
        argv: _,
        own_executable: _,
        shown_argv: _,
        cwd: _,
        env: _,
        grace_ms: _,
        like_execvp: _,
        windows_verbatim_arguments: _,
        windows_hide: _,
        honours_inner_releases: _,
        user: _,
        uid: _,
        gid: _,
        nice: _,
        tree_limits: _,
    } = program;
    let fields = [
        ("oomScoreAdj", oom_score_adj.is_some(), ""),
        ("cgroup", cgroup.is_some(), ""),
        // The kernel sends one SIGXCPU, which a program can ignore, and never kills.
        ("limits.cpuSeconds", cpu_seconds.is_some(), "; use treeLimits.cpuMs"),
        // The kernel compares it with the whole address space, which is always larger.
        ("limits.dataBytes", data_bytes.is_some(), "; use treeLimits.memoryBytes"),
    ];
    match fields.into_iter().find(|&(_, is_set, _)| is_set) {
        Some((name, _, advice)) => {
            Err(Failure::new(ErrorCode::Unsupported, format!("{name} is not supported on macOS{advice}")))
        }
        None => Ok(()),
    }
}

/// Has a command enter the host's directory by its path. That is for a directory which the host may not
/// open, as when the user has denied it access to their documents.
pub fn with_absolute_cwd(
    mut program: Program,
    own_directory: impl FnOnce() -> io::Result<PathBuf>,
) -> Result<Program, Failure> {
    let mut path = own_directory().map_err(|error| os_failure(error, "cannot find the host's directory"))?;
    path.extend(&program.cwd);
    program.cwd = Some(path.to_string_lossy().into_owned());
    Ok(program)
}

/// Whether a terminal's foreground group seems to wait for input, given whether each of its processes sleeps.
///
/// macOS does not say what a process waits for. But a program that edits its own line, or hides a password,
/// changes the terminal's modes first. A plain `read` in a script looks like any other sleep, and is missed.
pub fn looks_like_prompt(modes: LocalModes, mut asleep: impl ExactSizeIterator<Item = bool>) -> bool {
    !modes.contains(LocalModes::ICANON | LocalModes::ECHO) && asleep.len() > 0 && asleep.all(|sleeps| sleeps)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_that_would_not_hold_is_refused_by_name() {
        let refusal = |limits| refuse_unsupported(&Program { limits, ..Program::default() }).err();
        assert_eq!(refusal(Limits { open_files: Some(9), file_bytes: Some(9), ..Limits::default() }), None);
        let cpu = refusal(Limits { cpu_seconds: Some(9), ..Limits::default() }).unwrap();
        assert!(cpu.message.starts_with("limits.cpuSeconds is not supported"));
        let data = refusal(Limits { data_bytes: Some(9), ..Limits::default() }).unwrap();
        assert!(data.message.starts_with("limits.dataBytes is not supported"));
    }

    #[test]
    fn a_directory_that_cannot_be_opened_is_entered_by_its_path() {
        let cwd = |cwd: Option<&str>| {
            let program = Program { cwd: cwd.map(String::from), ..Program::default() };
            with_absolute_cwd(program, || Ok("/home".into())).unwrap().cwd.unwrap()
        };
        assert_eq!([None, Some("sub")].map(cwd), ["/home", "/home/sub"]);
    }

    #[test]
    fn a_prompt_is_a_sleeping_group_that_has_changed_the_modes() {
        let waits = |modes, asleep: &[bool]| looks_like_prompt(modes, asleep.iter().copied());
        let (password, editor) = (LocalModes::ICANON, LocalModes::empty());
        assert!(waits(password, &[true]) && waits(editor, &[true, true]));
        assert!(!waits(LocalModes::ICANON | LocalModes::ECHO, &[true]));
        assert!(!waits(editor, &[true, false]) && !waits(editor, &[]));
    }
}
