//! Runs of simple system calls, packed. A program may read the clock millions of times a second, and
//! an ordinary event for each would cost more than all else that it does.
//!
//! What repeats from call to call goes in one column, and what does not in another, so that the
//! first compresses to nearly nothing.

use std::mem::replace;
use std::ops::Range;

use reprise_abi::{Address, Ticks};

use crate::{Effect, Event, Kind, limits};

const CLOCK_GETTIME: u32 = 228;
const BILLION: u64 = 1_000_000_000;

/// The bits of the byte that opens a call's shape.
mod flag {
    /// The rest of the shape is that of the call before.
    pub const SAME: u8 = 1;
    pub const DIGEST: u8 = 2;
    /// It has written a time, which is given as a distance from an earlier one.
    pub const TIME: u8 = 4;
    /// The two bits from here say which of four.
    pub const CLOCK_SHIFT: u8 = 3;
}

/// A system call that has written one buffer at most. It stands for an [`Event`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SimpleCall<'a> {
    /// As in [`Event`].
    pub serial: u64,
    /// Likewise.
    pub ticks: Ticks,
    /// Likewise.
    pub pc: Address,
    /// Likewise.
    pub digest: u32,
    /// Which call.
    pub number: u32,
    /// What it has returned.
    pub result: i64,
    /// Where it has written.
    pub address: Address,
    /// What it has written.
    pub bytes: &'a [u8],
}

impl<'a> SimpleCall<'a> {
    /// The call that an event is, if it is that simple.
    pub fn of(event: &'a Event) -> Option<Self> {
        let Kind::Syscall { number, result } = event.kind else {
            return None;
        };
        let (address, bytes) = match &event.effects[..] {
            [] => Default::default(),
            [Effect::Write(address, bytes)] => (*address, &bytes[..]),
            _ => return None,
        };
        Some(Self {
            serial: event.serial,
            ticks: event.ticks,
            pc: event.pc,
            digest: event.digest,
            number: number.try_into().ok()?,
            result,
            address,
            bytes,
        })
    }

    /// The event that it stands for.
    pub fn to_event(self) -> Event {
        let write =
            (!self.bytes.is_empty()).then(|| Effect::Write(self.address, self.bytes.into()));
        Event {
            serial: self.serial,
            ticks: self.ticks,
            pc: self.pc,
            digest: self.digest,
            begun: true,
            kind: Kind::Syscall {
                number: self.number.into(),
                result: self.result,
            },
            effects: write.into_iter().collect(),
        }
    }

    /// The time that it has read, in nanoseconds.
    #[inline]
    fn time(&self) -> Option<u64> {
        let (&[seconds, nanoseconds], []) = self.bytes.as_chunks() else {
            return None;
        };
        let [seconds, nanoseconds] = [seconds, nanoseconds].map(u64::from_le_bytes);
        let is_time = self.number == CLOCK_GETTIME && nanoseconds < BILLION;
        let whole = seconds.checked_mul(BILLION).filter(|_| is_time)?;
        whole.checked_add(nanoseconds)
    }
}

/// The ordinary events since the call before, the steps in serial number and in ticks since that,
/// and then `pc`, `number`, `result`, `address` and the number of bytes.
type Shape = [u64; 8];

/// What each call is encoded against. It starts at zero in each chunk.
#[derive(Clone, Default)]
struct Context {
    shape: Shape,
    serial: u64,
    ticks: u64,
    clocks: [u64; 4],
}

/// Writes how far `value` is from `base`, zigzag-encoded.
#[inline]
fn put(column: &mut Vec<u8>, value: u64, base: u64) {
    let distance = value.wrapping_sub(base) as i64;
    let mut rest = (distance << 1 ^ distance >> 63) as u64;
    while rest >= 0x80 {
        column.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    column.push(rest as u8);
}

#[inline]
fn take(column: &mut &[u8], base: u64) -> Option<u64> {
    let mut zigzag = 0_u64;
    for shift in (0..64).step_by(7) {
        let &byte = column.split_off_first()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(base.wrapping_add(zigzag >> 1 ^ (zigzag & 1).wrapping_neg()));
        }
    }
    None
}

/// The calls of a chunk in the making.
#[derive(Clone, Default)]
pub(crate) struct Packer {
    context: Context,
    /// The ordinary events since the last call.
    pub events_between: u64,
    pub count: usize,
    pub shapes: Vec<u8>,
    pub data: Vec<u8>,
}

impl Packer {
    #[inline]
    pub fn push(&mut self, call: &SimpleCall<'_>) {
        let context = &mut self.context;
        let (before, clocks) = (&mut context.shape, &mut context.clocks);
        let shape = [
            replace(&mut self.events_between, 0),
            (call.serial).wrapping_sub(replace(&mut context.serial, call.serial)),
            (call.ticks.0).wrapping_sub(replace(&mut context.ticks, call.ticks.0)),
            call.pc.0,
            call.number.into(),
            call.result as u64,
            if call.bytes.is_empty() {
                before[6]
            } else {
                call.address.0
            },
            call.bytes.len() as u64,
        ];
        // `==` would call `memcmp`, whose wide loads must wait for these narrow stores.
        let changes = (shape.iter().zip(&*before)).fold(0, |all, (new, old)| all | new ^ old);
        let mut flags = if changes == 0 { flag::SAME } else { 0 };
        if call.digest != Event::UNCHECKED {
            flags |= flag::DIGEST;
            self.data.extend(call.digest.to_le_bytes());
        }
        if let Some(time) = call.time() {
            let is_near = |&last: &u64| last == 0 || last.abs_diff(time) < 100 * BILLION;
            let clock = clocks.iter().position(is_near).unwrap_or(clocks.len() - 1);
            flags |= flag::TIME | (clock as u8) << flag::CLOCK_SHIFT;
            put(&mut self.data, time, replace(&mut clocks[clock], time));
        } else {
            self.data.extend_from_slice(call.bytes);
        }
        self.shapes.push(flags);
        if flags & flag::SAME == 0 {
            for (&word, base) in shape.iter().zip(replace(before, shape)) {
                put(&mut self.shapes, word, base);
            }
        }
        self.count += 1;
    }
}

/// Calls in a row that differ only in what they have written, and come at even steps.
#[derive(Debug)]
pub(crate) struct Series {
    /// Without its bytes.
    first: SimpleCall<'static>,
    pub count: usize,
    serial_step: u64,
    tick_step: u64,
    /// Where the bytes of the first lie among those of the chunk. Those of the others follow.
    written: Range<usize>,
}

impl Series {
    /// The call at `index` in it. `bytes` are those of the chunk.
    #[inline]
    pub fn call<'a>(&self, index: usize, bytes: &'a [u8]) -> SimpleCall<'a> {
        let stepped = |first: u64, step: u64| first.wrapping_add(step.wrapping_mul(index as u64));
        let len = self.written.len();
        SimpleCall {
            serial: stepped(self.first.serial, self.serial_step),
            ticks: Ticks(stepped(self.first.ticks.0, self.tick_step)),
            bytes: &bytes[self.written.start + index * len..][..len],
            ..self.first
        }
    }
}

/// The calls of a chunk that are yet to be read.
pub(crate) struct Unpacker<'a> {
    context: Context,
    shapes: &'a [u8],
    data: &'a [u8],
    /// How many more there may be.
    room: usize,
}

impl<'a> Unpacker<'a> {
    pub fn new(shapes: &'a [u8], data: &'a [u8]) -> Self {
        Self {
            context: Context::default(),
            shapes,
            data,
            room: limits::CALLS,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.shapes.is_empty()
    }

    /// The next series, after how many ordinary events it comes. Its bytes are added to `bytes`.
    pub fn next(&mut self, bytes: &mut Vec<u8>) -> Option<(u64, Series)> {
        let &flags = self.shapes.split_off_first()?;
        if flags & flag::SAME == 0 {
            for word in &mut self.context.shape {
                *word = take(&mut self.shapes, *word)?;
            }
        }
        let [events, serial_step, tick_step, ..] = self.context.shape;
        let [.., pc, number, result, address, _] = self.context.shape;
        let digest = match flags & flag::DIGEST {
            0 => Event::UNCHECKED,
            _ => u32::from_le_bytes(*self.data.split_off(..4)?.first_chunk()?),
        };
        let start = bytes.len();
        self.step(flags, bytes)?;
        let mut series = Series {
            first: SimpleCall {
                serial: self.context.serial,
                ticks: Ticks(self.context.ticks),
                pc: Address(pc),
                digest,
                number: number.try_into().ok()?,
                result: result as i64,
                address: Address(address),
                bytes: &[],
            },
            count: 1,
            serial_step,
            tick_step,
            written: start..bytes.len(),
        };
        let may_go_on = events == 0 && flags & flag::DIGEST == 0;
        while may_go_on && let Some(rest) = self.shapes.strip_prefix(&[flags | flag::SAME]) {
            self.shapes = rest;
            self.step(flags, bytes)?;
            series.count += 1;
        }
        Some((events, series))
    }

    /// Moves on by a call of the present shape, and adds what it has written to `bytes`.
    #[inline(always)]
    fn step(&mut self, flags: u8, bytes: &mut Vec<u8>) -> Option<()> {
        let context = &mut self.context;
        let [_, serial_step, tick_step, .., len] = context.shape;
        self.room = self.room.checked_sub(1)?;
        context.serial = context.serial.wrapping_add(serial_step);
        context.ticks = context.ticks.wrapping_add(tick_step);
        if flags & flag::TIME == 0 {
            bytes.extend_from_slice(self.data.split_off(..len as usize)?);
        } else {
            let time = (context.clocks).get_mut(usize::from(flags >> flag::CLOCK_SHIFT))?;
            *time = take(&mut self.data, *time)?;
            let words = [*time / BILLION, *time % BILLION].map(u64::to_le_bytes);
            bytes.extend_from_slice(words.as_flattened());
        }
        Some(())
    }
}
