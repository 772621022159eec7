//! Bisects over time, for the places where the cause changes.

use std::collections::BTreeMap;

/// So few places are all tried.
const FEW: usize = 24;
/// More are first tried at this many even steps, and ever closer to either end.
const STRIDES: usize = 8;

/// The causes at some of the places `0..len`, in order. Where two that follow each other are not
/// the same, they are as close together as bisection gets them. A place may have no cause.
/// Says too whether the bisection has come to its end.
pub fn transitions<C, E>(
    len: usize,
    mut probe: impl FnMut(usize) -> Result<Option<C>, E>,
    is_same: impl Fn(&C, &C) -> bool,
) -> Result<(Vec<C>, bool), E> {
    let mut known = BTreeMap::<usize, Option<C>>::new();
    let mut next: Vec<_> = match len {
        ..=FEW => (0..len).collect(),
        _ => {
            let near = [0, 1, 2, 4, 8]
                .into_iter()
                .flat_map(|steps| [steps, len - 1 - steps]);
            near.chain((1..STRIDES).map(|stride| stride * len / STRIDES))
                .collect()
        }
    };
    while !next.is_empty() && known.len() < crate::limits::PLACES {
        next.sort_unstable();
        next.dedup();
        for index in next {
            known.insert(index, probe(index)?);
        }
        next = midpoints(&known, &is_same);
    }
    Ok((known.into_values().flatten().collect(), next.is_empty()))
}

/// What to try next: halfway from each cause to the neighbour on a side where it ends.
fn midpoints<C>(
    known: &BTreeMap<usize, Option<C>>,
    is_same: impl Fn(&C, &C) -> bool,
) -> Vec<usize> {
    let causes = || (known.iter()).filter_map(|(&index, cause)| Some((index, cause.as_ref()?)));
    let halfway = |from: usize, to: Option<(&usize, _)>| {
        to.filter(|&(&to, _)| from.abs_diff(to) > 1)
            .map(|(&to, _)| from.midpoint(to))
    };
    let mut next = Vec::new();
    let lefts = [None].into_iter().chain(causes().map(Some));
    for (left, right) in lefts.zip(causes().map(Some).chain([None])) {
        if left.zip(right).is_none_or(|(a, b)| !is_same(a.1, b.1)) {
            next.extend(left.and_then(|(at, _)| halfway(at, known.range(at + 1..).next())));
            next.extend(right.and_then(|(at, _)| halfway(at, known.range(..at).next_back())));
        }
    }
    next
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;

    #[test]
    fn every_transition_is_found_to_the_step() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let len = rng.usize(1..100_000);
            let mut starts: Vec<_> = (0..rng.usize(1..5)).map(|_| rng.usize(..len)).collect();
            starts.sort_unstable();
            starts.dedup();
            let cause = |index| {
                starts
                    .iter()
                    .rposition(|&start| start <= index)
                    .map(|cause| (index, cause))
            };
            let probe = |index| Ok::<_, Infallible>(cause(index));
            let Ok((found, _)) = transitions(len, probe, |a, b| a.1 == b.1);
            let runs: Vec<_> = found.chunk_by(|a, b| a.1 == b.1).collect();
            assert!(runs.iter().map(|run| run[0].0).eq(starts.iter().copied()));
            let ends = starts[1..].iter().chain([&len]).map(|end| end - 1);
            assert!(runs.iter().map(|run| run[run.len() - 1].0).eq(ends));
        }
    }
}
