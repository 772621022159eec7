//! Switch points, and the log of accesses from which more of them are found.

use std::time::Duration;

use reprise_abi::syscall::Reach;
use reprise_abi::{Address, AddressRange, Memory, Registers, Ticks, Unreadable};
use reprise_trace::Backing;
use reprise_translator::layout::{ACCESS_COUNT, ACCESS_LOG, ACCESS_ROWS, AT_POINT, MUTED, SKIPS};
use reprise_translator::layout::{
    MARKS, MARKS_END, PASSED_BOUNDS, PASSED_CURSOR, PASSED_POINTS, PASSED_REACH, PASSED_READINGS,
    PASSED_ROW_END, PASSED_STACK, VIRTUAL_CALL_TIME, VIRTUAL_ORIGINS,
};
use reprise_translator::runtime::Routine;
use reprise_translator::{MemoryAccess, passed, skip_counter};

use crate::Machine;

/// How a thread stood at a switch point that it has passed without a stop, or where it has stopped.
#[derive(Clone, Copy, Debug)]
pub struct PassedPoint {
    /// Its registers, but for the flags.
    pub registers: Registers,
    /// The stream's ticks.
    pub ticks: Ticks,
    /// Where the copy of its stack lies.
    stack: AddressRange,
}

/// What tells a switch point from the others without unwinding the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// Its instruction.
    pub pc: Address,
    /// A return address of its callers, after its distance from the stack pointer.
    pub caller: Option<(u32, Address)>,
}

/// How far a thread may run ahead, with its switch points logged.
#[derive(Clone, Debug)]
pub struct Leeway {
    /// Past so many points.
    pub points: u32,
    /// For so many ticks.
    pub ticks: u64,
    /// Up to any of these.
    pub marks: Vec<Mark>,
    /// Past the calls that reach no further than this.
    pub reach: Reach,
    /// Past so many readings of a virtual clock.
    pub readings: u64,
}

/// A program's memory, with one stack as it was at a [`PassedPoint`].
pub struct EarlierStack<'a> {
    machine: &'a Machine,
    start: Address,
    bytes: &'a [u8],
}

impl Memory for EarlierStack<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
        let wanted = AddressRange::sized(address, buffer.len() as u64);
        let kept = wanted.intersect(AddressRange::sized(self.start, self.bytes.len() as u64));
        if kept != Some(wanted) {
            self.machine.read(address, buffer)?;
        }
        if let Some(kept) = kept {
            let bytes = &self.bytes[(kept.start - self.start) as usize..][..kept.len() as usize];
            buffer[(kept.start - address) as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        Ok(())
    }
}

impl Machine {
    /// Says whether switch points stop the program. A run must be told before it meets one.
    pub fn enable_points(&mut self, is_on: bool) {
        let routine = match is_on {
            true => Routine::Point,
            false => Routine::NoPoint,
        };
        self.cache.shared.set_word(AT_POINT, routine.address().0);
    }

    /// Lets every thread pass these switch points without a stop, and no others. A few may still stop.
    pub fn mute_points(&mut self, points: &[Address]) {
        let shared = &mut self.cache.shared;
        shared.clear(MUTED);
        for point in points {
            shared.set_word(MUTED.start + point.0.wrapping_mul(8) % MUTED.len(), point.0);
        }
    }

    /// Lets a thread pass the switch point that it stands at so many times, without a stop.
    pub fn skip_point(&mut self, registers: &Registers, passes: u32) {
        let passes = passes.min(i32::MAX as u32).to_le_bytes();
        self.cache.shared.write(skip_counter(registers), &passes);
        self.has_skips = true;
    }

    /// Undoes every [`Self::skip_point`].
    pub fn clear_skips(&mut self) {
        if std::mem::take(&mut self.has_skips) {
            self.cache.shared.clear(SKIPS);
        }
    }

    /// Uses up one of those passes, as the runtime would. Says whether there was one.
    pub fn take_skip(&mut self, registers: &Registers) -> bool {
        let (shared, counter) = (&mut self.cache.shared, skip_counter(registers));
        let left = (shared.word(counter) as i32).saturating_sub(1);
        shared.write(counter, &left.to_le_bytes());
        left >= 0
    }

    /// Empties the log of passed points, and has every point stop.
    pub fn log_no_points(&mut self) {
        let shared = &mut self.cache.shared;
        shared.set_words(PASSED_STACK, [0, 0]);
        shared.set_word(PASSED_BOUNDS[0], 0);
        shared.set_word(PASSED_CURSOR, PASSED_POINTS.start.0);
        shared.set_word(PASSED_ROW_END, PASSED_POINTS.start.0);
    }

    /// Names the stack that is copied at each stop and each passed point. On any other, all points stop.
    pub fn log_stack(&mut self, sp: Address) {
        let stack = self.space().at(sp);
        let stack = stack.filter(|it| it.backing == Backing::Anonymous && it.protection.writable());
        let bounds = stack.map_or([0, 0], |it| [it.range.start.0, it.range.end.0]);
        self.cache.shared.set_words(PASSED_STACK, bounds);
    }

    /// Has points go to the log and not stop, from the ticks `now` on. None do once a point has passes
    /// to skip.
    pub fn log_points(&mut self, now: Ticks, leeway: &Leeway) {
        const MARK_LEN: u64 = 24;
        if self.has_skips || leeway.marks.len() as u64 > MARKS.len() / MARK_LEN {
            return;
        }
        let (shared, mut row) = (&mut self.cache.shared, MARKS.start);
        let until = now.0.saturating_add(leeway.ticks).min(i64::MAX as u64);
        shared.set_word(PASSED_BOUNDS[0], leeway.points.into());
        shared.set_word(PASSED_BOUNDS[1], until);
        shared.set_word(PASSED_REACH, leeway.reach as u64);
        shared.set_word(PASSED_READINGS, leeway.readings);
        for mark in &leeway.marks {
            let (offset, caller) = mark.caller.unwrap_or_default();
            shared.set_words(row, [mark.pc.0, offset.into(), caller.0]);
            row = row + MARK_LEN;
        }
        shared.set_word(MARKS_END, row.0);
    }

    /// Says what a virtual clock reads at the ticks `now`: the time of day, and the monotonic time.
    pub fn set_virtual_clock(&mut self, now: Ticks, readings: [Duration; 2]) {
        let origins = readings.map(|it| (it.as_nanos() as u64).wrapping_sub(now.0));
        self.cache.shared.set_words(VIRTUAL_ORIGINS, origins);
        self.cache.shared.set_word(VIRTUAL_CALL_TIME, 0);
    }

    /// What is in that log. `now` are the present registers of the thread that has filled it.
    pub fn passed_points(&self, now: Registers) -> impl Iterator<Item = PassedPoint> {
        let end = self.cache.shared.word(PASSED_CURSOR);
        self.rows(PASSED_POINTS.start, Address(end), now)
    }

    /// The copy of its stack that the thread has made as it stopped, if it has made one.
    pub fn stopping_point(&self, now: Registers) -> Option<PassedPoint> {
        let [start, end] = [PASSED_CURSOR, PASSED_ROW_END].map(|it| self.cache.shared.word(it));
        self.rows(Address(start), Address(end), now).next()
    }

    fn rows(
        &self,
        start: Address,
        end: Address,
        now: Registers,
    ) -> impl Iterator<Item = PassedPoint> {
        let shared = &self.cache.shared;
        let mut row = start.clamp(PASSED_POINTS.start, PASSED_POINTS.end);
        std::iter::from_fn(move || {
            let rest = AddressRange::new(row, end.clamp(row, PASSED_POINTS.end));
            (rest.len() > passed::STACK).then_some(())?;
            let word = |offset| shared.word(row + offset);
            let stack = AddressRange::sized(row + passed::STACK, word(passed::STACK_LEN));
            let point = PassedPoint {
                registers: Registers {
                    gprs: std::array::from_fn(|it| word(passed::REGISTERS + 8 * it as u64)),
                    pc: Address(word(passed::PC)),
                    ..now
                },
                ticks: Ticks(word(passed::TICKS)),
                stack: rest.intersect(stack)?,
            };
            row = point.stack.end;
            Some(point)
        })
    }

    /// The memory as it is now, but for the stack that was copied at `point`, if there is one.
    pub fn memory_at(&self, point: Option<&PassedPoint>) -> EarlierStack<'_> {
        EarlierStack {
            machine: self,
            start: point.map_or(Address::NULL, |it| it.registers.sp()),
            bytes: point.map_or(&[], |it| self.cache.shared.bytes(it.stack)),
        }
    }

    /// Empties the log of accesses. If it has wrapped round, only the latest are there.
    pub fn take_accesses(&mut self) -> impl Iterator<Item = MemoryAccess> {
        let count = self.cache.shared.word(ACCESS_COUNT);
        self.cache.shared.set_word(ACCESS_COUNT, 0);
        let column = |start| {
            self.cache
                .shared
                .bytes(AddressRange::sized(start, 8 * ACCESS_ROWS))
        };
        let columns = ACCESS_LOG.map(|start| column(start).as_chunks().0);
        (count.saturating_sub(ACCESS_ROWS)..count).map(move |index| {
            let row = ((index + 1) % ACCESS_ROWS) as usize;
            let [address, label] = columns.map(|column| u64::from_le_bytes(column[row]));
            MemoryAccess::logged(address, label)
        })
    }
}
