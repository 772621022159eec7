//! What an explanation amounts to: where the defect is likely to be, or why no cause was found.

use std::slice;

use reprise_symbols::Place;

use super::{Explanation, Link};
use crate::Spot;

/// The lines in which one cause gives way to the next.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Transition<'a> {
    /// The cause before them.
    pub from: &'a Link,
    /// The cause after them, or else the failure itself.
    pub to: Option<&'a Link>,
    /// Where they begin in the failing run.
    pub at: &'a Spot,
    /// The lines. There is at least one.
    pub lines: &'a [Place],
}

impl Link {
    /// Its variables, as in `` `a` and `b` ``.
    pub fn names(&self) -> String {
        let names = self.causes.iter().map(|it| format!("`{}`", it.expression));
        reprise_words::printable(&Vec::from_iter(names).join(" and "))
    }
}

/// The variables of the first few links, each once.
pub(super) fn names_of_links(links: &[Link]) -> String {
    const MOST: usize = 8;
    let mut names = Vec::new();
    for name in links.iter().map(Link::names) {
        names.extend((!names.contains(&name)).then_some(name));
    }
    if names.len() > MOST {
        names.splice(MOST.., ["…".into()]);
    }
    names.join(", ")
}

impl Explanation {
    /// The cause transitions, in order.
    pub fn transitions(&self) -> Vec<Transition<'_>> {
        let between = self.chain.windows(2).filter_map(|two| {
            Some(Transition {
                from: &two[0],
                to: Some(&two[1]),
                at: &two[1].after.as_ref()?.fail,
                lines: &two[1].transition,
            })
        });
        let last = self.chain.last().zip(self.decided_at.as_ref());
        let last = last.filter(|(_, at)| at.fail.place.line != self.failed_at.place.line);
        let last = last.map(|(from, at)| Transition {
            from,
            to: None,
            at: &at.fail,
            lines: slice::from_ref(&at.fail.place),
        });
        let all = between.chain(last);
        all.filter(|it| !it.lines.is_empty()).collect()
    }

    /// If there is no chain, why not, and what to try.
    pub fn why_no_chain(&self) -> (String, &'static str) {
        const DIFF: &str =
            "`reprise diff` shows where the runs part, and what ran in another order";
        const BUILD: &str =
            "an optimised build may hide the variables; try a debug build, or `reprise diff`";
        const SHARE: &str = "of two tests, both must call the function that makes the check; \
        `reprise diff` needs no such thing";
        const APART: &str = "the runs have no line in common before the failure";
        const UNREACHED: &str =
            "the passing run never enters the function that fails, and no experiment did";
        const ALIKE: &str = "no variable that can be changed differs where the runs meet";
        const HARMLESS: &str = "no difference in state makes the passing run fail in the same way";
        const PARTIAL: &str =
            "the state was too large to be read in full, and the cause is not in the part that was";
        let tally = &self.tally;
        let build = if tally.is_debug_build { DIFF } else { BUILD };
        match &tally.obstacle {
            _ if tally.is_cut_short => ("the search did not finish".into(), DIFF),
            _ if tally.places == 0 => (APART.into(), DIFF),
            _ if tally.is_out_of_reach => (UNREACHED.into(), SHARE),
            _ if tally.different == 0 && !tally.is_partial => (ALIKE.into(), build),
            Some(obstacle) if tally.unresolved > tally.passed => (
                format!("the experiments did not get to the failure; in one, {obstacle}"),
                DIFF,
            ),
            _ if tally.is_partial => (PARTIAL.into(), DIFF),
            _ => (HARMLESS.into(), build),
        }
    }
}
