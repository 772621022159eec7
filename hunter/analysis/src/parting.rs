//! The one place at which two runs can be said to part.

use reprise_debugger::timeline::Timeline;

use crate::{Both, Diff, Spot};

impl Diff {
    /// The first of the likeliest racing pair, or the first branch to differ, whichever is earlier on
    /// the `failing` run's timeline. With neither, the first line that only one run came to.
    pub fn parting(&self, failing: &Timeline) -> Both<Option<&Spot>> {
        let swap = self.swaps.first().map(|swap| Both {
            pass: swap.first.pass.as_ref(),
            fail: swap.second.fail.as_ref(),
        });
        let branch = (self.branches.first()).map(|it| it.at.some());
        let time = |it: &Both<Option<&Spot>>| Some(failing.time(it.fail?.position.moment));
        let earliest = swap.into_iter().chain(branch).min_by_key(time);
        earliest.unwrap_or_else(|| self.first_unshared())
    }

    /// In each run, the first hit of a line that has no counterpart in the other, unless the other is
    /// cut short.
    pub fn first_unshared(&self) -> Both<Option<&Spot>> {
        Both::new(|side| {
            let (_, first) = self.unshared[side].as_ref()?;
            self.cut_at[side.other()].is_none().then_some(first)
        })
    }
}
