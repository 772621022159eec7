//! Takes the strategies that direct in turn. Each learns from its own runs, and `feedback` from all.

use fastrand::Rng;

use super::{Plan, Strategy};
use crate::knowledge::Knowledge;
use crate::scheduler::{Chooser, History, Stay};
use crate::step::{Choice, Step};
use crate::{Method, Options, Shard};

/// The first run knows no site, and a random walk needs none. Delays find the most, and soonest. The
/// last two are slow to pay, so a short hunt never gets to them.
const TURNS: [Method; 23] = {
    use Method::*;
    [
        Random, Delay, Delay, Feedback, Delay, Random, Delay, Pct, Delay, Feedback, Delay, Random,
        Delay, Pct, Delay, Feedback, Delay, Random, Delay, Pct, Delay, Bounded, Bounded,
    ]
};

pub struct Auto {
    members: Vec<Box<dyn Strategy>>,
    turns: usize,
    /// The member that has planned the run at hand.
    active: usize,
}

impl Auto {
    pub fn new(options: &Options) -> Self {
        use Method::*;
        let methods = [Feedback, Random, Delay, Pct, Bounded];
        // Each shard is the whole of a hunt with another seed, so that seed alone repeats it.
        let options = &Options {
            seed: options.own_seed(),
            shard: Shard::default(),
            ..options.clone()
        };
        Self {
            members: methods.map(|method| super::new(method, options)).into(),
            turns: 0,
            active: 0,
        }
    }
}

impl Strategy for Auto {
    fn plan(&mut self, known: &Knowledge, rng: &mut Rng) -> Plan {
        loop {
            let method = TURNS[self.turns % TURNS.len()];
            self.turns += 1;
            let member = self.members.iter().position(|it| it.method() == method);
            self.active = member.unwrap_or(0);
            match self.members[self.active].plan(known, rng) {
                Plan::Exhausted => {}
                plan => return plan,
            }
        }
    }

    fn learn(&mut self, known: &Knowledge, history: &History) {
        for (index, member) in self.members.iter_mut().enumerate() {
            if index == self.active || member.method() == Method::Feedback {
                member.learn(known, history);
            }
        }
    }

    fn method(&self) -> Method {
        self.members[self.active].method()
    }
}

impl Chooser for Auto {
    fn choose(&mut self, choice: Choice<'_>) -> usize {
        self.members[self.active].choose(choice)
    }

    fn stay(&self, chosen: &Step) -> Option<Stay> {
        self.members[self.active].stay(chosen)
    }
}
