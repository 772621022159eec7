//! The result: a graph of steps, each of which stands for all the like runs of one line.

use reprise_abi::{Address, Moment, ThreadId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::LineId;
use crate::demand::{ReaderSets, Readers};

/// The index of a step in its slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepId(pub u32);

/// Why a line is in the slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// The question is about it.
    Question,
    /// It computed or moved a value.
    Value,
    /// One of its branches went one way, or a branch of a library that it called.
    Branch {
        /// The user's own branch, and where it led.
        edge: Option<(Address, Address)>,
    },
    /// It called a function that has a step.
    Call,
    /// It took in something from outside.
    Input,
}

/// Something that came from outside the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// The result of the system call at this moment, or of an instruction such as `rdtsc`.
    Result(Moment),
    /// The byte that the system call at this moment wrote or mapped at this address.
    Byte(Moment, Address),
    /// A byte that another process or a signal's delivery wrote at this moment.
    Outside(Moment),
    /// The byte that was at this address at a program's first moment.
    Initial(Moment, Address),
}

/// One run of a line.
#[derive(Clone, Copy, Debug)]
pub struct Instance {
    /// Just before the last of its instructions that mattered.
    pub moment: Moment,
    /// Who ran it.
    pub thread: ThreadId,
    /// The canonical frame address of the user's frame.
    pub frame: Address,
    /// What it took in, if it is an input.
    pub input: Option<Input>,
    /// If it is a branch, a line that it skipped and that would have changed a value.
    pub skipped: Option<LineId>,
}

impl Instance {
    /// One of which nothing more is known yet.
    pub(crate) fn at(moment: Moment, thread: ThreadId) -> Self {
        Self {
            moment,
            thread,
            frame: Address::NULL,
            input: None,
            skipped: None,
        }
    }
}

/// All the runs of one line that are in the slice for the same cause.
#[derive(Clone, Debug)]
pub struct Step {
    /// `None` for a question about no line of the user's.
    pub line: Option<LineId>,
    /// What the runs have in common.
    pub cause: Cause,
    /// How far it is from the question. It is `None` only while its first run is being walked.
    pub distance: Option<u8>,
    /// How many runs.
    pub count: u64,
    /// The latest of those that are nearest to the question.
    pub instance: Instance,
    pub(crate) own: Readers,
}

/// The steps that a question depends on. The first is the question itself.
#[derive(Default)]
pub struct Slice {
    /// In the order in which they were found.
    pub steps: Vec<Step>,
    ids: FxHashMap<(Option<LineId>, Cause), StepId>,
    /// Steps, and one that they all depend on.
    links: FxHashSet<(Readers, StepId)>,
    pub(crate) sets: ReaderSets,
}

impl Slice {
    /// The step of a line and a cause. A new one has no runs yet.
    pub(crate) fn step(&mut self, line: Option<LineId>, cause: Cause, now: Instance) -> StepId {
        *self.ids.entry((line, cause)).or_insert_with(|| {
            let id = StepId(self.steps.len() as u32);
            self.steps.push(Step {
                line,
                cause,
                distance: None,
                count: 0,
                instance: now,

                own: self.sets.only(id),
            });
            id
        })
    }

    pub(crate) fn link(&mut self, readers: Readers, source: StepId) {
        self.links.insert((readers, source));
    }

    /// Each step with one that it depends on, sorted.
    pub fn dependences(&self) -> Vec<(StepId, StepId)> {
        let pairs = self.links.iter().flat_map(|&(readers, source)| {
            (self.sets.members(readers).iter()).map(move |&reader| (reader, source))
        });
        let mut pairs = Vec::from_iter(pairs.filter(|(reader, source)| reader != source));
        pairs.sort_unstable();
        pairs.dedup();
        pairs
    }
}

impl std::ops::Index<StepId> for Slice {
    type Output = Step;

    fn index(&self, id: StepId) -> &Step {
        &self.steps[id.0 as usize]
    }
}

impl std::ops::IndexMut<StepId> for Slice {
    fn index_mut(&mut self, id: StepId) -> &mut Step {
        &mut self.steps[id.0 as usize]
    }
}
