//! A translated unit, with the maps between its addresses and the original ones.

use reprise_abi::{Address, AddressRange, Gpr};
use serde::{Deserialize, Serialize};

use crate::{Convention, Relocation, Stability};

/// One function or block, translated for a given place in the cache.
#[derive(Debug, Default)]
pub struct Translation {
    /// The bytes to put there. They open with the entry for the first instruction.
    pub code: Vec<u8>,
    /// The original code: the unit's own first, then each function that was copied into it.
    pub covers: Vec<AddressRange>,
    /// Whether that code can change unannounced.
    pub stability: Stability,
    /// How the borrowed registers are used inside.
    pub convention: Convention,
    /// The instructions at which the unit may be entered, in order.
    pub entrances: Vec<Entrance>,
    /// What the program's state is if the code faults, in the order of the code.
    pub sites: Vec<Site>,
    /// Direct transfers to other units.
    pub links: Vec<Link>,
    /// For each call, its original return address and the offset at which the return lands.
    pub returns: Vec<(Address, u32)>,
    /// The original addresses in the code.
    pub relocations: Vec<Relocation>,
}

/// How much of what stands before an instruction has been passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Nothing.
    Arrived,
    /// Its breakpoint.
    PastBreakpoint,
    /// Its breakpoint and its probe.
    PastProbe,
}

/// An original instruction at which execution can start.
#[derive(Clone, Copy, Debug)]
pub struct Entrance {
    /// Its address.
    pub pc: Address,
    /// Where its translation starts in each [`Phase`].
    pub(crate) offsets: [u32; 3],
}

/// A place to resume, in a unit's own convention.
#[derive(Clone, Copy, Debug)]
pub struct Resume {
    /// From the start of the unit.
    pub offset: u32,
    /// How the registers must be loaded.
    pub convention: Convention,
}

/// From `offset` up to the next site, a fault belongs to the original instruction at `pc`.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    /// From the start of the unit.
    pub offset: u32,
    /// The original instruction.
    pub pc: Address,
    /// How to read the registers.
    pub state: SiteState,
}

/// How the real registers relate to the program's when an instruction faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SiteState {
    /// By the unit's convention.
    Inside,
    /// Likewise, but the value of this register is at [`SPILL`](crate::layout::SPILL).
    Spilled(Gpr),
    /// By the convention between units.
    Between,
    /// Likewise, and the instruction's tick was counted too soon.
    Ticked,
}

/// A jump or call whose 32-bit distance leads to an exit until it is pointed at its target.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// The original target.
    pub target: Address,
    /// Where the distance is, from the start of the unit.
    pub offset: u32,
    /// Whether it is a call, which enters a little earlier than a jump.
    pub is_call: bool,
}

impl Translation {
    /// Where to resume at `pc`, if the unit can be entered there.
    pub fn resume(&self, pc: Address, phase: Phase) -> Option<Resume> {
        let index = self.entrances.binary_search_by_key(&pc, |e| e.pc).ok()?;
        Some(Resume {
            offset: self.entrances[index].offsets[phase as usize],
            convention: self.convention,
        })
    }

    /// The site that a fault at `offset` belongs to.
    pub fn site(&self, offset: u32) -> Option<Site> {
        let after = self.sites.partition_point(|site| site.offset <= offset);
        Some(self.sites[after.checked_sub(1)?])
    }
}
