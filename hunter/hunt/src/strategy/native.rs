//! Reruns the program as `record` would, with its real clock and randomness.

use fastrand::Rng;

use super::{Plan, Strategy};
use crate::Method;
use crate::knowledge::Knowledge;
use crate::scheduler::Chooser;
use crate::step::Choice;

pub struct Native;

impl Strategy for Native {
    fn plan(&mut self, _: &Knowledge, _: &mut Rng) -> Plan {
        Plan::Free
    }

    fn method(&self) -> Method {
        Method::Native
    }
}

impl Chooser for Native {
    fn choose(&mut self, choice: Choice<'_>) -> usize {
        choice.current.unwrap_or(0)
    }
}
