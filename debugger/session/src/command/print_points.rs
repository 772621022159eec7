//! Checks a print point before it is used, for a front end that takes one from a form.

use reprise_expr::outline;
use reprise_symbols::Location;

use crate::{Caveat, CaveatKind, PrintPoint, Result, Session, Site};

impl Session {
    /// Where a print point would stand. Fails if its format or its condition makes no sense there.
    pub fn site_of(&self, point: &PrintPoint) -> Result<Site> {
        Ok(self.bind(point, &self.streams())?.0)
    }

    /// The variables that a print point at `location` could name, in any process.
    pub fn variables_at(&self, location: &Location) -> Result<Vec<String>> {
        let site = self.site_of(&PrintPoint::silent(location.clone(), None)?)?;
        let program = self.binaries.program(site.streams[0])?;
        Ok(outline::variables_at(&program, location)?)
    }

    /// Says so if `location` has moved to another line, or if some of its code will have no hits.
    pub(super) fn note_site(&self, location: &Location, site: &Site) {
        if let Location::Line { line, .. } = *location
            && line != site.line
        {
            self.note(format!(
                "line {line} has no code, so line {} is used",
                site.line
            ));
        }
        if let Some(error) = site.left_out.as_ref().map(ToString::to_string) {
            let reason = error.lines().next().unwrap_or_default();
            let text = format!("some of the code at {location} is left out: {reason}");
            (self.monitor).add_caveat(Caveat::new(CaveatKind::Unevaluated, text));
        }
    }
}
