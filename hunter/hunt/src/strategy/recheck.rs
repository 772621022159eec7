//! Forces the cause of an earlier failure, and its neighbours, on a program that may have changed.

use std::sync::Arc;

use fastrand::Rng;

use super::auto::Auto;
use super::delay::Delay;
use super::{Plan, Strategy};
use crate::guide::Guide;
use crate::holding::Holding;
use crate::knowledge::Knowledge;
use crate::scheduler::{Chooser, History, Stay};
use crate::step::{Choice, Step};
use crate::{CauseKind, Method, Options, SavedCause};

/// Who chooses the steps of the run at hand.
enum Turn {
    /// The old schedule, or the old hold. A rebuilt program no longer has their sites.
    Old(Box<dyn Chooser>),
    /// Holds in the functions of the cause.
    Near,
    /// An ordinary hunt, since a fix may only have moved the fault.
    Anywhere,
}

pub struct Recheck {
    saved: Arc<SavedCause>,
    near: Delay,
    anywhere: Auto,
    turn: Turn,
    turns: u32,
}

impl Recheck {
    pub fn new(saved: Arc<SavedCause>, options: &Options) -> Self {
        Self {
            near: Delay::near(saved.clone(), options),
            anywhere: Auto::new(options),
            saved,
            turn: Turn::Anywhere,
            turns: 0,
        }
    }
}

impl Strategy for Recheck {
    fn plan(&mut self, known: &Knowledge, rng: &mut Rng) -> Plan {
        let saved = &self.saved;
        self.turns += 1;
        let is_near = saved.deviation().is_none() && !saved.places.is_empty();
        self.turn = match self.turns {
            1 => Turn::Old(Box::new(Guide::again(&saved.schedule))),
            2 | 3 if saved.is_same_build && saved.hold.is_some() => {
                Turn::Old(Box::new(Holding::new(saved.hold, self.turns == 3)))
            }
            turns if is_near && !turns.is_multiple_of(4) => Turn::Near,
            _ => Turn::Anywhere,
        };
        let plan = match self.turn {
            Turn::Old(_) => Plan::Directed(saved.conditions),
            Turn::Near => self.near.plan(known, rng),
            Turn::Anywhere => self.anywhere.plan(known, rng),
        };
        match plan {
            Plan::Directed(conditions)
                if saved.kind == CauseKind::Random && self.turns.is_multiple_of(2) =>
            {
                Plan::Directed(conditions.with_entropy(saved.conditions.entropy))
            }
            plan => plan,
        }
    }

    fn learn(&mut self, known: &Knowledge, history: &History) {
        if let Turn::Anywhere = self.turn {
            self.anywhere.learn(known, history);
        }
    }

    fn method(&self) -> Method {
        match self.turn {
            Turn::Anywhere => self.anywhere.method(),
            _ => Method::Delay,
        }
    }
}

impl Chooser for Recheck {
    fn choose(&mut self, choice: Choice<'_>) -> usize {
        match &mut self.turn {
            Turn::Old(chooser) => chooser.choose(choice),
            Turn::Near => self.near.choose(choice),
            Turn::Anywhere => self.anywhere.choose(choice),
        }
    }

    fn stay(&self, chosen: &Step) -> Option<Stay> {
        match &self.turn {
            Turn::Old(chooser) => chooser.stay(chosen),
            Turn::Near => self.near.stay(chosen),
            Turn::Anywhere => self.anywhere.stay(chosen),
        }
    }
}
