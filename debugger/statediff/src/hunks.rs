//! Cuts two lists or two texts into the stretches that differ. It reads no memory.

use std::ops::Range;

use rustc_hash::FxHashSet;
use similar::{Algorithm, DiffTag, capture_diff_slices};

/// More numbers than this that differ in one list are taken in ranges.
pub(super) const MOST_APART: usize = 64;
/// A text up to this long is one difference.
const SHORT: usize = 24;
/// Lists with up to this many elements between them are quick to align, however they differ.
const ALWAYS_ALIGNED: usize = 1 << 16;
/// Longer ones are aligned if it takes at most this many insertions and removals,
const MOST_EDITS: usize = 1 << 12;
/// and at most this many comparisons to find them.
const MOST_COMPARISONS: usize = 1 << 25;

/// The indexes of some elements in the first list, and of what the second has in their place.
pub(super) type Hunk = [Range<usize>; 2];

/// Cuts a hunk into single elements, or into a few ranges if it has many. Its ranges are either
/// of one length, or one is empty.
pub(super) fn apart(hunk: Hunk) -> Vec<Hunk> {
    let len = hunk[0].len().max(hunk[1].len());
    let step = len.div_ceil(MOST_APART).max(1);
    let part = |offset: usize| {
        hunk.clone()
            .map(|it| (it.start + offset).min(it.end)..(it.start + offset + step).min(it.end))
    };
    (0..len).step_by(step).map(part).collect()
}

/// All of two lists, as hunks that are either equal or not.
pub(super) fn aligned<T: std::hash::Hash + Ord>(first: &[T], second: &[T]) -> Vec<(bool, Hunk)> {
    if first.len() + second.len() > ALWAYS_ALIGNED && !are_close(first, second) {
        return by_common_ends(first, second);
    }
    let (mut hunks, mut at) = (Vec::new(), [0, 0]);
    for operation in capture_diff_slices(Algorithm::Myers, first, second) {
        let (tag, old, new) = operation.as_tag_tuple();
        let hunk = advance(&mut at, [old.len(), new.len()]);
        hunks.push((tag == DiffTag::Equal, hunk));
    }
    hunks
}

/// The hunk of these lengths that starts at `at`, which moves to its end.
fn advance(at: &mut [usize; 2], lens: [usize; 2]) -> Hunk {
    let hunk = [0, 1].map(|side| at[side]..at[side] + lens[side]);
    *at = [hunk[0].end, hunk[1].end];
    hunk
}

/// Whether Myers' greedy search gets through two lists within the limits. It counts work and not
/// time, so that an alignment is the same on a busy machine.
fn are_close<T: std::hash::Hash + Ord>(first: &[T], second: &[T]) -> bool {
    // An element that only one list has matches nothing, and costs the alignment no search.
    let [first, second] = [(first, second), (second, first)].map(|(own, other)| {
        let other: FxHashSet<_> = other.iter().collect();
        (own.iter().filter(|it| other.contains(it))).collect::<Vec<_>>()
    });
    let middle = MOST_EDITS + 1;
    // How far into the first list the search has come on each diagonal.
    let (mut reach, mut comparisons) = (vec![0; 2 * middle + 1], 0);
    for edits in 0..=MOST_EDITS {
        for diagonal in (middle - edits..=middle + edits).step_by(2) {
            let x = match diagonal == middle - edits {
                true => reach[diagonal + 1],
                false => reach[diagonal + 1].max(reach[diagonal - 1] + 1),
            };
            let y = x + middle - diagonal;
            let same = common_len(first.iter().skip(x), second.iter().skip(y));
            (reach[diagonal], comparisons) = (x + same, comparisons + same + 1);
            if x + same >= first.len() && y + same >= second.len() {
                return true;
            } else if comparisons > MOST_COMPARISONS {
                return false;
            }
        }
    }
    false
}

/// A coarse alignment, in which all between the common start and the common end is one hunk.
fn by_common_ends<T: Eq>(first: &[T], second: &[T]) -> Vec<(bool, Hunk)> {
    let start = common_len(first.iter(), second.iter());
    let end = common_len(first[start..].iter().rev(), second[start..].iter().rev());
    let lens = [first.len(), second.len()];
    let mut hunks = vec![
        (true, [0..start, 0..start]),
        (false, lens.map(|len| start..len - end)),
        (true, lens.map(|len| len - end..len)),
    ];
    hunks.retain(|(_, hunk)| hunk.iter().any(|it| !it.is_empty()));
    hunks
}

fn common_len<T: Eq>(first: impl Iterator<Item = T>, second: impl Iterator<Item = T>) -> usize {
    first.zip(second).take_while(|(a, b)| a == b).count()
}

pub(super) fn is_wordy(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

/// Where two texts differ, in whole words.
pub(super) fn text_hunks(texts: [&[u8]; 2]) -> Vec<Hunk> {
    if texts.iter().all(|text| text.len() <= SHORT) {
        return vec![texts.map(|text| 0..text.len())];
    }

    let words = texts.map(|text| {
        text.chunk_by(|a, b| is_wordy(a) && is_wordy(b))
            .collect::<Vec<_>>()
    });
    let (mut hunks, mut at) = (Vec::new(), [0, 0]);
    for (is_equal, hunk) in aligned(&words[0], &words[1]) {
        let lens = [0, 1].map(|side| words[side][hunk[side].clone()].concat().len());
        let bytes = advance(&mut at, lens);
        hunks.extend((!is_equal).then_some(bytes));
    }
    hunks
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differing(first: &[usize], second: &[usize]) -> Vec<Hunk> {
        let hunks = aligned(first, second).into_iter();
        hunks.filter(|it| !it.0).map(|it| it.1).collect()
    }

    #[test]
    fn long_lists_are_aligned_finely_unless_that_is_too_much_work() {
        let len = ALWAYS_ALIGNED;
        let first: Vec<_> = (0..len).collect();
        let mut second = first.clone();
        let moved = second.remove(10);
        second.insert(60_000, moved);
        assert_eq!(
            differing(&first, &second),
            [[10..11, 10..10], [60_001..60_001, 60_000..60_001]]
        );

        second = first.clone();
        second[5..len - 5].reverse();
        assert_eq!(differing(&first, &second), [[5..len - 5, 5..len - 5]]);
    }

    #[test]
    fn the_hunks_of_two_texts_turn_one_into_the_other() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let [first, second] = [(); 2].map(|()| {
                let words =
                    (0..rng.usize(..30)).map(|_| ["ab", "é", " ", "<", "c"][rng.usize(..5)]);
                words.collect::<String>()
            });
            let mut patched = first.clone();
            for [old, new] in text_hunks([first.as_bytes(), second.as_bytes()])
                .into_iter()
                .rev()
            {
                patched.replace_range(old, &second[new]);
            }
            assert_eq!(patched, second);
        }
    }
}
