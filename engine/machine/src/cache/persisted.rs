//! The persisted code cache: a run's first translations, saved for the next run of the program.
//!
//! A persisted cache lists units in the order in which they were needed. When the next run misses
//! one of them, it takes that and many that follow, which saves the stops as well as the
//! translating. Nothing is taken on trust: a unit is used only if the code and the constants that
//! it was made from are the same.

use std::collections::BTreeSet;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;

use reprise_abi::{Address, AddressRange};
use reprise_cache::{Digest, DiskCache, digest};
use reprise_translator::{Arrival, Maps, Portable, Stability, Translation};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Cache;
use super::images::{Images, Place};
use super::source::Dependencies;

/// A persisted cache ends at this length, by which translating is a small part of any run.
const MOST_BYTES: usize = 8 << 20;
/// How many items one miss takes. Most are needed, unless this run does something else.
const BATCH: usize = 64;
/// It takes this many new items for a persisted cache to be worth writing again.
const LEAST_NEW: usize = 24;

#[derive(Serialize, Deserialize)]
enum Item<'a> {
    /// Its maps follow.
    Unit {
        start: Place,
        pages: Vec<(Place, Digest)>,
        /// The address and the value of each.
        constants: Vec<(Place, Place)>,
        #[serde(borrow)]
        unit: Portable<'a>,
    },
    /// A way into the middle of a unit.
    Entry(Arrival),
}

/// The maps of a unit, as they lie in a persisted cache.
pub struct PackedMaps(Rc<Vec<u8>>, Range<usize>);

impl PackedMaps {
    pub fn unpack(self, unit: &mut Translation) {
        let maps = postcard::from_bytes::<Maps>(&self.0[self.1]);
        maps.expect("a persisted cache is of this build")
            .unpack(unit);
    }
}

enum Bytes {
    Earlier(Range<usize>),
    New(Vec<u8>),
}

#[derive(Default)]
pub struct PersistedCache {
    earlier: Rc<Vec<u8>>,
    /// The instruction that each earlier item was needed for, and its bytes until it is taken.
    items: Vec<(Place, Option<Range<usize>>)>,
    by_place: FxHashMap<Place, usize>,
    /// This run's items, and their length in all.
    kept: Vec<(Place, Bytes)>,
    len: usize,
    /// Where it is saved, unless it is only read.
    home: Option<(DiskCache, Digest)>,
}

impl PersistedCache {
    /// It opens with a list of its items' places and lengths.
    fn read(bytes: Vec<u8>) -> Option<Self> {
        let (list, rest) = postcard::take_from_bytes::<Vec<(Place, usize)>>(&bytes).ok()?;
        let (mut persisted, mut start) = (Self::default(), bytes.len() - rest.len());
        for (place, len) in list {
            let end = start.checked_add(len).filter(|&end| end <= bytes.len())?;
            let index = persisted.items.len();
            persisted.by_place.entry(place).or_insert(index);
            persisted.items.push((place, Some(start..end)));
            start = end;
        }
        persisted.earlier = bytes.into();
        Some(persisted)
    }

    fn write(&self) -> Option<Vec<u8>> {
        let items = self.kept.iter().map(|(place, it)| (place, self.bytes(it)));
        let list: Vec<_> = items.clone().map(|(at, it)| (at, it.len())).collect();
        let mut persisted = postcard::to_stdvec(&list).ok()?;
        persisted.reserve_exact(self.len);
        items.for_each(|(_, bytes)| persisted.extend(bytes));
        Some(persisted)
    }

    fn bytes<'a>(&'a self, bytes: &'a Bytes) -> &'a [u8] {
        match bytes {
            Bytes::Earlier(range) => &self.earlier[range.clone()],
            Bytes::New(bytes) => bytes,
        }
    }

    fn has_room(&self) -> bool {
        self.len < MOST_BYTES
    }

    fn keep(&mut self, place: Place, bytes: Bytes) {
        if self.has_room() {
            self.len += self.bytes(&bytes).len();
            self.kept.push((place, bytes));
        }
    }
}

/// What a program's persisted cache is kept under. A program that is built again keeps its key, and
/// with that the code of its libraries. But no two builds of reprise translate alike.
fn key_of(program: &Path) -> Option<Digest> {
    let us = std::fs::metadata("/proc/self/exe").ok()?;
    let build = [us.len(), us.mtime() as u64, us.mtime_nsec() as u64].map(u64::to_le_bytes);
    let parts = [build.as_flattened(), program.as_os_str().as_encoded_bytes()];
    Some(digest(&parts.concat()))
}

impl Cache {
    /// Takes code from an earlier run of `program`, wherever that is still the same. With `saves`,
    /// it also lists what is translated, for the next run.
    pub fn open_persisted(&mut self, disk_cache: &DiskCache, program: &Path, saves: bool) {
        self.persisted = key_of(program).map(|key| PersistedCache {
            home: saves.then(|| (disk_cache.clone(), key)),
            ..(disk_cache.get(key).and_then(PersistedCache::read)).unwrap_or_default()
        });
    }

    /// Saves the persisted cache for a later run, unless the earlier one was about as good.
    pub fn close_persisted(&mut self) {
        let is_new = |(_, bytes): &&(Place, Bytes)| matches!(bytes, Bytes::New(_));
        if let Some(persisted) = self.persisted.take()
            && let Some((disk_cache, key)) = &persisted.home
            && persisted.kept.iter().filter(is_new).count() >= LEAST_NEW
            && let Some(bytes) = persisted.write()
        {
            disk_cache.put(*key, &bytes);
        }
    }

    /// How many bytes an earlier run has left to take.
    pub fn persisted_len(&self) -> u64 {
        (self.persisted.as_ref()).map_or(0, |it| it.earlier.len() as u64)
    }

    /// The images, if the persisted cache is in use: it knows only units that have nothing put into
    /// them.
    fn images_if_persisted(&mut self) -> Option<Images> {
        let is_bare = self.hooks.are_local() && !self.coverage_units.is_on;
        (is_bare && self.persisted.as_ref()?.has_room()).then(|| Images::of(&mut self.program))
    }

    /// The images, if the persisted cache is in use and takes new items.
    fn images_if_growing(&mut self) -> Option<Images> {
        let is_saved = self.persisted.as_ref()?.home.is_some();
        (is_saved && self.hooks.breakpoints.is_empty() && self.hooks.probes.is_none())
            .then_some(())?;
        self.images_if_persisted()
    }

    /// Writes down the unit that has just been made for `pc`, if it could be used elsewhere.
    pub(super) fn persist_unit(
        &mut self,
        pc: Address,
        unit: &Translation,
        dependencies: &Dependencies,
    ) -> Option<()> {
        let (images, origin) = (self.images_if_growing()?, self.next);
        let home = images.around(pc)?;
        let moves_as_one = unit.covers.iter().all(|&code| home.covers(code));
        (moves_as_one && unit.stability == Stability::Fixed).then_some(())?;

        let pages = BTreeSet::from_iter(dependencies.pages.iter().copied());
        let constants = BTreeSet::from_iter(dependencies.constants.iter().copied());
        let bound: Vec<_> = constants.iter().map(|&(_, value)| value).collect();
        let describe = |page| Some((images.place(page), self.program.digest(page)?));
        let place = |(slot, value)| (images.place(slot), images.place(value));
        let item = Item::Unit {
            start: images.place(unit.covers[0].start),
            pages: pages.into_iter().map(describe).collect::<Option<_>>()?,
            constants: constants.into_iter().map(place).collect(),
            unit: Portable::new(unit, origin, &bound),
        };
        let bytes = postcard::to_stdvec(&(item, Maps::of(unit))).ok()?;
        (self.persisted.as_mut()?).keep(images.place(pc), Bytes::New(bytes));
        Some(())
    }

    pub(super) fn persist_entry(&mut self, pc: Address, arrival: Arrival) -> Option<()> {
        let place = self.images_if_growing()?.place(pc);
        let bytes = postcard::to_stdvec(&Item::Entry(arrival)).ok()?;
        if let Place::InImage(..) = place {
            self.persisted.as_mut()?.keep(place, Bytes::New(bytes));
        }
        Some(())
    }

    /// Takes the item for `pc` from the earlier persisted cache, if there is one, and those that
    /// follow it. One whose library is not ready yet ends that, and waits for its own miss.
    pub(super) fn load_persisted(&mut self, pc: Address) -> Option<()> {
        self.persisted.as_ref()?.items.first()?;
        let images = self.images_if_persisted()?;
        let first = *self.persisted.as_ref()?.by_place.get(&images.place(pc))?;
        let mut persisted = self.persisted.take()?;
        for index in (first..persisted.items.len()).take(BATCH) {
            let (place, Some(range)) = persisted.items[index].clone() else {
                continue;
            };
            let item = PackedMaps(persisted.earlier.clone(), range.clone());
            if self.take_item(&images, place, item).is_none() {
                break;
            }
            persisted.items[index].1 = None;
            persisted.keep(place, Bytes::Earlier(range));
        }
        self.persisted = Some(persisted);
        Some(())
    }

    fn take_item(
        &mut self,
        images: &Images,
        place: Place,
        PackedMaps(persisted, range): PackedMaps,
    ) -> Option<()> {
        let (item, maps) = postcard::take_from_bytes(&persisted[range.clone()]).ok()?;
        let (start, pages, constants, unit) = match item {
            Item::Unit {
                start,
                pages,
                constants,
                unit,
            } => (images.address(start)?, pages, constants, unit),
            Item::Entry(arrival) => {
                let pc = images.address(place)?;
                if let Some(id) = self.known_unit(pc)
                    && self.table(arrival).0.get(pc).is_none()
                {
                    self.add_entry(id, pc, arrival);
                }
                return Some(());
            }
        };
        if self.starts.contains_key(&start) {
            return Some(());
        }
        let mut dependencies = self.check_dependencies(images, &pages, &constants)?;
        let bound: Vec<_> = dependencies.constants.iter().map(|&(_, it)| it).collect();
        let origin = self.next + unit.phase.wrapping_sub(self.next.0) % Portable::ALIGNMENT;
        let translation = unit.relocate(start, &bound, origin)?;
        let is_hooked = |&code: &AddressRange| {
            self.hooks.breakpoints_in(code).next().is_some() || !self.hooks.probes(code).is_empty()
        };
        if translation.covers.iter().any(is_hooked) {
            return Some(());
        }
        dependencies.probes = Vec::from_iter(translation.covers.iter().map(|&it| (it, Vec::new())));
        self.next = origin;
        let maps = PackedMaps(persisted.clone(), range.end - maps.len()..range.end);
        self.install(translation, dependencies).packed_maps = Some(maps);
        Some(())
    }

    /// What a unit depends on in this run, if all of that is unchanged.
    fn check_dependencies(
        &mut self,
        images: &Images,
        pages: &[(Place, Digest)],
        constants: &[(Place, Place)],
    ) -> Option<Dependencies> {
        let mut dependencies = Dependencies::default();
        for &(page, digest) in pages {
            let page = images.address(page)?;
            let is_code = self.program.space.at(page)?.protection.executable();
            (is_code && self.program.digest(page)? == digest).then_some(())?;
            dependencies.pages.push(page);
        }
        for &(slot, value) in constants {
            let (slot, value) = (images.address(slot)?, images.address(value)?);
            (self.program.pointer(slot)? == value).then_some(())?;
            dependencies.constants.push((slot, value));
        }
        Some(dependencies)
    }
}
