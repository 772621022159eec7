//! Moving a call's outputs into scratch memory.

use super::Call;
use super::buffer::{Buffer, Extent, Field, Slot};
use crate::{Address, AddressRange, Memory, PAGE_SIZE};

/// The smallest block of a disk. `O_DIRECT` wants addresses and lengths in whole blocks.
pub const SECTOR: u64 = 512;

/// The first address that no program has. The kernel rejects a buffer that reaches it.
const USER_END: u64 = 1 << 47;

/// How many bytes hold all of these buffers, wherever they start.
pub(super) fn needed(buffers: &[Buffer]) -> u64 {
    buffers
        .iter()
        .filter(|buffer| can_move(buffer))
        .map(|buffer| buffer.len + alignment(buffer) - 1)
        .fold(0, u64::saturating_add)
}

/// Moves the buffers and edits `call` to match. Returns the writes that set `scratch` up.
pub(super) fn redirect(
    call: &mut Call,
    buffers: &mut [Buffer],
    scratch: AddressRange,
    memory: &dyn Memory,
) -> Vec<(Address, Vec<u8>)> {
    let mut layout = Layout {
        call,
        free: scratch,
        contents: vec![Vec::new(); buffers.len()],
        memory,
    };
    for (index, buffer) in buffers.iter_mut().enumerate() {
        if buffer.room.is_none() && buffer.len <= layout.room_for(buffer) {
            layout.place(index, buffer, buffer.len);
        }
    }
    layout.place_stream(buffers);
    let places = buffers.iter().map(|buffer| buffer.moved);
    places
        .zip(layout.contents)
        .filter_map(|(place, bytes)| Some((place?, bytes)))
        .filter(|(_, bytes)| !bytes.is_empty())
        .collect()
}

fn can_move(buffer: &Buffer) -> bool {
    buffer.pointer.is_some()
        && !buffer.address.is_null()
        && buffer.len > 0
        && buffer.address.0.saturating_add(buffer.len) < USER_END
}

/// Keeps a buffer fit for `O_DIRECT` if it was.
fn alignment(buffer: &Buffer) -> u64 {
    let sectors = (buffer.address.0 | buffer.len).is_multiple_of(SECTOR);
    match sectors && buffer.room.is_some() {
        true => PAGE_SIZE.min(1 << buffer.address.0.trailing_zeros().min(63)),
        false => 8,
    }
}

struct Layout<'a> {
    call: &'a mut Call,
    free: AddressRange,
    /// For each buffer, what its place in scratch starts out with. Empty if that does not matter.
    contents: Vec<Vec<u8>>,
    memory: &'a dyn Memory,
}

impl Layout<'_> {
    fn start_for(&self, buffer: &Buffer) -> Address {
        Address(self.free.start.0.next_multiple_of(alignment(buffer)))
    }

    fn room_for(&self, buffer: &Buffer) -> u64 {
        AddressRange::new(self.start_for(buffer), self.free.end).len()
    }

    /// Gives what room is left to the buffers that may shrink. The kernel fills them as one
    /// stream, so all that follow a shortened one must be empty.
    fn place_stream(&mut self, buffers: &mut [Buffer]) {
        let (mut started, mut ended) = (false, false);
        for (index, buffer) in buffers.iter_mut().enumerate() {
            let Some(slot) = buffer.room else { continue };
            let unit = match buffer.extent {
                Extent::Prefix { unit, .. } => unit,
                _ => 1,
            };
            let len = match self.room_for(buffer) {
                _ if ended => 0,
                room if room >= buffer.len => buffer.len,
                room if room >= PAGE_SIZE => room / PAGE_SIZE * PAGE_SIZE / unit * unit,
                room => room / unit * unit,
            };
            // A stream is never cut to nothing: that would read as the end of the file.
            let settled = match len {
                0 => started,
                _ => self.place(index, buffer, len),
            };
            if settled && len < buffer.len {
                self.set(slot, len / unit);
                buffer.len = len;
                ended = true;
            }
            started |= settled;
        }
    }

    /// Moves the first `len` bytes of a buffer, unless the kernel has to see it where it is.
    fn place(&mut self, index: usize, buffer: &mut Buffer, len: u64) -> bool {
        let Some(pointer) = buffer.pointer.filter(|_| can_move(buffer)) else {
            return false;
        };
        if matches!(pointer, Slot::Field(field) if self.contents[field.buffer].is_empty()) {
            return false;
        }
        if buffer.overwritten {
            if !self.ends_are_readable(buffer.address, len) {
                return false;
            }
        } else {
            let Ok(bytes) = self.memory.read_vec(buffer.address, len) else {
                return false;
            };
            self.contents[index] = bytes;
        }
        let start = self.start_for(buffer);
        self.free.start = start + len;
        self.set(pointer, start.0);
        buffer.moved = Some(start);
        true
    }

    /// Reading all of a large buffer would cost more than the call itself.
    fn ends_are_readable(&self, first: Address, len: u64) -> bool {
        let last = first + (len - 1);
        let readable = |address| self.memory.is_readable(address);
        readable(first) && (last.page_floor() == first.page_floor() || readable(last))
    }

    fn set(&mut self, slot: Slot, value: u64) {
        match slot {
            Slot::Argument(arg) => self.call.args[arg] = value,
            Slot::Field(Field { buffer, offset }) => {
                self.contents[buffer][offset as usize..][..8].copy_from_slice(&value.to_le_bytes());
            }
        }
    }
}
