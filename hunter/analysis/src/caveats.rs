//! The ways in which an answer about two runs is less than it seems.

use reprise_debugger::{Caveat, CaveatKind};
use reprise_words as words;

use crate::{Runs, Side, StateDiff, Tally};

pub(crate) fn limit(text: impl std::fmt::Display) -> Caveat {
    Caveat::new(CaveatKind::Limit, text)
}

impl Runs {
    /// Those that have come up since the last answer, in either run.
    pub(crate) fn take_caveats(&mut self) -> Vec<Caveat> {
        let mut found = std::mem::take(&mut self.caveats);
        for side in Side::ALL {
            let session = &self.sessions[side];
            found.extend(session.take_caveats());
            found.extend(session.trace().summary().is_none().then(Caveat::cut));
        }
        let is_first = |(index, caveat): &(usize, &Caveat)| !found[..*index].contains(caveat);
        let distinct = found.iter().enumerate().filter(is_first);
        distinct.map(|(_, caveat)| caveat.clone()).collect()
    }
}

impl StateDiff {
    /// If there are none, this is the first difference, and the whole of it.
    pub fn caveats(&self) -> Vec<Caveat> {
        let sampled = (self.compared < self.hit).then(|| {
            let (compared, hits) = (self.compared, words::count(self.hit, "hit"));
            limit(format_args!(
                "the state was compared at only {compared} of the first {hits}"
            ))
        });
        let partial = self.is_partial.then(too_large);
        sampled.into_iter().chain(partial).collect()
    }
}

fn too_large() -> Caveat {
    limit("the state is too large to be compared in full")
}

impl Tally {
    pub(crate) fn caveats(&self) -> impl Iterator<Item = Caveat> + use<> {
        let links = words::count(self.left_out, "minor link");
        let all = [
            (self.left_out > 0).then(|| limit(format_args!("the chain leaves out {links}"))),
            (self.is_cut_short).then(|| {
                limit("the time ran out; `--time` allows more, and `--state` narrows the search")
            }),
            (self.is_out_of_experiments)
                .then(|| limit("some place had more differences than there were experiments for")),
            (self.is_out_of_places).then(|| {
                limit("the search stopped before it had narrowed each transition down to a line")
            }),
            self.has_partial_state.then(too_large),
        ];
        all.into_iter().flatten()
    }
}
