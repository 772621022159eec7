//! The persisted code cache: a run's first translations, saved for the next run of the program.
//!
//! A persisted cache lists units in the order in which they were needed. When the next run misses
//! one of them, it takes that and many that follow, which saves the stops as well as the
//! translating. Nothing is taken on trust: a unit is used only if the code and the constants that
//! it was made from are the same.

use std::ops::Range;
use std::rc::Rc;

use reprise_abi::Address;
use reprise_cache::Digest;
use reprise_translator::{Arrival, Maps, Portable, Stability, Translation};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::images::{Images, Place};
use super::source::Dependencies;
use super::{Cache, Program};

/// A persisted cache ends at this length, by which translating is a small part of any run.
const MOST_BYTES: usize = 8 << 20;
/// How many items one miss takes. Most are needed, unless this run does something else.
const BATCH: usize = 64;
/// It takes this many new items for a persisted cache to be worth writing again.
const NEWS: usize = 24;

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
pub struct Folded(Rc<Vec<u8>>, Range<usize>);

impl Folded {
    pub fn unfold(self, unit: &mut Translation) {
        let maps = postcard::from_bytes::<Maps>(&self.0[self.1]);
        maps.expect("a memo is of this build").unfold(unit);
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
    /// Whether it is only read.
    is_borrowed: bool,
}

impl PersistedCache {
    /// It opens with a list of its items' places and lengths.
    fn read(bytes: Vec<u8>) -> Option<Self> {
        let (list, rest) = postcard::take_from_bytes::<Vec<(Place, usize)>>(&bytes).ok()?;
        let (mut persisted, mut start) = (Self::default(), bytes.len() - rest.len());
        for (place, len) in list {
            let end = start.checked_add(len).filter(|&end| end <= bytes.len())?;
            persisted
                .by_place
                .entry(place)
                .or_insert(persisted.items.len());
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

impl Cache {
    pub fn open_persisted(&mut self, earlier: Option<Vec<u8>>) {
        self.persisted = Some(earlier.and_then(PersistedCache::read).unwrap_or_default());
    }

    pub fn borrow_persisted(&mut self, earlier: Vec<u8>) {
        self.persisted = PersistedCache::read(earlier).map(|persisted| PersistedCache {
            is_borrowed: true,
            ..persisted
        });
    }

    pub fn close_persisted(&mut self) -> Option<Vec<u8>> {
        let persisted = self.persisted.take()?;
        let new = (persisted.kept.iter()).filter(|(_, bytes)| matches!(bytes, Bytes::New(_)));
        (new.count() >= NEWS).then(|| persisted.write())?
    }

    /// The images, if the persisted cache is in use: it knows only units that have nothing put into
    /// them.
    fn images_if_persisted(&mut self, program: Program<'_>) -> Option<Images> {
        let is_bare = self.hooks.are_only_breakpoints() && !self.coverage_units.is_on;
        (is_bare && self.persisted.as_ref()?.has_room())
            .then(|| Images::of(&mut self.tracked_source(program).reader))
    }

    /// The images, if the persisted cache is in use and takes new items.
    fn images_if_growing(&mut self, program: Program<'_>) -> Option<Images> {
        (self.hooks.breakpoints.is_empty() && !self.persisted.as_ref()?.is_borrowed)
            .then_some(())?;
        self.images_if_persisted(program)
    }

    /// Writes down the unit that has just been made for `pc`, if it could be used elsewhere.
    pub(super) fn persist_unit(
        &mut self,
        program: Program<'_>,
        pc: Address,
        unit: &Translation,
        dependencies: &Dependencies,
    ) -> Option<()> {
        let (images, origin) = (self.images_if_growing(program)?, self.next);
        let home = images.around(pc)?;
        let moves_as_one = unit.covers.iter().all(|&code| home.covers(code));
        (moves_as_one && unit.stability == Stability::Fixed).then_some(())?;

        let (mut pages, mut constants) =
            (dependencies.pages.clone(), dependencies.constants.clone());
        pages.sort_unstable();
        pages.dedup();
        constants.sort_unstable();
        constants.dedup();
        let bound: Vec<_> = constants.iter().map(|&(_, value)| value).collect();
        let mut reader = self.tracked_source(program).reader;
        let describe = |page| Some((images.place(page), reader.digest(page)?));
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

    pub(super) fn persist_entry(
        &mut self,
        program: Program<'_>,
        pc: Address,
        arrival: Arrival,
    ) -> Option<()> {
        let place = self.images_if_growing(program)?.place(pc);
        let bytes = postcard::to_stdvec(&Item::Entry(arrival)).ok()?;
        if let Place::InImage(..) = place {
            self.persisted.as_mut()?.keep(place, Bytes::New(bytes));
        }
        Some(())
    }

    /// Takes the item for `pc` from the earlier persisted cache, if there is one, and those that
    /// follow it. One whose library is not ready yet ends that, and waits for its own miss.
    pub(super) fn recall(&mut self, program: Program<'_>, pc: Address) -> Option<()> {
        self.persisted
            .as_ref()
            .filter(|persisted| !persisted.items.is_empty())?;
        let images = self.images_if_persisted(program)?;
        let first = *self.persisted.as_ref()?.by_place.get(&images.place(pc))?;
        let mut persisted = self.persisted.take()?;
        for index in (first..persisted.items.len()).take(BATCH) {
            let (place, Some(range)) = persisted.items[index].clone() else {
                continue;
            };
            let item = Folded(persisted.earlier.clone(), range.clone());
            if self.take_item(program, &images, place, item).is_none() {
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
        program: Program<'_>,
        images: &Images,
        place: Place,
        Folded(persisted, range): Folded,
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
                if let Some(id) = self.known_unit(program, pc)
                    && self.table(arrival).0.get(pc).is_none()
                {
                    self.add_entry(program, id, pc, arrival);
                }
                return Some(());
            }
        };
        if self.starts.contains_key(&start) {
            return Some(());
        }
        let dependencies = self.confirm(program, images, &pages, &constants)?;
        let bound: Vec<_> = dependencies.constants.iter().map(|&(_, it)| it).collect();
        let origin = self.next + unit.phase.wrapping_sub(self.next.0) % Portable::ALIGNMENT;
        let translation = unit.settle(start, &bound, origin)?;
        if (translation.covers.iter()).any(|&code| self.hooks.breakpoints_in(code).next().is_some())
        {
            return Some(());
        }
        self.next = origin;
        let maps = Folded(persisted.clone(), range.end - maps.len()..range.end);
        self.install(program, translation, dependencies).folded = Some(maps);
        Some(())
    }

    /// A unit's premises in this run, if they all hold.
    fn confirm(
        &mut self,
        program: Program<'_>,
        images: &Images,
        pages: &[(Place, Digest)],
        constants: &[(Place, Place)],
    ) -> Option<Dependencies> {
        let (mut reader, mut dependencies) =
            (self.tracked_source(program).reader, Dependencies::default());
        for &(page, digest) in pages {
            let page = images.address(page)?;
            let is_code = program.space.at(page)?.protection.executable();
            (is_code && reader.digest(page)? == digest).then_some(())?;
            dependencies.pages.push(page);
        }
        for &(slot, value) in constants {
            let (slot, value) = (images.address(slot)?, images.address(value)?);
            (reader.pointer(slot)? == value).then_some(())?;
            dependencies.constants.push((slot, value));
        }
        Some(dependencies)
    }
}
