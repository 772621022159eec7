//! What is known of the need for a value: who reads it, and how far that is from the question.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::StepId;

/// How far each kind of dependence leads from the question. Producers come before the pointers and
/// the branches that lead to them, as in thin slicing (Sridharan, Fink and Bodík, 2007).
pub mod cost {
    /// From a line that computes to its inputs. From one that only moves a value, it is free.
    pub const LINE: u8 = 4;
    /// To the pointer or the index through which a value was reached.
    pub const POINTER: u8 = 6;
    /// To the branch or the call that let a line run.
    pub const CONTROL: u8 = 4;
    /// To a branch that skipped a store to the value.
    pub const SKIPPED_STORE: u8 = 4;
    /// To one that skipped a call which might have changed it.
    pub const SKIPPED_CALL: u8 = 6;
    /// The most that the dependences within one line add up to.
    pub const MOST: u8 = 12;
}

/// The need to explain a value. It is one word, since each demanded byte has one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(8))]
pub struct Demand {
    /// The steps that read the value. Only the absence of a demand has none.
    pub(crate) readers: Readers,
    /// The low bits of the serial number of the run of a line that is its nearest reader.
    pub(crate) statement: u16,
    /// How far that is from the question.
    pub(crate) distance: u8,
    /// Twice the [`Self::detour`], and in the low bit whether that line computes with the value.
    way: u8,
}

impl Demand {
    pub(crate) const NONE: Self = Self::new(Readers(0), 0, 0);

    pub(crate) const fn new(readers: Readers, statement: u16, distance: u8) -> Self {
        Self {
            readers,
            statement,
            distance,
            way: 0,
        }
    }

    /// All of it, for a quick comparison.
    pub(crate) fn bits(self) -> u64 {
        let rest =
            u64::from(self.statement) | u64::from(self.distance) << 16 | u64::from(self.way) << 24;
        u64::from(self.readers.0) | rest << 32
    }

    pub(crate) fn is_some(self) -> bool {
        self.readers.0 != 0
    }

    /// What the way from its reader adds. It is zero if the value flows into what was wanted.
    pub(crate) fn detour(self) -> u8 {
        self.way / 2
    }

    /// How far from the question the line is that meets it.
    pub(crate) fn total(self) -> u8 {
        self.distance
            .saturating_add(self.detour() + self.way % 2 * cost::LINE)
    }

    /// The same need, by way of a dependence that costs so much.
    pub(crate) fn via(self, cost: u8) -> Self {
        let way = 2 * (self.detour() + cost).min(cost::MOST) + self.way % 2;
        Self { way, ..self }
    }

    /// The same need, by no way at all.
    pub(crate) fn direct(self) -> Self {
        Self { way: 0, ..self }
    }

    /// The same need, for an input of a computation.
    pub(crate) fn computed(self) -> Self {
        let way = self.way.max(1);
        Self { way, ..self }
    }
}

/// A set of steps, by its number in [`ReaderSets`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Readers(u32);

type Members = SmallVec<[StepId; 4]>;

/// Each set that has come up, once. A loop makes the same few again and again.
pub struct ReaderSets {
    members: Vec<Members>,
    numbers: FxHashMap<Members, Readers>,
    unions: FxHashMap<(Readers, Readers), Readers>,
}

impl Default for ReaderSets {
    fn default() -> Self {
        Self {
            members: vec![Members::new()],
            numbers: FxHashMap::default(),
            unions: FxHashMap::default(),
        }
    }
}

impl ReaderSets {
    pub fn members(&self, set: Readers) -> &[StepId] {
        &self.members[set.0 as usize]
    }

    pub fn only(&mut self, step: StepId) -> Readers {
        self.intern(Members::from_slice(&[step]))
    }

    fn intern(&mut self, members: Members) -> Readers {
        *self.numbers.entry(members).or_insert_with_key(|members| {
            self.members.push(members.clone());
            Readers(self.members.len() as u32 - 1)
        })
    }

    /// One demand that stands for both: as near as the nearer, and with the readers of each.
    #[inline]
    pub fn merge(&mut self, old: Demand, new: Demand) -> Demand {
        if !old.is_some() || old == new {
            return new;
        }
        let nearer = if old.total() < new.total() { old } else { new };
        let readers = match old.readers == new.readers {
            true => old.readers,
            false => self.union(old.readers, new.readers),
        };
        Demand { readers, ..nearer }
    }

    fn union(&mut self, one: Readers, other: Readers) -> Readers {
        if let Some(&known) = self.unions.get(&(one, other)) {
            return known;
        }
        let mut all = Members::from_slice(self.members(one));
        all.extend_from_slice(self.members(other));
        all.sort_unstable();
        all.dedup();
        let union = self.intern(all);
        self.unions.insert((one, other), union);
        union
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merged_demand_is_the_nearer_one_with_all_readers() {
        let mut sets = ReaderSets::default();
        let [far, near] = [(1, 9), (2, 3)]
            .map(|(step, distance)| Demand::new(sets.only(StepId(step)), step as u16, distance));
        for (old, new) in [(far, near), (near, far)] {
            let merged = sets.merge(old, new);
            assert_eq!((merged.statement, merged.distance), (2, 3));
            assert_eq!(sets.members(merged.readers), [StepId(1), StepId(2)]);
        }
        assert_eq!(sets.merge(Demand::NONE, far), far);
    }
}
