//! The same print points in both runs, side by side.

use reprise_abi::Moment;
use reprise_debugger::{self as debugger, Hit, PrintPoint};
use reprise_symbols::{Location, Place};
use rustc_hash::FxHashMap;

use crate::{Both, Error, Progress, Result, Runs, Side, Spot};

/// A hit of a print point, and the one that corresponds to it in the other run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row {
    /// The index of the print point.
    pub point: usize,
    /// At least one run has it.
    pub hits: Both<Option<Hit>>,
    /// Whether one run lacks it, or the texts differ in more than addresses and the like.
    pub is_different: bool,
}

impl Runs {
    /// The hits of some print points, paired by thread, call and loop iteration, in the order of
    /// the second run. Those of a library's line, or that the runs came to by different ways, are
    /// paired by their numbers.
    pub fn prints(&mut self, points: &[PrintPoint]) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for (point, print) in points.iter().enumerate() {
            let hits = Both::try_new(|side| self.hits(side, print))?;
            for hits in self.pair_hits(hits)? {
                let texts =
                    Both::new(|side| hits[side].as_ref().map(|hit| hit.text.as_str())).transpose();
                let is_different = texts.is_none_or(|texts| self.noise.tells_apart(texts));
                rows.push(Row {
                    point,
                    hits,
                    is_different,
                });
            }
        }
        // A hit that only the first run has goes after the one that it followed there.
        let moment = |row: &Row, side: Side| row.hits[side].as_ref().map(|hit| hit.position.moment);
        rows.sort_by_key(|row| moment(row, Side::Pass));
        let mut last = None;
        let keyed = rows.into_iter().map(|row| {
            if moment(&row, Side::Pass).is_some() {
                last = moment(&row, Side::Fail).or(last);
            }
            (moment(&row, Side::Fail).or(last), row)
        });
        let mut keyed: Vec<_> = keyed.collect();
        keyed.sort_by_key(|(key, _)| *key);
        Ok(keyed.into_iter().map(|(_, row)| row).collect())
    }

    /// The corresponding hits of a location. There is at least one pair.
    pub(crate) fn meetings(&mut self, location: &Location) -> Result<Vec<Both<Spot>>> {
        let rows = self.prints(&[PrintPoint::new(location.clone(), "", None)?])?;
        let only = Side::ALL
            .into_iter()
            .find(|&side| rows.iter().any(|row| row.hits[side].is_some()));
        let spot = |hit: Hit| Spot {
            position: hit.position,
            thread: hit.thread,
            place: Place {
                file: Some(hit.file),
                line: Some(hit.line),
                ..Place::default()
            },
        };
        let pairs = rows.into_iter().filter_map(|row| row.hits.transpose());
        let meetings: Vec<_> = pairs.map(|hits| hits.map(spot)).collect();
        match meetings.is_empty() {
            true => Err(Error::Unreached {
                location: location.clone(),
                only,
            }),
            false => Ok(meetings),
        }
    }

    /// Goes to one of [`Self::meetings`], and gives it with its function named.
    pub(crate) fn meet(&mut self, meeting: &Both<Spot>) -> Result<Both<Spot>> {
        self.goto(meeting)?;
        Ok(Both::new(|side| {
            let (mut spot, frames) = (meeting[side].clone(), self.sessions[side].frames());
            let frame = frames
                .iter()
                .find(|it| it.place.file == spot.place.file)
                .unwrap_or(&frames[0]);
            (spot.place.function, spot.place.is_user) =
                (frame.place.function.clone(), frame.place.is_user);
            spot
        }))
    }

    fn hits(&mut self, side: Side, point: &PrintPoint) -> Result<Vec<Hit>> {
        self.report(Progress::Aligning)?;
        let (run, session) = (self.run(side).clone(), &mut self.sessions[side]);
        let (log, mut hits) = (
            session.prepare_log(std::slice::from_ref(point), None)?,
            Vec::new(),
        );
        session.run_log(log, |batch| {
            hits.extend(
                batch
                    .iter()
                    .filter(|hit| run.holds(hit.position.moment))
                    .cloned(),
            );
            Ok::<_, debugger::Error>(())
        })?;
        Ok(hits)
    }

    fn pair_hits(&mut self, hits: Both<Vec<Hit>>) -> Result<Vec<Both<Option<Hit>>>> {
        let passing: FxHashMap<_, _> = hits
            .pass
            .iter()
            .map(|hit| hit.position.moment)
            .zip(0..)
            .collect();
        let mut partners = Vec::new();
        for hit in &hits.fail {
            partners.push(
                self.partner(hit)?
                    .and_then(|moment| passing.get(&moment).copied()),
            );
        }
        if partners.iter().all(Option::is_none) {
            partners = (0..hits.fail.len()).map(Some).collect();
        }
        let mut passing: Vec<_> = hits.pass.into_iter().map(Some).collect();
        let pair = |(hit, partner): (Hit, Option<usize>)| Both {
            pass: partner.and_then(|index| passing.get_mut(index)?.take()),
            fail: Some(hit),
        };
        let mut pairs: Vec<_> = hits.fail.into_iter().zip(partners).map(pair).collect();
        pairs.extend(
            passing
                .into_iter()
                .flatten()
                .map(|hit| [Some(hit), None].into()),
        );
        Ok(pairs)
    }

    /// The moment of the first run that corresponds to a hit in the second.
    fn partner(&mut self, hit: &Hit) -> Result<Option<Moment>> {
        let moment = hit.position.moment;
        let Some(process) = self.process_of(moment.stream) else {
            return Ok(None);
        };
        let alignment = self.alignment(process)?;
        let trail = &alignment.trails.fail;
        let mut steps = (trail.step_from(moment)..trail.steps.len())
            .take_while(|&it| trail.position(it).moment == moment);
        let step =
            steps.find(|&it| trail.places[trail.steps[it].place as usize].line == Some(hit.line));
        Ok(step
            .and_then(|step| alignment.partner(Side::Fail, step as u32))
            .map(|it| alignment.moment(Side::Pass, it)))
    }
}
