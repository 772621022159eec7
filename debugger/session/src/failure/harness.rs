//! The tests that a run's harnesses list as failed, and the way to each.

use reprise_abi::StreamId;
use reprise_runtimes::{libtest, libtest_mimic};
use reprise_trace::Ending;

use super::Failure;
use crate::{Direction, Error, FailedTest, Motion, Result, Session, StopReason, panics, runtimes};

/// How a harness ends when a test has failed.
pub(super) const TESTS_FAILED: Ending = Ending::Exited(libtest::FAILED_STATUS);

impl Session {
    /// The failed tests of all processes. Those of one are in the order of their panics.
    pub fn failed_tests(&mut self) -> Result<Vec<FailedTest>> {
        let mut all = Vec::new();
        for stream in self.streams() {
            all.extend(self.failed_tests_of(stream)?);
        }
        Ok(all)
    }

    pub(super) fn failed_tests_of(&mut self, stream: StreamId) -> Result<Vec<FailedTest>> {
        if self.ending(stream)? != Some(TESTS_FAILED) || !self.binaries.has_user_code(stream)? {
            return Ok(Vec::new());
        }
        let program = self.binaries.program(stream)?;
        let has_harness = [libtest::MAIN, libtest_mimic::MAIN].iter().any(|main| {
            let (entries, caveat) = runtimes::entries(&program, main);
            self.monitor.add_caveats(caveat);
            !entries.is_empty()
        });
        if !has_harness {
            return Ok(Vec::new());
        }
        let known = self.panics.get(&stream).filter(|_| !self.is_what_if());
        let panics = match known.cloned() {
            Some(panics) => panics,
            None => self.attempt(|session| session.with_panics(stream, panics::recall))?,
        };
        self.monitor.add_caveats(panics.caveat.clone());
        Ok(panics.failed_tests(stream))
    }

    /// Goes to the panic that failed a test or, without one, to the last line that it ran.
    pub fn goto_test(&mut self, test: &FailedTest) -> Result<Failure> {
        if let Some(moment) = test.panic {
            self.goto(moment.into())?;
            return Ok(Failure::Panic(test.message.clone()));
        }
        let before = self.position();
        let outcome = self.goto_last_line(test);
        if outcome.is_err() {
            self.goto(before)?;
        }
        outcome.map(|()| Failure::Ending(TESTS_FAILED))
    }

    fn goto_last_line(&mut self, test: &FailedTest) -> Result<()> {
        match test.start {
            Some(start) => self.goto(start.into()).and_then(|()| self.select_frame(0)),
            None => self.enter_test(test),
        }?;
        self.move_within(test, &Motion::Finish, Direction::Forward)?;
        self.move_within(test, &Motion::Step, Direction::Backward)
    }

    fn enter_test(&mut self, test: &FailedTest) -> Result<()> {
        self.goto_process(test.stream)?;
        // The name is only the tail of a path, so it may fit a test in a module too.
        let is_in_test = |session: &Self| panics::path(session.frame()) == test.name;
        let entry = Motion::UntilAt(test.name.parse()?);
        while !is_in_test(self) {
            self.move_within(test, &entry, Direction::Forward)?;
        }
        Ok(())
    }

    fn move_within(&mut self, test: &FailedTest, motion: &Motion, way: Direction) -> Result<()> {
        match self.travel(motion, way, 1)? {
            StopReason::Done => Ok(()),
            StopReason::Interrupted => Err(Error::Interrupted),
            _ => Err(Error::NoTest(test.name.clone())),
        }
    }
}
