//! Addresses as offsets in mapped files, which stay valid wherever those are loaded.

use reprise_abi::{Address, AddressRange};
use reprise_trace::Backing;
use serde::{Deserialize, Serialize};

use super::Program;

/// An address in a form that another run can resolve.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Place {
    /// So far into the file whose first page has a digest that starts thus.
    InImage([u8; 4], u64),
    /// A mere number, for all we know.
    Elsewhere(Address),
}

impl Place {
    /// What it knows its file by.
    pub fn image(self) -> Option<[u8; 4]> {
        match self {
            Self::InImage(name, _) => Some(name),
            Self::Elsewhere(_) => None,
        }
    }
}

/// The files that are mapped from their start. Two may well be taken for each other, so whoever
/// finds a place must still check what is there.
pub struct Images(Vec<([u8; 4], AddressRange)>);

impl Images {
    pub fn of(program: &mut Program) -> Self {
        let (mut images, mut open) = (Vec::<(_, AddressRange)>::new(), None);
        for region in Vec::from_iter(program.space.regions().copied()) {
            match (region.backing, images.last_mut()) {
                (Backing::File(file, 0), _) => {
                    let name = program.digest(region.range.start);
                    let name = name.map(|digest| digest.as_chunks().0[0]);
                    images.extend(name.map(|name| (name, region.range)));
                    open = name.map(|_| file);
                }
                (Backing::File(file, _), Some((_, range))) if open == Some(file) => {
                    range.end = region.range.end;
                }
                _ => open = None,
            }
        }
        Self(images)
    }

    pub fn names(&self) -> Vec<[u8; 4]> {
        self.0.iter().map(|&(name, _)| name).collect()
    }

    /// The extent of the one that holds `address`.
    pub fn around(&self, address: Address) -> Option<AddressRange> {
        let mut ranges = self.0.iter().map(|&(_, range)| range);
        ranges.find(|range| range.contains(address))
    }

    pub fn place(&self, address: Address) -> Place {
        match self.0.iter().find(|(_, range)| range.contains(address)) {
            Some(&(name, range)) => Place::InImage(name, address - range.start),
            None => Place::Elsewhere(address),
        }
    }

    pub fn address(&self, place: Place) -> Option<Address> {
        match place {
            Place::InImage(name, offset) => {
                let (_, range) = self.0.iter().find(|(other, _)| *other == name)?;
                Some(range.start + offset)
            }
            Place::Elsewhere(address) => Some(address),
        }
    }
}
