//! Notes the calls of a run that could go another way, and makes the run's deviation.

use reprise_abi::syscall::Call;
use reprise_abi::{Gpr, ThreadId};

use super::Scheduler;
use crate::description::StepDescription;
use crate::role;
use crate::step::{Kind, Point, SiteId, Step};
use crate::variation::NextCall;

impl Scheduler<'_, '_> {
    /// Shows the variations the call that a thread is about to make.
    pub(super) fn vary(&mut self, id: ThreadId, call: Call) {
        for index in 0..self.variations.len() {
            let (variation_id, variation) = &mut self.variations[index];
            let (variation_id, execution) = (*variation_id, &mut *self.execution);
            if !variation.applies(&mut NextCall {
                execution,
                thread: id,
                call,
            }) {
                continue;
            }
            let code = self.code(id);
            let (registers, memory) = (self.execution.registers(id), self.execution.memory(id));
            let (site, _) = code.locate(registers, &memory);
            let known = &mut self.search_state.knowledge;
            let caller = known
                .callers
                .entry(site)
                .or_insert_with(|| role::caller(&code.calls(registers, &memory)));
            let Some(caller) = caller else {
                continue;
            };
            (known.opportunities.entry((variation_id, site))).or_insert_with(|| caller.clone());
            let deviation = self
                .conditions
                .deviation
                .filter(|it| it.variation == variation_id && it.is_made_at(site));
            let Some(deviation) = deviation else {
                continue;
            };
            self.note_deviation(id, site);
            let next = &mut NextCall {
                execution: self.execution,
                thread: id,
                call,
            };
            self.variations[index].1.apply(next, deviation.value);
        }
    }

    /// Changes the draw that a thread is about to make for a `select!`, if the run varies that.
    pub(super) fn vary_select(&mut self, id: ThreadId) -> Option<()> {
        let (bound, mut registers) = (
            self.conditions.select_bound()?,
            *self.execution.registers(id),
        );
        let (site, _) = self.code(id).locate(&registers, &self.execution.memory(id));
        let is_due = self.conditions.deviation?.is_made_at(site);
        // The thread comes here once more, with the new bound.
        if is_due && registers[Gpr::Rdi] as u32 != bound {
            registers[Gpr::Rdi] = bound.into();
            self.note_deviation(id, site);
            self.thread(id).diversion = Some(registers);
        }
        Some(())
    }

    /// Lists the call that a thread stands before, if it is the first to be changed at its site.
    fn note_deviation(&mut self, id: ThreadId, site: SiteId) {
        if self.history.deviated.iter().any(|it| it.point.site == site) {
            return;
        }
        let (code, thread) = (self.code(id), self.thread(id).name);
        let step = Step {
            point: Point {
                thread,
                site,
                visit: 1,
            },
            kind: Kind::Call,
            object: None,
        };
        self.history.deviated.push(StepDescription {
            moment: Some(self.execution.moment(id).into()),
            ..StepDescription::new(&code, self.execution, id, &step)
        });
    }
}
