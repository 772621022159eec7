//! `display`: expressions that are shown again after each move.

use reprise_symbols::Error::{NoVariables, Unknown};
use serde::Serialize;

use super::{Notation, Reply};
use crate::error::refuse;
use crate::{Error, Result, Selection, Session};

/// An expression that is shown with the position.
#[derive(Clone, Debug, Serialize)]
pub struct Displayed {
    /// Its number.
    #[serde(rename = "display")]
    pub number: usize,
    /// As it was written.
    pub expression: String,
    /// Its value in the selected frame, or why it has none. `None` where its names mean nothing.
    pub value: Option<String>,
    #[serde(skip)]
    notation: Notation,
}

/// All of them, oldest first.
#[derive(Default)]
pub(crate) struct Displays {
    all: Vec<Displayed>,
    made: usize,
    /// Where their values were read, unless those may have changed since.
    pub read_at: Option<Selection>,
}

fn is_out_of_scope(error: &Error) -> bool {
    matches!(
        error,
        Error::OutsideUserCode | Error::DebugInfo(Unknown { .. } | NoVariables { .. })
    )
}

impl Session {
    /// With their values where the last command has left the session.
    pub fn displays(&self) -> &[Displayed] {
        &self.commands.displays.all
    }

    pub(super) fn add_display(&mut self, expression: String, notation: Notation) -> Result<Reply> {
        let value = match self.show(&expression, notation) {
            Ok(shown) => shown.text,
            Err(Error::DebugInfo(error)) if error.depends_on_values() => format!("<{error}>"),
            Err(error) => return Err(error),
        };
        let displays = &mut self.commands.displays;
        displays.made += 1;
        displays.all.push(Displayed {
            number: displays.made,
            expression,
            value: Some(value),
            notation,
        });
        let first = displays.all.len() - 1;
        Ok(Reply::Displays { first })
    }

    /// Removes those with these numbers, or all.
    pub(super) fn remove_displays(&mut self, numbers: &[usize]) -> Result<Reply> {
        let all = &mut self.commands.displays.all;
        if let Some(number) =
            (numbers.iter()).find(|&&it| all.iter().all(|shown| shown.number != it))
        {
            refuse!("there is no display {number}\nhelp: `display` lists them");
        }
        let before = all.len();
        all.retain(|it| !numbers.is_empty() && !numbers.contains(&it.number));
        let (count, noun) = (before - all.len(), "display");
        Ok(Reply::Deleted { count, noun })
    }

    pub(super) fn update_displays(&mut self) {
        let now = Some(self.selection());
        if std::mem::replace(&mut self.commands.displays.read_at, now.clone()) == now {
            return;
        }
        let mut all = std::mem::take(&mut self.commands.displays.all);
        for displayed in &mut all {
            displayed.value = match self.show(&displayed.expression, displayed.notation) {
                Ok(shown) => Some(shown.text),
                Err(error) if is_out_of_scope(&error) => None,
                Err(error) => (error.to_string().lines().next()).map(|it| format!("<{it}>")),
            };
        }
        self.commands.displays.all = all;
    }
}
