//! Checks a print point before it is used, for a front end that takes one from a form.

use reprise_expr::{Format, PreparedFormat, outline};
use reprise_symbols::Error::NeedsDisplay;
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

    /// A print point in whose format `{value}` means `{value:?}` if the value is a struct or an
    /// enum. Editors teach `{value}`, and few of those have a `Display` in the program.
    pub fn logpoint(
        &self,
        location: &Location,
        format: &str,
        condition: Option<&str>,
    ) -> Result<(PrintPoint, Site)> {
        let site = self.site_of(&PrintPoint::new(location.clone(), format, condition)?)?;
        let program = self.binaries.program(site.streams[0])?;
        let points = (program.resolve(location).map(|code| code.points)).unwrap_or_default();
        let needs_display = |format: Format| {
            let mut outcomes = points
                .iter()
                .map(|it| PreparedFormat::at(&program, it, &format));
            outcomes.any(|it| matches!(it, Err(NeedsDisplay { .. })))
        };
        let (unescaped, mut format) = (format.replace("{{", "  "), format.to_owned());
        for (brace, _) in unescaped.rmatch_indices('{') {
            if let Some((inner, _)) = unescaped[brace + 1..].split_once('}')
                && format!("{{{inner}:?}}").parse::<Format>().is_ok()
                && format!("{{{inner}}}").parse().is_ok_and(needs_display)
            {
                format.insert_str(brace + 1 + inner.len(), ":?");
            }
        }
        Ok((PrintPoint::new(location.clone(), &format, condition)?, site))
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
