//! Shortcuts for rules, which run at each hit of a print point.
//!
//! A chain of fields such as `chan.inner.tx.tail` goes through many wrappers, but for one type it
//! mostly comes down to a few loads. Those are learnt by watching the evaluator once, and kept in
//! the tree as an inline cache.

use std::cell::RefCell;
use std::sync::OnceLock;

use reprise_abi::{Address, Memory, Unreadable};
use reprise_symbols::Unavailable;
use reprise_values::layout::{Kind, TypeId};
use reprise_values::scalar::{Int, Scalar};
use reprise_values::value::{At, Code, Context, Extent, LONGEST_CHAIN, Object, Value};
use reprise_values::view::Aspect;

use super::evaluate::Evaluator;
use super::{Cast, Node};

/// Fields and `*`s that start at a binding.
pub(crate) struct Chain {
    slot: usize,
    pub node: Node,
    /// The way to the place that it names.
    place: OnceLock<Option<Route>>,
    /// The way on to the integer that this stands for.
    number: OnceLock<Option<Route>>,
}

struct Route {
    /// The type that it starts at, and whether that is behind a raw pointer.
    from: (usize, bool),
    /// The offset of each pointer to follow.
    pointers: Vec<u64>,
    offset: u64,
    ty: TypeId,
}

impl Chain {
    /// Makes a chain of a field or a `*`, if it is of a binding or of a chain.
    pub fn around(node: Node) -> Node {
        let (Node::Field(base, _) | Node::Dereference(base)) = &node else {
            return node;
        };
        let slot = match &**base {
            &Node::Binding(slot) => slot,
            Node::Chain(inner) => inner.slot,
            _ => return node,
        };
        Node::Chain(Box::new(Self {
            slot,
            node,
            place: OnceLock::new(),
            number: OnceLock::new(),
        }))
    }
}

/// Made-up memory, in which the `n`th read gives a pointer to the `n`th of some far apart regions.
#[derive(Default)]
struct Regions(RefCell<Vec<u64>>);

impl Regions {
    const SIZE: u64 = 1 << 32;

    /// How far `address` lies in the region that was last pointed to.
    fn offset(&self, address: Address) -> Option<u64> {
        let start = self.0.borrow().len() as u64 * Self::SIZE;
        address.0.checked_sub(start).filter(|&it| it < Self::SIZE)
    }
}

impl Memory for Regions {
    /// Fails unless each read is of one pointer, in what the one before points to.
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
        let offset = self.offset(address).filter(|_| buffer.len() == 8);
        let mut pointers = self.0.borrow_mut();
        pointers.push(offset.ok_or(Unreadable(address))?);
        buffer.copy_from_slice(&(pointers.len() as u64 * Self::SIZE).to_le_bytes());
        Ok(())
    }
}

impl<'a> Evaluator<'_, 'a> {
    /// The place that a chain names, if its types alone tell the way.
    #[inline]
    pub fn shortcut(&self, chain: &'a Chain, to_number: bool) -> Option<Object<'a>> {
        let (start, is_raw) = match self.binding(chain.slot)? {
            Value::Object(object) => (object, false),
            Value::Pointer(_, Some(target)) => (target, true),
            _ => return None,
        };
        if matches!(start.at, At::Partial(..)) || !matches!(start.extent, Extent::Sized) {
            return None;
        }
        let known = if to_number {
            &chain.number
        } else {
            &chain.place
        };
        if known.get().is_none() {
            // A rule that uses itself has set it by now.
            let _ = known.set(self.learn(chain, *start, is_raw, to_number));
        }
        let route = known.get()?.as_ref()?;
        let follow = |at, &offset| self.cx.follow(at, offset);
        (route.from == (start.ty.identity(), is_raw)).then(|| {
            let at = route.pointers.iter().fold(start.at, follow);
            start.other(route.ty, at.offset(route.offset))
        })
    }

    #[cold]
    fn learn(
        &self,
        chain: &'a Chain,
        start: Object<'a>,
        is_raw: bool,
        to_number: bool,
    ) -> Option<Route> {
        let regions = Regions::default();
        let mut cx = Context {
            is_dry_run: true,
            code: Code::Forbidden,
            ..*self.cx
        };
        cx.machine.memory = &regions;
        let walk = |at| {
            let start = Object { at, ..start };
            let mut evaluator = Evaluator::new(self.bound, &cx);
            evaluator.apply_to(self.this?, false);
            let pointer = is_raw.then_some(Value::Pointer(Address::NULL, Some(start)));
            evaluator.bind(chain.slot, pointer.unwrap_or(Value::Object(start)));
            match evaluator.evaluate(&chain.node).ok()? {
                Value::Object(end) if to_number => integer_behind(&cx, end),
                Value::Object(end) => Some(end),
                _ => None,
            }
        };
        // What can be reached without any value depends on none.
        let ty = walk(At::Missing(Unavailable::OptimizedOut))?.ty;
        let end = walk(At::Memory(Address::NULL))?;
        let (At::Memory(address), Extent::Sized) = (end.at, end.extent) else {
            return None;
        };
        (end.ty.identity() == ty.identity()).then_some(Route {
            from: (start.ty.identity(), is_raw),
            offset: regions.offset(address)?,
            pointers: regions.0.take(),
            ty: ty.id,
        })
    }

    /// Works out integers without making values of them. On anything else it gives up, and the
    /// full evaluator then gives the result or the error.
    pub fn number(&self, node: &'a Node) -> Option<Int> {
        match node {
            &Node::Scalar(Scalar::Int(int)) => Some(int),
            &Node::Binding(slot) => match *self.binding(slot)? {
                Value::Scalar(Scalar::Int(int)) => Some(int),
                _ => None,
            },
            Node::Chain(chain) => {
                let object = self.shortcut(chain, true)?;
                let Kind::Int(ty) = *object.ty.kind() else {
                    return None;
                };
                Some(ty.wrap(self.cx.number(object.at, ty.size).ok()?))
            }
            Node::Arithmetic(operation, left, right) => {
                operation.ints(self.number(left)?, self.number(right)?).ok()
            }
            Node::Cast(operand, Cast::Int(ty)) => Some(ty.wrap(self.number(operand)?.bits)),
            Node::Method(receiver, name, arguments) if arguments.len() == 1 => {
                let wins = match name.as_str() {
                    "min" => std::cmp::Ordering::Less,
                    "max" => std::cmp::Ordering::Greater,
                    _ => return None,
                };
                let (this, other) = (self.number(receiver)?, self.number(&arguments[0])?);
                Some(if other.compare(this) == wins {
                    other
                } else {
                    this
                })
            }
            _ => None,
        }
    }
}

/// The integer that [`Value::contents`] would read.
fn integer_behind<'a>(cx: &Context<'a>, mut object: Object<'a>) -> Option<Object<'a>> {
    for _ in 0..LONGEST_CHAIN {
        if matches!(object.ty.kind(), Kind::Int(_)) {
            return Some(object);
        }
        let inner = match object.decode(cx).ok()? {
            Value::Record(record, _) => record.viewed(cx, Aspect::Content).ok()??,
            other => other,
        };
        let Value::Object(inner) = inner else { break };
        object = inner;
    }
    None
}
