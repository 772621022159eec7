//! The blocks of memory that one state reaches, and the pointers between them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use reprise_abi::{Address, AddressRange};
use reprise_values::layout::{HashTable, Shape};
use reprise_values::value::{Context, Object};
use rustc_hash::{FxHashMap, FxHashSet};

use super::elements::View;
use super::maps::GROUP;
use super::node::{MOST_OBJECTS, Node, Ownership, Step, address, digest};
use super::roots::Root;

#[derive(Default)]
pub(super) struct Layout {
    blocks: BTreeMap<Address, Block>,
    starts: FxHashMap<u64, Address>,
    /// Each pointer, by where it is, with where it leads.
    pub pointers: FxHashMap<Address, (Ownership, Address)>,
}

/// A variable, an allocation, or borrowed memory whose owner was not found.
pub(super) struct Block {
    /// A digest of the path to it, and so the same for its counterpart in another run.
    pub id: u64,
    pub range: AddressRange,
    pub is_variable: bool,
    /// Whether it can hold no pointers.
    pub is_plain: bool,
    /// If it is a buffer of elements, the handles on it. The first has all of them.
    pub views: Vec<View>,
}

impl Layout {
    /// Walks one side of the roots. Owners come first, so that a block is named by its owner.
    pub fn of<'a>(cx: &Context<'a>, roots: &'a [Root], side: usize) -> Self {
        let mut builder = LayoutBuilder {
            cx,
            layout: Self::default(),
            seen: FxHashSet::default(),
            pending: Vec::new(),
            borrows: Vec::new(),
            largest: BinaryHeap::new(),
        };
        for root in roots.iter().rev() {
            let object = root.object(side);
            let range = AddressRange::sized(address(object), object.ty.size);
            if let Some(block) = builder.layout.add(root.id, range) {
                block.is_variable = true;
            }
        }
        for root in roots.iter().rev() {
            builder.pending.push((root.id, root.object(side)));
            builder.drain();
        }
        while let Some((_, Reverse(index))) = builder.largest.pop() {
            if let Some((id, node)) = builder.borrows[index].take() {
                builder.enter(id, node);
                builder.drain();
            }
        }
        builder.layout
    }

    /// The block that `address` is in, or at the end of.
    pub fn find(&self, address: Address) -> Option<&Block> {
        /// Blocks nest only where a variable lies in a future, or a borrow was found late.
        const MOST_NESTED: usize = 4;
        let before = || {
            self.blocks
                .range(..=address)
                .rev()
                .take(MOST_NESTED)
                .map(|(_, it)| it)
        };
        (before().find(|block| block.range.contains(address)))
            .or_else(|| before().find(|block| block.range.end == address))
    }

    /// The block that corresponds to one of another run.
    pub fn counterpart(&self, other: &Block) -> Option<&Block> {
        self.blocks.get(self.starts.get(&other.id)?)
    }

    /// Adds a block, unless it lies in a known one.
    fn add(&mut self, id: u64, range: AddressRange) -> Option<&mut Block> {
        let is_known = |block: &Block| block.range.contains(range.start);
        if range.is_empty() || self.find(range.start).is_some_and(is_known) {
            return None;
        }
        self.starts.insert(id, range.start);
        Some(self.blocks.entry(range.start).or_insert(Block {
            id,
            range,
            is_variable: false,
            is_plain: false,
            views: Vec::new(),
        }))
    }

    fn add_pointer(&mut self, slot: Address, ownership: Ownership, target: Address) {
        self.pointers.insert(slot, (ownership, target));
    }

    fn add_view(&mut self, id: u64, view: View, is_plain: bool) {
        let start = view.range.start;
        let ownership = match view.is_owner {
            true => Ownership::Owns,
            false => Ownership::Borrows,
        };
        self.add_pointer(view.pointer, ownership, start);
        if let Some(block) = self.add(id, AddressRange::sized(start, view.room)) {
            (block.is_plain, block.views) = (is_plain, vec![view]);
        } else if let Some(host) = self.find(start).filter(|it| !it.views.is_empty()) {
            let host = host.range.start;
            self.blocks
                .entry(host)
                .and_modify(|host| host.views.push(view));
        }
    }
}

struct LayoutBuilder<'s, 'a> {
    cx: &'s Context<'a>,
    layout: Layout,
    seen: FxHashSet<(Address, usize)>,
    pending: Vec<(u64, Object<'a>)>,
    /// Those that wait until all that is owned is known.
    borrows: Vec<Option<(u64, Node<'a>)>>,
    /// Their sizes and indexes. A whole must be found before its parts.
    largest: BinaryHeap<(u64, Reverse<usize>)>,
}

impl<'a> LayoutBuilder<'_, 'a> {
    fn drain(&mut self) {
        while let Some((id, object)) = self.pending.pop() {
            if self.seen.len() > MOST_OBJECTS
                || !self.seen.insert((address(object), object.ty.identity()))
            {
                continue;
            }
            let node = Node::of(self.cx, object);
            let borrowed = match &node {
                Node::Pointer(pointer) if pointer.ownership == Ownership::Borrows => {
                    Some(pointer.block)
                }
                Node::Sequence(sequence) => {
                    sequence.view.filter(|it| !it.is_owner).map(|it| it.range)
                }
                _ => None,
            };
            match borrowed {
                Some(range) => {
                    self.largest
                        .push((range.len(), Reverse(self.borrows.len())));
                    self.borrows.push(Some((id, node)));
                }
                None => self.enter(id, node),
            }
        }
    }

    fn enter(&mut self, id: u64, node: Node<'a>) {
        let (layout, inner) = (&mut self.layout, digest((id, Step::Through)));
        let child = |(step, object): (Step<'_>, _)| (digest((id, step)), object);
        match node {
            Node::Parts { parts, .. } => self.pending.extend(parts.into_iter().rev().map(child)),
            Node::Pointer(pointer) => {
                layout.add_pointer(pointer.slot, pointer.ownership, pointer.block.start);
                layout.add(inner, pointer.block);
                self.pending
                    .extend(pointer.target.map(|target| (inner, target)));
            }
            Node::Sequence(sequence) => {
                if let Some(view) = sequence.view {
                    layout.add_view(inner, view, sequence.is_plain());
                }
                if !sequence.is_plain() {
                    let indexes = (0..sequence.list.len.min(MOST_OBJECTS as u64)).rev();
                    let elements = indexes.map(|it| (Step::Index(it), sequence.list.element(it)));
                    self.pending.extend(elements.map(child));
                }
            }
            Node::Map(collection, entries) => {
                if let Shape::HashTable(table) = collection.object.ty.shape()
                    && let Some((control, range)) = buckets(self.cx, collection.object, table)
                {
                    let slot = address(collection.object) + table.control;
                    layout.add_pointer(slot, Ownership::Owns, control);
                    layout.add(inner, range);
                }
                for entry in entries {
                    let step = || Step::Key(entry.name.as_str().into());
                    self.pending.push((digest((inner, step())), entry.key));
                    self.pending
                        .extend(entry.value.map(|value| child((step(), value))));
                }
            }
            Node::Opaque | Node::Scalar | Node::Whole | Node::Function => {}
        }
    }
}

/// A hash table's control bytes, and its whole allocation. An empty one has none.
fn buckets(
    cx: &Context<'_>,
    map: Object<'_>,
    table: &HashTable,
) -> Option<(Address, AddressRange)> {
    let control = Address(cx.word(map.at, table.control).ok()?);
    let mask = cx.word(map.at, table.bucket_mask).ok()?;
    let count = mask.checked_add(1).filter(|_| mask > 0)?;
    let size = count.checked_mul(table.bucket_size)?;
    let start = control - size.checked_next_multiple_of(GROUP)?;
    Some((control, AddressRange::new(start, control + count + GROUP)))
}
