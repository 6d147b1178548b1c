//! Command lines for MSYS2 and Cygwin programs. Their runtime splits a line by rules of its own, and then
//! does a shell's work on it: it expands wildcards, braces, `~` and `@file`, and takes `'` for a quote.

use std::iter::repeat_n;

use super::command_line;

/// The most characters in an argument that has to be quoted. The runtime silently drops the rest.
pub const MAX_QUOTED_LENGTH: usize = 8186;

/// Whether the runtime would change this argument unless it were quoted.
pub fn is_special(argument: &str) -> bool {
    argument.starts_with(['~', '@']) || argument.contains(['*', '?', '[', '{', '}', '(', ')', '\'', '\r'])
}

/// Whether such a program needs this argument quoted, for any reason.
pub fn needs_quotes(argument: &str) -> bool {
    is_special(argument) || command_line::needs_quotes(argument)
}

/// One argument after the first, as it is written in a line.
///
/// Within quotes, a backslash escapes a quote and also another backslash. One that comes before any other
/// character is left single, as older runtimes take no escapes in what looks like a Windows path.
pub fn quote(argument: &str) -> String {
    if !needs_quotes(argument) {
        return argument.to_owned();
    }
    let (mut text, mut characters) = (String::from('"'), argument.chars().peekable());
    while let Some(character) = characters.next() {
        let is_escaped =
            character == '"' || (character == '\\' && matches!(characters.peek(), None | Some('\\' | '"')));
        text.extend(repeat_n('\\', is_escaped.into()).chain([character]));
    }
    text + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_runtime_would_expand_or_unescape_is_protected() {
        let words = ["a@b", r"\\host\share", "*.js", "@list", "it's", r"C:\a b\", r#"\\x "y\""#];
        let line = r#"a@b \\host\share "*.js" "@list" "it's" "C:\a b\\" "\\\x \"y\\\"""#;
        assert_eq!(words.map(quote).join(" "), line);
    }
}
