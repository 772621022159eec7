//! Goes to a point that was picked on a timeline.

use reprise_abi::{ThreadId, Ticks};

use super::{Time, Timeline, Timeslice};
use crate::process::Filter;
use crate::{Direction, Error, Motion, Result, Session, StopReason};

impl Session {
    /// Goes to about `time`, and selects `thread`. If that is running then, but outside the user's
    /// code, this goes to the nearest of the user's lines in the same timeslice.
    pub fn goto_time(&mut self, timeline: &Timeline, time: Time, thread: ThreadId) -> Result<()> {
        let life = timeline
            .threads
            .get(&thread)
            .ok_or(Error::NoThread(thread))?;
        let last = Time(life.died.unwrap_or(timeline.end).0.saturating_sub(1));
        let time = time.min(last).max(life.born);
        let past = timeline.until(time);
        let present = past.last().ok_or(Error::Empty)?;
        let own = past.iter().rfind(|slice| slice.thread == thread);
        if present.stop.stream == own.map_or(life.stream, |slice| slice.stop.stream) {
            self.goto_ticks(present, present.ticks + (time.0 - present.start.0))?;
        } else {
            // Its process stands still meanwhile.
            match own {
                Some(slice) => self.goto(slice.stop.into())?,
                None => self.goto_process(life.stream)?,
            }
        }
        match present.thread == thread && self.is_outside_user_code() {
            true => self.goto_user_code(present),
            false => self.select_thread(thread),
        }
    }

    /// Goes to the first of the user's lines that is met in going through the whole run, in
    /// whichever process: a shell or cargo may have started the program.
    pub fn goto_first_line(&mut self, timeline: &Timeline, direction: Direction) -> Result<()> {
        let mut streams = Vec::from_iter(timeline.timeslices.iter().map(|it| it.stop.stream));
        streams.dedup();
        let is_users = |stream: &&_| self.binaries.has_user_code(**stream).unwrap_or(false);
        let stream = direction.first(streams.iter().filter(is_users));
        self.goto_process(*stream.or(streams.first()).ok_or(Error::Empty)?)?;
        if direction == Direction::Backward {
            self.goto_edge(Direction::Forward)?;
        }
        if self.is_outside_user_code() {
            self.travel(&Motion::Step, direction, 1)?;
        }
        Ok(())
    }

    /// Goes to the first of the user's lines that a thread runs, in the program that it ends up as.
    /// If it runs none, this goes to its start there.
    pub fn goto_thread(&mut self, timeline: &Timeline, thread: ThreadId) -> Result<()> {
        let life = (timeline.threads.get(&thread)).ok_or(Error::NoThread(thread))?;
        let mut slices = timeline.timeslices.iter();
        let Some(first) = slices.find(|it| it.thread == thread && it.stop.stream == life.stream)
        else {
            return self.goto_time(timeline, life.born, thread);
        };
        let begin = |session: &mut Self| {
            session.goto_ticks(first, first.ticks)?;
            session.select_thread(thread)
        };
        begin(self)?;
        if self.is_outside_user_code() && self.binaries.has_user_code(life.stream)? {
            let stop = self.travel(&Motion::Step, Direction::Forward, 1)?;
            if !matches!(stop, StopReason::Done) || self.thread() != thread {
                begin(self)?;
            }
        }
        Ok(())
    }

    fn goto_ticks(&mut self, slice: &Timeslice, ticks: Ticks) -> Result<()> {
        if ticks >= slice.stop.ticks {
            return self.goto(slice.stop.into());
        }
        self.attempt(|session| {
            session.enter(slice.stop.stream)?;
            let process = &mut session.process;
            let from = process.replay.checkpoint_before(process.at(ticks));
            process.jump(from.unwrap_or(process.replay.first_moment()))?;
            process.skip(ticks.since(process.replay.moment().ticks))?;
            let reached = process.replay.moment().min(slice.stop);
            process.jump(reached)?;
            session.arrive(reached.into())
        })
    }

    fn goto_user_code(&mut self, slice: &Timeslice) -> Result<()> {
        let now = self.position().moment;
        self.attempt(|session| {
            let process = &mut session.process;
            let filter = Filter::new(process.user_probes.clone()).on(slice.thread);
            process.run(&filter, Some(slice.stop), 1)?;
            let mut found = process.replay.hits().next().map(|hit| hit.moment);
            if found.is_none() {
                process.seek(now)?;
                found = process.search(Direction::Backward, &filter, |pass| Some(pass.moment))?;
            }
            let moment = found.filter(|it| it.ticks >= slice.ticks).unwrap_or(now);
            process.seek(moment)?;
            session.arrive(moment.into())
        })
    }
}
