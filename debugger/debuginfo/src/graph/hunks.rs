//! Cuts two lists or two texts into the stretches that differ. It reads no memory.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// More numbers than this that differ in one list are taken in ranges.
pub(super) const MOST_APART: usize = 64;
/// A text up to this long is one difference.
const SHORT: usize = 24;
/// After this, an alignment settles for what it has.
const PATIENCE: Duration = Duration::from_millis(200);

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
    let deadline = Instant::now() + PATIENCE;
    let mut hunks: Vec<(bool, Hunk)> = Vec::new();
    for operation in capture_diff_slices_deadline(Algorithm::Myers, first, second, Some(deadline)) {
        let (tag, old, new) = operation.as_tag_tuple();
        let [old_start, new_start] = hunks
            .last()
            .map_or([0, 0], |(_, it)| [it[0].end, it[1].end]);
        let hunk = [
            old_start..old_start + old.len(),
            new_start..new_start + new.len(),
        ];
        hunks.push((tag == DiffTag::Equal, hunk));
    }
    hunks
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
        let bytes = [0, 1].map(|side| {
            let len: usize = words[side][hunk[side].clone()]
                .iter()
                .map(|word| word.len())
                .sum();
            at[side]..at[side] + len
        });
        at = [bytes[0].end, bytes[1].end];
        hunks.extend((!is_equal).then_some(bytes));
    }
    hunks
}

#[cfg(test)]
mod tests {
    use super::*;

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
