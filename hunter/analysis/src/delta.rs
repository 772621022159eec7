//! Delta debugging: which of many changes make a test fail.
//!
//! After Zeller and Hildebrandt, "Simplifying and Isolating Failure-Inducing Input" (TSE 2002).
//! The search takes it that the test passes with no items and fails with all of them, and tries
//! neither. It keeps the items in order and never tries a subset twice.
//!
//! A test that has run out of time can answer [`Outcome::Unresolved`] from then on, and the search
//! ends with the best that it has found.

use std::collections::HashSet;

/// What came of one experiment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It ended as the passing run did.
    Pass,
    /// It ended with the failure that is being explained.
    Fail,
    /// Neither: it failed in another way, or did not end.
    Unresolved,
}

/// A subset of `items` that fails, and does not once any one item is taken out (`ddmin`).
///
/// ```
/// use reprise_analysis::delta::{Outcome, minimize};
///
/// let needed = minimize(&[1, 2, 3, 4, 5, 6], |some| {
///     let fails = some.contains(&2) && some.contains(&5);
///     Ok::<_, std::io::Error>(if fails { Outcome::Fail } else { Outcome::Pass })
/// })?;
/// assert_eq!(needed, [2, 5]);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// The first error of `test`.
pub fn minimize<T: Clone, E>(
    items: &[T],
    mut test: impl FnMut(&[T]) -> Result<Outcome, E>,
) -> Result<Vec<T>, E> {
    // The search goes on with the first subset that fails, so only the others could come up again.
    let mut tried = HashSet::new();
    let mut fails = |subset: &Subset| {
        Ok::<_, E>(tried.insert(subset.clone()) && test(&pick(items, subset))? == Outcome::Fail)
    };
    let mut failing: Subset = (0..items.len()).collect();
    let mut count = 2;
    'narrow: while failing.len() > 1 {
        count = count.clamp(2, failing.len());
        let parts = split(&failing, count);
        for part in &parts {
            if fails(part)? {
                (failing, count) = (part.clone(), 2);
                continue 'narrow;
            }
        }
        for part in &parts {
            let rest = without(&failing, part);
            if fails(&rest)? {
                (failing, count) = (rest, count - 1);
                continue 'narrow;
            }
        }
        if count == failing.len() {
            break;
        }
        count *= 2;
    }
    Ok(pick(items, &failing))
}

/// Indexes of items, in ascending order.
type Subset = Vec<usize>;

fn pick<T: Clone>(items: &[T], subset: &[usize]) -> Vec<T> {
    subset.iter().map(|&index| items[index].clone()).collect()
}

/// Cuts `subset` into `count` parts of nearly the same size.
fn split(subset: &[usize], count: usize) -> Vec<Subset> {
    let edge = |part: usize| part * subset.len() / count;
    (0..count)
        .map(|part| subset[edge(part)..edge(part + 1)].to_vec())
        .collect()
}

fn without(subset: &[usize], part: &[usize]) -> Subset {
    let kept = subset
        .iter()
        .filter(|index| part.binary_search(index).is_err());
    kept.copied().collect()
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;

    /// A test with no pattern to it, but for passing with nothing and failing with everything.
    fn arbitrary(seed: u64, total: usize, subset: &[usize]) -> Outcome {
        let bits: u64 = subset.iter().map(|item| 1 << item).sum();
        match fastrand::Rng::with_seed(seed << 32 | bits).u8(..3) {
            _ if subset.is_empty() => Outcome::Pass,
            _ if subset.len() == total => Outcome::Fail,
            0 => Outcome::Pass,
            1 => Outcome::Fail,
            _ => Outcome::Unresolved,
        }
    }

    /// Asserts that each subset is new, in order, and neither nothing nor everything.
    fn strict(seed: u64, total: usize) -> impl FnMut(&[usize]) -> Result<Outcome, Infallible> {
        let mut seen = HashSet::new();
        move |subset| {
            assert!(subset.is_sorted() && (1..total).contains(&subset.len()));
            assert!(seen.insert(subset.to_vec()), "{subset:?} was tried twice");
            Ok(arbitrary(seed, total, subset))
        }
    }

    #[test]
    fn no_item_of_a_minimum_can_be_left_out() {
        for seed in 0..500 {
            let items: Subset = (0..=seed as usize % 24).collect();
            let test = |subset: &[usize]| arbitrary(seed, items.len(), subset);
            let Ok(found) = minimize(&items, strict(seed, items.len()));
            assert_eq!(test(&found), Outcome::Fail);
            for &item in &found {
                assert_ne!(test(&without(&found, &[item])), Outcome::Fail);
            }
        }
    }

    #[test]
    fn one_culprit_takes_logarithmic_time() {
        let items: Subset = (0..1024).collect();
        for culprit in [0, 341, 1023] {
            let tests = std::cell::Cell::new(0);
            let test = |subset: &[usize]| {
                tests.set(tests.get() + 1);
                let fails = subset.contains(&culprit);
                Ok::<_, Infallible>(if fails { Outcome::Fail } else { Outcome::Pass })
            };
            assert_eq!(minimize(&items, test), Ok(vec![culprit]));
            assert!(tests.take() <= 20);
        }
    }

    #[test]
    fn an_error_ends_the_search() {
        assert_eq!(minimize(&[1, 2], |_| Err("broken")), Err("broken"));
        assert_eq!(minimize(&[0; 0], |_| Err("not run")), Ok(vec![]));
    }
}
