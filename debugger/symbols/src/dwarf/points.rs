//! What is cached about a function's code: its control flow, and where its lines are hit.

use std::cell::OnceCell;

use iced_x86::Mnemonic;
use smallvec::SmallVec;

use super::{ScopeIndex, SourceLine};

/// A function's points, once they are known.
#[derive(Default)]
pub struct Points {
    pub user: OnceCell<Vec<Point>>,
    pub all: OnceCell<Vec<Point>>,
    /// Kept only for the functions whose variables are looked at.
    pub runs: OnceCell<Vec<Run>>,
}

/// An address at which a line is hit.
pub struct Point {
    pub address: u64,
    pub source: SourceLine,
    /// The function or inlined call that the line is in.
    pub frame: ScopeIndex,
    /// Whether this is the first point of that frame.
    pub is_first: bool,
}

/// Straight code from one row of the line table and one scope: a node of the control-flow graph.
pub struct Run {
    pub address: u64,
    pub end: u64,
    /// The innermost scope.
    pub scope: ScopeIndex,
    /// The line in that scope.
    pub source: Option<SourceLine>,
    pub column: u32,
    /// Whether the run does not count as code of any line, in any frame.
    pub is_setup: bool,
    /// Whether a hit may be here, as far as the line table goes.
    pub is_statement: bool,
    /// Whether all that it does is copy data.
    pub only_moves: bool,
    pub stores: bool,
    /// What it does besides.
    pub work: SmallVec<[Work; 4]>,
    /// Whether only a side entrance leads to it.
    pub is_aside: bool,
    pub is_entrance: bool,
    pub successors: SmallVec<[usize; 2]>,
    /// Runs that are aside are no predecessors of those that are not.
    pub predecessors: SmallVec<[usize; 2]>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Work {
    Call,
    Other(Mnemonic),
}
