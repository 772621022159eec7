//! What a slice starts from: the operands of a failure, a value, or a line.

use iced_x86::Register;
use reprise_abi::{AddressRange, Gpr};
use reprise_expr::Inspector;
use reprise_runtimes::{libtest, stdlib};
use reprise_slicer::{Demand, Walk};
use reprise_symbols::registers;
use reprise_trace::Ending;
use reprise_values::variables::Home;

use super::statement;
use crate::process::Filter;
use crate::stack::name;
use crate::{CaveatKind, Direction, Failure, Result, Session, runtimes};

impl Session {
    /// Asks about a failure, at which the session stands. It may move to where that is plainest.
    pub(super) fn ask_failure(&mut self, walk: &mut Walk, failure: &Failure) -> Result<()> {
        let frames = self.focus.frames.clone();
        let raiser =
            (frames.iter()).rposition(|it| !it.is_inlined && stdlib::raises_panic(name(it)));
        match (raiser, failure) {
            (Some(raiser), _) => {
                let differing = self.differing_part().unwrap_or_default();
                let own = walk.question(0);
                differing.iter().for_each(|&it| walk.ask_memory(it, own));
                let check = walk.question(u8::from(!differing.is_empty()));
                walk.ask_control(&frames, (raiser + 1).min(frames.len() - 1), check);
                // The panic's hook may have taken far longer than the test, to print a backtrace.
                let filter = Filter::at([frames[raiser].scope.function()]).on(self.thread());
                self.goto_pass(Direction::Backward, &filter)?;
            }
            (
                None,
                Failure::Ending(Ending::Killed(
                    signal @ (libc::SIGSEGV | libc::SIGBUS | libc::SIGFPE),
                )),
            ) => {
                let instruction = self.process.next_instruction();
                let (registers, demand) = (self.process.replay.registers(), walk.question(0));
                // An address that faults has nothing to explain.
                let read = walk.ask_operands(&instruction, registers, demand);
                let read = read.into_iter().filter(|_| *signal == libc::SIGFPE);
                read.for_each(|it| walk.ask_memory(it, demand));
                walk.ask_control(&frames, self.frame_index(), walk.question(2));
            }
            (None, &Failure::Ending(Ending::Exited(status))) => self.ask_exit(walk, status)?,
            (None, _) => self.ask_line(walk)?,
        }
        Ok(())
    }

    /// Goes to the nearest pass of some probes, and says whether there is one.
    fn goto_pass(&mut self, direction: Direction, filter: &Filter) -> Result<bool> {
        self.attempt(|session| {
            let found = (session.process).search(direction, filter, |pass| Some(pass.moment))?;
            found.map_or(Ok(false), |it| session.arrive(it.into()).map(|()| true))
        })
    }

    /// The bytes in which the operands of a failed `assert_eq!` differ.
    fn differing_part(&self) -> Option<Vec<AddressRange>> {
        let is_assertion = |it: &&_| name(it).starts_with(stdlib::ASSERT_FAILED);
        let frame = self.frames().iter().rfind(is_assertion)?;
        let [left, right] = stdlib::ASSERT_OPERANDS.map(|it| it.parse().ok());
        let inspector = Inspector::new(self.program(), frame, self.memory());
        inspector.difference(&left?, &right?).ok()
    }

    /// Asks where an exit status came from, or the error that `main` or a test has returned.
    fn ask_exit(&mut self, walk: &mut Walk, status: i32) -> Result<()> {
        let (origin, thread) = (self.position(), self.thread());
        let (reports, caveat) = runtimes::entries(self.program(), &stdlib::REPORT_ERROR);
        self.monitor.add_caveats(caveat);
        let filter = Filter::at(reports).on(thread);
        if self.goto_pass(Direction::Forward, &filter)? {
            walk.ask_control(
                self.frames(),
                1.min(self.frames().len() - 1),
                walk.question(0),
            );
        } else if status == libtest::FAILED_STATUS && origin.moment != self.last_moment() {
            // The status is the harness's. The test was meant to panic, or returned a code.
            self.ask_line(walk)?;
        } else {
            if self.frame().place.is_user && origin.moment == self.last_moment() {
                walk.ask_control(self.frames(), self.frame_index(), walk.question(0));
            }
            self.goto(self.last_moment().into())?;
            walk.ask_register(gpr(Gpr::Rdi), 0, walk.question(0));
        }
        Ok(())
    }

    /// Asks why the selected frame has come to its line, and about the variables that this names.
    pub(super) fn ask_line(&self, walk: &mut Walk) -> Result<()> {
        walk.ask_control(self.frames(), self.frame_index(), walk.question(0));
        let text = self.binaries.source_line(&self.frame().place);
        for mention in statement::mentions(text.as_deref().unwrap_or_default()) {
            // Many words of a line are no variables, or have no value yet.
            let _ = self.ask_value(walk, mention.path);
        }
        Ok(())
    }

    /// Asks about all that the next instruction reads, and why it runs.
    pub(super) fn ask_instruction(&self, walk: &mut Walk) -> Result<()> {
        let (instruction, demand) = (self.process.next_instruction(), walk.question(0));
        for range in walk.ask_operands(&instruction, self.process.replay.registers(), demand) {
            walk.ask_memory(range, demand);
        }
        walk.ask_control(self.frames(), 0, walk.question(1));
        Ok(())
    }

    /// Asks where the value of an expression came from.
    pub(super) fn ask_value(&self, walk: &mut Walk, expression: &str) -> Result<()> {
        let footprint = self.inspector().footprint(&expression.parse()?);
        let footprint = footprint.map_err(|error| self.explain(error))?;
        let (own, further) = (walk.question(0), walk.question(2));
        (footprint.route.iter()).for_each(|&it| walk.ask_memory(it, further));
        (footprint.memory.iter()).for_each(|&it| walk.ask_memory(it, own));
        (footprint.pieces.iter()).for_each(|&it| self.ask_home(walk, it, own));
        Ok(())
    }

    fn ask_home(&self, walk: &mut Walk, home: Home, demand: Demand) {
        match home {
            Home::Memory(address) => walk.ask_memory(AddressRange::sized(address, 1), demand),
            Home::Register(register, byte) => {
                // A callee may have put the frame's value aside.
                let callees = self.frames()[..self.frame_index()].iter().rev();
                let saved = (callees.filter(|it| !it.is_inlined))
                    .flat_map(|it| self.program().saved_registers(it))
                    .find(|(saved, _)| *saved == register);
                let vector = || registers::xmm(register).map(|it| Register::XMM0 + it as u32);
                match (saved, registers::gpr(register).map(gpr).or_else(vector)) {
                    (Some((_, at)), _) => {
                        self.ask_home(walk, Home::Memory(at + u64::from(byte)), demand)
                    }
                    (None, Some(register)) => walk.ask_register(register, byte, demand),
                    (None, None) => {}
                }
            }
            Home::Nowhere => {
                let text = "the optimised code does not keep this value, or a part of it";
                self.process.add_caveat(CaveatKind::Lost, text);
            }
        }
    }
}

fn gpr(register: Gpr) -> Register {
    Register::RAX + register as u32
}
