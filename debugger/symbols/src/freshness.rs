//! What the debug info can tell of whether a text is the source that it was compiled from.
//!
//! DWARF 5 has room for a checksum of each file, but rustc and gcc leave it out.

use std::path::Path;

use crate::Module;

impl Module {
    /// Whether each place that the line tables have in the source file is at a token of `text`.
    /// Hardly any edit that moves code leaves that so.
    pub fn fits_line_table(&self, source: &Path, text: &[u8]) -> bool {
        let text = String::from_utf8_lossy(text);
        let lines: Vec<_> = text.trim_start_matches('\u{feff}').lines().collect();
        let mut units = self.dwarf().units();
        units.all(|unit| {
            let is_there = unit.user_files().iter().any(|it| *it.path == *source);
            let files = is_there.then(|| Vec::from_iter(unit.numbers_of(source)));
            let files = files.unwrap_or_default();
            let rows = (!files.is_empty()).then(|| &unit.lines().rows);
            let rows = rows.into_iter().flatten();
            rows.filter(|row| row.line != 0 && files.contains(&row.file.into()))
                .all(|row| {
                    let line = lines.get(row.line as usize - 1);
                    line.is_some_and(|line| is_at_token(line, row.column as usize))
                })
        })
    }

    /// Whether some of the user's code has split debug info that has not been found.
    pub fn lacks_split_debug_info(&self) -> bool {
        (self.dwarf().units()).any(|unit| unit.has_user_files() && unit.lacks_split())
    }
}

/// Whether `column` is in a token or just after one. It counts from 1, and 0 is the whole line.
fn is_at_token(line: &str, column: usize) -> bool {
    let (before, count) = (column.saturating_sub(2), column.min(2));
    // rustc counts characters, and C compilers bytes.
    column == 0
        || (line.chars().skip(before).take(count)).any(|it| !it.is_whitespace())
        || (line.bytes().skip(before).take(count)).any(|it| !it.is_ascii_whitespace())
}
