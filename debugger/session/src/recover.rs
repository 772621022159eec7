//! Recovers the values that optimised code has lost, from the last moment at which it had them.

use reprise_abi::{Address, Moment, ThreadId};
use reprise_symbols::Frame;
use reprise_symbols::registers::Known;
use reprise_values::value::Context;
use reprise_values::variables::Recovered;
use rustc_hash::FxHashMap;

use crate::process::{Filter, Process, Scan};
use crate::{CaveatKind, Result, limits, lines};

impl Process {
    /// Finds the variables of a frame that are wanted. Returns whether it has found any.
    pub(crate) fn recover(
        &mut self,
        thread: ThreadId,
        frame: &Frame,
        recovered: &Recovered,
    ) -> Result<bool> {
        let mut wanted = recovered.wanted();
        let (Some(cfa), false) = (frame.cfa, wanted.is_empty()) else {
            return Ok(false);
        };
        let (now, program) = (self.replay.moment(), self.program().clone());
        let addresses = wanted.iter().flat_map(|it| &it.last_known).map(|it| it.0);
        let probes = lines::fixed(addresses.map(|at| lines::probe(at, program.cfa_rule(at))));
        let filter = Filter {
            frame_floor: cfa,
            ..Filter::new(probes).on(thread)
        };

        let mut found = Vec::new();
        self.scan_backward(filter.only_probes(), |process, until| {
            if now.ticks.since(until.ticks) > limits::RECOVERY_TICKS {
                let text = "some variables were last known too long ago to be looked up; go back to see them";
                process.add_caveat(CaveatKind::Limit, text);
                return Ok(Some(()));
            }
            let mut latest = FxHashMap::<Address, Moment>::default();
            process.scan_hits(Scan::until(until), &filter, |hit| {
                if hit.record.frame() == cfa && hit.moment < now {
                    latest.insert(hit.moment.pc, hit.moment);
                }
            })?;
            for variable in std::mem::take(&mut wanted) {
                match (variable.last_known.iter()).filter_map(|(at, _)| latest.get(at)).max() {
                    Some(&moment) => found.push((moment, variable)),
                    None => wanted.push(variable),
                }
            }
            Ok(wanted.is_empty().then_some(()))
        })?;

        found.sort_by_key(|&(moment, _)| moment);
        let mut has_found = false;
        for (moment, lost) in found {
            if !(lost.last_known.iter()).any(|it| it.0 == moment.pc && it.1.is_some()) {
                continue;
            }
            self.seek(moment)?;
            let vectors = self.replay.vectors(thread);
            let registers = Known::all(self.replay.registers(), vectors.as_ref());
            let cx = Context::new(&program, registers, self.replay.memory());
            lost.value.set(lost.read(moment.pc, &cx));
            has_found |= lost.value.get().is_some();
        }
        self.seek(now)?;
        Ok(has_found)
    }
}
