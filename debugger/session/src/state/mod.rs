//! The parts of a comparison of two runs: the lines that each ran, the bytes that it read, and
//! experiments that copy state from one into the other.

mod copies;
mod disruptions;
mod experiment;
mod line_trace;
mod own_channels;
mod readings;
mod symptom;

use reprise_abi::{Address, AddressRange};
use reprise_statediff::{Differences, State};
use reprise_symbols::Frame;

pub use self::disruptions::Disruption;
pub use self::experiment::{Experiment, ExperimentRunner};
pub use self::line_trace::{LineFilter, LineTrace, Span, Step, WorkerId};
pub use self::readings::Reading;
pub use self::symptom::{PanicProbes, Symptom};
use crate::Session;

impl Session {
    /// Whether the user's code has types, and is not optimised.
    pub fn is_debug_build(&self) -> bool {
        crate::tasks::is_debug_build(self.program())
    }

    /// How the variables here differ from those where `other` stands, in a run of the same program.
    pub fn differences(&self, other: &Self) -> Differences {
        let mut stacks = [self, other].map(|session| vec![session.frames().to_vec()]);
        let others = other.threads();
        for thread in self.threads() {
            let is_free = ![self.thread(), other.thread()].contains(&thread.id);
            if let Some(counterpart) = others.iter().find(|it| it.id == thread.id && is_free) {
                stacks[0].push(thread.frames);
                stacks[1].push(counterpart.frames.clone());
            }
        }
        Differences::between([self.state(&stacks[0]), other.state(&stacks[1])])
    }

    fn state<'a>(&'a self, stacks: &'a [Vec<Frame>]) -> State<'a> {
        State {
            program: self.program(),
            memory: self.memory(),
            stacks,
        }
    }

    /// The memory that a use of `expression` is likely to touch: what it leads to through pointers,
    /// cells and locks, and the start of whatever that holds a pointer to, as a channel's end does.
    pub fn footprint(&self, expression: &str) -> Vec<AddressRange> {
        /// As in `&Arc<Mutex<Box<T>>>`.
        const MOST_LAYERS: usize = 4;
        const LARGEST_HANDLE: u64 = 64;
        let layers = (0..=MOST_LAYERS).map(|count| format!("{}({expression})", "*".repeat(count)));
        let located = layers.filter_map(|layer| self.locate(&layer).ok());
        let ranges: Vec<_> = located.map(|place| place.range()).collect();
        let innermost = ranges.last().filter(|range| range.len() <= LARGEST_HANDLE);
        let slots = innermost
            .into_iter()
            .flat_map(|it| (it.start.0..it.end.0).step_by(8));
        let targets = slots.filter_map(|slot| {
            let target = Address(self.memory().read_u64(Address(slot)).ok()?);
            let is_data =
                self.memory().read_u32(target).is_ok() && !self.program().is_in_file(target);
            is_data.then_some(AddressRange::sized(target, 1))
        });
        let targets: Vec<_> = targets.collect();
        [ranges, targets].concat()
    }
}
