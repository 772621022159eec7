//! Changing the vector registers on the way into a run. Through ptrace that costs as much as a stop.

use reprise_abi::{Registers, VectorState};
use reprise_translator::layout::{SWAP_PARTS, VECTORS_IN, VECTORS_OUT};

use crate::tracee::trimmed;
use crate::{Machine, Pause, Result, ResumeRequest, Tracee};

/// All that a process has without asking the kernel: from x87 to AVX-512, protection keys, and APX.
const PARTS: u64 = 0x8_02ff;

impl Machine {
    /// Like [`run`](Self::run), for a thread whose `vectors` are not in the processor yet. They must
    /// have come from this processor. Also gives those that were there, unless nothing has run.
    pub fn run_with_vectors(
        &mut self,
        tracee: &mut Tracee,
        (registers, vectors): (&mut Registers, &VectorState),
        request: ResumeRequest,
    ) -> Result<(Pause, Option<VectorState>)> {
        let (shared, room) = (&mut self.cache.shared, VECTORS_IN.len() as usize);
        shared.clear(VECTORS_IN);
        shared.clear(VECTORS_OUT);
        shared.write(VECTORS_IN.start, &vectors.0[..vectors.0.len().min(room)]);
        shared.set_word(SWAP_PARTS, PARTS);
        let pause = self.run(tracee, registers, request);
        let shared = &mut self.cache.shared;
        let replaced = (shared.word(SWAP_PARTS) == 0).then(|| trimmed(shared.bytes(VECTORS_OUT)));
        shared.set_word(SWAP_PARTS, 0);
        Ok((pause?, replaced))
    }
}
