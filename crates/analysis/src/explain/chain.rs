//! Makes a chain that a person can read out of the causes at many places.

use rustc_hash::FxHashSet;

use super::Link;
use super::cause::Cause;

/// Of a longer chain, the middle is left out, and first what lies in libraries.
const MOST_LINKS: usize = 10;

/// A link for each cause.
pub fn of_each(causes: &mut [Cause]) -> Vec<Link> {
    causes.sort_by_key(|cause| cause.at.fail.position.moment);
    let before = |index: usize| {
        causes[..index]
            .last()
            .filter(|it| !it.is_same(&causes[index]))
    };
    (0..causes.len())
        .map(|index| link(&causes[index], before(index)))
        .collect()
}

/// A link for each cause that is not the one before it, and how many more there would be.
pub fn of_transitions(causes: &mut [Cause]) -> (Vec<Link>, usize) {
    let links = of_each(causes).into_iter().enumerate();
    let mut chain: Vec<_> = links
        .filter(|(index, link)| *index == 0 || link.after.is_some())
        .map(|(_, link)| link)
        .collect();
    let (all, mut seen) = (chain.len(), FxHashSet::default());
    // A loop hands the cause round the same variables again and again.
    chain.retain(|link| {
        let names = link
            .causes
            .iter()
            .map(|it| it.expression.replace(|c: char| c.is_ascii_digit(), ""));
        let place = &link.at.fail.place;
        seen.insert((place.file.clone(), place.line, names.collect::<Vec<_>>()))
    });
    while chain.len() > MOST_LINKS {
        let inner = 1..chain.len() - 1;
        let least = inner.min_by_key(|&index| {
            (
                chain[index].at.fail.place.is_user,
                index.abs_diff(chain.len() / 2),
            )
        });
        chain.remove(least.unwrap_or(1));
    }
    let left_out = all - chain.len();
    (chain, left_out)
}

fn link(cause: &Cause, before: Option<&Cause>) -> Link {
    Link {
        at: cause.at.clone(),
        causes: cause
            .parts
            .iter()
            .map(|(variable, _)| variable.clone())
            .collect(),
        after: before.map(|before| before.at.clone()),
    }
}
