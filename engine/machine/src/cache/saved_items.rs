//! The file of a persisted code cache: a list of items, each needed for one instruction.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::images::Place;

/// A file ends at this length, by which translating is a small part of any run.
const MOST_BYTES: usize = 8 << 20;
/// It takes this many new items for a file to be worth writing again.
const LEAST_NEW: usize = 24;

/// The bytes of an item.
#[derive(Clone)]
pub struct Bytes(Rc<Vec<u8>>, Range<usize>);

impl Bytes {
    pub fn get(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }

    /// The last `len` of them.
    pub fn tail(&self, len: usize) -> Self {
        Self(self.0.clone(), self.1.end - len..self.1.end)
    }
}

/// The items of an earlier run, and those of this one.
#[derive(Default)]
pub struct SavedItems {
    /// The instruction that each earlier item was needed for, and its bytes until it is taken.
    earlier: Vec<(Place, Option<Bytes>)>,
    by_place: FxHashMap<Place, usize>,
    /// The length of the file that they are from.
    pub earlier_len: usize,
    /// This run's items, and their length in all.
    kept: Vec<(Place, Bytes)>,
    len: usize,
    /// How many of them are in no file yet.
    unsaved: usize,
}

impl SavedItems {
    /// A file opens with a list of its items' places and lengths.
    pub fn read(file: Vec<u8>) -> Option<Self> {
        let (list, rest) = postcard::take_from_bytes::<Vec<(Place, usize)>>(&file).ok()?;
        let (mut items, mut start) = (Self::default(), file.len() - rest.len());
        let file = Rc::new(file);
        for (place, len) in list {
            let end = start.checked_add(len).filter(|&end| end <= file.len())?;
            items.by_place.entry(place).or_insert(items.earlier.len());
            (items.earlier).push((place, Some(Bytes(file.clone(), start..end))));
            start = end;
        }
        items.earlier_len = file.len();
        Some(items)
    }

    /// The file for the next run, unless the last one is about as good. It has this run's items, and
    /// then the earlier ones for these images, which another test or schedule may need again.
    pub fn write(&mut self, images: &[[u8; 4]]) -> Option<Vec<u8>> {
        (self.unsaved >= LEAST_NEW).then(|| self.unsaved = 0)?;
        let earlier = self.earlier.iter();
        let untaken = earlier.filter_map(|(place, it)| Some((place, it.as_ref()?.get())));
        let mut len = self.len;
        let untaken = untaken
            .filter(|(place, _)| place.image().is_some_and(|it| images.contains(&it)))
            .take_while(|(_, bytes)| {
                len += bytes.len();
                len <= MOST_BYTES
            });
        let kept = self.kept.iter().map(|(place, it)| (place, it.get()));
        let (list, bytes): (Vec<_>, Vec<_>) =
            (kept.chain(untaken).map(|(at, it)| ((at, it.len()), it))).unzip();
        let list = postcard::to_stdvec(&list).ok()?;
        Some([&[&list[..]], &bytes[..]].concat().concat())
    }

    pub fn has_room(&self) -> bool {
        self.len < MOST_BYTES
    }

    /// The indices of the earlier item for `place`, and of all that follow it.
    pub fn indices_from(&self, place: Place) -> Option<Range<usize>> {
        Some(*self.by_place.get(&place)?..self.earlier.len())
    }

    /// An earlier item, unless it has been taken or dropped.
    pub fn earlier(&self, index: usize) -> Option<(Place, Bytes)> {
        let (place, bytes) = &self.earlier[index];
        Some((*place, bytes.clone()?))
    }

    /// Makes an earlier item one of this run's.
    pub fn take(&mut self, index: usize) {
        if let (place, Some(bytes)) = (self.earlier[index].0, self.earlier[index].1.take()) {
            self.keep(place, bytes);
        }
    }

    /// Leaves an earlier item out of the next file.
    pub fn discard(&mut self, index: usize) {
        self.earlier[index].1 = None;
    }

    pub fn add(&mut self, place: Place, bytes: Vec<u8>) {
        let range = 0..bytes.len();
        self.unsaved += 1;
        self.keep(place, Bytes(bytes.into(), range));
    }

    fn keep(&mut self, place: Place, bytes: Bytes) {
        self.len += bytes.1.len();
        self.kept.push((place, bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add_new(items: &mut SavedItems, image: u8, offsets: Range<u64>) {
        offsets.for_each(|it| items.add(Place::InImage([image; 4], it), vec![image, it as u8]));
    }

    fn contents(file: Vec<u8>) -> Vec<Vec<u8>> {
        let items = SavedItems::read(file).unwrap();
        let all = (0..items.earlier.len()).flat_map(|it| items.earlier(it));
        all.map(|(_, bytes)| bytes.get().into()).collect()
    }

    #[test]
    fn a_file_has_this_runs_items_and_then_the_untaken_ones_of_its_images() {
        let mut first = SavedItems::default();
        add_new(&mut first, 1, 0..3);
        assert_eq!(first.write(&[]), None);
        add_new(&mut first, 2, 0..30);
        let mut second = SavedItems::read(first.write(&[]).unwrap()).unwrap();
        assert_eq!(first.write(&[]), None);

        second.take(2);
        second.discard(1);
        add_new(&mut second, 3, 0..30);
        let new = (0..30).map(|it| [3, it]);
        let expected = Vec::from_iter([[1, 2]].into_iter().chain(new).chain([[1, 0]]));
        assert_eq!(contents(second.write(&[[1; 4], [3; 4]]).unwrap()), expected);
    }
}
