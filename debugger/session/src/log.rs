//! Retroactive logging: the hits of some print points in all processes, in the order of time.

use std::collections::VecDeque;

use reprise_abi::{Moment, StreamId};
use reprise_trace::{Cursor, Trace};
use reprise_words as words;

use crate::print::{Bindings, Evaluation, Hit, PrintPoint, Site, Tracepoints};
use crate::process::Process;
use crate::{Caveat, CaveatKind, Error, Position, Result, Session};

/// Print points whose code has been found, and whose names have been checked.
pub struct Log {
    sites: Vec<Site>,
    bindings: Vec<Bindings>,
}

impl Log {
    /// Where each of them is.
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }
}

/// The hits that were left out because their condition was neither true nor false.
#[derive(Clone, Debug)]
pub(crate) struct Undecided {
    /// How many.
    pub count: usize,
    /// The first of them.
    pub first: Position,
    /// What was wrong there.
    pub error: reprise_symbols::Error,
}

impl Undecided {
    /// `noun` is what one of them is called.
    pub fn caveat(&self, noun: &str) -> Caveat {
        let (all, Self { first, error, .. }) = (words::count(self.count, noun), self);
        let text =
            format!("left out {all} where the condition has no value, first at {first}: {error}");
        Caveat::new(CaveatKind::Unevaluated, text)
    }
}

/// One stream's part in a log.
struct Track {
    stream: StreamId,
    /// `None` until it is needed, and always for the session's own.
    process: Option<Process>,
    tracepoints: Option<Tracepoints>,
    is_over: bool,
    pending: VecDeque<Evaluation>,
    events: Cursor,
    /// The serial number of the last event before its next hit, as far as that is known. Only
    /// events order one stream against another.
    serial: u64,
}

impl Track {
    fn new(trace: &Trace, stream: StreamId) -> Result<Self> {
        let events = trace.events(stream)?;
        Ok(Self {
            stream,
            process: None,
            tracepoints: None,
            is_over: false,
            pending: VecDeque::new(),
            serial: events.peek().map_or(0, |start| start.serial),
            events,
        })
    }

    /// Finds some more hits.
    fn refill(&mut self, session: &mut Session, log: &Log) -> Result<()> {
        if self.stream != session.process.stream() && self.process.is_none() {
            let process = Process::open(&session.binaries, self.stream, &session.monitor)?;
            self.process = Some(process);
        }
        let process = self.process.as_mut().unwrap_or(&mut session.process);
        if self.tracepoints.is_none() {
            process.jump(process.replay.first_moment())?;
        }
        let tracepoints = self.tracepoints.get_or_insert_with(|| {
            let points = log.bindings.iter().enumerate();
            let points = points.filter_map(|(n, it)| Some((n, it.get(&self.stream)?)));
            Tracepoints::recalling(&process.lines, points)
        });
        let last = process.replay.last_moment();
        self.pending = tracepoints.advance(process, last)?.into();
        self.is_over = process.replay.moment() >= process.replay.last_moment();
        Ok(())
    }

    fn catch_up(&mut self, trace: &Trace, moment: Moment) -> Result<()> {
        while let Some(event) = self
            .events
            .peek()
            .filter(|it| it.moment(self.stream) < moment)
        {
            self.serial = event.serial;
            self.events.advance(trace)?;
        }
        Ok(())
    }

    /// Takes the hits that come before the event `limit` of another stream.
    fn take(&mut self, trace: &Trace, limit: Option<u64>) -> Result<Vec<Evaluation>> {
        let Some(limit) = limit else {
            return Ok(std::mem::take(&mut self.pending).into());
        };
        let mut taken = Vec::new();
        while let Some(next) = self.pending.front() {
            self.catch_up(trace, next.hit.position.moment)?;
            if self.serial > limit {
                break;
            }
            taken.extend(self.pending.pop_front());
        }
        Ok(taken)
    }
}

impl Session {
    /// Finds the code of some print points, in all processes or in `only` one.
    pub fn prepare_log(&self, points: &[PrintPoint], only: Option<StreamId>) -> Result<Log> {
        self.binaries.check_rules()?;
        let streams = only.map_or_else(|| self.streams(), |only| vec![only]);
        let bound = points.iter().map(|point| self.bind(point, &streams));
        let (sites, bindings) = bound.collect::<Result<_>>()?;
        Ok(Log { sites, bindings })
    }

    /// Hands `sink` the hits as they are found. The session stays where it is.
    pub fn run_log<E: From<Error>>(
        &mut self,
        log: Log,
        mut sink: impl FnMut(Vec<Hit>) -> Result<(), E>,
    ) -> Result<(), E> {
        let trace = self.trace().clone();
        let mut streams = self.streams();
        streams.retain(|stream| log.bindings.iter().any(|it| it.contains_key(stream)));
        let mut undecided: Option<Undecided> = None;
        let outcome = self.attempt(|session| {
            let tracks = streams.iter().map(|&stream| Track::new(&trace, stream));
            let mut tracks: Vec<_> = tracks.collect::<Result<_>>()?;
            loop {
                tracks.sort_by_key(|track| track.serial);

                let Some((track, others)) = tracks.split_first_mut() else {
                    return Ok(Ok(()));
                };
                if track.pending.is_empty() {
                    track.refill(session, &log)?;
                }
                let mut hits = Vec::new();
                for evaluation in track.take(&trace, others.first().map(|next| next.serial))? {
                    match evaluation.undecided {
                        None => hits.push(evaluation.hit),
                        Some(error) => {
                            let first = evaluation.hit.position;
                            undecided
                                .get_or_insert(Undecided {
                                    count: 0,
                                    first,
                                    error,
                                })
                                .count += 1;
                        }
                    }
                }
                if track.is_over && track.pending.is_empty() {
                    tracks.remove(0);
                }
                if !hits.is_empty()
                    && let Err(error) = sink(hits)
                {
                    return Ok(Err(error));
                }
            }
        });
        (self.monitor).add_caveats(undecided.map(|it| it.caveat("hit")));
        outcome?
    }
}
