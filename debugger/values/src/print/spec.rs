//! What follows the colon in a format's braces.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spec {
    pub fill: char,
    pub align: Option<Align>,
    pub has_plus: bool,
    pub is_alternate: bool,
    pub is_zero_padded: bool,
    pub width: Option<u16>,
    pub precision: Option<u16>,
    pub notation: Notation,
    pub is_debug: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    Left,
    Center,
    Right,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    Plain,
    LowerHex,
    UpperHex,
    Octal,
    Binary,
    LowerExp,
    UpperExp,
    Pointer,
}

/// The variable that a width or a precision is taken from, as in `{name:width$}`.
type Count<'t> = Option<&'t str>;

impl Spec {
    pub const DEBUG: Self = Self {
        fill: ' ',
        align: None,
        has_plus: false,
        is_alternate: false,
        is_zero_padded: false,
        width: None,
        precision: None,
        notation: Notation::Plain,
        is_debug: true,
    };

    /// The spec as `std::fmt::FormattingOptions` holds it.
    pub fn packed(&self) -> u64 {
        let align = match self.align {
            Some(Align::Left) => 0,
            Some(Align::Right) => 1,
            Some(Align::Center) => 2,
            None => 3,
        };
        // Older releases keep the top bit set, and newer ones ignore it.
        let flags = [
            (21, self.has_plus),
            (23, self.is_alternate),
            (24, self.is_zero_padded),
            (25, self.is_debug && self.notation == Notation::LowerHex),
            (26, self.is_debug && self.notation == Notation::UpperHex),
            (27, self.width.is_some()),
            (28, self.precision.is_some()),
            (31, true),
        ];
        let flags: u64 = flags
            .into_iter()
            .map(|(bit, is_set)| u64::from(is_set) << bit)
            .sum();
        let count = |count: Option<u16>| u64::from(count.unwrap_or(0));
        u64::from(self.fill)
            | flags
            | align << 29
            | count(self.width) << 32
            | count(self.precision) << 48
    }

    /// Takes a spec, with its variable width and precision, off the front of `rest`.
    pub fn parse<'t>(rest: &mut &'t str) -> Result<(Self, Count<'t>, Count<'t>), &'static str> {
        let mut spec = Self::DEBUG;
        let align = |c| match c {
            '<' => Some(Align::Left),
            '^' => Some(Align::Center),
            '>' => Some(Align::Right),
            _ => None,
        };
        let mut chars = rest.chars();
        // In `{a}>{b}` the brace is no fill.
        if let Some(first) = chars.next().filter(|&first| first != '}') {
            if let Some(align) = chars.clone().next().and_then(align) {
                (spec.fill, spec.align, *rest) = (first, Some(align), &chars.as_str()[1..]);
            } else if let Some(align) = align(first) {
                (spec.align, *rest) = (Some(align), chars.as_str());
            }
        }
        spec.has_plus = eat(rest, "+");
        eat(rest, "-");
        spec.is_alternate = eat(rest, "#");
        spec.is_zero_padded = eat(rest, "0");
        let width = count(rest, &mut spec.width)?;
        let mut precision = None;
        if eat(rest, ".") {
            precision = count(rest, &mut spec.precision)?;
            if precision.is_none() && spec.precision.is_none() {
                return Err("expected a precision, as in `.2` or `.digits$`");
            }
        }
        let letters = [
            ("x", Notation::LowerHex),
            ("X", Notation::UpperHex),
            ("o", Notation::Octal),
            ("b", Notation::Binary),
            ("e", Notation::LowerExp),
            ("E", Notation::UpperExp),
            ("p", Notation::Pointer),
        ];
        let written = letters.into_iter().find(|(letter, _)| eat(rest, letter));
        spec.notation = written.map_or(Notation::Plain, |(_, notation)| notation);
        spec.is_debug = matches!(
            spec.notation,
            Notation::Plain | Notation::LowerHex | Notation::UpperHex
        ) && eat(rest, "?");
        Ok((spec, width, precision))
    }
}

fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix)
        .map(|after| *rest = after)
        .is_some()
}

/// Stores a number in `fixed`, or returns the variable before a `$`.
fn count<'t>(rest: &mut &'t str, fixed: &mut Option<u16>) -> Result<Count<'t>, &'static str> {
    let split =
        |is_part: fn(char) -> bool| rest.split_at(rest.find(|c| !is_part(c)).unwrap_or(rest.len()));
    let (digits, after_digits) = split(|c| c.is_ascii_digit());
    let (name, after_name) = split(|c| c.is_alphanumeric() || c == '_');
    if !digits.is_empty() {
        *fixed = Some(
            digits
                .parse()
                .map_err(|_| "a width or a precision is at most 65535")?,
        );
        *rest = after_digits;
    } else if let Some(after) = after_name.strip_prefix('$') {
        *rest = after;
        return Ok(Some(name));
    }
    Ok(None)
}
