//! Telling which stores make up one assignment. Between them the value is half written.

use reprise_abi::{AddressRange, Ticks};
use reprise_replayer::Write;

use crate::Result;
use crate::process::{Filter, Process, Scan};

/// How many ticks an assignment may take, as when `memcpy` loops.
const LONGEST: u64 = 1 << 10;

impl Process {
    /// Whether a write goes on with the assignment that has made some others, in order.
    pub(crate) fn continues(&self, earlier: &[Write], next: &Write) -> bool {
        let Some(last) = earlier.last().filter(|it| it.thread == next.thread) else {
            return false;
        };
        if last.is_from_outside || next.is_from_outside {
            return false;
        }
        let program = self.program();
        let [one, other] = [last, next].map(|it| program.describe(it.moment.pc).swap_remove(0));
        let is_rust = (one.file.as_ref()).is_some_and(|it| it.extension() == Some("rs".as_ref()));
        if one.is_user || is_rust {
            return last.moment.ticks == next.moment.ticks
                && (one.file, one.line) == (other.file, other.line)
                && !earlier.iter().any(|it| it.range.overlaps(next.range));
        }
        // The stores of a copy in the C library may overlap, but those of the next call start anew.
        program.function_range(last.moment.pc) == program.function_range(next.moment.pc)
            && next.moment.ticks.since(last.moment.ticks) <= 1
    }

    /// The writes to `range` that belong to the same assignment as this one, in order. It moves.
    pub(crate) fn assignment(&mut self, write: Write, range: AddressRange) -> Result<Vec<Write>> {
        if write.is_from_outside || write.range.covers(range) {
            return Ok(vec![write]);
        }
        let filter = Filter {
            watches: vec![range],
            ..Filter::at([])
        };
        let ticks = write.moment.ticks;
        self.watch(&filter.watches);
        self.seek_near(Ticks(ticks.0.saturating_sub(LONGEST)))?;
        let mut writes = Vec::new();
        let scan = Scan::until(self.at(ticks + LONGEST));
        self.scan_all(scan, &filter, |process| {
            writes.extend(process.replay.writes())
        })?;
        let mut group = Vec::new();
        for next in writes {
            if !self.continues(&group, &next) {
                if next.moment > write.moment {
                    break;
                }
                group.clear();
            }
            group.push(next);
        }
        Ok(if group.contains(&write) {
            group
        } else {
            vec![write]
        })
    }
}
