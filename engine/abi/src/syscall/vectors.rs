//! Calls whose outputs hang off `iovec`s and `msghdr`s.

use std::mem::offset_of;
use std::ops::Range;

use libc::{iovec, mmsghdr, msghdr};

use super::buffer::{Buffer, Count, Extent, Field, Slot, When, read_prefix};
use super::call::int_count;
use super::{Call, Plan, Refusal};
use crate::{Address, Memory};

const IOVEC: u64 = size_of::<iovec>() as u64;
const MSGHDR: u64 = size_of::<msghdr>() as u64;
pub(super) const MMSGHDR: u64 = size_of::<mmsghdr>() as u64;

const NAME: u64 = offset_of!(msghdr, msg_name) as u64;
const NAME_LEN: u64 = offset_of!(msghdr, msg_namelen) as u64;
const PARTS: u64 = offset_of!(msghdr, msg_iov) as u64;
const PART_COUNT: u64 = offset_of!(msghdr, msg_iovlen) as u64;
const CONTROL: u64 = offset_of!(msghdr, msg_control) as u64;
const CONTROL_LEN: u64 = offset_of!(msghdr, msg_controllen) as u64;
const FLAGS: u64 = offset_of!(msghdr, msg_flags) as u64;
pub(super) const MESSAGE_LEN: u64 = offset_of!(mmsghdr, msg_len) as u64;

/// The fields of a header that the kernel fills in. The last is only in an `mmsghdr`.
const RECEIVED: [Range<u64>; 3] = [
    NAME_LEN..NAME_LEN + 4,
    CONTROL_LEN..FLAGS + 4,
    MESSAGE_LEN..MESSAGE_LEN + 4,
];
const SENT: Range<u64> = MESSAGE_LEN..MESSAGE_LEN + 4;

/// The most elements that the kernel takes in a vector.
const MOST_PARTS: u64 = libc::UIO_MAXIOV as u64;

fn word(bytes: &[u8], offset: u64) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|i| bytes[offset as usize + i]))
}

/// An array of `iovec`s.
#[derive(Clone, Copy)]
pub(super) struct Vector {
    pub address: Address,
    pub count: u64,
}

impl Vector {
    /// The one that `readv`, `writev` and their kin take.
    pub fn of_call(call: &Call) -> Self {
        Self {
            address: call.pointer(1),
            count: call.count(2),
        }
    }

    /// The data of the message with this header.
    pub fn of_message(header: Address, memory: &dyn Memory) -> Option<Self> {
        Some(Self::in_header(&memory.read_vec(header, MSGHDR).ok()?))
    }

    fn in_header(header: &[u8]) -> Self {
        Self {
            address: Address(word(header, PARTS)),
            count: word(header, PART_COUNT),
        }
    }

    /// The start and length of each part. There are none in a vector that the kernel rejects.
    pub fn parts(self, memory: &dyn Memory) -> Vec<(Address, u64)> {
        if self.count > MOST_PARTS {
            return Vec::new();
        }
        let bytes = memory.read_vec(self.address, self.count * IOVEC);
        let bytes = bytes.unwrap_or_default();
        let part = |bytes: &[u8]| (Address(word(bytes, 0)), word(bytes, 8));
        bytes.chunks_exact(IOVEC as usize).map(part).collect()
    }
}

/// How a call spreads data over a vector.
#[derive(Clone, Copy)]
struct Scatter {
    when: When,
    total: Count,
    may_shrink: bool,
    overwrites: bool,
}

impl Scatter {
    const READ: Self = Self {
        when: When::SUCCESS,
        total: Count::Result,
        may_shrink: true,
        overwrites: true,
    };

    /// With `MSG_TRUNC`, TCP counts bytes that it throws away unwritten.
    fn receive(flags: i32) -> Self {
        Self {
            overwrites: flags & libc::MSG_TRUNC == 0,
            ..Self::READ
        }
    }

    /// Without a `pointer`, the vector and its parts stay where they are.
    fn plan(self, plan: &mut Plan, pointer: Option<Slot>, vector: Vector, memory: &dyn Memory) {
        let parts = vector.parts(memory);
        let mut element = plan.add(Buffer {
            pointer,
            when: When::Never,
            ..Buffer::pinned(vector.address, parts.len() as u64 * IOVEC)
        });
        let mut bias = 0i64;
        for (address, len) in parts {
            plan.add(Buffer {
                when: self.when,
                extent: Extent::prefix(self.total, 1, bias),
                pointer: pointer.and(Some(Slot::Field(element))),
                room: self.may_shrink.then_some(Slot::Field(element.at(8))),
                overwritten: self.overwrites,
                ..Buffer::pinned(address, len)
            });
            bias = bias.saturating_sub_unsigned(len);
            element = element.at(IOVEC);
        }
    }

    /// Plans the name, control data and parts of the message whose header is at `place`.
    fn plan_message(self, plan: &mut Plan, place: Field, header: &[u8], memory: &dyn Memory) {
        let name_room = int_count(word(header, NAME_LEN) as u32);
        let control_room = word(header, CONTROL_LEN);
        for (pointer, length, room) in [
            (NAME, NAME_LEN, name_room),
            (CONTROL, CONTROL_LEN, control_room),
        ] {
            let address = Address(word(header, pointer));
            let buffer = Buffer::behind(Slot::Field(place.at(pointer)), address, room);
            let extent = Extent::bytes(Count::Field(place.at(length)));
            plan.add(buffer.when(self.when).extent(extent));
        }
        let pointer = Slot::Field(place.at(PARTS));
        self.plan(plan, Some(pointer), Vector::in_header(header), memory);
    }
}

/// `readv` and the calls that take their vector as it does.
pub(super) fn readv(plan: &mut Plan, memory: &dyn Memory) -> Result<(), Refusal> {
    let vector = Vector::of_call(&plan.call());
    Scatter::READ.plan(plan, Some(Slot::Argument(1)), vector, memory);
    Ok(())
}

/// It reads or writes, depending on which end of a pipe it is given, and a pipe keeps the very
/// pages that were written. So they cannot move.
pub(super) fn vmsplice(plan: &mut Plan, memory: &dyn Memory) -> Result<(), Refusal> {
    Scatter::READ.plan(plan, None, Vector::of_call(&plan.call()), memory);
    Ok(())
}

pub(super) fn recvmsg(plan: &mut Plan, memory: &dyn Memory) -> Result<(), Refusal> {
    let call = plan.call();
    if let Ok(header) = memory.read_vec(call.pointer(1), MSGHDR) {
        let extent = Extent::Fields(MSGHDR, &RECEIVED);
        let place = plan.add(plan.argument(1, MSGHDR).extent(extent));
        Scatter::receive(call.int(2)).plan_message(plan, place, &header, memory);
    }
    Ok(())
}

pub(super) fn recvmmsg(plan: &mut Plan, memory: &dyn Memory) -> Result<(), Refusal> {
    let call = plan.call();
    let len = u64::from(call.args[2] as u32) * MMSGHDR;
    let extent = Extent::CountedFields(MMSGHDR, &RECEIVED);
    let first = plan.add(plan.argument(1, len).extent(extent));
    let headers = read_prefix(memory, call.pointer(1), len);
    for (index, header) in (0..).zip(headers.chunks_exact(MMSGHDR as usize)) {
        let place = first.at(index * MMSGHDR);
        let scatter = Scatter {
            when: When::AtLeast(index as i64 + 1),
            total: Count::Field(place.at(MESSAGE_LEN)),
            // The later messages would get no room, and a datagram that is cut is lost.
            may_shrink: false,
            ..Scatter::receive(call.int(3))
        };
        scatter.plan_message(plan, place, header, memory);
    }
    Ok(())
}

pub(super) fn sendmmsg(plan: &mut Plan, _: &dyn Memory) -> Result<(), Refusal> {
    let len = u64::from(plan.call().args[2] as u32).min(MOST_PARTS) * MMSGHDR;
    let extent = Extent::CountedFields(MMSGHDR, &[SENT]);
    plan.add(plan.argument(1, len).extent(extent));
    Ok(())
}
