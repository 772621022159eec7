//! Translations that can be used again in another run, where every library lies somewhere else.
//!
//! An original address in a unit has either come from an instruction's distance, and then moves
//! with the unit's own code, or been read from a constant pointer, which can be read again.

use reprise_abi::{Address, AddressRange};
use serde::{Deserialize, Serialize};

use crate::relocation::{Form, Relocation};
use crate::{Convention, Entrance, Link, Site, SiteState, Translation};

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Reference {
    /// So far from the unit's start.
    Own(i64),
    /// The value of this one of its constants.
    Bound(usize),
}

/// A unit without its addresses, and without its [`Maps`].
///
/// It must be of fixed code that all moves together, with no breakpoint, probe or watch in it.
#[derive(Serialize, Deserialize)]
pub struct Portable<'a> {
    #[serde(with = "serde_bytes")]
    code: &'a [u8],
    /// Where in a stretch of [`Self::ALIGNMENT`] bytes the code must start.
    pub phase: u64,
    covers: Vec<(i64, u64)>,
    convention: Convention,
    links: Vec<(Reference, u32, bool)>,
    returns: Vec<(i64, u32)>,
    relocations: Vec<(Reference, u32, Form)>,
}

impl<'a> Portable<'a> {
    /// The alignment of loops.
    pub const ALIGNMENT: u64 = 32;

    /// `bound` is the values of the constants that the translation has asked for.
    pub fn new(unit: &'a Translation, origin: Address, bound: &[Address]) -> Self {
        let own = |address: Address| (address - unit.covers[0].start) as i64;
        let refer = |address| {
            let index = bound.iter().position(|&value| value == address);
            index.map_or(Reference::Own(own(address)), Reference::Bound)
        };
        let link = |it: &Link| (refer(it.target), it.offset, it.is_call);
        let relocation = |it: &Relocation| (refer(it.target), it.offset, it.form);
        Self {
            code: &unit.code,
            phase: origin.0 % Self::ALIGNMENT,
            covers: Vec::from_iter(unit.covers.iter().map(|it| (own(it.start), it.len()))),
            convention: unit.convention,
            links: unit.links.iter().map(link).collect(),
            returns: Vec::from_iter(unit.returns.iter().map(|&(pc, offset)| (own(pc), offset))),
            relocations: unit.relocations.iter().map(relocation).collect(),
        }
    }

    /// The unit for original code at `start`, whose constants now have the values `bound`, to run at
    /// `origin`. It has no entrances and no sites until its maps are [unpacked](Maps::unpack).
    pub fn relocate(
        &self,
        start: Address,
        bound: &[Address],
        origin: Address,
    ) -> Option<Translation> {
        let resolve = |reference| match reference {
            Reference::Own(distance) => Some(start.offset(distance)),
            Reference::Bound(index) => bound.get(index).copied(),
        };
        let mut code = self.code.to_vec();
        for &(reference, offset, form) in &self.relocations {
            form.write(&mut code, origin, offset, resolve(reference)?)?;
        }
        let link = |&(reference, offset, is_call): &_| {
            let target = resolve(reference)?;
            Some(Link {
                target,
                offset,
                is_call,
            })
        };
        let cover = |&(own, len): &_| AddressRange::sized(start.offset(own), len);
        let landing = |&(own, offset): &_| (start.offset(own), offset);
        Some(Translation {
            code,
            covers: self.covers.iter().map(cover).collect(),
            convention: self.convention,
            links: self.links.iter().map(link).collect::<Option<_>>()?,
            returns: self.returns.iter().map(landing).collect(),
            ..Translation::default()
        })
    }
}

/// The entrances and sites of a [`Portable`] unit, each as its distances from the one before. They
/// are apart from it, since they are large and the program stops in few units.
#[derive(Serialize, Deserialize)]
pub struct Maps {
    entrances: Vec<(i64, u32)>,
    /// The index of each entrance that has a hook, and how much later its other phases start.
    hooked: Vec<(usize, [u32; 2])>,
    sites: Vec<(i64, u32, SiteState)>,
}

/// An original address, and an offset in the code.
struct Cursor(Address, u32);

impl Cursor {
    fn start_of(unit: &Translation) -> Self {
        Self(unit.covers[0].start, 0)
    }

    fn move_to(&mut self, pc: Address, offset: u32) -> (i64, u32) {
        let Self(last_pc, last_offset) = std::mem::replace(self, Self(pc, offset));
        ((pc - last_pc) as i64, offset - last_offset)
    }

    fn move_by(&mut self, original: i64, translated: u32) -> (Address, u32) {
        *self = Self(self.0.offset(original), self.1 + translated);
        (self.0, self.1)
    }
}

impl Maps {
    /// The maps of a unit.
    pub fn of(unit: &Translation) -> Self {
        let (mut entered, mut cursor) = (Cursor::start_of(unit), Cursor::start_of(unit));
        let entrance = |it: &Entrance| entered.move_to(it.pc, it.offsets[0]);
        let site = |it: &Site| {
            let (original, translated) = cursor.move_to(it.pc, it.offset);
            (original, translated, it.state)
        };
        let hooked = unit.entrances.iter().enumerate().filter_map(|(index, it)| {
            let [first, second, third] = it.offsets;
            (third > first).then_some((index, [second - first, third - first]))
        });
        Self {
            hooked: hooked.collect(),
            entrances: unit.entrances.iter().map(entrance).collect(),
            sites: unit.sites.iter().map(site).collect(),
        }
    }

    /// Completes a unit that has been [relocated](Portable::relocate).
    pub fn unpack(self, unit: &mut Translation) {
        let (mut entered, mut cursor) = (Cursor::start_of(unit), Cursor::start_of(unit));
        let entrance = |(original, translated)| {
            let (pc, offset) = entered.move_by(original, translated);
            let offsets = [offset; 3];
            Entrance { pc, offsets }
        };
        let site = |(original, translated, state)| {
            let (pc, offset) = cursor.move_by(original, translated);
            Site { offset, pc, state }
        };
        unit.entrances = self.entrances.into_iter().map(entrance).collect();
        for (index, [second, third]) in self.hooked {
            let offsets = &mut unit.entrances[index].offsets;
            *offsets = [0, second, third].map(|it| offsets[0] + it);
        }
        unit.sites = self.sites.into_iter().map(site).collect();
    }
}
