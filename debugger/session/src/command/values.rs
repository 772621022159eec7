//! The commands that show a value, change it, or find where it came from.

use reprise_expr::Printed;
use reprise_expr::declaration::{self, DescribedType};
use reprise_values::Style;
use serde::Serialize;

use super::Reply;
use crate::command_state::Detail;
use crate::{Reach, Result, Session, Writer};

/// A value that is longer than this is spread over lines for a person.
const WIDTH: usize = 100;
/// Unless that takes more lines than this.
const MOST_LINES: usize = 60;

/// How `print` writes a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// As `Debug`, or as `Pretty` where that reads better.
    Usual,
    /// `{:?}`
    Debug,
    /// `{:#?}`
    Pretty,
    /// By the first of these format specs, such as `#x`, that suits the value.
    Spec(&'static [&'static str]),
}

/// What `set` has done.
#[derive(Debug, Serialize)]
pub struct Assigned {
    /// The place.
    #[serde(skip)]
    pub target: String,
    /// What it holds now.
    pub value: String,
    /// Whether that has started the what-if.
    #[serde(skip)]
    pub is_first: bool,
}

impl Writer {
    /// Who writes, in words, unless it is the program itself.
    pub fn describe(self) -> Option<String> {
        match self {
            Self::Instruction => None,
            Self::Kernel(call) => Some(format!("the kernel in `{call}`")),
            Self::Outside => Some("a signal or another process".into()),
        }
    }
}

impl Session {
    /// Says how much of a large value the commands show from now on.
    pub fn set_detail(&mut self, detail: Detail) {
        self.commands.detail = detail;
    }

    pub(super) fn style(&self) -> Style {
        let limit = match self.commands.detail {
            Detail::Whole => Style::FULL.limit,
            Detail::Screenful => 8000,
            Detail::Brief => 1000,
        };
        Style {
            limit,
            ..Style::FULL
        }
    }

    pub(super) fn show(&mut self, expression: &str, notation: Notation) -> Result<Printed> {
        let mut shown = self.evaluate(expression, self.style())?;
        let pretty = Style {
            pretty: true,
            ..self.style()
        };
        let is_unwieldy = self.commands.detail == Detail::Screenful
            && shown.text.len() > WIDTH
            && shown.text.contains('{');
        let with_spec = |spec| format!("{{({expression}):{spec}}}");
        shown.text = match notation {
            Notation::Usual if is_unwieldy => match self.evaluate(expression, pretty)?.text {
                spread if spread.lines().count() <= MOST_LINES => spread,
                _ => shown.text,
            },
            Notation::Usual | Notation::Debug => shown.text,
            Notation::Pretty => self.evaluate(expression, pretty)?.text,
            Notation::Spec(specs) => {
                let first = self.format(&with_spec(specs[0]));
                let or_next =
                    |text: Result<_>, spec| text.or_else(|_| self.format(&with_spec(spec)));
                specs[1..].iter().copied().fold(first, or_next)?
            }
        };
        Ok(shown)
    }

    /// Of the type with this name, or else of the expression.
    pub(super) fn describe_type(&mut self, text: &str) -> Result<DescribedType> {
        if declaration::is_type_name(text) {
            return Ok(declaration::named(self.program(), text)?);
        }
        let expression = text.parse()?;
        self.inspect(|inspector| inspector.type_of(&expression))
    }

    pub(super) fn list_locals(&mut self) -> Result<Reply> {
        let locals = self.evaluate_locals(match self.commands.detail {
            Detail::Whole => Style::FULL,
            Detail::Screenful | Detail::Brief => Style::BRIEF,
        })?;
        Ok(Reply::Locals { locals })
    }

    pub(super) fn assign(&mut self, target: String, value: &str) -> Result<Assigned> {
        let is_first = !self.is_what_if();
        if self.set(&target, value)? == Reach::DisplayOnly {
            self.note("the code does not read this variable again, so nothing else will change");
        }
        self.commands.displays.read_at = None;
        let bookmarks = std::mem::take(&mut self.commands.bookmarks);
        if is_first {
            self.commands.recording_bookmarks = bookmarks;
        }
        Ok(Assigned {
            value: self.evaluate(&target, Style::BRIEF)?.text,
            target,
            is_first,
        })
    }

    pub(super) fn origin(&mut self, expression: String, follow: bool) -> Result<Reply> {
        let origin = self.undoably(|session| session.goto_origin(&expression, follow))?;
        if origin.change.is_none() {
            self.commands.bookmarks.hits.clone_from(&origin.copies);
        }
        Ok(Reply::Origin { expression, origin })
    }
}
