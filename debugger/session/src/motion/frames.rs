//! The stops of `next` and `finish`: the lines of the frames that are on the stack.
//!
//! A frame is known by its address, so the replayed process itself ignores deeper calls, however
//! many there are. But a later call can have the address of one that has returned. So each call on
//! the stack is probed too, and a frame is dropped once the search has passed out of it.
//!
//! The frame of `async` code comes and goes with each poll, on any thread. It is known by the
//! address of its future instead, and the executor's frames around it are left out.
//! An `async` block in the selected function counts as its lines: under `#[tokio::main]`, such a
//! block is all that the user wrote.

use reprise_abi::{Address, ThreadId};
use reprise_expr::Inspector;
use reprise_replayer::Probes;
use reprise_symbols::{Frame, LinePoint, ScopeId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::lines::{self, Lines, Points, Whose};
use crate::process::{Filter, Pass};
use crate::{Direction, Error, Position, Result, Session};

/// A real frame, with the calls that are inlined into it.
#[derive(Clone)]
struct Level {
    cfa: Option<Address>,
    /// Those of its function.
    points: Points,
    /// The function and the inlined calls that are under way. Other inlined calls are callees.
    scopes: Vec<ScopeId>,
    /// Where the search comes out of the frame below: the return address, or else the call.
    boundary: Option<Address>,
    is_async: bool,
}

/// The frames that were on the stack when a motion began, and in which it may stop.
#[derive(Clone)]
pub(super) struct OpenFrames {
    direction: Direction,
    thread: ThreadId,
    /// Innermost first.
    levels: Vec<Level>,
    /// The futures that their `async` frames are polling.
    futures: Vec<(ScopeId, Address)>,
    /// The lines of the `async` blocks in the first level, sorted by address.
    blocks: Vec<LinePoint>,
    /// How many levels the search has passed out of.
    left: usize,
    /// Whether the first level's boundary is itself a stop.
    stops_at_boundary: bool,
    /// A line of the first level that the stop must lie beyond.
    beyond: Option<(ScopeId, u32)>,
}

/// What passing a probe means for the motion.
enum PassKind {
    Stop(Position),
    /// A stop, if it is in one of the futures that the frames are polling.
    Poll(Position),
    /// The search has come out to this level.
    Boundary(usize),
}

impl OpenFrames {
    /// For `next`.
    pub fn along(session: &Session, direction: Direction) -> Self {
        let mut open_frames = Self::new(session, session.frame_index(), direction);
        if open_frames.futures.is_empty() {
            open_frames.blocks = session.program().async_block_points(session.frame());
            open_frames.blocks.sort_by_key(|point| point.address);
        }
        open_frames
    }

    /// For `until`.
    pub fn past_line(session: &Session, direction: Direction) -> Self {
        let frame = session.frame();
        Self {
            beyond: frame.place.line.map(|line| (frame.scope, line)),
            ..Self::new(session, session.frame_index(), direction)
        }
    }

    /// For `finish`. An inlined call has no return, and a panic skips it; then it ends at a line.
    pub fn out_of(session: &Session, direction: Direction) -> Result<Self> {
        let index = session.frame_index() + 1;
        let caller = session.frames().get(index).ok_or(Error::NoCaller)?;
        let mut open_frames = Self::new(session, index, direction);
        // A poll that returns has not finished, but its caller's next line shows when it has.
        let awaited =
            future_of(session, session.frame()).is_some() && !open_frames.futures.is_empty();
        if !session.frame().is_inlined && !awaited {
            open_frames.levels[0].boundary = boundary(&session.process.lines, caller, direction);
            open_frames.stops_at_boundary = true;
        }
        Ok(open_frames)
    }

    fn new(session: &Session, first: usize, direction: Direction) -> Self {
        let lines = &session.process.lines;
        // Someone who has selected a library's frame wants its lines, and a dependency's callers too.
        let callers = match lines::is_in_dependency(&session.frame().place) {
            true => Whose::Crates,
            false => Whose::User,
        };
        let mut whose = match session.frame().place.is_user || first != session.frame_index() {
            true => callers,
            false => Whose::Anyone,
        };
        let (mut levels, mut futures) = (Vec::<Level>::new(), Vec::new());
        // A deep recursion has few distinct calls.
        let mut boundaries = FxHashMap::default();
        for frames in session.frames()[first..].split_inclusive(|frame| !frame.is_inlined) {
            let frame = &frames[0];
            let has_callee =
                (levels.last()).is_some_and(|it| !it.points.is_empty() && !it.is_async);
            let known = futures.len();
            let own = frames.iter().filter(|frame| frame.place.is_user);
            futures.extend(own.filter_map(|it| Some((it.scope, future_of(session, it)?))));
            let find_boundary = || boundary(lines, frame, direction);
            let boundary =
                has_callee.then(|| *boundaries.entry(frame.pc).or_insert_with(find_boundary));
            levels.push(Level {
                cfa: frame.cfa,
                points: lines.of_function(frame.lookup_pc, whose),
                scopes: frames.iter().map(|frame| frame.scope).collect(),
                boundary: boundary.flatten(),
                is_async: futures.len() > known,
            });
            whose = callers;
        }
        Self {
            direction,
            thread: session.thread(),
            levels,
            futures,
            blocks: Vec::new(),
            left: 0,
            stops_at_boundary: false,
            beyond: None,
        }
    }

    /// Takes the replay to the nearest stop.
    pub fn follow(mut self, session: &mut Session) -> Result<Option<Position>> {
        if let Some(first) = self.levels.iter().position(|level| level.is_async) {
            let mut task = self.clone();
            let outer = task.levels.split_off(first).into_iter();
            task.levels.extend(outer.filter(|level| level.is_async));
            if let Some(stop) = task.search(session)? {
                return Ok(Some(stop));
            }
            // The task is over, or has yet to begin. What is left is whoever polls it.
            session.process.jump(session.position().moment)?;
            self.levels
                .iter_mut()
                .for_each(|level| level.is_async = false);
            let root = self.futures.drain(..).next_back();
            if let Some(host) = root.and_then(|(block, _)| Self::host_of_block(session, block)) {
                self = Self::new(session, host, self.direction);
            }
        }
        self.search(session)
    }

    /// The frame of the function that the task's outermost `async` block is written in.
    fn host_of_block(session: &Session, block: ScopeId) -> Option<usize> {
        let has_block = |frame: &Frame| {
            frame.place.is_user
                && (session.program().async_block_points(frame).iter()).any(|it| it.scope == block)
        };
        session.frames().iter().rposition(has_block)
    }

    fn search(mut self, session: &mut Session) -> Result<Option<Position>> {
        let lines = session.process.lines.clone();
        let present = session.present();
        if let Some(PassKind::Stop(here)) =
            present.and_then(|(pass, at)| self.classify(&lines, pass, Some(at)))
        {
            return Ok(Some(here));
        }
        let probes = self.probes(&lines);
        loop {
            // Not simply the first: a signal handler may run on a stack of its own.
            let frames = self.levels[self.left..]
                .iter()
                .filter_map(|level| level.cfa);
            let filter = Filter {
                thread: self.futures.is_empty().then_some(self.thread),
                frame_floor: frames.min().unwrap_or(Address::NULL),
                ..Filter::new(probes.clone())
            };
            let classify = |pass| self.classify(&lines, pass, None);
            match session.process.search(self.direction, &filter, classify)? {
                Some(PassKind::Boundary(level)) => self.left = level,
                Some(PassKind::Stop(stop)) => return Ok(Some(stop)),
                Some(PassKind::Poll(stop)) if self.is_polled(session) => return Ok(Some(stop)),
                Some(PassKind::Poll(_)) => {}
                None => return Ok(None),
            }
        }
    }

    /// Whether the replay stands in one of the futures that the frames are polling.
    fn is_polled(&self, session: &Session) -> bool {
        let registers = session.process.replay.registers();
        let frames = (session.program()).innermost_frames(registers, None, session.memory());
        let mut polled = frames
            .iter()
            .filter_map(|it| Some((it.scope, future_of(session, it)?)));
        polled.any(|future| self.futures.contains(&future))
    }

    fn probes(&self, lines: &Lines) -> Probes {
        let mut seen = FxHashSet::default();
        let mut probes = Vec::new();
        for (index, level) in self.levels.iter().enumerate() {
            if index > 0 && !seen.insert((&level.scopes, level.boundary)) {
                continue;
            }
            let stops = level.points.iter().filter(|it| self.is_stop(index, it));
            let cfa = |point: &LinePoint| point.cfa.filter(|_| !level.is_async);
            probes.extend(stops.map(|point| lines::probe(point.address, cfa(point))));
            if let Some(boundary) = level.boundary {
                probes.push(lines::probe(boundary, lines.program().cfa_rule(boundary)));
            }
        }
        probes.extend(self.blocks.iter().map(|it| lines::probe(it.address, None)));
        lines::fixed(probes)
    }

    fn is_stop(&self, level: usize, point: &LinePoint) -> bool {
        let falls_short = |(scope, line)| {
            level == 0 && point.scope == scope && !self.direction.leads(line, point.line)
        };
        self.levels[level].scopes.contains(&point.scope) && !self.beyond.is_some_and(falls_short)
    }

    /// What a pass means. At the present moment, only lines past the depth `from` count.
    fn classify(&self, lines: &Lines, pass: Pass, from: Option<u32>) -> Option<PassKind> {
        let pc = pass.moment.pc;
        let line = |depth| lines.position(pass.moment, depth);
        if let ([point, ..], 0, None) = (lines::at(&self.blocks, pc), self.left, from) {
            return Some(PassKind::Stop(line(point.scope.depth())));
        }
        let knows_frame = lines.program().cfa_rule(pc).is_some();
        let mut levels = self.levels.iter().enumerate().skip(self.left);
        levels.find_map(|(index, level)| {
            let is_same_frame = !knows_frame || level.cfa == Some(pass.frame);
            if !is_same_frame && !level.is_async {
                return None;
            }
            let depths = (lines::at(&level.points, pc).iter())
                .filter(|point| self.is_stop(index, point))
                .map(|point| point.scope.depth())
                .filter(|&to| from.is_none_or(|from| self.direction.leads(from, to)));
            match self.direction.first(depths) {
                Some(depth) if level.is_async && from.is_none() => {
                    Some(PassKind::Poll(line(depth)))
                }
                Some(depth) => Some(PassKind::Stop(line(depth))),
                None if level.boundary != Some(pc) || !is_same_frame || from.is_some() => None,
                None if index == 0 && self.stops_at_boundary => {
                    Some(PassKind::Stop(pass.moment.into()))
                }
                None => (index > self.left).then_some(PassKind::Boundary(index)),
            }
        })
    }
}

fn future_of(session: &Session, frame: &Frame) -> Option<Address> {
    Inspector::new(session.program(), frame, session.memory()).future()
}

fn boundary(lines: &Lines, caller: &Frame, direction: Direction) -> Option<Address> {
    match direction {
        Direction::Forward => Some(caller.pc),
        Direction::Backward => lines.program().call_before(caller.pc),
    }
}
