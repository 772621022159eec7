//! Undoing events: inputs, changes of mappings, signals, and switches of threads.

use iced_x86::Register;
use reprise_abi::{Address, AddressRange, Gpr, Moment};
use reprise_replayer::{Change, LoggedEvent};
use reprise_trace::{Backing, Kind};

use super::stack::Owner;
use super::{Follow, Surroundings, Walk};
use crate::code::{Bytes, Place};
use crate::demand::cost;
use crate::shadow::Span;
use crate::{Cause, Demand, Input, Instance};

/// Demanded bytes that came from outside. Another recorded thread or process may have sent them.
#[derive(Clone, Copy, Debug)]
pub struct Received {
    /// When.
    pub moment: Moment,
    /// Where they were put.
    pub range: AddressRange,
    /// What to ask of the bytes that were sent.
    pub demand: Demand,
}

impl Walk {
    pub(super) fn undo_event(&mut self, event: &LoggedEvent, around: &Surroundings<'_>) {
        self.statement = None;
        for change in event.changes.iter().rev() {
            self.undo_change(event, *change);
        }
        match event.kind {
            Kind::Syscall { number, .. } if number == libc::SYS_rt_sigreturn as u64 => {
                let thread = &mut self.thread;
                let (registers, frames) = (&mut thread.registers, &mut thread.frames);
                (thread.interrupted).push((std::mem::take(registers), std::mem::take(frames)));
            }
            Kind::Signal { .. } => {
                let thread = &mut self.thread;
                match thread.interrupted.pop() {
                    Some(interrupted) => (thread.registers, thread.frames) = interrupted,
                    None => thread.frames.retain(|it| it.cfa > event.registers.sp()),
                }
            }
            Kind::Syscall { .. } => self.undo_result(event, [Bytes::gpr(Gpr::Rax)]),
            Kind::Instruction => {
                let op = self.code.op(event.moment.pc);
                let results = op.iter().flat_map(|op| &op.flows).flat_map(|it| &it.to);
                let register = |place: &Place| match *place {
                    Place::Register(bytes) => Some(bytes),
                    Place::Memory(_) => None,
                };
                self.undo_result(event, results.filter_map(register));
            }
            Kind::Switch { .. } => {
                self.switch_to(event.thread, around);
                self.thread.fs_base = event.registers.fs_base;
            }
            _ => {}
        }
        self.plant_seeds(event.moment);
    }

    /// Demands what the calls from `moment` on have written. The one at `moment` is a step.
    pub(super) fn plant_seeds(&mut self, moment: Moment) {
        let mut statement = None;
        while let Some(seed) = self.seeds.pop_if(|it| it.moment >= moment) {
            self.progress.relevant += 1;
            let mut demand = seed.demand;
            if let Some(op) = self.code.op(moment.pc).filter(|_| seed.moment == moment)
                && let Some(owner) = self.owner(&op)
            {
                let instance = Instance::at(moment, self.running);
                let mut begin = || self.begin_statement(owner, op.pc, Cause::Value, instance);
                statement = statement.or_else(|| Some(begin()));
                demand = self.meet(statement, op.pc, demand);
                let further = demand.via(cost::CONTROL);
                self.wait_for_branch(&op, further);
                // How a file was opened decides where the bytes go.
                self.ask_register(Register::RDI, 0, further);
            }
            self.ask_memory(seed.range, demand);
        }
    }

    fn undo_result(&mut self, event: &LoggedEvent, registers: impl IntoIterator<Item = Bytes>) {
        let mut found = Vec::new();
        for bytes in registers {
            self.thread.registers.find(bytes, true, &mut found);
        }
        for span in found {
            let demand = self.take_input(event, Input::Result(event.moment), span.demand);
            // A file that is missing is more often a path that is wrong.
            let has_failed = matches!(event.kind, Kind::Syscall { result: ..0, .. });
            if has_failed && self.follow == Follow::Everything {
                event
                    .paths
                    .iter()
                    .for_each(|&path| self.ask_memory(path, demand));
            }
        }
    }

    fn take(&mut self, range: AddressRange) -> Vec<(AddressRange, Demand)> {
        let mut found = Vec::new();
        self.memory.find(range, true, &mut found);
        let place = |it: Span| {
            (
                AddressRange::sized(range.start + it.offset, it.len),
                it.demand,
            )
        };
        found.into_iter().map(place).collect()
    }

    fn undo_change(&mut self, event: &LoggedEvent, change: Change) {
        let moment = event.moment;
        match change {
            Change::Mapped(range, Backing::Anonymous) => drop(self.take(range)),
            Change::Mapped(range, Backing::File(file, _)) if self.modules.contains(&file) => {
                drop(self.take(range))
            }
            Change::Written(range) | Change::Mapped(range, _) => {
                for (range, demand) in self.take(range) {
                    let input = match event.kind {
                        Kind::Syscall { .. } => Input::Byte(moment, range.start),
                        _ => Input::Outside(moment),
                    };
                    let demand = self.take_input(event, input, demand);
                    self.received.push(Received {
                        moment,
                        range,
                        demand,
                    });
                }
            }
            Change::Moved(from, to) => {
                for (range, demand) in self.take(to) {
                    let earlier =
                        AddressRange::sized(from.start + (range.start - to.start), range.len());
                    if let Some(kept) = earlier.intersect(from) {
                        self.memory.add(kept, demand, &mut self.slice.sets);
                    }
                }
            }
            Change::Spawned(child) => {
                if let Some(mut child) = self.others.remove(&child) {
                    (child.registers).find(Bytes::gpr(Gpr::Rax), true, &mut Vec::new());
                    (self.thread.registers).absorb(child.registers, &mut self.slice.sets);
                }
            }
        }
    }

    /// Meets a demand with an input, and returns the demand on whatever sent that.
    fn take_input(&mut self, event: &LoggedEvent, input: Input, demand: Demand) -> Demand {
        self.progress.relevant += 1;
        let (pc, top) = (event.moment.pc, self.thread.frames.last());
        let instance = Instance {
            input: Some(input),
            ..Instance::at(event.moment, event.thread)
        };
        let owner = top.and_then(|it| it.owner(pc, self.code.attribution(&it.function, pc)));
        let is_result = matches!(input, Input::Result(_));
        if self.follow != Follow::Everything {
            if !is_result {
                self.extend_path(owner.map(|it| it.line), instance, true);
            }
            return demand;
        }
        // The outcome of a wait, say, only tells how the threads were scheduled.
        if top.is_some_and(|it| {
            it.is_allocating || it.is_scheduling && is_result && demand.detour() > 0
        }) {
            return demand;
        }
        let Some(owner) = owner else {
            return self.take_unasked_input(instance, demand);
        };
        let statement = match self.statement {
            Some(same) => same.with(|it| it.input = instance.input),
            None => self.begin_statement(owner, pc, Cause::Input, instance),
        };
        self.statement = Some(statement);
        let demand = self.meet(Some(statement), pc, demand);
        if let Some(op) = self.code.op(pc) {
            self.wait_for_branch(&op, demand.via(cost::CONTROL));
        }
        demand
    }

    /// Meets a demand with an input that no line of the user's asked for. It is put down to a line that
    /// read it, unless it only steered library code.
    fn take_unasked_input(&mut self, instance: Instance, demand: Demand) -> Demand {
        let readers = self.slice.sets.members(demand.readers).iter();
        let reader = readers
            .map(|&it| &self.slice[it])
            .min_by_key(|it| it.distance);
        let Some((line, read)) = reader.and_then(|it| Some((it.line?, it.instance))) else {
            return demand;
        };
        if demand.detour() > 0 {
            return demand;
        }
        let (frame, pc) = (read.frame, read.moment.pc);
        let input = instance.input;
        let statement = self.begin_statement(
            Owner { line, frame, pc },
            pc,
            Cause::Input,
            Instance { input, ..read },
        );
        self.meet(Some(statement), pc, demand)
    }

    /// Meets a demand with what was at `address` at a program's first moment.
    pub fn take_initial(&mut self, first: Moment, address: Address, demand: Demand) {
        let mut instance = self.slice.steps[0].instance;
        instance.input = Some(Input::Initial(first, address));
        if self.follow == Follow::Everything {
            self.take_unasked_input(instance, demand);
        }
    }
}
