//! Control dependence within a function (Ferrante, Ottenstein and Warren, 1987).
//!
//! Paths that end in a panic are left out, or each line would depend on every overflow check before it.

use std::ops::Range;

use iced_x86::FlowControl;
use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};
use reprise_abi::Address;
use reprise_symbols::points::Listing;
use smallvec::SmallVec;

/// The index of a basic block in its function.
pub type BlockId = u32;

/// Stands for code that depends on no branch, and so only on the call of its function.
pub const UNCONDITIONAL: BlockId = BlockId::MAX;

struct Block {
    start: Address,
    /// The address of its last instruction.
    last: Address,
    /// Positions in the function's listing.
    instructions: Range<usize>,
    successors: SmallVec<[BlockId; 2]>,
    /// Its immediate post-dominator. `None` if the function never returns from here.
    join: Option<BlockId>,
    /// The blocks whose branches decide whether it runs.
    controllers: SmallVec<[BlockId; 2]>,
}

/// A function's basic blocks, sorted by address.
#[derive(Default)]
pub struct ControlFlow {
    blocks: Vec<Block>,
}

impl ControlFlow {
    pub fn new(listing: &Listing<'_>, bias: u64) -> Self {
        let code = &listing.instructions;
        let successors = Vec::from_iter((0..code.len()).map(|at| listing.successors(at)));
        let mut starts = vec![0, code.len()];
        for (at, targets) in successors.iter().enumerate() {
            if targets[..] != [at + 1] || is_branch(code[at].flow_control()) {
                starts.extend(targets.iter().chain([&(at + 1)]));
            }
        }
        starts.sort_unstable();
        starts.dedup();
        let block = |bounds: &[usize]| {
            let targets = successors[bounds[1] - 1].iter();
            let ids = targets.map(|target| starts.partition_point(|it| it < target) as BlockId);
            let mut successors = SmallVec::from_iter(ids);
            successors.sort_unstable();
            successors.dedup();
            Block {
                start: Address(code[bounds[0]].ip()) + bias,
                last: Address(code[bounds[1] - 1].ip()) + bias,
                instructions: bounds[0]..bounds[1],
                successors,
                join: None,
                controllers: SmallVec::new(),
            }
        };
        let mut flow = Self {
            blocks: starts.windows(2).map(block).collect(),
        };
        flow.find_joins(
            |block| match code[block.instructions.end - 1].flow_control() {
                FlowControl::Return => true,
                // It is a tail call if it leaves the function.
                FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => {
                    block.successors.is_empty()
                }
                FlowControl::ConditionalBranch => {
                    let target = code[block.instructions.end - 1].near_branch_target();
                    listing.position(target).is_none()
                }
                _ => false,
            },
        );
        flow.find_controllers();
        flow
    }

    /// Post-dominators are the dominators of the reversed graph, from one node for all the exits.
    fn find_joins(&mut self, returns: impl Fn(&Block) -> bool) {
        let exit = self.blocks.len() as BlockId;
        let ever_returns = self.blocks.iter().any(&returns);
        let edges = (0..).zip(&self.blocks).flat_map(|(id, block)| {
            let is_exit = returns(block) || !ever_returns && block.successors.is_empty();
            let targets = block.successors.iter().copied();
            (targets.chain(is_exit.then_some(exit))).map(move |target| (target, id))
        });
        let reversed = DiGraph::<(), ()>::from_edges(edges.chain([(exit, exit)]));
        let tree = dominators::simple_fast(&reversed, exit.into());
        for (id, block) in self.blocks.iter_mut().enumerate() {
            let join = tree.immediate_dominator(NodeIndex::new(id));
            block.join = join.map(|it| it.index() as BlockId);
        }
    }

    fn find_controllers(&mut self) {
        for id in 0..self.blocks.len() {
            let (join, mut ways) = (self.blocks[id].join, self.blocks[id].successors.clone());
            ways.retain(|it| self.blocks[*it as usize].join.is_some());
            for mut next in ways.into_iter().map(Some) {
                while next != join
                    && let Some(block) = next.and_then(|it| self.blocks.get_mut(it as usize))
                {
                    block.controllers.push(id as BlockId);
                    next = block.join;
                }
            }
        }
    }

    pub fn block_at(&self, pc: Address) -> Option<BlockId> {
        let after = self.blocks.partition_point(|it| it.start <= pc);
        Some(after.checked_sub(1)? as BlockId)
    }

    /// The block of `pc`, unless that is [`UNCONDITIONAL`].
    pub fn region_at(&self, pc: Address) -> BlockId {
        let is_conditional = |&id: &BlockId| {
            let block = &self.blocks[id as usize];
            block.join.is_none() || !block.controllers.is_empty()
        };
        (self.block_at(pc).filter(is_conditional)).unwrap_or(UNCONDITIONAL)
    }

    /// The branches that a region depends on. The way to a panic depends on whichever came last.
    pub fn branches_of(&self, region: BlockId) -> Vec<Address> {
        let branches = self.blocks.iter().filter(|it| it.successors.len() > 1);
        let all = branches.map(|it| it.last);
        all.filter(|&it| self.controls(it, region)).collect()
    }

    pub fn controls(&self, branch: Address, region: BlockId) -> bool {
        self.blocks.get(region as usize).is_some_and(|block| {
            let is_it = |&id: &BlockId| self.blocks[id as usize].last == branch;
            block.join.is_none() || block.controllers.iter().any(is_it)
        })
    }

    /// Each block's first instruction, as a position in the listing.
    pub fn starts(&self) -> impl Iterator<Item = usize> {
        self.blocks.iter().map(|it| it.instructions.start)
    }

    /// For each way that a branch can go: the branch, the way, and the instructions that only the
    /// other ways lead to before they all meet again.
    pub fn skipped(&self) -> impl Iterator<Item = (Address, Address, Vec<Range<usize>>)> {
        let branches = self.blocks.iter().filter(|it| it.successors.len() > 1);
        branches.flat_map(move |block| {
            let ways = block.successors.iter().map(|&way| self.reach(block, way));
            let ways = Vec::from_iter(ways);
            let is_real = ways.iter().filter(|it| it.is_some()).count() > 1;
            let mut all = Vec::from_iter(ways.iter().flatten().flatten().copied());
            all.sort_unstable();
            all.dedup();
            let ways = block.successors.iter().zip(ways).filter(move |_| is_real);
            ways.filter_map(move |(&way, own)| {
                let own = own?;
                let others = all.iter().filter(|it| own.binary_search(it).is_err());
                let code = others.map(|&id| self.blocks[id as usize].instructions.clone());
                Some((block.last, self.blocks[way as usize].start, code.collect()))
            })
        })
    }

    /// The blocks from `way` up to the branch's join, sorted. `None` if it leads to a panic.
    fn reach(&self, branch: &Block, way: BlockId) -> Option<Vec<BlockId>> {
        self.blocks[way as usize].join?;
        let (mut seen, mut pending) = (vec![false; self.blocks.len()], vec![way]);
        let mut reached = Vec::new();
        while let Some(id) = pending.pop() {
            let block = &self.blocks[id as usize];
            let is_end = Some(id) == branch.join || block.join.is_none();
            if !is_end && !std::mem::replace(&mut seen[id as usize], true) {
                reached.push(id);
                if block.start != branch.start {
                    pending.extend(&block.successors);
                }
            }
        }
        reached.sort_unstable();
        Some(reached)
    }
}

pub fn is_branch(flow: FlowControl) -> bool {
    matches!(
        flow,
        FlowControl::ConditionalBranch | FlowControl::IndirectBranch
    )
}
