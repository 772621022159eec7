//! Which runs of a hunt get which deviation. They ride on the strategy's runs, and so cost none.

use std::collections::BTreeSet;

use clap::ValueEnum;
use rustc_hash::FxHashMap;

use super::{Deviation, VariationId};
use crate::Options;
use crate::knowledge::Knowledge;

/// One run in this many has a deviation while some are untried, and one in that many afterwards.
const PERIODS: (u64, u64) = (2, 8);

pub struct Planner {
    allowed: Vec<VariationId>,
    /// The cause of an earlier failure. Every run then has that, or one like it.
    forced: Option<Deviation>,
    tries: FxHashMap<Deviation, u32>,
    turn: u64,
}

fn word(value: impl ValueEnum) -> String {
    let value = value.to_possible_value();
    value.map_or(String::new(), |it| it.get_name().into())
}

impl Planner {
    pub fn new(options: &Options) -> Self {
        let forced = options.recheck.as_ref().and_then(|it| it.deviation());
        let is_allowed = |id: &VariationId| {
            let variation = id.create();
            let is_asked_for = variation
                .extra()
                .is_none_or(|it| options.vary.contains(&it));
            is_asked_for && !options.steady.contains(&variation.kind())
        };
        Self {
            allowed: match forced {
                Some(forced) => vec![forced.variation],
                None => VariationId::ALL.into_iter().filter(is_allowed).collect(),
            },
            forced,
            tries: FxHashMap::default(),
            turn: 0,
        }
    }

    /// The deviation of the next run: the least tried of those that the program has a use for.
    pub fn next(&mut self, known: &Knowledge) -> Option<Deviation> {
        self.turn += 1;
        let seen = known.variations().flat_map(|(variation, site)| {
            let it = variation.create();
            let site = site.filter(|_| !it.is_global());
            (0..it.values()).map(move |value| Deviation {
                variation,
                value,
                site,
            })
        });
        // Only a run whose clock is varied shows whether the program reads it.
        let probe = Deviation::everywhere(VariationId::Clock, 0);
        let probe = (!self.tries.contains_key(&probe)).then_some(probe);
        let usable = seen.chain(probe).filter(|it| {
            self.allowed.contains(&it.variation) && !known.refuted.contains(&it.variation)
        });
        let is_other = |it: &Deviation| self.forced.is_some_and(|old| old.value != it.value);
        let best = usable.min_by_key(|it| (self.tries.get(it), is_other(it), it.value))?;
        let period = match self.tries.get(&best) {
            _ if self.forced.is_some() => 1,
            None => PERIODS.0,
            Some(_) => PERIODS.1,
        };
        self.turn.is_multiple_of(period).then(|| {
            *self.tries.entry(best).or_default() += 1;
            best
        })
    }

    /// Sentences on what the program uses, and no run has varied.
    pub fn hints(&self, known: &Knowledge, options: &Options) -> BTreeSet<String> {
        let used = BTreeSet::from_iter(known.opportunities.keys().map(|&(id, _)| id));
        let hint = |id: VariationId| {
            let variation = id.create();
            let kind = word(variation.kind());
            Some(match variation.extra() {
                _ if options.steady.contains(&variation.kind()) => {
                    format!(
                        "The program could fail by `{kind}`; leave that out of --steady to try it."
                    )
                }
                Some(extra) if !options.vary.contains(&extra) => {
                    let what = match extra {
                        super::Extra::Tasks => return None,
                        super::Extra::Io => {
                            "Its reads and writes were not cut short or interrupted"
                        }
                        super::Extra::Errors => {
                            "None of its calls on files or sockets was made to fail"
                        }
                    };
                    format!("{what}; --vary {} tries that.", word(extra))
                }
                _ if known.refuted.contains(&id) => format!(
                    "It fails whenever its `{kind}` differs from the machine's, so that was left \
                     alone; try it on a machine that is set otherwise."
                ),
                _ if self.tries.keys().all(|it| it.variation != id) => {
                    format!("No run varied `{kind}`; try more runs, with --strategy auto.")
                }
                _ => return None,
            })
        };
        used.into_iter().filter_map(hint).collect()
    }
}
