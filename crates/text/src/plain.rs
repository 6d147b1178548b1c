//! Plain text: the lines that a terminal would be left with, without its escape sequences.
//!
//! There are two renderers. A terminal's text is read from an emulator, and so agrees with its screen. A pipe
//! has no width or height, which an emulator's grid needs, so its text is kept as lines of any length.

mod controls;
mod line;
mod piped;
mod terminal;
#[cfg(test)]
mod tests;
mod window;

use std::fmt::Write;

use self::piped::Piped;
use self::terminal::OnTerminal;

/// The plain text of a whole stream, with no line clipped, unless that takes more than `max_bytes`.
pub fn plain(mut text: &str, max_bytes: usize) -> Option<String> {
    let mut plain = Piped::new(usize::MAX);
    // A jump of the cursor makes much text out of little, so the size is checked along the way.
    while !text.is_empty() && plain.least_bytes() <= max_bytes {
        let end = (64 << 10..text.len()).find(|&end| text.is_char_boundary(end)).unwrap_or(text.len());
        plain.push(&text[..end]);
        text = &text[end..];
    }
    if plain.least_bytes() > max_bytes {
        return None;
    }
    plain.flush();
    Some(std::mem::take(&mut plain.rendered().text)).filter(|text| text.len() <= max_bytes)
}

/// Renders a stream as it comes.
pub struct Plain(Renderer);

enum Renderer {
    Piped(Box<Piped>),
    OnTerminal(Box<OnTerminal>),
}

/// Text that is final.
#[derive(Default)]
struct Rendered {
    text: String,
    left_out: u64,
    /// How many lines have been cleared away unseen since the last marker.
    cleared_lines: usize,
}

impl Plain {
    /// `terminal` has the rows and columns of the terminal that the text is written to, if there is one.
    pub fn new(max_line_chars: usize, terminal: Option<(u16, u16)>) -> Self {
        Self(match terminal {
            None => Renderer::Piped(Box::new(Piped::new(max_line_chars))),
            Some((rows, cols)) => Renderer::OnTerminal(Box::new(OnTerminal::new(max_line_chars, rows, cols))),
        })
    }

    /// Takes the stream's next text.
    pub fn push(&mut self, text: &str) {
        match &mut self.0 {
            Renderer::Piped(piped) => piped.push(text),
            Renderer::OnTerminal(terminal) => terminal.push(text),
        }
    }

    /// Renders the lines as they stand. Text that is redrawn after this is rendered again.
    pub fn flush(&mut self) {
        match &mut self.0 {
            Renderer::Piped(piped) => piped.flush(),
            Renderer::OnTerminal(terminal) => terminal.flush(),
        }
    }

    /// Notes the terminal's new size.
    pub fn resize(&mut self, rows: u16, cols: u16) {
        if let Renderer::OnTerminal(terminal) = &mut self.0 {
            terminal.resize(rows, cols);
        }
    }

    /// Takes the text that has been rendered since the last call.
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.rendered().text)
    }

    /// How many characters have been clipped, and how many lines cleared away, since the last call.
    pub fn take_left_out(&mut self) -> u64 {
        std::mem::take(&mut self.rendered().left_out)
    }

    fn rendered(&mut self) -> &mut Rendered {
        match &mut self.0 {
            Renderer::Piped(piped) => piped.rendered(),
            Renderer::OnTerminal(terminal) => terminal.rendered(),
        }
    }
}

impl Rendered {
    /// Says, on a line of its own, that lines of earlier frames are left out here, if any are.
    fn mark_cleared_lines(&mut self) {
        let count = std::mem::take(&mut self.cleared_lines);
        if count > 0 {
            let start = if self.text.is_empty() || self.text.ends_with('\n') { "" } else { "\n" };
            let lines = if count == 1 { "line" } else { "lines" };
            let _ = writeln!(self.text, "{start}[... {count} cleared {lines} omitted ...]");
            self.left_out += count as u64;
        }
    }

    /// Says that this many characters of the line are left out here.
    fn note_clipped(&mut self, count: usize) {
        if count > 0 {
            let _ = write!(self.text, "[... {count} characters omitted ...]");
            self.left_out += count as u64;
        }
    }
}
