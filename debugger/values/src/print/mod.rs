//! Writes values as `std::fmt` would.

mod custom;
mod groups;
mod leaves;
mod printer;
mod spec;

pub use self::printer::Printer;
pub use self::spec::Spec;
use crate::value::{Context, Value};

/// How a value is shown where there is no format to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Style {
    /// Whether to write `{:#?}` rather than `{:?}`.
    pub pretty: bool,
    /// After about this many bytes, the rest of each list, struct and string is written as `…`.
    pub limit: usize,
}

impl Style {
    /// All of any value that a person could want to read. A format is written in this style.
    pub const FULL: Self = Self {
        pretty: false,
        limit: 16 << 20,
    };
    /// A line or two.
    pub const BRIEF: Self = Self {
        pretty: false,
        limit: 200,
    };

    /// The value as `Debug` shows it.
    pub fn text<'a>(self, cx: &Context<'a>, value: Value<'a>) -> String {
        let mut text = String::new();
        let spec = Spec {
            is_alternate: self.pretty,
            ..Spec::DEBUG
        };
        Printer::new(cx, spec, self.limit, &mut text).debug(value);
        text
    }
}
