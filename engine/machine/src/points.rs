//! Switch points, and the log of accesses from which more of them are found.

use reprise_abi::{Address, AddressRange, Memory, Registers, Ticks, Unreadable};
use reprise_trace::Backing;
use reprise_translator::layout::{ACCESS_COUNT, ACCESS_LOG, ACCESS_ROWS, AT_POINT, MUTED, SKIPS};
use reprise_translator::layout::{PASSED_CURSOR, PASSED_POINTS, PASSED_STACK};
use reprise_translator::runtime::Routine;
use reprise_translator::{MemoryAccess, passed, skip_counter};

use crate::Machine;

/// A switch point that a thread has passed without a stop, and how it stood there.
#[derive(Clone, Copy, Debug)]
pub struct PassedPoint {
    /// Its registers, but for the flags.
    pub registers: Registers,
    /// The stream's ticks.
    pub ticks: Ticks,
    /// Where the copy of its stack lies.
    stack: AddressRange,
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

    /// Empties the log of passed points. With a stack pointer, the switch points on that stack go
    /// there and do not stop, while there is room. None do once a point has passes to skip.
    pub fn log_points(&mut self, sp: Option<Address>) {
        let stack = sp
            .filter(|_| !self.has_skips)
            .and_then(|sp| self.space().at(sp));
        let stack = stack.filter(|it| it.backing == Backing::Anonymous && it.protection.writable());
        let AddressRange { start, end } = stack.map(|it| it.range).unwrap_or_default();
        let shared = &mut self.cache.shared;
        shared.set_words(PASSED_STACK, [start.0, end.0]);
        shared.set_word(PASSED_CURSOR, PASSED_POINTS.start.0);
    }

    /// What is in that log. `now` are the present registers of the thread that has filled it.
    pub fn passed_points(&self, now: Registers) -> impl Iterator<Item = PassedPoint> {
        let shared = &self.cache.shared;
        let (mut row, end) = (PASSED_POINTS.start, Address(shared.word(PASSED_CURSOR)));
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
        let shared = &self.cache.shared;
        (count.saturating_sub(ACCESS_ROWS)..count).map(|index| {
            let row = (index + 1) % ACCESS_ROWS;
            let [address, label] = ACCESS_LOG.map(|column| shared.word(column + 8 * row));
            MemoryAccess::logged(address, label)
        })
    }
}
