//! The memory that a watch is on, and how long it holds the same value.

use reprise_abi::{Address, AddressRange, Memory, Moment, ThreadId};
use reprise_expr::Located;
use reprise_symbols::{Frame, ScopeId};
use reprise_values::Style;

use super::variable::Holder;
use crate::process::Process;

/// The memory that an expression named, when it was asked about.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub place: Located,
    pub asked_at: Moment,
    /// Before this and from `until` on, the memory is another's. `None` if no bound is known.
    pub since: Option<Moment>,
    pub until: Option<Moment>,
    pub owner: Option<OwningFrame>,
    /// `None` unless it lies in one of the user's variables, which has no value outside of its scope.
    pub variable: Option<Holder>,
    /// Whether it was asked about in a downloaded crate, whose code then counts as the user's.
    pub is_in_dependency: bool,
}

/// The frame that a value on the stack lies in.
#[derive(Clone, Debug)]
pub(crate) struct OwningFrame {
    pub thread: ThreadId,
    pub cfa: Address,
    pub function: ScopeId,
}

impl Target {
    pub fn range(&self) -> AddressRange {
        self.place.range()
    }

    /// Which of some frames it lies in.
    pub fn owning_frame(&self, frames: &[Frame]) -> Option<usize> {
        let owner = self.owner.as_ref()?;
        (frames.iter()).position(|it| it.cfa == Some(owner.cfa) && it.scope == owner.function)
    }

    pub fn is_alive(&self, process: &Process) -> bool {
        let now = process.replay.moment();
        let is_on_stack = |owner: &OwningFrame| {
            (process.frames(owner.thread)).is_some_and(|it| self.owning_frame(&it).is_some())
        };
        self.since <= Some(now)
            && self.until.is_none_or(|until| now <= until)
            && self.owner.as_ref().is_none_or(is_on_stack)
    }

    pub fn bytes(&self, process: &Process) -> Option<Vec<u8>> {
        let (memory, range) = (process.replay.memory(), self.range());
        memory.read_vec(range.start, range.len()).ok()
    }

    /// Whether its value takes in memory besides its own.
    pub fn points_out(&self, process: &Process) -> bool {
        let (_, shown) = self.place.observe(process.replay.memory());
        (shown.iter()).any(|&it| !it.is_empty() && !self.range().covers(it))
    }

    /// Those of its own bytes that make up its value in `memory`. They leave out padding, other
    /// variants and the state of a lock.
    pub fn significant_bytes(&self, memory: &dyn Memory) -> Vec<AddressRange> {
        let (text, read) = self.place.observe(memory);
        let own = Vec::from_iter(read.iter().filter_map(|it| it.intersect(self.range())));
        match is_opaque(&text) || own.is_empty() {
            true => vec![self.range()],
            false => own,
        }
    }

    /// Whether a change to some of its bytes makes a difference to its value.
    pub fn depends_on(&self, memory: &dyn Memory, part: AddressRange) -> bool {
        part.covers(self.range())
            || self
                .significant_bytes(memory)
                .iter()
                .any(|it| it.overlaps(part))
    }

    /// Its value, as `{:?}` shows it.
    pub fn text(&self, process: &Process) -> String {
        self.place.print(process.replay.memory(), Style::BRIEF)
    }
}

/// Whether the text of a value leaves some of it out.
pub(super) fn is_opaque(text: &str) -> bool {
    ["…", "MaybeUninit<", "UnsafeCell {"]
        .iter()
        .any(|it| text.contains(it))
}
