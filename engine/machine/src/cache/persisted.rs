//! The persisted code cache: a run's first translations, saved for the next run of the program.
//!
//! A persisted cache lists units in the order in which they were needed. When the next run misses
//! one of them, it takes that and many that follow, which saves the stops as well as the
//! translating. Nothing is taken on trust: a unit is used only if the code and the constants that
//! it was made from are the same. Code with switch points, and code that also logs its accesses,
//! each have a file of their own.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use reprise_abi::{Address, AddressRange};
use reprise_cache::{Digest, DiskCache, digest};
use reprise_translator::{Arrival, Maps, Portable, Stability, Translation};
use serde::{Deserialize, Serialize};

use super::Cache;
use super::dormant::Fingerprint;
use super::images::{Images, Place};
use super::saved_items::{Bytes, SavedItems};
use super::source::Dependencies;

/// How many items one miss takes. Most are needed, unless this run does something else.
const BATCH: usize = 64;

#[derive(Serialize, Deserialize)]
enum Item<'a> {
    /// Its maps follow.
    Unit {
        start: Place,
        pages: Box<[(Place, Digest)]>,
        /// The address and the value of each.
        constants: Box<[(Place, Place)]>,
        /// Its switch points besides locked instructions.
        points: Box<[Place]>,
        #[serde(borrow)]
        unit: Portable<'a>,
    },
    /// A way into the middle of a unit.
    Entry(Arrival),
}

/// The maps of a unit, as they lie in a persisted cache.
pub struct PackedMaps(Bytes);

impl PackedMaps {
    pub fn unpack(self, unit: &mut Translation) {
        let maps = postcard::from_bytes::<Maps>(self.0.get());
        maps.expect("a persisted cache is of this build")
            .unpack(unit);
    }
}

/// What has come of trying an earlier item.
enum Trial {
    /// It is of use, in this run or in the next.
    Good,
    /// Another unit has its place.
    Superseded,
}

/// Where a program's translations are kept from run to run.
pub struct PersistedCache {
    disk_cache: DiskCache,
    program: Digest,
    saves: bool,
    /// The key and the items for the present hooks, once they have been needed.
    open: Option<(Digest, SavedItems)>,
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
        self.persisted = key_of(program).map(|program| PersistedCache {
            disk_cache: disk_cache.clone(),
            program,
            saves,
            open: None,
        });
    }

    /// Saves the persisted cache for a later run, unless the earlier one was about as good.
    pub fn save_persisted(&mut self) {
        if let Some(persisted) = &mut self.persisted
            && let Some((key, items)) = &mut persisted.open
            && let Some(bytes) = items.write(&Images::of(&mut self.program).names())
        {
            persisted.disk_cache.put(*key, &bytes);
        }
    }

    /// Saves it, and lets go of its items, since the next ones are to have other hooks.
    pub(super) fn close_persisted(&mut self) {
        self.save_persisted();
        self.persisted.iter_mut().for_each(|it| it.open = None);
    }

    /// How many bytes an earlier run has left to take.
    pub fn persisted_len(&mut self) -> u64 {
        self.items().map_or(0, |it| it.earlier_len as u64)
    }

    fn items(&mut self) -> Option<&mut SavedItems> {
        let variant = self.hooks.variant();
        let kind = [variant.has_points, variant.logs_accesses].map(u8::from);
        let persisted = self.persisted.as_mut()?;
        let (_, items) = persisted.open.get_or_insert_with(|| {
            let key = digest(&[&persisted.program[..], &kind].concat());
            let earlier = persisted.disk_cache.get(key).and_then(SavedItems::read);
            (key, earlier.unwrap_or_default())
        });
        Some(items)
    }

    /// The images, if the persisted cache is in use: it knows no unit that a debugger has changed.
    fn images_if_persisted(&mut self) -> Option<Images> {
        let is_bare = self.hooks.are_local() && !self.coverage_units.is_on;
        (is_bare && self.items()?.has_room()).then(|| Images::of(&mut self.program))
    }

    /// The images, if the persisted cache is in use and takes new items.
    fn images_if_growing(&mut self) -> Option<Images> {
        let saves = self.persisted.as_ref()?.saves;
        (saves && self.hooks.breakpoints.is_empty() && self.hooks.probes.is_none()).then_some(())?;
        self.images_if_persisted()
    }

    fn points_of(&self, unit: &Translation, images: &Images) -> Box<[Place]> {
        let points = self.hooks.points_of(unit);
        points.map(|it| images.place(it)).collect()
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

        let points = self.points_of(unit, &images);
        let pages = BTreeSet::from_iter(dependencies.pages.iter().copied());
        let constants = BTreeSet::from_iter(dependencies.constants.iter().copied());
        let bound: Vec<_> = constants.iter().map(|&(_, value)| value).collect();
        let describe = |page| Some((images.place(page), self.program.digest(page)?));
        let place = |(slot, value)| (images.place(slot), images.place(value));
        let item = Item::Unit {
            start: images.place(unit.covers[0].start),
            pages: pages.into_iter().map(describe).collect::<Option<_>>()?,
            constants: constants.into_iter().map(place).collect(),
            points,
            unit: Portable::new(unit, origin, &bound),
        };
        let bytes = postcard::to_stdvec(&(item, Maps::of(unit))).ok()?;
        self.items()?.add(images.place(pc), bytes);
        Some(())
    }

    pub(super) fn persist_entry(&mut self, pc: Address, arrival: Arrival) -> Option<()> {
        let place = self.images_if_growing()?.place(pc);
        let bytes = postcard::to_stdvec(&Item::Entry(arrival)).ok()?;
        if let Place::InImage(..) = place {
            self.items()?.add(place, bytes);
        }
        Some(())
    }

    /// Takes the item for `pc` from the earlier persisted cache, if there is one, and those that
    /// follow it. One whose library is not ready yet ends that, and waits for its own miss.
    pub(super) fn load_persisted(&mut self, pc: Address) -> Option<()> {
        let images = self.images_if_persisted()?;
        for index in self.items()?.indices_from(images.place(pc))?.take(BATCH) {
            let Some((place, bytes)) = self.items()?.earlier(index) else {
                continue;
            };
            match self.try_item(&images, place, &bytes) {
                Some(Trial::Good) => self.items()?.take(index),
                Some(Trial::Superseded) => self.items()?.discard(index),
                None => break,
            }
        }
        Some(())
    }

    fn try_item(&mut self, images: &Images, place: Place, bytes: &Bytes) -> Option<Trial> {
        let (item, maps) = postcard::take_from_bytes(bytes.get()).ok()?;
        let (start, pages, constants, points, unit) = match item {
            Item::Unit {
                start,
                pages,
                constants,
                points,
                unit,
            } => (images.address(start)?, pages, constants, points, unit),
            Item::Entry(arrival) => {
                let pc = images.address(place)?;
                if let Some(id) = self.known_unit(pc)
                    && self.table(arrival).0.get(pc).is_none()
                {
                    self.add_entry(id, pc, arrival);
                }
                return Some(Trial::Good);
            }
        };
        if self.starts.contains_key(&start) {
            return Some(Trial::Superseded);
        }
        let mut dependencies = fingerprint(images, &pages, &constants)?.check(&mut self.program)?;
        let bound: Vec<_> = dependencies.constants.iter().map(|&(_, it)| it).collect();
        let origin = self.next + unit.phase.wrapping_sub(self.next.0) % Portable::ALIGNMENT;
        let translation = unit.relocate(start, &bound, origin)?;
        if self.points_of(&translation, images) != points {
            return Some(Trial::Superseded);
        }
        let is_hooked = |&code: &AddressRange| {
            self.hooks.breakpoints_in(code).next().is_some() || !self.hooks.probes(code).is_empty()
        };
        if translation.covers.iter().any(is_hooked) {
            return Some(Trial::Good);
        }
        dependencies.probes = Vec::from_iter(translation.covers.iter().map(|&it| (it, Vec::new())));
        self.next = origin;
        let maps = PackedMaps(bytes.tail(maps.len()));
        self.install(translation, dependencies).packed_maps = Some(maps);
        Some(Trial::Good)
    }
}

/// What a unit was made from, by the addresses of this run.
fn fingerprint(
    images: &Images,
    pages: &[(Place, Digest)],
    constants: &[(Place, Place)],
) -> Option<Fingerprint> {
    let page = |&(page, digest): &_| Some((images.address(page)?, digest));
    let constant = |&(slot, value): &_| images.address(slot).zip(images.address(value));
    Some(Fingerprint {
        pages: pages.iter().map(page).collect::<Option<_>>()?,
        constants: constants.iter().map(constant).collect::<Option<_>>()?,
    })
}
