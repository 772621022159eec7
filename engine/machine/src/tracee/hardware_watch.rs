//! Hardware watchpoints, as a way to learn that some memory was *not* written. They cost
//! the program nothing until it is, and then they only say so once.

use std::mem::offset_of;
use std::sync::OnceLock;

use reprise_abi::{AddressRange, SignalInfo};
use reprise_translator::layout;
use reprise_translator::runtime::Routine;

use super::{Status, Tracee};
use crate::Result;

const WORD: u64 = 8;
const WORDS: usize = 4;
const CONTROL: usize = 7;

pub fn is_hardware_watch(info: &SignalInfo) -> bool {
    (info.signal(), info.code()) == (libc::SIGTRAP, libc::TRAP_HWBKPT)
}

impl Tracee {
    fn set_debug_register(&self, index: usize, value: u64) -> Result<()> {
        let offset = offset_of!(libc::user, u_debugreg) + size_of::<u64>() * index;
        // SAFETY: this request takes an offset and a value, and no pointer.
        unsafe { self.request(libc::PTRACE_POKEUSER, offset, value as usize) }
    }

    /// Sets a hardware watchpoint on these ranges. Says whether that could be done: it covers four
    /// words at most, and a virtual machine may have no such registers. A fork does not inherit it.
    pub fn set_hardware_watch(&mut self, ranges: &[AddressRange]) -> bool {
        static WORKS: OnceLock<bool> = OnceLock::new();
        *WORKS.get_or_init(|| self.test_hardware_watch().unwrap_or(false)) && self.arm(ranges)
    }

    /// Some virtual machines take the registers and then ignore them. So this has the runtime stop
    /// once more, which writes the reason, and sees whether that is noticed.
    fn test_hardware_watch(&mut self) -> Result<bool> {
        if !self.arm(&[AddressRange::sized(layout::EXIT, 1)]) {
            return Ok(false);
        }
        self.divert(Routine::Exit.address().0)?;
        let mut has_fired = false;
        loop {
            match self.wait_alive()? {
                Status::Trap => return self.clear_hardware_watch().map(|_| has_fired),
                Status::Signal(_) => match self.signal_info()? {
                    info if is_hardware_watch(&info) => has_fired = true,
                    info => self.hold(info)?,
                },
                _ => {}
            }
            self.resume()?;
        }
    }

    fn arm(&mut self, ranges: &[AddressRange]) -> bool {
        let words = |range: &AddressRange| {
            (range.start.0 / WORD * WORD..range.end.0).step_by(WORD as usize)
        };
        let words: Vec<_> = ranges.iter().flat_map(words).take(WORDS + 1).collect();
        // For each: enabled; and from bit 16, on writes to any of eight bytes.
        let control = (0..words.len()).map(|index| 1 << (2 * index) | 0b1001 << (16 + 4 * index));
        self.has_hardware_watch = words.len() <= WORDS
            && (words.iter().enumerate())
                .all(|(index, &word)| self.set_debug_register(index, word).is_ok())
            && self.set_debug_register(CONTROL, control.sum()).is_ok();
        self.has_hardware_watch
    }

    /// Removes the hardware watchpoint, and says whether it was still there.
    pub fn clear_hardware_watch(&mut self) -> Result<bool> {
        let was_there = std::mem::take(&mut self.has_hardware_watch);
        if was_there {
            self.set_debug_register(CONTROL, 0)?;
        }
        Ok(was_there)
    }
}
