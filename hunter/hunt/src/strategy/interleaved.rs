//! Puts extra runs, each with one decision, between those of a strategy.

use fastrand::Rng;

use super::{Plan, Strategy};
use crate::knowledge::Knowledge;
use crate::scheduler::{Chooser, History, Stay};
use crate::step::{Choice, Conditions, Step};
use crate::{Method, Statistics};

/// A source of such runs.
pub trait ExtraRuns {
    /// The next run, if it is to be an extra one.
    fn plan(&mut self, known: &Knowledge, rng: &mut Rng) -> Option<(Conditions, Box<dyn Chooser>)>;

    /// Takes note of a run that is over, extra or not.
    fn learn(&mut self, history: &History);
}

pub struct Interleaved<E> {
    main: Box<dyn Strategy>,
    extra: E,
    /// Who chooses, if the run at hand is an extra one.
    chooser: Option<Box<dyn Chooser>>,
}

impl<E> Interleaved<E> {
    pub fn new(main: Box<dyn Strategy>, extra: E) -> Self {
        Self {
            main,
            extra,
            chooser: None,
        }
    }
}

impl<E: ExtraRuns> Strategy for Interleaved<E> {
    fn plan(&mut self, known: &Knowledge, rng: &mut Rng) -> Plan {
        let conditions;
        (conditions, self.chooser) = self.extra.plan(known, rng).unzip();
        conditions.map_or_else(|| self.main.plan(known, rng), Plan::Directed)
    }

    fn learn(&mut self, known: &Knowledge, history: &History) {
        self.extra.learn(history);
        if self.chooser.is_none() {
            self.main.learn(known, history);
        }
    }

    fn method(&self) -> Method {
        match self.chooser {
            Some(_) => Method::Delay,
            None => self.main.method(),
        }
    }

    fn add_to(&self, statistics: &mut Statistics, known: &Knowledge) {
        self.main.add_to(statistics, known);
    }
}

impl<E> Chooser for Interleaved<E> {
    fn choose(&mut self, choice: Choice<'_>) -> usize {
        match &mut self.chooser {
            Some(chooser) => chooser.choose(choice),
            None => self.main.choose(choice),
        }
    }

    fn stay(&self, chosen: &Step) -> Option<Stay> {
        match &self.chooser {
            Some(chooser) => chooser.stay(chosen),
            None => self.main.stay(chosen),
        }
    }
}
