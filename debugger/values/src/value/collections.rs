//! Walks the collections of the standard library, in the order of their iterators.

use std::ops::ControlFlow::{self, Break, Continue};

use reprise_abi::Address;
use reprise_symbols::Unavailable;

use super::{At, Context, Object, Value};
use crate::layout::{HashTable, LinkedNodes, Member, Shape, Tree};
use crate::types::Type;
use crate::view::{Generator, Sort};

/// Elements side by side: an array, a slice, a `Vec`, or a `VecDeque`, which may wrap around.
#[derive(Clone, Copy)]
pub struct List<'a> {
    pub element: Type<'a>,
    pub at: At<'a>,
    pub len: u64,
    /// The index, from `at`, of the first element.
    pub head: u64,
    /// The index at which the elements go on from `at`.
    pub wrap: u64,
}

impl<'a> List<'a> {
    pub fn new(element: Type<'a>, at: At<'a>, len: u64) -> Self {
        Self {
            element,
            at,
            len,
            head: 0,
            wrap: u64::MAX,
        }
    }

    fn slot(&self, index: u64) -> u64 {
        let slot = self.head.saturating_add(index);
        slot.checked_sub(self.wrap).unwrap_or(slot)
    }

    /// The caller checks the bounds.
    #[inline]
    pub fn element(&self, index: u64) -> Object<'a> {
        Object::new(
            self.element,
            self.at
                .offset(self.slot(index).wrapping_mul(self.element.size)),
        )
    }

    /// How many elements from `index` on are next to each other.
    pub fn run_from(&self, index: u64) -> u64 {
        (self.len - index)
            .min(self.wrap.saturating_sub(self.slot(index)))
            .max(1)
    }

    /// The caller checks the bounds.
    pub fn slice(self, start: u64, end: u64) -> Self {
        Self {
            head: self.slot(start),
            len: end - start,
            ..self
        }
    }

    /// Fails if the length cannot be right.
    pub fn check(&self, cx: &Context<'_>) -> Result<(), Unavailable> {
        check_extent(cx, self.at, self.len, self.element.size)
    }
}

/// Makes sure that the end of a long array is mapped, so that a wild length costs one read.
pub(super) fn check_extent(
    cx: &Context<'_>,
    at: At<'_>,
    len: u64,
    size: u64,
) -> Result<(), Unavailable> {
    const SHORT: u64 = 1 << 16;
    const ADDRESS_SPACE: u64 = 1 << 47;
    match (len.saturating_mul(size), at) {
        (..=SHORT, _) => Ok(()),
        (ADDRESS_SPACE.., _) => Err(Unavailable::Invalid("length", len)),
        (bytes, At::Memory(_)) => cx.read(at.offset(bytes - 1), &mut [0]),
        (_, At::Missing(why)) => Err(why),
        _ => Ok(()),
    }
}

/// A map, a set, or a list whose elements are not side by side.
#[derive(Clone, Copy)]
pub struct Collection<'a> {
    pub object: Object<'a>,
    /// [`Self::UNCOUNTED`] in one that is only to be printed.
    pub len: u64,
    /// What finds the items, unless it is a collection of std.
    pub generator: Option<&'a dyn Generator>,
}

/// A key or an element, and the value if it is a map's.
pub type Item<T> = (T, Option<T>);

/// Takes items until it breaks.
pub type Visit<'v, T> = dyn FnMut(Item<T>) -> ControlFlow<()> + 'v;
type Walked = Result<ControlFlow<()>, Unavailable>;

impl<'a> Collection<'a> {
    pub const UNCOUNTED: u64 = u64::MAX;

    pub fn sort(self) -> Sort {
        match (self.generator, self.object.ty.shape()) {
            (Some(generator), _) => generator.sort(),
            (_, Shape::HashTable(table)) if table.value.is_some() => Sort::Map,
            (_, Shape::Tree(tree)) if tree.values.is_some() => Sort::Map,
            (_, Shape::LinkedList(_)) => Sort::List,
            _ => Sort::Set,
        }
    }

    pub fn is_list(self) -> bool {
        self.sort() == Sort::List
    }

    pub fn is_map(self) -> bool {
        self.sort() == Sort::Map
    }

    /// Whether two with the same items in another order are different.
    pub fn is_ordered(self) -> bool {
        self.is_list() || matches!(self.object.ty.shape(), Shape::Tree(_))
    }

    /// Visits items until `visit` breaks. Damage is found before it leads to more than `len` items.
    pub fn walk(
        self,
        cx: &Context<'a>,
        visit: &mut Visit<'_, Value<'a>>,
    ) -> Result<(), Unavailable> {
        match self.generator {
            Some(generator) if self.len == Self::UNCOUNTED => {
                generator.walk(cx, self.object, visit).map(drop)
            }
            Some(generator) => self.counted(visit, |visit| generator.walk(cx, self.object, visit)),
            None => self.walk_stored(cx, &mut |(key, value)| {
                visit((Value::Object(key), value.map(Value::Object)))
            }),
        }
    }

    /// Likewise, for a collection of std, whose items are all in memory.
    pub fn walk_stored(
        self,
        cx: &Context<'_>,
        visit: &mut Visit<'_, Object<'a>>,
    ) -> Result<(), Unavailable> {
        let at = self.object.at;
        self.counted(visit, |visit| match self.object.ty.shape() {
            Shape::HashTable(table) => self.walk_table(cx, table, visit),
            Shape::LinkedList(nodes) => self.walk_list(cx, nodes, visit),
            Shape::Tree(tree) => {
                let (root, height) = (cx.follow(at, tree.root), cx.word(at, tree.height)?);
                self.walk_node(cx, tree, root, height, visit)
            }
            _ => Ok(Continue(())),
        })
    }

    /// Ends a walk after `len` items, and fails if there are fewer.
    fn counted<T>(
        self,
        visit: &mut Visit<'_, T>,
        walk: impl FnOnce(&mut Visit<'_, T>) -> Walked,
    ) -> Result<(), Unavailable> {
        const MOST_ITEMS: u64 = 1 << 40;
        let damaged = Unavailable::Invalid("length", self.len);
        if self.len > MOST_ITEMS {
            return Err(damaged);
        }
        let mut left = self.len;
        let mut counted = |item| {
            left -= 1;
            visit(item)?;
            if left == 0 { Break(()) } else { Continue(()) }
        };
        let ended = match self.len {
            0 => Break(()),
            _ => walk(&mut counted)?,
        };
        ended.break_value().ok_or(damaged)
    }

    fn part(self, start: At<'a>, member: Member) -> Object<'a> {
        self.object.other(member.ty, start.offset(member.offset))
    }

    /// A control byte with its top bit clear marks a full bucket. Buckets lie below the control
    /// bytes, in reverse.
    fn walk_table(
        self,
        cx: &Context<'_>,
        table: &HashTable,
        visit: &mut Visit<'_, Object<'a>>,
    ) -> Walked {
        const CHUNK: usize = 1024;
        let control = Address(cx.word(self.object.at, table.control)?);
        let mask = cx.word(self.object.at, table.bucket_mask)?;
        let buckets = mask.wrapping_add(1);
        if !buckets.is_power_of_two() || self.len > buckets {
            return Err(Unavailable::Invalid("capacity", mask));
        }
        check_extent(cx, At::Memory(control), buckets, 1)?;
        let mut chunk = [0; CHUNK];
        for first in (0..buckets).step_by(CHUNK) {
            let chunk = &mut chunk[..CHUNK.min((buckets - first) as usize)];
            cx.read(At::Memory(control + first), chunk)?;
            for (index, _) in (first..).zip(&*chunk).filter(|(_, byte)| **byte < 0x80) {
                let bucket = At::Memory(control - (index + 1).wrapping_mul(table.bucket_size));
                let value = table.value.map(|value| self.part(bucket, value));
                if visit((self.part(bucket, table.key), value)).is_break() {
                    return Ok(Break(()));
                }
            }
        }
        Ok(Continue(()))
    }

    fn walk_node(
        self,
        cx: &Context<'_>,
        tree: &Tree,
        node: At<'a>,
        height: u64,
        visit: &mut Visit<'_, Object<'a>>,
    ) -> Walked {
        const TALLEST: u64 = 24;
        if height > TALLEST {
            return Err(Unavailable::Invalid("height", height));
        }
        let len = cx.number(node.offset(tree.node_len), 2)? as u64;
        if !(1..=tree.node_capacity).contains(&len) {
            return Err(Unavailable::Invalid("node length", len));
        }
        let nth = |array: Member, index: u64| {
            List::new(self.object.ty.get(array.ty), node.offset(array.offset), len).element(index)
        };
        for index in 0..=len {
            let child = || cx.follow(node.offset(tree.edges), 8 * index);
            let item = || {
                (
                    nth(tree.keys, index),
                    tree.values.map(|values| nth(values, index)),
                )
            };
            if height > 0
                && self
                    .walk_node(cx, tree, child(), height - 1, visit)?
                    .is_break()
                || index < len && visit(item()).is_break()
            {
                return Ok(Break(()));
            }
        }
        Ok(Continue(()))
    }

    fn walk_list(
        self,
        cx: &Context<'_>,
        nodes: &LinkedNodes,
        visit: &mut Visit<'_, Object<'a>>,
    ) -> Walked {
        let mut next = cx.word(self.object.at, nodes.head)?;
        // Brent's algorithm: a loop comes back to the node that was marked at a power of two.
        let (mut marked, mut steps) = (0, 0_u64);
        while next != 0 && next != marked {
            let node = At::Memory(Address(next));
            if visit((self.part(node, nodes.element), None)).is_break() {
                return Ok(Break(()));
            }
            steps += 1;
            if steps.is_power_of_two() {
                marked = next;
            }
            next = cx.word(node, nodes.next)?;
        }
        Ok(Continue(()))
    }
}
