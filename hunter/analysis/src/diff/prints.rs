//! The same print points in both runs, side by side.

use reprise_abi::Moment;
use reprise_debugger::{self as debugger, Hit, PrintPoint};
use reprise_symbols::{Location, Place};
use rustc_hash::FxHashMap;

use crate::{Both, Error, Progress, Result, Runs, Side, Spot};

/// A hit of a print point, and the one that corresponds to it in the other run.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The index of the print point.
    pub point: usize,
    /// At least one run has it.
    #[serde(flatten)]
    pub hits: Both<Option<Hit>>,
    /// Whether one run lacks it, or the texts differ in more than addresses and the like.
    #[serde(rename = "different")]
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
                let texts = hits.each_ref().map(|it| Some(&*it?.text)).transpose();
                let is_different = texts.is_none_or(|texts| self.noise.differs(texts));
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
    pub(crate) fn shared_hits(&mut self, location: &Location) -> Result<Vec<Both<Spot>>> {
        let rows = self.prints(&[PrintPoint::new(location.clone(), "", None)?])?;
        let reaches = |&side: &Side| rows.iter().any(|row| row.hits[side].is_some());
        let only = Side::ALL.into_iter().find(reaches);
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
        let shared_hits: Vec<_> = pairs.map(|hits| hits.map(spot)).collect();
        match shared_hits.is_empty() {
            true => Err(Error::Unreached {
                location: location.clone(),
                only,
            }),
            false => Ok(shared_hits),
        }
    }

    /// Goes to one of [`Self::shared_hits`], and gives it with its function named.
    pub(crate) fn goto_hit(&mut self, hit: &Both<Spot>) -> Result<Both<Spot>> {
        self.goto(hit)?;
        Ok(Both::new(|side| {
            let (mut spot, frames) = (hit[side].clone(), self.sessions[side].frames());
            let mut places = frames.iter().map(|frame| &frame.place);
            let own = places
                .find(|it| it.file == spot.place.file)
                .unwrap_or(&frames[0].place);
            (spot.place.function, spot.place.is_user) = (own.function.clone(), own.is_user);
            spot
        }))
    }

    fn hits(&mut self, side: Side, point: &PrintPoint) -> Result<Vec<Hit>> {
        self.report(Progress::Aligning)?;
        let (run, session, mut hits) = (&self.runs[side], &mut self.sessions[side], Vec::new());
        let log = session.prepare_log(std::slice::from_ref(point), None)?;
        session.run_log(log, |batch| {
            let within = batch.iter().filter(|hit| run.holds(hit.position.moment));
            hits.extend(within.cloned());
            Ok::<_, debugger::Error>(())
        })?;
        Ok(hits)
    }

    fn pair_hits(&mut self, hits: Both<Vec<Hit>>) -> Result<Vec<Both<Option<Hit>>>> {
        let moments = hits.pass.iter().map(|hit| hit.position.moment);
        let passing = FxHashMap::from_iter(moments.zip(0..));
        let mut partners = Vec::new();
        for hit in &hits.fail {
            partners.push(self.partner(hit)?.and_then(|it| passing.get(&it).copied()));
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
        let rest = passing.into_iter().flatten();
        pairs.extend(rest.map(|hit| Both::from([Some(hit), None])));
        Ok(pairs)
    }

    /// The moment of the first run that corresponds to a hit in the second.
    fn partner(&mut self, hit: &Hit) -> Result<Option<Moment>> {
        let moment = hit.position.moment;
        let Some(process) = self.process_of(moment.stream) else {
            return Ok(None);
        };
        let alignment = self.alignment(process)?;
        let trace = &alignment.traces.fail;
        let mut steps = (trace.step_from(moment)..trace.steps.len())
            .take_while(|&it| trace.position(it).moment == moment);
        let step =
            steps.find(|&it| trace.places[trace.steps[it].place as usize].line == Some(hit.line));
        Ok(step
            .and_then(|step| alignment.partner(Side::Fail, step as u32))
            .map(|it| alignment.moment(Side::Pass, it)))
    }
}
