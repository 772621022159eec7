//! Turning the instructions of the slice into steps, and finding how far each is from the question.

use reprise_abi::Address;

use super::stack::Owner;
use super::{Now, Walk};
use crate::code::{Attribution, Op};
use crate::{Cause, Demand, Instance, StepId};

/// One run of one of the user's lines, with all the library code that it calls.
#[derive(Clone, Copy)]
pub struct Statement {
    serial: u16,
    owner: Owner,
    /// The last of its instructions that is in the slice. Meeting it again begins another run.
    last: Address,
    step: StepId,
    instance: Instance,
}

impl Walk {
    pub(super) fn attribution(&self, op: &Op) -> Attribution {
        let find = || match self.thread.frames.last() {
            Some(top) => self.code.attribution_of(&top.function, op),
            None => Attribution::Library,
        };
        *op.attribution.get_or_init(find)
    }

    pub(super) fn owner(&self, op: &Op) -> Option<Owner> {
        (self.thread.frames.last()?).owner(op.pc, self.attribution(op))
    }

    /// Notes that an instruction is in the slice, and returns the statement that it belongs to.
    pub(super) fn statement(&mut self, now: &Now<'_>, cause: Cause) -> Option<Statement> {
        self.progress.relevant += 1;
        let owner = self.owner(now.op)?;
        let goes_on = |it: &Statement| {
            (it.owner.frame, it.owner.line) == (owner.frame, owner.line)
                && (it.owner.pc, it.last) != (owner.pc, now.op.pc)
                && (cause == Cause::Input) == (self.slice[it.step].cause == Cause::Input)
                && (self.slice[it.step].cause, cause) != (Cause::Call, Cause::Value)
        };
        if !self.statement.as_ref().is_some_and(goes_on) {
            self.statement = Some(self.begin_statement(owner, now.op.pc, cause, now.instance()));
        }
        self.statement
    }

    pub(super) fn begin_statement(
        &mut self,
        owner: Owner,
        last: Address,
        cause: Cause,
        instance: Instance,
    ) -> Statement {
        let frame = owner.frame;
        let instance = Instance { frame, ..instance };
        let step = self.slice.step(Some(owner.line), cause, instance);
        // A line that calls the user's code is met more than once in one run, but at other places.
        let (runs, earliest) = self.runs.entry((step, owner.pc, last)).or_default();
        self.progress.novel += u64::from(*runs == 0);
        // The way from a read to its write may lead over the same runs again.
        let now = instance.moment;
        if earliest.is_none_or(|it| it.stream != now.stream || now < it) {
            (*runs, *earliest) = (*runs + 1, Some(now));
        }
        self.slice[step].count = self.slice[step].count.max(*runs);
        self.statements = self.statements.checked_add(1).unwrap_or(1);
        Statement {
            serial: self.statements,
            owner,
            last,
            step,
            instance,
        }
    }

    /// Has the instruction at `pc` of a statement meet a demand. Returns the demand on its inputs.
    /// Code that belongs to no line passes a demand on as it is.
    pub(super) fn meet(
        &mut self,
        statement: Option<Statement>,
        pc: Address,
        demand: Demand,
    ) -> Demand {
        let Some(statement) = statement else {
            return demand;
        };
        let readers = self.slice[statement.step].own;
        if demand.readers == readers && demand.statement == statement.serial {
            return demand;
        }
        if demand.readers != readers {
            self.slice.link(demand.readers, statement.step);
        }
        if demand.statement == statement.serial && self.slice[statement.step].distance.is_some() {
            let mut own = demand;
            own.readers = readers;
            return own;
        }
        // All the rounds of a loop are as near as the nearest.
        let context = self.thread.frames.last().map_or(0, |it| it.context);
        let nearest = self.distances.entry((context, pc)).or_insert(u8::MAX);
        *nearest = demand.total().min(*nearest);
        let step = &mut self.slice[statement.step];
        if step.distance.is_none_or(|it| *nearest < it) {
            (step.distance, step.instance) = (Some(*nearest), statement.instance);
        }
        Demand::new(readers, statement.serial, *nearest)
    }
}

impl Statement {
    /// The same run, with more known of it.
    pub fn with(self, change: impl FnOnce(&mut Instance)) -> Self {
        let mut instance = self.instance;
        change(&mut instance);
        Self { instance, ..self }
    }

    /// Whether it is itself the nearest reader of what is demanded.
    pub fn has(&self, demand: Demand) -> bool {
        demand.statement == self.serial
    }
}
