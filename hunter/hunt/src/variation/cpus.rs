//! Fewer processors than the machine has, as in a container or under `taskset`.

use reprise_abi::syscall::Sysno;

use super::{NextCall, Variation};
use crate::CauseKind;

pub struct Cpus;

impl Variation for Cpus {
    fn kind(&self) -> CauseKind {
        CauseKind::Cpus
    }

    fn values(&self) -> u8 {
        3
    }

    fn is_global(&self) -> bool {
        true
    }

    fn applies(&mut self, next: &mut NextCall<'_, '_>) -> bool {
        next.call.sysno() == Some(Sysno::sched_getaffinity) && next.execution.cpus(next.thread) > 1
    }

    fn apply(&mut self, next: &mut NextCall<'_, '_>, value: u8) {
        next.execution.limit_cpus(next.thread, u32::from(value) + 1);
    }

    fn condition(&self, value: u8, at: &str) -> String {
        let cpus = reprise_words::count(usize::from(value) + 1, "processor");
        format!("it finds{at} that it may use only {cpus}")
    }
}
