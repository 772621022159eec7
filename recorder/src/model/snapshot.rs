//! A copy of what a region showed, to tell later what has changed.

use std::fs::File;
use std::rc::Rc;

use nix::errno::Errno;
use nix::unistd::{Whence, lseek};
use reprise_abi::AddressRange;
use reprise_machine::Region;

pub struct Snapshot {
    pub region: Region,
    /// The parts that may have held anything, with their bytes.
    parts: Vec<(Region, Vec<u8>)>,
    /// The file behind it, if that may have holes. To read one would fill it.
    sparse_file: Option<Rc<File>>,
}

/// The parts of a region that may hold more than zeros, in order.
pub fn filled_parts(region: Region, sparse_file: Option<&File>) -> Vec<Region> {
    let (Some(file), Some((_, first))) = (sparse_file, region.backing.object()) else {
        return vec![region];
    };
    let at = |offset: i64| region.range.start + (offset as u64 - first).min(region.range.len());
    let (mut parts, mut end) = (Vec::new(), first as i64);
    while at(end) < region.range.end {
        let data = lseek(file, end, Whence::SeekData);
        let start;
        (start, end) = match data.and_then(|it| Ok((it, lseek(file, it, Whence::SeekHole)?))) {
            Ok(extent) => extent,
            Err(Errno::ENXIO) => break,
            Err(_) => return vec![region],
        };
        parts.extend(region.part(AddressRange::new(at(start), at(end))));
    }
    parts
}

impl Snapshot {
    pub fn take(
        region: Region,
        sparse_file: Option<Rc<File>>,
        read: impl Fn(AddressRange) -> Vec<u8>,
    ) -> Self {
        let parts = filled_parts(region, sparse_file.as_deref()).into_iter();
        Self {
            region,
            parts: parts.map(|part| (part, read(part.range))).collect(),
            sparse_file,
        }
    }

    /// The parts that may differ now, each with what it held. That ends in zeros.
    pub fn into_parts(mut self) -> Vec<(Region, Vec<u8>)> {
        let (whole, copied) = (self.region.range, self.parts.iter().map(|(it, _)| it.range));
        let starts = [whole.start]
            .into_iter()
            .chain(copied.clone().map(|it| it.end));
        let ends = copied.map(|it| it.start).chain([whole.end]);
        let holes = starts
            .zip(ends)
            .filter_map(|(start, end)| self.region.part(AddressRange::new(start, end)));
        let filled = holes.flat_map(|hole| filled_parts(hole, self.sparse_file.as_deref()));
        let filled = Vec::from_iter(filled.map(|part| (part, Vec::new())));
        self.parts.extend(filled);
        self.parts
    }
}
