//! Says which step of one run corresponds to which of another, by call and by loop iteration.
//!
//! This is execution indexing (Xin, Sumner and Zhang, PLDI 2008), but on the control flow that the
//! two runs have shown. Within a call, a step's index is the iteration of each loop around it, and
//! then its place in the function. Indexes only rise, so to align two calls is to merge two sorted
//! lists, and the runs meet again wherever their branches do.

mod order;

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use self::order::Rank;
use crate::{Both, Side};

/// One hit of a line. The numbers of lines and functions are the same in both runs.
#[derive(Clone, Copy, Debug)]
pub struct LineHit {
    pub line: u32,
    pub function: u32,
    /// How many calls are open around its own.
    pub level: u32,
    /// Whether it is the first of its call.
    pub is_first: bool,
}

/// Where two threads cease to run the same lines. The numbers are indexes of their line hits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fork {
    /// The last line that the call ran in both.
    pub at: Both<u32>,
    /// What each ran next, unless that was its end.
    pub next: Both<Option<u32>>,
}

#[derive(Default)]
pub struct Alignment {
    /// In order.
    pub pairs: Vec<Both<u32>>,
    pub forks: Vec<Fork>,
}

/// Aligns the line hits of one thread or task with those of its counterpart.
pub fn align(line_hits: Both<&[LineHit]>) -> Alignment {
    let mut graph = Graph::default();
    let items = line_hits.map(|line_hits| graph.items(line_hits));
    let mut merge = Merge {
        ranks: order::ranks(&graph.edges),
        items: &items,
        alignment: Alignment::default(),
    };
    let roots = line_hits.map(|line_hits| line_hits.first().map(|line_hit| line_hit.function));
    let calls = match roots.pass == roots.fail {
        true => vec![Both::new(|side| 0..items[side].len())],
        false => shared_calls(line_hits, &items),
    };
    calls.into_iter().for_each(|calls| merge.run(calls));
    merge.alignment
}

/// A line or a call, within a call.
struct Item {
    node: u32,
    /// The line's, or the first of the call.
    line_hit: u32,
    /// The items of a call follow it, up to this one.
    end: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    /// That of a function, or of a thread.
    Entry(Option<u32>),
    Line(u32),
    /// Of this function, after this other node.
    Call(u32, u32),
}

/// The control flow of every function, as far as it has been seen.
#[derive(Default)]
struct Graph {
    numbers: FxHashMap<Node, u32>,
    edges: Vec<Vec<u32>>,
}

/// A call whose items are being listed.
struct Open {
    item: usize,
    /// The nodes of its last item, and of its last line.
    last: u32,
    line: u32,
}

impl Graph {
    fn number(&mut self, node: Node) -> u32 {
        *self.numbers.entry(node).or_insert_with(|| {
            self.edges.push(Vec::new());
            self.edges.len() as u32 - 1
        })
    }

    fn open(&mut self, function: Option<u32>, item: usize) -> Open {
        let entry = self.number(Node::Entry(function));
        Open {
            item,
            last: entry,
            line: entry,
        }
    }

    fn go(&mut self, call: &mut Open, to: Node) -> u32 {
        let to = self.number(to);
        let edges = &mut self.edges[std::mem::replace(&mut call.last, to) as usize];
        if !edges.contains(&to) {
            edges.push(to);
        }
        to
    }

    fn items(&mut self, line_hits: &[LineHit]) -> Vec<Item> {
        let (mut thread, mut calls) = (self.open(None, 0), Vec::<Open>::new());
        let mut items = Vec::<Item>::new();
        for (line_hit, hit) in (0..).zip(line_hits) {
            let kept = (hit.level as usize + usize::from(!hit.is_first)).min(calls.len());
            close(&mut items, calls.drain(kept..));
            if hit.is_first || calls.is_empty() {
                let caller = calls.last_mut().unwrap_or(&mut thread);
                let node = self.go(caller, Node::Call(hit.function, caller.line));
                calls.push(self.open(Some(hit.function), items.len()));
                items.push(Item {
                    node,
                    line_hit,
                    end: 0,
                });
            }
            let call = calls.last_mut().unwrap_or(&mut thread);
            call.line = self.go(call, Node::Line(hit.line));
            let end = items.len() as u32 + 1;
            items.push(Item {
                node: call.line,
                line_hit,
                end,
            });
        }
        close(&mut items, calls);
        items
    }
}

/// Ends some calls after the last of `items`.
fn close(items: &mut [Item], calls: impl IntoIterator<Item = Open>) {
    for call in calls {
        items[call.item].end = items.len() as u32;
    }
}

/// Two different tests have only their callees in common. These are paired from the last back,
/// since a test fails in its last.
fn shared_calls(line_hits: Both<&[LineHit]>, items: &Both<Vec<Item>>) -> Vec<Both<Range<usize>>> {
    let functions = line_hits.map(|all| FxHashSet::from_iter(all.iter().map(|it| it.function)));
    let outermost = |side: Side| {
        let (mut calls, mut index) = (Vec::new(), 0);
        while let Some(item) = items[side].get(index) {
            let function = line_hits[side][item.line_hit as usize].function;
            let end = item.end as usize;
            index += 1;
            if end > index && functions[side.other()].contains(&function) {
                calls.push((function, index..end));
                index = end;
            }
        }
        calls.into_iter().rev().unzip::<_, _, Vec<_>, Vec<_>>()
    };
    let calls = Both::new(outermost);
    let operations = capture_diff_slices(Algorithm::Myers, &calls.pass.0, &calls.fail.0);
    let equal = operations.iter().filter(|it| it.tag() == DiffTag::Equal);
    let pairs = equal.flat_map(|it| it.old_range().zip(it.new_range()));
    let ranges =
        pairs.map(|(pass, fail)| [calls.pass.1[pass].clone(), calls.fail.1[fail].clone()].into());
    ranges.rev().collect()
}

/// A place among the items of one call.
struct Cursor {
    rest: Range<usize>,
    /// For each loop, its head and its iteration; and last, the position of the item.
    index: Vec<u32>,
}

impl Cursor {
    /// Works out the index of the first item of the rest, from that of the one before.
    fn arrive(&mut self, items: &[Item], ranks: &[Rank]) {
        let Some(item) = items[self.rest.clone()].first() else {
            return;
        };
        let Rank { position, loops } = &ranks[item.node as usize];
        let heads = self.index.chunks_exact(2).map(|it| it[0]);
        let kept = heads
            .zip(loops)
            .take_while(|(old, new)| old == *new)
            .count();
        self.index.truncate(2 * kept);
        if kept == loops.len() && loops.last() == Some(position) {
            self.index[2 * kept - 1] += 1;
        }
        self.index
            .extend(loops[kept..].iter().flat_map(|&head| [head, 0]));
        self.index.push(*position);
    }
}

/// Two calls that are being aligned.
struct Calls {
    cursors: Both<Cursor>,
    /// The last line that both ran, unless they have parted since.
    together: Option<Both<u32>>,
}

struct Merge<'a> {
    ranks: Vec<Rank>,
    items: &'a Both<Vec<Item>>,
    alignment: Alignment,
}

impl Merge<'_> {
    fn calls(&self, ranges: Both<Range<usize>>, together: Option<Both<u32>>) -> Calls {
        let cursors = Both::new(|side| {
            let (rest, index) = (ranges[side].clone(), Vec::new());
            let mut cursor = Cursor { rest, index };
            cursor.arrive(&self.items[side], &self.ranks);
            cursor
        });
        Calls { cursors, together }
    }

    fn run(&mut self, ranges: Both<Range<usize>>) {
        let mut stack = vec![self.calls(ranges, None)];
        while let Some(Calls { cursors, together }) = stack.last_mut() {
            let starts = Both::new(|side| cursors[side].rest.start);
            let is_over = Both::new(|side| cursors[side].rest.is_empty());
            let order = cursors.pass.index.cmp(&cursors.fail.index);
            let is_pair = order.is_eq() && !is_over.pass && !is_over.fail;
            let are_both_over = is_over.pass && is_over.fail;
            if !is_pair && !are_both_over {
                let next =
                    Both::new(|side| self.items[side].get(starts[side]).map(|item| item.line_hit));
                self.alignment
                    .forks
                    .extend(together.take().map(|at| Fork { at, next }));
            }
            if is_over.pass || is_over.fail {
                stack.pop();
                continue;
            }
            let items = Both::new(|side| &self.items[side][starts[side]]);
            for (side, is_ahead) in [(Side::Pass, order.is_gt()), (Side::Fail, order.is_lt())] {
                if !is_ahead {
                    cursors[side].rest.start = items[side].end as usize;
                    cursors[side].arrive(&self.items[side], &self.ranks);
                }
            }
            let inside = Both::new(|side| starts[side] + 1..items[side].end as usize);
            if is_pair && inside.pass.is_empty() {
                *together = Some(items.map(|item| item.line_hit));
                self.alignment.pairs.extend(*together);
            } else if is_pair {
                let together = *together;
                stack.push(self.calls(inside, together));
            }
        }
    }
}

#[cfg(test)]
mod tests;
