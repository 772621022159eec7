//! Comparing what the user's own code holds in the two replays.
//!
//! A frame is compared at each of the user's lines, a heap block when it is freed, and the rest of
//! memory when a process ends. Each may differ only by copies of stand-ins.

use std::rc::Rc;

use reprise_abi::{Address, AddressRange, Gpr, Registers, StreamId, Ticks, stand_in};
use reprise_replayer::{Capture, Probe, ProbeRecord, Probes, Region, Replay};
use reprise_runtimes::glibc;
use rustc_hash::FxHashSet;

use crate::lines::{self, Lines};
use crate::{Binaries, Result};

/// How many bytes are compared at most. That is about a million lines, and half a second.
const BUDGET: u64 = 512 << 20;
const RED_ZONE: i32 = 128;
/// How much is compared of a frame whose size is not known, and of a heap block.
const USUAL_LEN: u16 = 1024;
/// The registers that a function keeps its own values in across a call.
const SAVED: [Gpr; 6] = [Gpr::Rbx, Gpr::Rbp, Gpr::R12, Gpr::R13, Gpr::R14, Gpr::R15];

pub fn saved_registers(registers: &Registers) -> [[u8; 8]; 6] {
    SAVED.map(|it| registers[it].to_le_bytes())
}

/// Whether a few bytes of a stand-in lie by themselves. In a frame, that is a number or a `char`.
fn has_short_piece(real: &[u8], other: &[u8]) -> bool {
    const SHORTEST_COPY: usize = 4;
    let mut rest = real;
    let mut runs = other.chunk_by(|&a, &b| stand_in::has_byte(a) == stand_in::has_byte(b));
    real != other
        && runs.any(|run| rest.split_off(..run.len()) != Some(run) && run.len() < SHORTEST_COPY)
}

/// The state of one such comparison.
#[derive(Clone)]
pub struct VariableCheck {
    pub probes: Probes,
    root: StreamId,
    /// The functions that free a heap block.
    releases: Vec<Address>,
    /// The ends of the regions that are not compared whole: the stacks, whose dead frames mean
    /// nothing, and the environment itself.
    skipped: FxHashSet<Address>,
    bytes_left: u64,
    /// How far the first stream had come at the last comparison.
    reached: Ticks,
    /// From when on the user's variables are not known to be right, if ever.
    pub unchecked_from: Option<Ticks>,
}

impl VariableCheck {
    pub fn new(binaries: &Binaries, root: StreamId) -> Result<Self> {
        let lines = Rc::new(Lines::new(binaries.epochs(root)?));
        let releases = glibc::RELEASE_BLOCK.iter();
        let releases: Vec<_> = releases.flat_map(|it| lines.program().symbol(it)).collect();
        let with_block = |&address| lines::copying(address, Gpr::Rdi, 0, USUAL_LEN);
        let with_frame = |probe: Probe| {
            let len = match probe.frame {
                Some((Gpr::Rsp, size)) => u16::try_from(size + RED_ZONE).unwrap_or(u16::MAX),
                _ => USUAL_LEN,
            };
            let frame = Capture::new(Probe::register(Gpr::Rsp), (-RED_ZONE).into(), len);
            Probe {
                captures: vec![frame],
                ..probe
            }
        };
        let user = lines.user_probes(|_| true);
        let user = Rc::new(move |range| user(range).into_iter().map(with_frame).collect());
        Ok(Self {
            probes: lines::both(user, lines::fixed(releases.iter().map(with_block))),
            root,
            releases,
            skipped: FxHashSet::default(),
            bytes_left: BUDGET,
            reached: Ticks(0),
            unchecked_from: None,
        })
    }

    /// Whether the budget is spent.
    pub fn is_over(&self) -> bool {
        self.bytes_left == 0
    }

    /// Compares the hits of the last run, and at the end of a process its memory.
    pub fn agree(&mut self, [real, other]: [&Replay; 2], is_end: bool) -> bool {
        let mut others = other.hits();
        for hit in real.hits() {
            if real.moment().stream == self.root {
                self.reached = hit.moment.ticks;
            }
            if !(others.next()).is_some_and(|it| self.records_agree(hit.record, it.record)) {
                return false;
            }
        }
        let stacks = real.threads().into_iter().map(|it| it.registers.sp());
        let values = real.trace().environment().places(self.root).first();
        for address in stacks.chain(values.map(|it| it.0)) {
            let region = real.regions().find(|it| it.range.contains(address));
            self.skipped.extend(region.map(|it| it.range.end));
        }
        others.next().is_none() && (!is_end || self.memories_agree([real, other]))
    }

    fn records_agree(&mut self, real: ProbeRecord<'_>, other: ProbeRecord<'_>) -> bool {
        let [bytes, other_bytes] = [real, other].map(ProbeRecord::sole_capture);
        self.spend(ProbeRecord::MIN_LEN + bytes.len() as u64);
        if real.pc() != other.pc() || !stand_in::is_copy(bytes, other_bytes) {
            return false;
        }
        if self.releases.contains(&real.pc()) {
            return true;
        }
        // Optimised code may have a variable in any register. But the others also hold what
        // libraries have left there, which is no reason to keep a secret.
        let registers = [real, other].map(ProbeRecord::registers);
        let [all, other_all] = registers.map(|it| it.gprs.map(u64::to_le_bytes));
        if !stand_in::is_copy(all.as_flattened(), other_all.as_flattened()) {
            self.unchecked_from.get_or_insert(self.reached);
        }
        let [saved, other_saved] = registers.each_ref().map(saved_registers);
        stand_in::is_copy(saved.as_flattened(), other_saved.as_flattened())
            && !has_short_piece(bytes, other_bytes)
    }

    fn memories_agree(&mut self, replays: [&Replay; 2]) -> bool {
        const PIECE: u64 = 1 << 20;
        let is_data =
            |it: &&Region| it.protection.writable() && !self.skipped.contains(&it.range.end);
        for region in Vec::from_iter(replays[0].regions().filter(is_data)) {
            let AddressRange { start, end } = region.range;
            for start in (start.0..end.0).step_by(PIECE as usize).map(Address) {
                let len = PIECE.min(end - start);
                let read = |it: &Replay| it.memory().read_vec(start, len).unwrap_or_default();
                self.spend(len);
                if !self.is_over() && !stand_in::is_copy(&read(replays[0]), &read(replays[1])) {
                    return false;
                }
            }
        }
        true
    }

    fn spend(&mut self, bytes: u64) {
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
        if self.is_over() {
            self.unchecked_from.get_or_insert(self.reached);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_of_a_value_is_told_from_a_copy_of_it() {
        assert!(has_short_piece(b"\0Z\0\0\0", b"\0\x1a\0\0\0"));
        assert!(!has_short_piece(
            b"\0Zq8x\0\x1a",
            b"\0\x1a\x1a\x1a\x1a\0\x1a"
        ));
    }
}
