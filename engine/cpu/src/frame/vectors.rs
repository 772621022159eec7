//! The part of a signal frame that holds the x87 and vector registers.
//!
//! It is an `xsave` area. Linux describes it in bytes that the processor leaves to software, and
//! closes it with a marker; if either is amiss, only the `fxsave` part counts.

use reprise_abi::{Address, Memory, Unreadable, VectorState};

use crate::bytes::{put, put_u32, put_u64, u32_at, u64_at};
use crate::xsave::{self, Area, HEADER, LEGACY, OFFERED, SSE, X87};

const OPENING: usize = 464;
const SIZE_WITH_MARKER: usize = 468;
const COMPONENTS: usize = 472;
const SIZE: usize = 480;

const OPENING_MAGIC: u32 = 0x4650_5853;
const CLOSING_MAGIC: u32 = 0x4650_5845;
const MARKER_SIZE: usize = 4;

/// The x87 and vector registers that a handler or a new program starts with.
pub fn initial_vectors() -> VectorState {
    Area::initial().into_vectors()
}

/// How many bytes [`store`] needs.
pub(super) fn stored_size(area: &Area) -> usize {
    area.bytes().len() + MARKER_SIZE
}

pub(super) fn store(area: &Area, out: &mut [u8]) {
    let size = area.bytes().len();
    put(out, 0, &area.bytes()[LEGACY]);
    put(out, OPENING, &area.bytes()[OPENING..]);
    put_u32(out, OPENING, OPENING_MAGIC);
    put_u32(out, SIZE_WITH_MARKER, stored_size(area) as u32);
    put_u64(out, COMPONENTS, area.used() | OFFERED);
    put_u32(out, SIZE, size as u32);
    // These two are always listed, so that a handler which knows only `fxsave` can edit them.
    put_u64(out, HEADER.start, area.used() | X87 | SSE);
    put_u32(out, size, CLOSING_MAGIC);
}

pub(super) fn load(memory: &dyn Memory, address: Address) -> Result<VectorState, Unreadable> {
    if address.is_null() {
        return Ok(initial_vectors());
    }
    let legacy = memory.read_vec(address, HEADER.start as u64)?;
    let size = u32_at(&legacy, SIZE);
    let extended = u32_at(&legacy, OPENING) == OPENING_MAGIC
        && (HEADER.end..=xsave::largest_size()).contains(&(size as usize))
        && size <= u32_at(&legacy, SIZE_WITH_MARKER)
        && memory.read_u32(address + size.into())? == CLOSING_MAGIC;
    let area = if extended {
        let image = memory.read_vec(address, size.into())?;
        let present = u64_at(&image, HEADER.start) & u64_at(&image, COMPONENTS);
        Area::load(&image, present)
    } else {
        Area::load(&legacy, X87 | SSE)
    };
    Ok(area.into_vectors())
}
