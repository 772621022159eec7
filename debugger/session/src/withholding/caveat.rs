//! The caveat on an answer that the recorder's check of stand-ins does not cover.

use reprise_trace::Walk;

use crate::{Caveat, CaveatKind, Session};

impl Session {
    /// Adds it if it applies to what has been shown since the last call. `spans_run` says whether
    /// that came from all of the run, and not from the present alone.
    pub(crate) fn doubt_stand_ins(&self, spans_run: bool) {
        let (has_number, has_unchecked) = self.binaries.stand_ins.take();
        let (walks, now) = (self.trace().environment().walks(), self.position().moment);
        let is_checked = |(&root, walk): (_, &Walk)| match *walk {
            _ if !spans_run && root != self.trace().root_of(now.stream) => true,
            Walk::Checked => true,
            Walk::CheckedUntil(ticks) => !spans_run && now.stream == root && now.ticks < ticks,
            Walk::Unchecked => false,
        };
        if has_unchecked
            || has_number && !walks.iter().all(is_checked)
            || self.is_what_if() && self.program().stand_ins.is_some()
        {
            let text = "the program copied environment values that the trace withholds, and this \
                        may have been computed from their stand-ins; record with --keep-env";
            (self.monitor).add_caveat(Caveat::new(CaveatKind::Withheld, text));
        }
    }
}
