//! Walks two graphs in step, and notes where they differ.

use std::collections::VecDeque;
use std::fmt;
use std::rc::Rc;

use reprise_abi::{Address, AddressRange};
use reprise_values::value::{Context, Object, Value};
use rustc_hash::FxHashSet;

use super::Difference;
use super::layout::{Block, Layout};
use super::node::{MOST_OBJECTS, Node, Ownership, Pointer, Step, address, digest, printed};
use super::patch::{Container, Edit};
use super::roots::Root;

/// Nobody reads more than this, and no search gets through more.
const MOST_DIFFERENCES: usize = 20_000;
/// About how much of a value is shown.
pub(super) const SHOWN: usize = 120;

/// How an object was reached.
#[derive(Clone)]
pub(super) struct Path<'a> {
    root: &'a Root,
    last: Option<Rc<(Path<'a>, Step<'a>)>>,
    pub is_incidental: bool,
}

impl<'a> Path<'a> {
    pub fn then(&self, step: Step<'a>) -> Self {
        match step {
            Step::Through => self.clone(),
            step => Self {
                last: Some(Rc::new((self.clone(), step))),
                ..*self
            },
        }
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let links = std::iter::successors(self.last.as_deref(), |(path, _)| path.last.as_deref());
        let steps: Vec<_> = links.map(|(_, step)| step).collect();
        f.write_str(&self.root.name)?;
        steps.into_iter().rev().try_for_each(|step| match step {
            Step::Through => Ok(()),
            Step::Field(name) => write!(f, ".{name}"),
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Key(key) => write!(f, "[{key}]"),
        })
    }
}

impl Drop for Path<'_> {
    /// The path down a linked list is too long to drop by recursion.
    fn drop(&mut self) {
        let mut next = self.last.take();
        while let Some((mut path, _)) = next.and_then(Rc::into_inner) {
            next = path.last.take();
        }
    }
}

pub(super) struct Comparison<'s, 'a> {
    pub contexts: [Context<'a>; 2],
    pub layouts: [&'s Layout; 2],
    pub containers: Vec<Container>,
    found: Vec<Difference>,
    seen: FxHashSet<([Address; 2], usize)>,
    pending: VecDeque<(Path<'a>, [Object<'a>; 2])>,
    is_partial: bool,
}

/// The differences, the collections that they refer to, and whether the walk was cut short.
pub(super) fn run<'a>(
    contexts: [Context<'a>; 2],
    layouts: [&Layout; 2],
    roots: &'a [Root],
) -> (Vec<Difference>, Vec<Container>, bool) {
    let mut comparison = Comparison {
        contexts,
        layouts,
        containers: Vec::new(),
        found: Vec::new(),
        seen: FxHashSet::default(),
        pending: VecDeque::new(),
        is_partial: false,
    };
    // What several variables reach is named after the first, so the incidental ones come last.
    let mut roots: Vec<_> = roots.iter().collect();
    roots.sort_by_key(|root| root.is_incidental);
    for frame in roots.chunk_by(|a, b| (a.frame, a.is_incidental) == (b.frame, b.is_incidental)) {
        for &root in frame {
            let path = Path {
                root,
                last: None,
                is_incidental: root.is_incidental,
            };
            comparison.visit(path, [0, 1].map(|side| root.object(side)));
        }
        while let Some((path, objects)) = comparison.pending.pop_front() {
            comparison.compare(&path, objects);
        }
    }
    (
        comparison.found,
        comparison.containers,
        comparison.is_partial,
    )
}

impl<'a> Comparison<'_, 'a> {
    /// Has two objects compared, unless they have been.
    pub fn visit(&mut self, path: Path<'a>, objects: [Object<'a>; 2]) {
        if objects[0].ty.name == objects[1].ty.name
            && self.is_new(objects.map(address), objects[0].ty.identity())
        {
            self.pending.push_back((path, objects));
        }
    }

    /// Whether two places are yet to be compared as this kind of thing, and there is room for it.
    pub fn is_new(&mut self, places: [Address; 2], kind: usize) -> bool {
        self.is_partial |= self.seen.len() > MOST_OBJECTS || self.found.len() > MOST_DIFFERENCES;
        !self.is_partial && self.seen.insert((places, kind))
    }

    fn compare(&mut self, path: &Path<'a>, objects: [Object<'a>; 2]) {
        let nodes = [0, 1].map(|side| Node::of(&self.contexts[side], objects[side]));
        let is_different = match nodes {
            [Node::Scalar, Node::Scalar] => self.scalars_differ(objects),
            [Node::Whole, Node::Whole] => {
                let [first, second] = self.printed(objects);
                first != second
            }
            [Node::Function, Node::Function] => {
                let [first, second] = self.words(objects.map(address));
                self.in_image(0, first) != self.in_image(1, second)
            }
            [
                Node::Parts {
                    variant,
                    parts,
                    is_doubtful,
                },
                Node::Parts {
                    variant: other,
                    parts: others,
                    ..
                },
            ] => {
                let pairs = parts.into_iter().zip(others).filter(|_| variant == other);
                for ((step, first), (_, second)) in pairs {
                    let mut path = path.then(step);
                    path.is_incidental |= is_doubtful;
                    self.visit(path, [first, second]);
                }
                variant != other
            }
            [Node::Pointer(first), Node::Pointer(second)] => !self.follow(path, [first, second]),
            [Node::Sequence(first), Node::Sequence(second)] => {
                !self.sequences(path, [first, second])
            }
            [Node::Map(first, entries), Node::Map(second, others)] => {
                self.maps(path, [first, second], [entries, others]);
                false
            }
            _ => false,
        };
        if is_different {
            let from = AddressRange::sized(address(objects[1]), objects[1].size());
            let edit = Edit::Replace(address(objects[0]), from);
            self.note(path, path.to_string(), self.printed(objects), edit);
        }
    }

    fn scalars_differ(&self, objects: [Object<'a>; 2]) -> bool {
        let len = objects[0].ty.size.min(16) as u8;
        let [first, second] = [0, 1].map(|side| self.contexts[side].number(objects[side].at, len));
        let is_address = |side: usize| {
            let word = self.words(objects.map(address))[side];
            word.0 > u32::MAX.into() && self.contexts[side].machine.memory.is_readable(word)
        };
        first != second && !(len == 8 && is_address(0) && is_address(1))
    }

    /// Goes on to the targets of two pointers, if those correspond.
    fn follow(&mut self, path: &Path<'a>, pointers: [Pointer<'a>; 2]) -> bool {
        let starts = [0, 1].map(|side| pointers[side].block.start);
        let (Some(first), Some(second)) = (pointers[0].target, pointers[1].target) else {
            // Of addresses that lead to nothing known, only null says something.
            return starts[0].is_null() == starts[1].is_null();
        };
        let is_alike = first.ty.name == second.ty.name && first.size() == second.size();
        let constants = [0, 1].map(|side| self.in_image(side, starts[side]));
        let corresponds = is_alike
            && constants[0] == constants[1]
            && (pointers[0].ownership == Ownership::Owns
                || constants[0].is_some()
                || self.is_same_place(starts));
        if corresponds {
            self.visit(path.clone(), [first, second]);
        }
        corresponds
    }

    pub fn blocks(&self, addresses: [Address; 2]) -> [Option<&Block>; 2] {
        [0, 1].map(|side| self.layouts[side].find(addresses[side]))
    }

    /// Whether two addresses are as far into blocks that are each other's, or are no other's.
    pub fn is_same_place(&self, addresses: [Address; 2]) -> bool {
        let blocks = self.blocks(addresses);
        let is_single = |side: usize| {
            blocks[side].is_none_or(|block| self.layouts[1 - side].counterpart(block).is_none())
        };
        match blocks {
            [Some(first), Some(second)] if first.id == second.id => {
                addresses[0] - first.range.start == addresses[1] - second.range.start
            }
            _ => is_single(0) && is_single(1),
        }
    }

    pub fn in_image(&self, side: usize, address: Address) -> Option<(usize, u64)> {
        self.contexts[side].program.in_image(address)
    }

    fn words(&self, slots: [Address; 2]) -> [Address; 2] {
        let word = |side: usize| self.contexts[side].machine.memory.read_u64(slots[side]);
        [0, 1].map(|side| Address(word(side).unwrap_or(0)))
    }

    pub fn printed(&self, objects: [Object<'a>; 2]) -> [String; 2] {
        [0, 1].map(|side| printed(&self.contexts[side], Value::Object(objects[side]), SHOWN))
    }

    pub fn note(
        &mut self,
        path: &Path<'a>,
        expression: String,
        values: [String; 2],
        edit: Edit,
    ) -> &mut Difference {
        let index = self.found.len();
        self.found.push(Difference {
            expression,
            function: path.root.function.clone(),
            // A number that is parsed from a text is a copy of it.
            value_hash: digest(values.each_ref().map(|value| value.trim_matches('"'))),
            is_incidental: path.is_incidental || values[0] == values[1],
            is_applicable: true,
            values,
            edit,
        });
        &mut self.found[index]
    }
}
