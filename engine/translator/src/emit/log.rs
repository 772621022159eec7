//! The code that writes the [instruction log](crate::LogEntry). None of it touches the flags.

use reprise_abi::{Address, Gpr};

use super::Emitter;
use super::transfer::{SHORT_JUMP, condition_of};
use crate::asm::Operand;
use crate::body::Body;
use crate::convention::{self, BUDGET, LINK, TARGET};
use crate::layout::{Exit, LOG_ENTRIES, LOG_ROOM, LOG_WORD_COUNT, LOG_WORDS};
use crate::{Convention, LogEntry, Logged};

impl Emitter<'_> {
    /// Logs what is wanted of an instruction. It comes last before it, so that it runs exactly if
    /// the instruction does.
    pub(super) fn log_instruction(&mut self, body: &Body, index: usize) {
        let step = &body.steps[index];
        let wanted = self.source.logged(&step.instruction);
        let begins_block = step.is_label
            || (body.steps[..index].last()).is_none_or(|it| LogEntry::follows(&it.instruction))
            || self.logged_words + wanted.len() > LogEntry::MOST_LOGGED;
        if !begins_block && wanted.is_empty() {
            return;
        }
        self.convention.leave(&mut self.asm);
        if begins_block {
            self.log_entry(step.pc());
        }
        self.logged_words += wanted.len();
        for value in wanted {
            match value {
                Logged::Address(operand) => self.load_address(operand),
                Logged::Register(it) if Convention::BETWEEN.in_memory(it) => {
                    self.asm.load(LINK, convention::slot(it))
                }
                Logged::Register(it) => self.asm.load(LINK, it),
                Logged::StackWord(offset) => self.asm.load(LINK, Operand::Based(Gpr::Rsp, offset)),
                Logged::Condition => self.asm.set_if(condition_of(step), LINK),
            }
            self.asm.load(TARGET, LOG_WORD_COUNT);
            (self.asm).store(Operand::Element(LOG_WORDS.start, TARGET), LINK);
            self.asm.lea(TARGET, Operand::Based(TARGET, 1));
            self.asm.store(LOG_WORD_COUNT, TARGET);
        }
        self.convention.enter(&mut self.asm);
    }

    /// Makes an entry, or stops at `pc` if the log is full. For use between units.
    pub(super) fn log_entry(&mut self, pc: Address) {
        self.logged_words = 0;
        self.asm.load(TARGET, LOG_ROOM);
        self.asm.exchange(TARGET, Gpr::Rcx);
        let is_full = self.asm.short_jump_if_rcx_is_zero();
        let has_room = self.asm.short_jump(&[SHORT_JUMP]);
        self.asm.land(is_full);
        self.asm.load(Gpr::Rcx, TARGET);
        self.exit(Exit::Budget, pc);
        self.asm.land(has_room);
        self.asm.exchange(TARGET, Gpr::Rcx);

        let word = |index: u64| Operand::Element(LOG_ENTRIES.start + 8 * index, TARGET);
        (self.asm).lea(TARGET, Operand::Based(TARGET, -(LogEntry::WORDS as i32)));
        self.asm.store(LOG_ROOM, TARGET);
        self.asm.constant(LINK, pc);
        self.asm.store(word(0), LINK);
        self.asm.store(word(1), Gpr::Rsp);
        self.asm.store(word(2), BUDGET);
        self.asm.load(LINK, LOG_WORD_COUNT);
        self.asm.store(word(3), LINK);
    }
}
