//! Caches results by call stack, since comparing a few words is much cheaper than unwinding.

use reprise_abi::{Address, Memory, Registers};
use reprise_symbols::{Frame, Program};
use rustc_hash::FxHashMap;

use crate::epochs::ModuleEpoch;

/// One call stack at an instruction, with a result that was computed from its frames.
pub struct Route<T> {
    pub finding: T,
    /// The return addresses that the finding rests on, each after where it lies.
    returns: Vec<(Address, Address)>,
}

impl<T> Route<T> {
    /// Unwinds as far as `find` asks for frames.
    pub fn follow(
        program: &Program,
        registers: &Registers,
        memory: &dyn Memory,
        find: impl FnOnce(&mut dyn Iterator<Item = Frame>) -> T,
    ) -> Self {
        let (mut returns, mut slot) = (Vec::new(), None);
        let finding = find(
            &mut program.frames(registers, None, memory).inspect(|frame| {
                returns.extend(slot.map(|slot| (slot, frame.pc)));
                slot = frame.cfa.filter(|_| !frame.is_inlined).map(|cfa| cfa - 8);
            }),
        );
        Self { finding, returns }
    }

    /// How much of the stack it takes to recognise it.
    pub fn depth(&self, sp: Address) -> u64 {
        self.returns.last().map_or(0, |&(slot, _)| slot + 8 - sp)
    }
}

/// The routes that have been seen, by their instruction and stack pointer.
pub struct Routes<T>(FxHashMap<(ModuleEpoch, Address, Address), Vec<Route<T>>>);

impl<T> Default for Routes<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T> Routes<T> {
    pub fn find(
        &self,
        epoch: ModuleEpoch,
        registers: &Registers,
        stack: &dyn Memory,
    ) -> Option<&T> {
        let is_there = |&(slot, value): &(Address, Address)| stack.read_u64(slot) == Ok(value.0);
        let mut known = self.0.get(&(epoch, registers.pc, registers.sp()))?.iter();
        Some(&known.find(|it| it.returns.iter().all(is_there))?.finding)
    }

    pub fn add(&mut self, epoch: ModuleEpoch, registers: &Registers, route: Route<T>) {
        let key = (epoch, registers.pc, registers.sp());
        let known = self.0.entry(key).or_default();
        if known.iter().all(|other| other.returns != route.returns) {
            known.push(route);
        }
    }
}
