//! A unit's line table.

use std::ops::Range;

use super::Unit;
use crate::source::SourceFile;

/// A line of a source file. It is never 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub file: SourceFile,
    pub line: u32,
}

/// Says where the code from `address` up to the next row comes from.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub address: u64,
    pub file: u32,
    /// 0 for code that belongs to no line, and for the gap after a sequence.
    pub line: u32,
    pub column: u32,
    pub is_statement: bool,
    pub ends_prologue: bool,
}

impl Row {
    pub fn source(&self, unit: Unit<'_>) -> Option<SourceLine> {
        let file = unit.file(self.file.into()).filter(|_| self.line != 0)?;
        Some(SourceLine {
            file: file.clone(),
            line: self.line,
        })
    }
}

/// A line and a column, or zeros for code that has none. Older releases of rustc place such code,
/// even a library's, at the very start of the user's file, where no statement can be.
pub(super) fn position(line: u32, column: u32) -> (u32, u32) {
    match (line, column) {
        (1, 1) => (0, 0),
        other => other,
    }
}

pub struct LineTable {
    /// Sorted by address.
    pub rows: Vec<Row>,
}

impl LineTable {
    pub(super) fn read(unit: Unit<'_>) -> Self {
        let mut sequences: Vec<Vec<Row>> = Vec::new();
        let mut sequence: Vec<Row> = Vec::new();
        let mut program = unit
            .main()
            .line_program
            .clone()
            .map(|program| program.rows());
        while let Some((_, row)) = program
            .as_mut()
            .and_then(|program| program.next_row().ok()?)
        {
            let line = row.line().filter(|_| !row.end_sequence());
            let column = match row.column() {
                gimli::ColumnType::LeftEdge => 0,
                gimli::ColumnType::Column(column) => column.get() as u32,
            };
            let (line, column) = position(line.map_or(0, |line| line.get() as u32), column);
            sequence.push(Row {
                address: row.address(),
                file: row.file_index() as u32,
                line,
                column,
                is_statement: row.is_stmt(),
                ends_prologue: row.prologue_end(),
            });
            if row.end_sequence() {
                let finished = std::mem::take(&mut sequence);
                if unit.dwarf.code.contains(&finished[0].address) {
                    sequences.push(finished);
                }
            }
        }
        sequences.sort_by_key(|sequence| sequence[0].address);
        // A linker that folds identical functions leaves a sequence for each, at one address.
        sequences.dedup_by_key(|sequence| sequence[0].address);
        Self {
            rows: sequences.concat(),
        }
    }

    /// The rows up to and including the one in force at `address`.
    pub fn up_to(&self, address: u64) -> &[Row] {
        &self.rows[..self.rows.partition_point(|row| row.address <= address)]
    }

    /// The rows that start in `range`.
    pub fn within(&self, range: &Range<u64>) -> &[Row] {
        let rest = &self.rows[self.rows.partition_point(|row| row.address < range.start)..];
        &rest[..rest.partition_point(|row| row.address < range.end)]
    }
}
