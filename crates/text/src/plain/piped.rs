//! The plain text of a pipe.
//!
//! The newest lines stay in a window, where a program can still move the cursor and redraw them. A
//! line that scrolls out of the window is final. Each byte costs at most a constant amount of work,
//! and memory is bounded by the window's height times the longest line that is kept.

use vte::{Params, Perform};

use super::window::Window;
use super::{Rendered, controls};
use crate::parser::Parser;

pub struct Piped {
    parser: Parser,
    /// Whether the parser has had a part of the current line, and so may be inside a sequence.
    is_parsing: bool,
    window: Window,
}

impl Piped {
    pub fn new(max_line_chars: usize) -> Self {
        Self { parser: Parser::default(), is_parsing: false, window: Window::new(max_line_chars) }
    }

    /// Takes the stream's next text.
    pub fn push(&mut self, mut text: &str) {
        while !text.is_empty() {
            if !self.is_parsing {
                text = self.push_ordinary(text);
            }
            text = self.parse_line(text);
        }
    }

    /// Takes text, line ends and colours, which are nearly all of most output, at several times the
    /// parser's speed. Returns the rest, from the first thing that is none of those.
    fn push_ordinary<'a>(&mut self, mut text: &'a str) -> &'a str {
        loop {
            // 0xC2 begins the C1 controls.
            let length = text.bytes().position(|byte| matches!(byte, ..0x20 | 0x7f | 0xc2));
            let (printable, rest) = text.split_at(length.unwrap_or(text.len()));
            self.window.put_all(printable);
            let length = match rest.as_bytes() {
                [b'\n', ..] => {
                    self.window.new_line();
                    1
                }
                [control @ (b'\r' | b'\t'), ..] => {
                    self.window.execute(*control);
                    1
                }
                [0x1b, b'[', sequence @ ..] => {
                    match sequence.iter().position(|byte| !matches!(byte, b'0'..=b';')) {
                        Some(end) if sequence[end] == b'm' => end + 3,
                        _ => return rest,
                    }
                }
                _ => return rest,
            };
            text = &rest[length..];
        }
    }

    /// Gives the parser the rest of a line, and returns what follows it.
    pub(super) fn parse_line<'a>(&mut self, text: &'a str) -> &'a str {
        let Some((line, rest)) = text.split_once('\n') else {
            self.parser.advance(&mut self.window, text);
            self.is_parsing |= !text.is_empty();
            return "";
        };
        self.parser.advance(&mut self.window, line);
        // CAN abandons a sequence that was cut short, which would otherwise swallow later lines.
        self.parser.advance(&mut self.window, "\x18");
        self.window.new_line();
        self.is_parsing = false;
        rest
    }

    /// Renders the window as it stands. Text that is redrawn after this is rendered again.
    pub fn flush(&mut self) {
        self.window.flush();
    }

    pub fn rendered(&mut self) -> &mut Rendered {
        &mut self.window.rendered
    }

    pub fn least_bytes(&self) -> usize {
        self.window.least_bytes()
    }
}

impl Perform for Window {
    #[inline]
    fn print(&mut self, character: char) {
        if character != '\x7f' {
            self.put(character);
        }
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\r' => self.column = 0,
            b'\x08' => self.column = self.column.saturating_sub(1),
            b'\t' => self.put('\t'),
            // NUL separates names, as in the output of `find -print0`. The others begin a new page or section.
            b'\0' | 0x0b | 0x0c if self.column > 0 => self.new_line(),
            _ if controls::is_separator(control) => self.add_mark(control.into()),
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _ignored: bool, action: u8) {
        match (intermediates, action) {
            ([], b'7') => self.save_cursor(),
            ([], b'8') => self.restore_cursor(),
            ([], b'E') => self.new_line(),
            ([], b'M') => self.up(1),
            ([], b'c') => self.clear(),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _ignored: bool, action: char) {
        if action == 'm' {
            return;
        }
        let mut numbers = params.iter().map(|param| param.first().map_or(0, |&value| usize::from(value)));
        let first = numbers.next().unwrap_or(0);
        let count = first.max(1);
        match (intermediates, action, first) {
            ([], 'A', _) => self.up(count),
            ([], 'B', _) => self.down(count),
            ([], 'C', _) => self.column = self.column.saturating_add(count),
            ([], 'D', _) => self.column = self.column.saturating_sub(count),
            ([], 'E', _) => {
                self.down(count);
                self.column = 0;
            }
            ([], 'F', _) => {
                self.up(count);
                self.column = 0;
            }
            ([], 'G', _) => self.column = count - 1,
            ([], 'H' | 'f', _) => self.go_to(count - 1, numbers.next().unwrap_or(0).saturating_sub(1)),
            ([] | [b'?'], 'J', 0) => self.erase_below(),
            ([] | [b'?'], 'J', 2) => self.clear(),
            ([] | [b'?'], 'K', 0) => self.erase_right(),
            ([] | [b'?'], 'K', 1) => self.erase_left(),
            ([] | [b'?'], 'K', 2) => self.erase_line(),
            ([], 's', _) => self.save_cursor(),
            ([], 'u', _) => self.restore_cursor(),
            ([b'?'], 'h' | 'l', 47 | 1047 | 1049) => self.switch_screens(action == 'h'),
            _ => {}
        }
    }
}
