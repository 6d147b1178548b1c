//! Batch files. Only `cmd.exe` runs them, and it reads its command line as code: it expands `%NAME%`
//! everywhere, obeys `&`, `|`, `<`, `>` and `^` outside quotes, and knows no backslash escapes.

use super::command_line::enclose;

/// The longest line that `cmd.exe` takes.
pub const MAX_LENGTH: usize = 8191;

/// Extensions on, for the guard below; no `!NAME!` expansion; no AutoRun commands from the registry;
/// and exactly the outermost quotes removed from what follows.
const PREFIX: &str = "cmd.exe /e:ON /v:OFF /d /s /c";

/// Stands for one `%`. A command line has no escape for it, so each is followed by an expansion that
/// is always empty: none of the characters of `%cd%`. That keeps two of them from enclosing a name.
const PERCENT: &str = "%%cd:~,%";

/// Whether Windows would hand this file to `cmd.exe`. It ignores dots and spaces at the end of a name.
pub fn is_batch_file(path: &str) -> bool {
    let extension = path.trim_end_matches(['.', ' ']).rsplit_once('.').map_or("", |(_, extension)| extension);
    extension.eq_ignore_ascii_case("bat") || extension.eq_ignore_ascii_case("cmd")
}

/// Whether a batch file can be given this argument. `cmd.exe` drops a carriage return, and ends the
/// command at a line feed or a Ctrl-Z, whatever the quotes.
pub fn can_take(argument: &str) -> bool {
    !argument.contains(['\r', '\n', '\x1a'])
}

/// The line for `cmd.exe` that runs `script`. `arguments` have been through [`quote`], or are meant as code.
pub fn command_line(script: &str, arguments: impl Iterator<Item = String>) -> String {
    let words: Vec<String> =
        [format!("\"{}\"", script.replace('%', PERCENT))].into_iter().chain(arguments).collect();
    format!("{PREFIX} \"{}\"", words.join(" "))
}

/// One argument that the batch file [`can_take`], written so that it stays data.
///
/// It stays so when the file passes it on with `%*`, as npm's shims do, and the program behind the shim
/// gets it exactly. A quote is doubled, so that `cmd.exe` never sees the text after it as unquoted.
pub fn quote(argument: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || r"#$*+-./:?@\_".contains(character);
    // A plain word stays bare, since scripts compare `%1` with such words. A final backslash would
    // escape the quote of a script that writes `"%~1"`.
    if !argument.is_empty() && argument.chars().all(is_plain) && !argument.ends_with('\\') {
        return argument.to_owned();
    }
    enclose(argument, "\"\"").replace('%', PERCENT)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::proptest;

    use super::super::command_line::split;
    use super::*;

    /// What `cmd.exe` does with `%` on a command line, where `a` and `cd` are the only variables. A
    /// `%` that does not begin the name of one is kept, and the search goes on after it.
    fn expand(line: &str) -> String {
        let Some((before, after)) = line.split_once('%') else { return line.to_owned() };
        let (value, rest) = match after.split_once('%') {
            Some(("cd:~,", rest)) => ("", rest),
            Some((name, rest)) if matches!(name.split(':').next(), Some("a" | "cd")) => ("EXPANDED", rest),
            _ => ("%", after),
        };
        format!("{before}{value}{}", expand(rest))
    }

    /// The command that `cmd.exe` runs, or nothing if any of it is read as an operator.
    fn interpret(line: &str) -> Option<String> {
        let command = expand(line.strip_prefix(PREFIX)?.strip_prefix(" \"")?.strip_suffix('"')?);
        let mut outside_quotes = command.split('"').step_by(2);
        (!outside_quotes.any(|text| text.contains(['&', '|', '<', '>', '^', '(', ')', ',', ';', '='])))
            .then_some(command)
    }

    #[test]
    fn the_model_of_cmd_catches_the_quoting_of_ordinary_programs() {
        let line =
            |argument| command_line("x.cmd", [super::super::command_line::quote(argument)].into_iter());
        assert_eq!(interpret(&line("\" & calc")), None);
        assert_eq!(interpret(&line("%a%")).unwrap(), "\"x.cmd\" EXPANDED");
    }

    #[test]
    fn a_batch_file_is_known_however_it_is_spelt() {
        for path in ["a.cmd", r"C:\b\A.BAT", "a.bat.", "a.cmd . ."] {
            assert!(is_batch_file(path), "{path}");
        }
        for path in ["cmd", "a.cmd.exe", r"a.bat\b", "acmd"] {
            assert!(!is_batch_file(path), "{path}");
        }
    }

    #[test]
    fn line_breaks_are_refused_and_plain_words_stay_bare() {
        assert!(["a\nb", "a\r", "\x1a"].iter().all(|argument| !can_take(argument)));
        assert_eq!(["test", "--flag", "", "a=b"].map(quote), ["test", "--flag", "\"\"", "\"a=b\""]);
    }

    proptest! {
        #![proptest_config(super::super::seeded())]

        #[test]
        fn any_arguments_stay_data_and_arrive_exactly(
            script in r"C:\\[a%&^( é]{1,6}\.cmd",
            arguments in vec("([a \t\"\\\\%&|<>^!(),;=:~é]|%a%|%cd%|%cd:~,%){0,8}|[^\0\r\n\x1a]{0,6}", 0..5),
        ) {
            let line = command_line(&script, arguments.iter().map(|argument| quote(argument)));
            let command = interpret(&line).unwrap();
            assert_eq!(split(&command), [vec![script], arguments].concat());
        }
    }
}
