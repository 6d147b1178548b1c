//! Command lines. A Windows program gets one string, and splits it into arguments by itself. Nearly
//! all follow the rules of Microsoft's C runtime, described in "Parsing C command-line arguments".

use std::iter::repeat_n;

/// The longest line that `CreateProcessW` takes, without its final NUL.
pub const MAX_LENGTH: usize = 32_766;

/// The line that a program splits into exactly `argv`.
pub fn join(argv: &[String]) -> String {
    argv.iter().map(|argument| quote(argument)).collect::<Vec<_>>().join(" ")
}

/// Whether an argument cannot be written as it is.
pub fn needs_quotes(argument: &str) -> bool {
    argument.is_empty() || argument.contains([' ', '\t', '\n', '\x0b', '"'])
}

/// One argument, as it is written in a line.
pub fn quote(argument: &str) -> String {
    if !needs_quotes(argument) {
        return argument.to_owned();
    }
    enclose(argument, "\\\"")
}

/// Puts `argument` in quotes, and writes `escaped_quote` for each quote within it.
///
/// Backslashes are ordinary characters unless a quote follows them. There, each must be doubled.
pub fn enclose(argument: &str, escaped_quote: &str) -> String {
    let (mut text, mut backslashes) = (String::from('"'), 0);
    for character in argument.chars() {
        if character == '"' {
            text.extend(repeat_n('\\', backslashes));
            text.push_str(escaped_quote);
        } else {
            text.push(character);
        }
        backslashes = if character == '\\' { backslashes + 1 } else { 0 };
    }
    text.extend(repeat_n('\\', backslashes).chain(['"']));
    text
}

/// The arguments that a program sees in `line`.
pub fn split(line: &str) -> Vec<String> {
    let (mut argv, mut characters) = (Vec::new(), line.chars().peekable());
    while characters.peek().is_some() {
        // The first argument is a path, so nothing in it is an escape.
        let has_escapes = !argv.is_empty();
        let (mut argument, mut in_quotes) = (String::new(), false);
        while let Some(character) = characters.next_if(|next| in_quotes || !matches!(next, ' ' | '\t')) {
            match character {
                '\\' if has_escapes => {
                    let count = 1 + std::iter::from_fn(|| characters.next_if_eq(&'\\')).count();
                    let precedes_quote = characters.peek() == Some(&'"');
                    argument.extend(repeat_n('\\', if precedes_quote { count / 2 } else { count }));
                    argument.extend(characters.next_if(|&next| next == '"' && count % 2 == 1));
                }
                '"' if has_escapes && in_quotes && characters.next_if_eq(&'"').is_some() => {
                    argument.push('"')
                }
                '"' => in_quotes = !in_quotes,
                _ => argument.push(character),
            }
        }
        argv.push(argument);
        while characters.next_if(|next| matches!(next, ' ' | '\t')).is_some() {}
    }
    argv
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::proptest;

    use super::*;

    /// The table in Microsoft's description, and its rules for the first argument and for an open quote.
    #[test]
    fn lines_are_split_by_the_documented_rules() {
        let cases: [(&str, &[&str]); 9] = [
            (r#"x "a b c" d e"#, &["x", "a b c", "d", "e"]),
            (r#"x "ab\"c" "\\" d"#, &["x", r#"ab"c"#, r"\", "d"]),
            (r#"x a\\\b d"e f"g h"#, &["x", r"a\\\b", "de fg", "h"]),
            (r#"x a\\\"b c d"#, &["x", r#"a\"b"#, "c", "d"]),
            (r#"x a\\\\"b c" d e"#, &["x", r"a\\b c", "d", "e"]),
            (r#"x a"b"" c d"#, &["x", r#"ab" c d"#]),
            ("\"C:\\a b\\\" \t \"\" ", &[r"C:\a b\", ""]),
            (r#"x "never closed"#, &["x", "never closed"]),
            ("", &[]),
        ];
        for (line, argv) in cases {
            assert_eq!(split(line), argv, "{line}");
        }
    }

    #[test]
    fn only_what_needs_quotes_gets_them() {
        let argv = [r"C:\tool.exe", "/c", r"dir\", "", r"a b\", r#"say "hi""#].map(String::from);
        assert_eq!(join(&argv), r#"C:\tool.exe /c dir\ "" "a b\\" "say \"hi\"""#);
    }

    proptest! {
        #![proptest_config(super::super::seeded())]

        #[test]
        fn any_arguments_arrive_exactly(
            program in r"([a é]{1,4}\\){0,3}[a é]{1,4}\.exe",
            arguments in vec("[a \t\n\"\\\\é😀%^]{0,12}|[^\0]{0,6}", 0..6),
        ) {
            let argv = [vec![program], arguments].concat();
            assert_eq!(split(&join(&argv)), argv);
        }
    }
}
