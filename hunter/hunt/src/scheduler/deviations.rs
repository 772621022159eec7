//! Notes the calls of a run that could go another way, and makes the run's deviation.

use reprise_abi::ThreadId;
use reprise_abi::syscall::Call;

use super::Scheduler;
use crate::description::StepDescription;
use crate::role;
use crate::step::{Kind, Point, Step};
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
            let (code, thread) = (self.code(id), self.thread(id).name);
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
            let deviation = self.conditions.deviation.filter(|it| {
                it.variation == variation_id && it.site.is_none_or(|only| only == site)
            });
            let Some(deviation) = deviation else {
                continue;
            };
            let deviated = &mut self.history.deviated;
            if deviated.iter().all(|it| it.point.site != site) {
                let point = Point {
                    thread,
                    site,
                    visit: 1,
                };
                let step = Step {
                    point,
                    kind: Kind::Call,
                    object: None,
                };
                deviated.push(StepDescription {
                    moment: Some(self.execution.moment(id).into()),
                    ..StepDescription::new(&code, self.execution, id, &step)
                });
            }
            let next = &mut NextCall {
                execution: self.execution,
                thread: id,
                call,
            };
            self.variations[index].1.apply(next, deviation.value);
        }
    }
}
