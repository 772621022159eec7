//! The commands for breakpoints and watches.

use reprise_symbols::Location;

use super::Reply;
use crate::{Breakpoint, BreakpointId, Result, Selection, Session};

fn added(added: Breakpoint) -> Reply {
    let breakpoint = added.id;
    Reply::Added { breakpoint, added }
}

impl Session {
    pub(super) fn break_at(
        &mut self,
        location: Location,
        condition: Option<String>,
        is_temporary: bool,
    ) -> Result<Reply> {
        let (breakpoint, site) = self.add_breakpoint(location.clone(), condition, is_temporary)?;
        self.note_site(&location, &site);
        let present = self.process.stream();
        if !site.streams.contains(&present) && self.binaries.has_user_code(present)? {
            let other = site.streams[0];
            self.note(format_args!(
                "that code is in another process; `process {other}` goes there"
            ));
        }
        Ok(added(breakpoint))
    }

    /// Watches what an expression meant at `at`, or else what it means now. The session stays where it is.
    pub(super) fn watch(&mut self, expression: String, at: Option<Selection>) -> Result<Reply> {
        self.attempt(|session| {
            let here = session.focus.clone();
            let there = at.map_or(Ok(()), |at| session.select(&at));
            let watch = there.and_then(|()| session.add_watch(expression));
            session.focus = here;
            watch.map(added)
        })
    }

    pub(super) fn delete(&mut self, ids: &[BreakpointId]) -> Result<Reply> {
        ids.iter().try_for_each(|&id| self.remove_breakpoint(id))?;
        let (count, noun) = (ids.len(), "breakpoint");
        Ok(Reply::Deleted { count, noun })
    }
}
