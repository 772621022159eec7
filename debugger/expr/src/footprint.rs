//! The bytes that make up a value, and those in which two values differ.
//!
//! They are found by printing it and noting what that reads. So they take in what lies behind its
//! pointers, and leave out padding and the fields of other variants.

use std::cell::RefCell;
use std::ops::ControlFlow;

use reprise_abi::{Address, AddressRange, Memory, Unreadable};
use reprise_symbols::Result;
use reprise_symbols::machine::Machine;
use reprise_symbols::registers::Known;
use reprise_values::Style;
use reprise_values::layout::Kind;
use reprise_values::value::{At, Context, Value};
use reprise_values::variables::{Home, Piece};

use crate::expression::Bound;
use crate::{Expression, Inspector, Located};

/// How much of a large value counts.
const STYLE: Style = Style {
    limit: 1 << 16,
    ..Style::FULL
};
const MOST_ITEMS: usize = 1 << 12;
const DEEPEST: usize = 64;

/// Where the value of an expression is kept.
#[derive(Default)]
pub struct Footprint {
    /// Its own bytes in memory.
    pub memory: Vec<AddressRange>,
    /// Those that optimised code keeps elsewhere.
    pub pieces: Vec<Home>,
    /// The pointers and indices through which the expression reaches it.
    pub route: Vec<AddressRange>,
}

/// Memory that notes what is read from it.
pub struct Observed<'a> {
    memory: &'a dyn Memory,
    reads: RefCell<Vec<AddressRange>>,
}

impl<'a> Observed<'a> {
    /// Begins with nothing read.
    pub fn new(memory: &'a dyn Memory) -> Self {
        let reads = RefCell::default();
        Self { memory, reads }
    }

    fn context(&'a self, cx: Context<'a>) -> Context<'a> {
        let machine = Machine {
            memory: self,
            ..cx.machine
        };
        Context {
            machine,
            is_observed: true,
            ..cx
        }
    }

    /// What has been read since the last call.
    pub fn take(&self) -> Vec<AddressRange> {
        self.reads.take()
    }
}

impl Memory for Observed<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
        self.memory.read(address, buffer)?;
        AddressRange::sized(address, buffer.len() as u64).append_to(&mut self.reads.borrow_mut());
        Ok(())
    }
}

impl Inspector<'_> {
    /// Where the value of `expression` is kept. One that is computed has the bytes of its operands.
    pub fn footprint(&self, expression: &Expression) -> Result<Footprint> {
        let observed = Observed::new(self.cx.machine.memory);
        let (bound, cx) = (
            Bound::new(expression, &self.scope)?,
            observed.context(self.cx),
        );
        let value = behind_references(&cx, bound.evaluate(&cx)?);
        let mut footprint = Footprint {
            route: observed.take(),
            ..Footprint::default()
        };
        if let Value::Object(object) = value {
            match object.at {
                At::Missing(why) => return Err(why.into()),
                At::Pieces(pieces, start) => {
                    let home = |offset| Piece::byte(pieces, &self.cx.machine, start + offset);
                    let homes = (0..object.size().min(MOST_ITEMS as u64)).filter_map(home);
                    footprint.pieces.extend(homes.map(|(_, home)| home));
                }
                _ => {}
            }
        }
        STYLE.text(&cx, value);
        footprint.memory = observed.take();
        if footprint.memory.is_empty() && footprint.pieces.is_empty() {
            footprint.memory = std::mem::take(&mut footprint.route);
        }
        Ok(footprint)
    }

    /// The bytes, in both values, of the first part in which they differ.
    pub fn difference(&self, left: &Expression, right: &Expression) -> Result<Vec<AddressRange>> {
        let observed = Observed::new(self.cx.machine.memory);
        let (left, right) = (
            Bound::new(left, &self.scope)?,
            Bound::new(right, &self.scope)?,
        );
        let cx = observed.context(self.cx);
        let pair = [left.evaluate(&cx)?, right.evaluate(&cx)?];
        let comparison = Comparison {
            observed: &observed,
            cx,
        };
        Ok(comparison.first(pair, DEEPEST).unwrap_or_default())
    }
}

impl Located {
    /// A line or two of its value, as [`Self::print`] gives it, and the bytes that this is read from.
    pub fn observe(&self, memory: &dyn Memory) -> (String, Vec<AddressRange>) {
        let observed = Observed::new(memory);
        let cx = observed.context(self.context(memory));
        let text = Style::BRIEF.text(&cx, Value::Object(self.object()));
        (text, observed.take())
    }

    /// Those of its own bytes that say where it came from, and whether they are an enum's tag. That is
    /// so for a variant that reports a failure, or has no fields.
    pub fn telling_bytes(&self, memory: &dyn Memory) -> (Vec<AddressRange>, bool) {
        let observed = Observed::new(memory);
        let cx = observed.context(Context::new(&self.program, Known::NONE, memory));
        let (object, whole) = (self.object(), self.range());
        let own = |reads: Vec<AddressRange>| {
            Vec::from_iter(reads.into_iter().filter_map(|it| it.intersect(whole)))
        };
        let variant = match object.ty.kind() {
            Kind::Enum(choice) => object.variant(&cx, choice).ok(),
            _ => None,
        };
        let tag = own(observed.take());
        if !tag.is_empty() && variant.is_some_and(|it| it.fields.is_empty() || it.name == "Err") {
            return (tag, true);
        }
        match variant {
            Some(variant) => variant
                .fields
                .iter()
                .for_each(|it| _ = STYLE.text(&cx, Value::Object(object.field(&cx, it)))),
            None => _ = STYLE.text(&cx, Value::Object(object)),
        }
        let choices = [own(observed.take()), tag];
        let mut bytes = choices
            .into_iter()
            .find(|it| !it.is_empty())
            .unwrap_or(vec![whole]);
        bytes.sort();
        bytes.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            kept.end = if touches {
                kept.end.max(next.end)
            } else {
                kept.end
            };
            touches
        });
        (bytes, false)
    }
}

fn behind_references<'a>(cx: &Context<'a>, mut value: Value<'a>) -> Value<'a> {
    for _ in 0..DEEPEST {
        match value {
            Value::Object(it) if matches!(it.ty.kind(), Kind::Pointer(it) if !it.is_raw) => {
                value = it.pointee(cx).map_or(value, Value::Object)
            }
            _ => break,
        }
    }
    value
}

struct Comparison<'a> {
    observed: &'a Observed<'a>,
    cx: Context<'a>,
}

impl<'a> Comparison<'a> {
    /// What a value shows, and the bytes that this takes.
    fn whole(&self, value: Value<'a>) -> (String, Vec<AddressRange>) {
        self.observed.take();
        (STYLE.text(&self.cx, value), self.observed.take())
    }

    fn first(&self, pair: [Value<'a>; 2], depth: usize) -> Option<Vec<AddressRange>> {
        let (cx, depth) = (&self.cx, depth.checked_sub(1)?);
        let [left, right] = pair.map(|it| behind_references(cx, it));
        self.observed.take();
        let (left, right) = (left.contents(cx).ok()?, right.contents(cx).ok()?);
        // The number, the tag or the length.
        let mut own = self.observed.take();
        match (&left, &right) {
            (Value::Text(one), Value::Text(other)) => {
                let bytes = (one.bytes(cx).ok()?, other.bytes(cx).ok()?);
                (bytes.0 != bytes.1).then_some(())?;
                let same = (bytes.0.iter().zip(&*bytes.1)).take_while(|(a, b)| a == b);
                let same = same.count() as u64;
                own.retain(|_| same == one.len.min(other.len));
                let longer = [one, other].into_iter().filter(|it| same < it.len);
                let starts = longer.filter_map(|it| it.at.address());
                own.extend(starts.map(|start| AddressRange::sized(start + same, 1)));
                Some(own)
            }
            (Value::List(one), Value::List(other)) => {
                let common = one.len.min(other.len);
                let pair = |index| [one, other].map(|it| Value::Object(it.element(index)));
                (0..common.min(STYLE.limit as u64))
                    .find_map(|index| self.first(pair(index), depth))
                    .or_else(|| {
                        own.extend(self.whole(left.nth(common).or(right.nth(common))?).1);
                        Some(own)
                    })
            }
            (Value::Collection(_), Value::Collection(_)) => {
                let (one, other) = (self.items(&left), self.items(&right));
                let lone = |these: &[(String, Vec<_>)], those: &[(String, _)]| {
                    let mut lone = these
                        .iter()
                        .filter(|it| those.iter().all(|other| other.0 != it.0));
                    lone.next().map(|(_, bytes)| bytes.clone())
                };
                let found =
                    Vec::from_iter(lone(&one, &other).into_iter().chain(lone(&other, &one)));
                (!found.is_empty()).then(|| found.concat())
            }
            _ => match left.parts(cx).zip(right.parts(cx)) {
                Some((one, other)) if one.0 != other.0 => Some(own),
                Some(((_, one), (_, other))) => (one.into_iter().zip(other))
                    .find_map(|((_, left), (_, right))| self.first([left, right], depth)),
                None => {
                    let (one, other) = (self.whole(left), self.whole(right));
                    (one.0 != other.0).then(|| [own, one.1, other.1].concat())
                }
            },
        }
    }

    fn items(&self, value: &Value<'a>) -> Vec<(String, Vec<AddressRange>)> {
        let mut items = Vec::new();
        if let Value::Collection(collection) = value {
            // What cannot be walked is not compared.
            let _ = collection.walk(&self.cx, &mut |(key, value)| {
                items.push(self.whole(Value::tuple("", [key].into_iter().chain(value))));
                match items.len() < MOST_ITEMS {
                    true => ControlFlow::Continue(()),
                    false => ControlFlow::Break(()),
                }
            });
        }
        items
    }
}
