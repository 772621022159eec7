//! The same statement in two builds, between which the source has been edited or moved.

use std::path::Path;

use serde::Serialize;
use similar::{Algorithm, DiffTag, capture_diff_slices};

/// Where the lines of one text are in another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct LineMap {
    /// For each line, its number in the other text. One that was removed or rewritten has none.
    pub lines: Vec<Option<u32>>,
    /// The numbers of those that stand in the same place there, but read differently.
    pub edited: Vec<u32>,
}

impl LineMap {
    /// A change of indentation does not count as an edit.
    pub fn new(own: &str, other: &str) -> Self {
        let [own, other] = [own, other].map(|it| Vec::from_iter(it.lines().map(str::trim)));
        let mut map = Self {
            lines: vec![None; own.len()],
            edited: Vec::new(),
        };
        for operation in capture_diff_slices(Algorithm::Patience, &own, &other) {
            let (tag, from, to) = operation.as_tag_tuple();
            if from.len() == to.len() {
                for (from, to) in from.zip(to) {
                    map.lines[from] = Some(to as u32 + 1);
                    (map.edited).extend((tag != DiffTag::Equal).then_some(from as u32 + 1));
                }
            }
        }
        map
    }
}

/// Which of the `others` is the source file `file`: the one whose path ends most alike. Two builds
/// of one file each correspond whatever those are called, which `is_only` allows.
pub fn corresponding_file<'a>(file: &Path, is_only: bool, others: &[&'a Path]) -> Option<&'a Path> {
    let likeness = |other: &&Path| {
        let pairs = file.iter().rev().zip(other.iter().rev());
        pairs.take_while(|(own, other)| own == other).count()
    };
    let best = others.iter().copied().max_by_key(likeness)?;
    (likeness(&best) > 0 || is_only && others.len() == 1).then_some(best)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_followed_past_insertions_removals_and_edits() {
        let map = LineMap::new("a\nb\nc\nd\ne\nf", "new\n  a\nc\nD\ne\nf");
        assert_eq!(
            map.lines,
            [Some(2), None, Some(3), Some(4), Some(5), Some(6)]
        );
        assert_eq!(map.edited, [4]);
    }
}
