//! Locations, as a user writes them.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::Error;

/// Some code, named by its line or by its function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// `src/bank.rs:17`
    Line {
        /// Any tail of the file's path.
        file: PathBuf,
        /// The line, from 1.
        line: u32,
    },
    /// `Bank::transfer`: any tail of the function's path.
    Function(String),
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let bad = |message: &str, before: &str| Error::Syntax {
            message: format!("{message}; a location is like `src/bank.rs:17` or `Bank::transfer`"),
            text: text.to_owned(),
            column: before.chars().count(),
        };
        if let Some(found) = split_number(text.trim_end_matches(':')) {
            // Panics and compilers add a column, which is of no use here.
            let (file, line) = split_number(found.0).unwrap_or(found);
            return match line.parse() {
                _ if file.is_empty() => Err(bad("the file is missing", "")),
                Ok(line @ 1..) => Ok(Self::Line {
                    file: file.into(),
                    line,
                }),
                _ => Err(bad("there is no such line number", &text[..=file.len()])),
            };
        }
        if text.contains(['/', '.']) || text.replace("::", "").contains(':') {
            let end = text.rfind(':').map_or(text.len(), |colon| colon + 1);
            return Err(bad("expected a line number", &text[..end]));
        }
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(bad("the file is missing", ""));
        }
        Ok(Self::Function(text.trim_end_matches("()").to_owned()))
    }
}

fn split_number(text: &str) -> Option<(&str, &str)> {
    let is_number =
        |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    text.rsplit_once(':')
        .filter(|(_, digits)| is_number(digits))
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line { file, line } => write!(f, "{}:{line}", file.display()),
            Self::Function(path) => f.write_str(path),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_what_people_paste() {
        let line = Location::Line {
            file: "src/a.rs".into(),
            line: 10,
        };
        for text in ["src/a.rs:10", "src/a.rs:10:5", " src/a.rs:10:5: "] {
            assert_eq!(text.parse(), Ok(line.clone()));
        }
        assert_eq!(
            "Bank::new()".parse(),
            Ok(Location::Function("Bank::new".into()))
        );
        for text in [
            "",
            "10",
            ":10",
            "a.rs",
            "a.rs:",
            "a.rs:0",
            "a.rs:x",
            "a.rs:99999999999",
        ] {
            assert!(text.parse::<Location>().is_err(), "{text}");
        }
    }
}
