//! Turns some differences into writes.

use std::ops::Range;

use reprise_abi::{Address, AddressRange};
use reprise_values::variables::Home;

use super::Write;
use super::draft::Draft;
use super::elements::{End, View};
use super::maps::Maps;
use super::pages::Scattered;

/// How to give the first run one difference.
#[derive(Clone, Debug)]
pub(super) enum Edit {
    /// Puts a copy of what the second run has in the range at this address.
    Replace(Address, AddressRange),
    /// Puts elements of the second run in place of these bytes of a buffer.
    Splice {
        buffer: usize,
        replaced: Range<usize>,
        with: Vec<AddressRange>,
    },
    /// Adds or removes an entry.
    Entry { map: usize, entry: usize },
    /// Takes the second map's hasher, and so its order.
    Order { map: usize },
}

/// What edits refer to by index. One that lies inside another comes after it.
pub(super) enum Container {
    Buffer(Resizable),
    Maps(Maps),
}

/// A buffer of the first run.
pub(super) struct Resizable {
    pub elements: Vec<AddressRange>,
    /// Whether it is in the program's file, and so cannot be written.
    pub is_constant: bool,
    pub is_plain: bool,
    /// The handles on it. The first has all of it.
    pub views: Vec<View>,
}

impl Edit {
    pub fn has_home(&self, scattered: &Scattered) -> bool {
        let is_kept = |address| !matches!(scattered.byte(address), None | Some((_, Home::Nowhere)));
        match *self {
            Self::Replace(to, from) if Scattered::holds(to) => {
                (0..from.len()).any(|it| is_kept(to + it))
            }
            _ => true,
        }
    }

    pub fn address(&self, containers: &[Container]) -> Option<Address> {
        match (self, self.container().map(|index| &containers[index])) {
            (&Self::Replace(to, _), _) => Some(to).filter(|&to| !Scattered::holds(to)),
            (Self::Splice { replaced, .. }, Some(Container::Buffer(buffer))) => {
                Some(buffer.elements.first()?.start + replaced.start as u64)
            }
            _ => None,
        }
    }

    fn container(&self) -> Option<usize> {
        match *self {
            Self::Replace(..) => None,
            Self::Splice { buffer: index, .. }
            | Self::Entry { map: index, .. }
            | Self::Order { map: index } => Some(index),
        }
    }
}

/// Everything is first changed where it is, and only then copied to where it goes, from the inside
/// out. So it does not matter that one edit lies within what another moves.
pub(super) fn apply(
    mut draft: Draft<'_>,
    containers: &[Container],
    edits: &[&Edit],
) -> Option<Vec<Write>> {
    let mut sorted = edits.to_vec();
    sorted.sort_by_key(|edit| edit.container());
    let groups = sorted.chunk_by(|a, b| a.container() == b.container());
    let mut planned = Vec::new();
    for (index, group) in groups.filter_map(|group| Some((group[0].container()?, group))) {
        let start = match &containers[index] {
            Container::Buffer(buffer) => buffer.resize(&mut draft, group)?,
            Container::Maps(_) => Address::NULL,
        };
        planned.push((&containers[index], group, start));
    }
    for edit in edits {
        if let Edit::Replace(to, from) = **edit {
            let bytes = draft.deep_copy(from)?;
            draft.write(to, bytes);
        }
    }
    for (container, group, start) in planned.into_iter().rev() {
        match container {
            Container::Buffer(buffer) => buffer.fill(&mut draft, group, start)?,
            Container::Maps(maps) => {
                let entries = group.iter().filter_map(|edit| match **edit {
                    Edit::Entry { entry, .. } => Some(entry),
                    _ => None,
                });
                let entries: Vec<_> = entries.collect();
                maps.rebuild(&mut draft, &entries, entries.len() < group.len())?;
            }
        }
    }
    Some(draft.finish())
}

fn splices<'e>(edits: &[&'e Edit]) -> Vec<(Range<usize>, &'e [AddressRange])> {
    let splice = |edit: &&'e Edit| match edit {
        Edit::Splice { replaced, with, .. } => Some((replaced.clone(), &with[..])),
        _ => None,
    };
    let mut splices: Vec<_> = edits.iter().filter_map(splice).collect();
    splices.sort_by_key(|(replaced, _)| replaced.start);
    splices
}

impl Resizable {
    /// Finds room for the edited elements, and has every handle and pointer follow them there.
    fn resize(&self, draft: &mut Draft<'_>, edits: &[&Edit]) -> Option<Address> {
        let whole = self.views[0];
        let mut len = whole.range.len();
        for (replaced, with) in splices(edits) {
            len = len + with.iter().map(|range| range.len()).sum::<u64>() - replaced.len() as u64;
        }
        let stays = len <= whole.room && !self.is_constant && whole.head.is_none();
        let mut start = whole.range.start;
        if !stays {
            start = draft.allocate(len)?;
            draft.relocate(whole.range, start, len);
        }
        for view in &self.views {
            let offset = (view.range.start - whole.range.start).min(len);
            // A slice of the rest of the buffer stays that.
            let end = match view.range.end == whole.range.end {
                true => len,
                false => (view.range.end - whole.range.start).min(len),
            };
            draft.write_word(view.pointer, (start + offset).0);
            match view.end {
                End::Count(slot) => {
                    draft.write_word(slot, (end - offset).checked_div(view.element_size)?)
                }
                End::Pointer(slot) => draft.write_word(slot, (start + end).0),
            }
            if let Some(slot) = view.capacity.filter(|_| !stays) {
                draft.write_word(slot, len / view.element_size);
            }
            if let Some(slot) = view.head {
                draft.write_word(slot, 0);
            }
        }
        Some(start)
    }

    fn fill(&self, draft: &mut Draft<'_>, edits: &[&Edit], start: Address) -> Option<()> {
        let mut bytes = Vec::new();
        for &range in &self.elements {
            bytes.extend(draft.read(range)?);
        }
        for (replaced, with) in splices(edits).into_iter().rev() {
            let fetch = |&range: &AddressRange| match self.is_plain {
                true => draft.shallow_copy(range),
                false => draft.deep_copy(range),
            };
            let parts: Option<Vec<_>> = with.iter().map(fetch).collect();
            bytes.splice(replaced, parts?.concat());
        }
        draft.write(start, bytes);
        Some(())
    }
}
