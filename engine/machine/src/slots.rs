//! Lending a process the state of several threads, so that it can switch among them without a stop.

use std::rc::Rc;
use std::time::Duration;

use reprise_abi::{Address, AddressRange, Registers, VectorState, timespec};
use reprise_translator::journal::WaiterCount;
use reprise_translator::layout::{IS_TIMING_THREADS, RUNNING_SLOT, SLOTS, SLOTS_END};
use reprise_translator::slot;

use crate::Machine;
use crate::tracee::trimmed;

/// The ticket of a thread that waits for nothing.
const NO_TICKET: u64 = -1_i64 as u64;

/// All of a thread that the processor holds while it runs.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// Its general registers.
    pub registers: Registers,
    /// Its vector registers. They must have come from this processor, as those that a
    /// [`Tracee`](crate::Tracee) gives have.
    pub vectors: Rc<VectorState>,
}

/// The place of one thread among those of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot(pub usize);

impl Slot {
    /// How many threads a run may have.
    pub const COUNT: usize = slot::COUNT as usize;

    fn field(self, offset: u64) -> Address {
        SLOTS.start + self.0 as u64 * slot::LEN + offset
    }
}

/// Whether a process may set the bases of `fs` and `gs`, which a switch takes. That came with Linux 5.9.
pub fn can_switch_threads() -> bool {
    const HWCAP2_FSGSBASE: u64 = 2;
    // SAFETY: it takes no pointer.
    unsafe { libc::getauxval(libc::AT_HWCAP2) & HWCAP2_FSGSBASE != 0 }
}

impl Machine {
    /// Lets the next run switch among the first `count` slots. Its own thread has the `first`, and
    /// the others must be [filled](Self::fill_slot).
    pub fn use_slots(&mut self, count: usize, first: Slot) {
        self.first_slot = first;
        self.cache
            .shared
            .set_word(SLOTS_END, Slot(count).field(0).0);
    }

    /// Puts a thread that can run in a slot. `in_call` says whether it has begun a system call.
    pub fn fill_slot(&mut self, slot: Slot, context: &Context, in_call: bool) {
        let (shared, registers) = (&mut self.cache.shared, &context.registers);
        let room = AddressRange::sized(slot.field(slot::VECTORS), slot::VECTORS_LEN);
        let (room, image) = (shared.clear(room), &context.vectors.0);
        let len = image.len().min(room.len());
        room[..len].copy_from_slice(&image[..len]);
        shared.set_words(slot.field(slot::REGISTERS), registers.gprs);
        shared.set_word(slot.field(slot::FLAGS), registers.flags);
        shared.set_word(slot.field(slot::PC), registers.pc.0);
        let bases = [registers.fs_base.0, registers.gs_base.0];
        shared.set_words(slot.field(slot::BASES), bases);
        shared.set_word(slot.field(slot::IN_CALL), in_call.into());
        self.set_ticket(slot, Address::NULL, NO_TICKET);
    }

    /// Has the thread in a slot wait on a private futex word, with so many waiters `ahead` of it.
    pub fn set_ticket(&mut self, slot: Slot, word: Address, ahead: u64) {
        let shared = &mut self.cache.shared;
        shared.set_word(slot.field(slot::WOKEN), WaiterCount::of(word).woken.0);
        shared.set_word(slot.field(slot::TICKET), ahead);
    }

    /// Whether a thread that the last run has left waiting on `word` has yet to be woken.
    pub fn still_waits(&self, slot: Slot, word: Address) -> bool {
        let shared = &self.cache.shared;
        shared.word(WaiterCount::of(word).woken) <= shared.word(slot.field(slot::TICKET))
    }

    /// The timeout of that wait, if its call has one.
    pub fn timeout_in(&self, slot: Slot) -> Option<Duration> {
        let time = AddressRange::sized(slot.field(slot::TIMEOUT), 16);
        timespec::decode(self.cache.shared.bytes(time))
    }

    /// A thread that the last run has switched away from.
    pub fn context_in(&self, slot: Slot) -> Context {
        let word = |offset| self.cache.shared.word(slot.field(offset));
        let mut context = Context::default();
        context.registers.gprs = std::array::from_fn(|it| word(slot::REGISTERS + 8 * it as u64));
        context.registers.flags = word(slot::FLAGS);
        context.registers.pc = Address(word(slot::PC));
        self.take_from_slot(slot, &mut context);
        context
    }

    /// Keeps every thread on its own kernel thread from now on, so that its CPU time is its own.
    pub fn keep_threads_apart(&mut self) {
        self.cache.shared.set_word(IS_TIMING_THREADS, 1);
    }

    pub(crate) fn enter_first_slot(&mut self, context: &Context) {
        self.fill_slot(self.first_slot, context, false);
        (self.cache.shared).set_word(RUNNING_SLOT, self.first_slot.field(0).0);
    }

    /// Completes the context of the thread that has stopped, with what it has left in its slot.
    pub(crate) fn leave_running_slot(&self, context: &mut Context) {
        let offset = Address(self.cache.shared.word(RUNNING_SLOT)) - SLOTS.start;
        self.take_from_slot(Slot((offset / slot::LEN % slot::COUNT) as usize), context);
    }

    fn take_from_slot(&self, slot: Slot, context: &mut Context) {
        let shared = &self.cache.shared;
        let image = AddressRange::sized(slot.field(slot::VECTORS), slot::VECTORS_LEN);
        context.vectors = trimmed(shared.bytes(image)).into();
        let [fs, gs] = [0, 8].map(|it| Address(shared.word(slot.field(slot::BASES + it))));
        (context.registers.fs_base, context.registers.gs_base) = (fs, gs);
    }
}
