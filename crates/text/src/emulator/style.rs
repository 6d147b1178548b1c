//! Colours and attributes, and the sequence that selects them.

use std::fmt;

use alacritty_terminal::term::cell::{Cell, Flags};
use vte::ansi::{Color, NamedColor, Rgb};
use vte::{Params, ParamsIter};

/// Tells a space that was printed from a cell that is empty. Alacritty has no use for this bit.
pub const PRINTED: Flags = Flags::from_bits_retain(1 << 15);

/// Shields a cell from selective erasure. The bit is free, since all underlines are stored as the plain one.
pub const PROTECTED: Flags = Flags::DASHED_UNDERLINE;

const ATTRIBUTES: [(Flags, char); 6] = [
    (Flags::BOLD, 'b'),
    (Flags::DIM, 'd'),
    (Flags::ITALIC, 'i'),
    (Flags::UNDERLINE, 'u'),
    (Flags::INVERSE, 'v'),
    (Flags::STRIKEOUT, 's'),
];

/// The attributes that show even on a space.
const VISIBLE: Flags = Flags::UNDERLINE.union(Flags::INVERSE).union(Flags::STRIKEOUT);
const ALL: Flags = VISIBLE.union(Flags::BOLD).union(Flags::DIM).union(Flags::ITALIC);

/// How text is drawn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Style {
    foreground: Color,
    background: Color,
    attributes: Flags,
}

impl Style {
    /// The style of a new terminal.
    pub const DEFAULT: Self = Self {
        foreground: Color::Named(NamedColor::Foreground),
        background: Color::Named(NamedColor::Background),
        attributes: Flags::empty(),
    };

    pub(super) fn of(cell: &Cell) -> Self {
        Self { foreground: cell.fg, background: cell.bg, attributes: cell.flags & ALL }
    }

    pub(super) fn apply(self, cell: &mut Cell) {
        (cell.fg, cell.bg) = (self.foreground, self.background);
        cell.flags.remove(ALL);
        cell.flags.insert(self.attributes);
    }

    /// Whether a space in this style looks different from an empty cell.
    pub(super) fn shows_on_a_space(self) -> bool {
        self.background != Self::DEFAULT.background || self.attributes.intersects(VISIBLE)
    }
}

/// The two colours and the attributes' letters, as in `1,#ff8000,bu`. A default colour is left empty.
impl fmt::Display for Style {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for colour in [self.foreground, self.background] {
            match colour {
                Color::Named(_) => out.write_str(",")?,
                Color::Indexed(index) => write!(out, "{index},")?,
                Color::Spec(Rgb { r, g, b }) => write!(out, "#{r:02x}{g:02x}{b:02x},")?,
            }
        }
        let mut set = ATTRIBUTES.iter().filter(|(flag, _)| self.attributes.contains(*flag));
        set.try_for_each(|(_, letter)| fmt::Write::write_char(out, *letter))
    }
}

/// Carries out `CSI ... m` on the cell that new text is copied from.
pub fn select(pen: &mut Cell, params: &Params) {
    let mut params = params.iter();
    while let Some(param) = params.next() {
        match *param {
            [0, ..] => Style::DEFAULT.apply(pen),
            [1, ..] => pen.flags.insert(Flags::BOLD),
            [2, ..] => pen.flags.insert(Flags::DIM),
            [3, ..] => pen.flags.insert(Flags::ITALIC),
            [4, 0, ..] | [24, ..] => pen.flags.remove(Flags::UNDERLINE),
            [4 | 21, ..] => pen.flags.insert(Flags::UNDERLINE),
            [7, ..] => pen.flags.insert(Flags::INVERSE),
            [9, ..] => pen.flags.insert(Flags::STRIKEOUT),
            [22, ..] => pen.flags.remove(Flags::BOLD | Flags::DIM),
            [23, ..] => pen.flags.remove(Flags::ITALIC),
            [27, ..] => pen.flags.remove(Flags::INVERSE),
            [29, ..] => pen.flags.remove(Flags::STRIKEOUT),
            [code @ 30..=37, ..] => pen.fg = indexed(code - 30),
            [code @ 40..=47, ..] => pen.bg = indexed(code - 40),
            [code @ 90..=97, ..] => pen.fg = indexed(code - 90 + 8),
            [code @ 100..=107, ..] => pen.bg = indexed(code - 100 + 8),
            [38, ref parts @ ..] => pen.fg = colour(parts, &mut params).unwrap_or(pen.fg),
            [48, ref parts @ ..] => pen.bg = colour(parts, &mut params).unwrap_or(pen.bg),
            // An underline's colour is not kept, but its numbers must not be taken for attributes.
            [58, ref parts @ ..] => _ = colour(parts, &mut params),
            [39, ..] => pen.fg = Style::DEFAULT.foreground,
            [49, ..] => pen.bg = Style::DEFAULT.background,
            _ => {}
        }
    }
}

fn indexed(index: u16) -> Color {
    Color::Indexed(index as u8)
}

/// A colour's numbers follow either after colons, as `parts`, or after semicolons, as later parameters.
fn colour(parts: &[u16], later: &mut ParamsIter<'_>) -> Option<Color> {
    let rgb = |r: u16, g: u16, b: u16| Color::Spec(Rgb { r: r as u8, g: g as u8, b: b as u8 });
    let mut next = || later.next().and_then(|param| param.first().copied()).unwrap_or(0);
    match *parts {
        [5, index, ..] => Some(indexed(index)),
        [2, r, g, b] | [2, _, r, g, b, ..] => Some(rgb(r, g, b)),
        [] => match next() {
            5 => Some(indexed(next())),
            2 => Some(rgb(next(), next(), next())),
            _ => None,
        },
        _ => None,
    }
}
