//! From a spec to a suspended process: finding the program, and writing its command line.

use std::os::windows::io::AsHandle;
use std::path::{self, Path, PathBuf};
use std::{env, fs, io};

use spawnkeep_protocol::{ErrorCode, Failure, Limits, Program};
use spawnkeep_sys::windows::job::Job;
use spawnkeep_sys::windows::pseudo_console::PseudoConsole;
use spawnkeep_sys::windows::spawn::{Console, Spawn, Suspended};
use spawnkeep_sys::windows::{self, codes};

use super::shared::KILLED;
use super::syntax::environment::Block;
use super::syntax::search::{Rules, Search, has_directory};
use super::syntax::{batch, command_line, length, msys_line};
use super::wiring::{self, Ends};
use super::{msys, os_failure};

/// The longest working directory that `CreateProcessW` takes, even where long paths are enabled.
const MAX_DIRECTORY: usize = 258;

/// Fails if the spec asks for something that Windows does not have.
pub fn refuse_unsupported(program: &Program) -> Result<(), Failure> {
    // Every field is named, so a new one does not compile until it is either refused or honoured.
    let Program {
        file: _,
        own_executable: _,
        argv: _,
        shown_argv: _,
        cwd: _,
        env: _,
        grace_ms: _,
        like_execvp: _,
        windows_verbatim_arguments: _,
        windows_hide: _,
        honours_inner_releases: _,
        nice: _,
        tree_limits: _,
        user,
        uid,
        gid,
        oom_score_adj,
        cgroup,
        confine,
        limits: Limits { cpu_seconds, open_files, file_bytes, data_bytes },
    } = program;
    let fields = [
        ("user", user.is_some()),
        ("uid", uid.is_some()),
        ("gid", gid.is_some()),
        ("oomScoreAdj", oom_score_adj.is_some()),
        ("cgroup", cgroup.is_some()),
        ("confine", confine.is_some()),
        ("limits.cpuSeconds", cpu_seconds.is_some()),
        ("limits.openFiles", open_files.is_some()),
        ("limits.fileBytes", file_bytes.is_some()),
        ("limits.dataBytes", data_bytes.is_some()),
    ];
    match fields.into_iter().find(|&(_, is_set)| is_set) {
        Some((name, _)) => {
            Err(Failure::new(ErrorCode::Unsupported, format!("{name} is not supported on Windows")))
        }
        None => Ok(()),
    }
}

/// Finds a program as a start would.
pub fn resolve(command: &str, path: &str) -> Result<String, Failure> {
    let extensions = env::var("PATHEXT").ok();
    let search = Search { path, rules: Rules::Own { extensions: extensions.as_deref() } };
    find(command, search, Path::new("")).map(|file| file.display().to_string())
}

/// A command, with all that it takes from the host as that was at the call.
pub struct Start {
    pub program: Program,
    environment: Block,
    directory: PathBuf,
    ends: Ends,
}

impl Start {
    /// This touches no file, so it cannot block.
    pub fn new(mut program: Program, ends: Ends) -> Result<Self, Failure> {
        let directory = path::absolute(program.cwd.as_deref().unwrap_or("."))
            .map_err(|error| os_failure(error, "cwd: cannot make it absolute"))?;
        let directory = if program.like_execvp { directory } else { without_verbatim_prefix(directory) };
        // Without PATHEXT, PowerShell finds no program. Node does not pass it on, so its functions must not.
        let from_host =
            |name: &str| env::var(name).ok().filter(|_| name != "PATHEXT" || !program.like_execvp);
        let environment = Block::new(std::mem::take(&mut program.env), from_host);
        Ok(Self { program, environment, directory, ends })
    }

    /// Creates the root in `job`, and closes our copies of its descriptors. This blocks.
    pub fn create(self, job: &Job) -> Result<(Suspended, Option<PseudoConsole>), Failure> {
        if let Ends::Pipes { to_empty, .. } = &self.ends {
            let emptied = to_empty.iter().try_for_each(|file| file.set_len(0));
            emptied.map_err(|error| os_failure(error, "stdio: cannot empty an output's file"))?;
        }
        self.check_directory()?;
        let file = find(&self.program.file, self.search(), &self.directory)?;
        let (executable, line) = self.command_line(&file)?;
        let (descriptors, shares_console, terminal) = match self.ends {
            Ends::Pipes { mut descriptors, shares_console, appended, .. } => {
                if !appended.is_empty() && msys::starts_one(&file) {
                    wiring::write_from_end(&mut descriptors, &appended)?;
                }
                (descriptors, shares_console, None)
            }
            Ends::Terminal(unopened) => (Vec::new(), false, Some(unopened.open()?)),
        };
        let is_too_long = length(&self.directory.display().to_string()) > MAX_DIRECTORY;
        let short_directory = is_too_long.then(|| windows::short_path(&self.directory).ok()).flatten();
        let spawn = Spawn {
            program: &executable,
            command_line: &line,
            environment: Some(&self.environment.entries()),
            directory: short_directory.as_ref().unwrap_or(&self.directory),
            descriptors: &descriptors
                .iter()
                .map(|handle| handle.as_ref().map(AsHandle::as_handle))
                .collect::<Vec<_>>(),
            job: Some(job),
            console: match &terminal {
                Some(console) => Console::Pseudo(console),
                None if shares_console => Console::Inherited,
                None => Console::Hidden,
            },
            hide_window: self.program.windows_hide,
            nice: self.program.nice,
        };
        let root = spawn.create().map_err(|error| explain(error, &file, &self.directory))?;
        // Windows starts some programs from the Store outside the job that it was asked for.
        if let Err(error) = job.include(&root.process) {
            let _ = root.process.kill(KILLED);
            let message =
                format!("cannot contain '{}': Windows keeps it out of the job ({error})", file.display());
            return Err(Failure::new(ErrorCode::Unsupported, message));
        }
        // A host that was started from Git Bash ignores Ctrl-C, and has just passed that on.
        if !shares_console && root.process.ignores_ctrl_c().unwrap_or(false) {
            let _ = root.process.heed_ctrl_c();
        }
        Ok((root, terminal))
    }

    fn check_directory(&self) -> Result<(), Failure> {
        let name = self.directory.display().to_string();
        match fs::metadata(&self.directory) {
            Ok(found) if found.is_dir() => Ok(()),
            // libuv has one code for every bad directory.
            Ok(_) => Err(Failure::system(
                if self.program.like_execvp { "ENOENT" } else { "ENOTDIR" },
                format!("cwd: '{name}' is not a directory"),
            )),
            Err(error) => Err(os_failure(error, format_args!("cwd: cannot enter '{name}'"))),
        }
        .map_err(|failure| failure.at(name))
    }

    fn search(&self) -> Search<'_> {
        let rules = if self.program.like_execvp {
            Rules::Node { working_directory: env::var_os("NoDefaultCurrentDirectoryInExePath").is_none() }
        } else {
            Rules::Own { extensions: self.environment.get("PATHEXT") }
        };
        Search { path: self.environment.get("PATH").unwrap_or_default(), rules }
    }

    /// The executable that runs `file`, and the line that it gets.
    fn command_line(&self, file: &Path) -> Result<(PathBuf, String), Failure> {
        let Program { argv, windows_verbatim_arguments: verbatim, like_execvp, .. } = &self.program;
        let name = file.display().to_string();
        if !batch::is_batch_file(&name) {
            let mut words = argv.clone();
            // A verbatim line still has to show where the program's own path ends. Node leaves that to its caller.
            if let Some(first) =
                words.first_mut().filter(|first| *verbatim && !like_execvp && !first.contains('"'))
            {
                *first = command_line::quote(first);
            }
            let line = match (verbatim, like_execvp) {
                (true, _) => words.join(" "),
                (false, true) => command_line::join(argv),
                (false, false) => quote_for(file, argv)?,
            };
            return Ok((file.to_owned(), self.check_length(line, command_line::MAX_LENGTH, "Windows")?));
        }
        if *like_execvp {
            return Err(Failure::system("EINVAL", format!("'{name}' is a batch file, which needs a shell")));
        }
        let directory = self.directory.display().to_string();
        if directory.starts_with(r"\\") {
            let message = format!(
                "cwd: cmd.exe cannot work in '{directory}', and would run the batch file '{name}' in \
                 Windows' own folder instead; use a path with a drive letter"
            );
            return Err(Failure::system("EINVAL", message).at(directory));
        }
        if let Some((index, _)) =
            argv.iter().enumerate().skip(1).find(|(_, argument)| !batch::can_take(argument))
        {
            let message = format!(
                "argv[{index}] holds a line break or Ctrl-Z, which the batch file '{name}' cannot take safely"
            );
            return Err(Failure::system("EINVAL", message).at(name));
        }
        let arguments = argv
            .iter()
            .skip(1)
            .map(|argument| if *verbatim { argument.clone() } else { batch::quote(argument) });
        let line =
            self.check_length(batch::command_line(&name, arguments), batch::MAX_LENGTH, "a batch file")?;
        // Not %ComSpec%, which may name a shell with other rules for quoting.
        let system = windows::system_directory().map_err(|error| os_failure(error, "cannot find cmd.exe"))?;
        Ok((system.join("cmd.exe"), line))
    }

    fn check_length(&self, line: String, limit: usize, taker: &str) -> Result<String, Failure> {
        let total = length(&line);
        if total <= limit {
            return Ok(line);
        }
        let lengths = self.program.argv.iter().map(|argument| length(argument)).enumerate();
        let (index, longest) = lengths.max_by_key(|&(_, length)| length).unwrap_or_default();
        let message = format!(
            "the command line is too long: it has {total} characters, and {taker} takes at most {limit}; \
             the longest argument is argv[{index}], with {longest}"
        );
        Err(Failure::system(if self.program.like_execvp { "ENAMETOOLONG" } else { "E2BIG" }, message))
    }
}

/// The line from which the program in `file` gets exactly `argv`.
fn quote_for(file: &Path, argv: &[String]) -> Result<String, Failure> {
    let Some((first, arguments)) = argv.split_first() else { return Ok(String::new()) };
    let is_msys =
        arguments.iter().any(|argument| msys_line::needs_quotes(argument)) && msys::starts_one(file);
    // A shim may pass its line on to an MSYS program, and more quotes do no harm. Only cmd.exe keeps them.
    let keeps_quotes = file.file_name().is_some_and(|name| name.eq_ignore_ascii_case("cmd.exe"));
    let mut words = vec![command_line::quote(first)];
    for (index, argument) in (1..).zip(arguments) {
        let count = argument.chars().count();
        if is_msys && msys_line::needs_quotes(argument) && count > msys_line::MAX_QUOTED_LENGTH {
            let message = format!(
                "argv[{index}] is too long: it has {count} characters, and an MSYS program takes at most {}",
                msys_line::MAX_QUOTED_LENGTH
            );
            return Err(Failure::system("E2BIG", message));
        }
        words.push(match argument {
            _ if is_msys => msys_line::quote(argument),
            _ if msys_line::is_special(argument) && !keeps_quotes => command_line::enclose(argument, "\\\""),
            _ => command_line::quote(argument),
        });
    }
    Ok(words.join(" "))
}

/// The absolute path of the first file that `name` can mean.
fn find(name: &str, search: Search<'_>, directory: &Path) -> Result<PathBuf, Failure> {
    // Links are not followed at first, since the aliases of Store apps, such as python.exe, cannot be.
    let is_file = |path: &PathBuf| fs::symlink_metadata(path).is_ok() && !path.is_dir();
    let locate = |candidate: &str| path::absolute(directory.join(candidate)).ok();
    if let Some(file) = search.candidates(name).iter().filter_map(|candidate| locate(candidate)).find(is_file)
    {
        let is_batch_file = batch::is_batch_file(&file.display().to_string());
        return Ok(if is_batch_file { without_verbatim_prefix(file) } else { file });
    }
    let exact = locate(name).filter(|_| has_directory(name) && matches!(search.rules, Rules::Own { .. }));
    let (code, cause) = match exact {
        // It has no extension, but it was named exactly, so Windows can judge what is in it.
        Some(file) if is_file(&file) => return Ok(file),
        Some(path) if path.is_dir() => ("EACCES", "it is a directory"),
        _ if has_directory(name) => ("ENOENT", "there is no such file"),
        _ => ("ENOENT", "it is not in any directory of PATH"),
    };
    Err(Failure::system(code, format!("cannot start '{name}': {cause}")).at(name))
}

/// `cmd.exe` can neither open a batch file nor work in a directory whose path starts with `\\?\`.
fn without_verbatim_prefix(path: PathBuf) -> PathBuf {
    match path.to_str().and_then(|name| name.strip_prefix(r"\\?\")) {
        Some(rest) if rest.get(1..3) == Some(r":\") => rest.into(),
        Some(rest) if rest.starts_with(r"UNC\") => format!(r"\\{}", &rest[4..]).into(),
        _ => path,
    }
}

fn explain(error: io::Error, file: &Path, directory: &Path) -> Failure {
    let (file, directory) = (file.display().to_string(), directory.display().to_string());
    if windows::is(&error, codes::ERROR_DIRECTORY) && length(&directory) > MAX_DIRECTORY {
        let message =
            format!("cwd: Windows cannot start a program in a path of over {MAX_DIRECTORY} characters");
        return Failure::system("ENAMETOOLONG", message).at(directory);
    }
    os_failure(error, format_args!("cannot start '{file}'")).at(file)
}
