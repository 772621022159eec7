//! Runs the loops with which a rule lists the items of a collection, and keeps none of the items.

use std::ops::ControlFlow::{self, Break, Continue};

use reprise_abi::Address;
use reprise_symbols::{Result, Unavailable, invalid};
use reprise_values::scalar::{Int, Scalar};
use reprise_values::value::{At, Object, Value, Visit};

use super::evaluate::Evaluator;
use super::sequences::joined;
use super::{Function, Node};

/// Only a damaged length or a cycle takes more.
const MOST_ROUNDS: u64 = 1 << 24;

type Flow = Result<ControlFlow<()>>;
/// The body of a loop.
type Body<'b, 'e, 'a> = dyn FnMut(&mut Evaluator<'e, 'a>, Value<'a>) -> Flow + 'b;

impl<'e, 'a> Evaluator<'e, 'a> {
    pub fn generate(
        &mut self,
        node: &'a Node,
        is_map: bool,
        visit: &mut Visit<'_, Value<'a>>,
    ) -> Flow {
        match node {
            Node::Scalar(Scalar::Unit) => Ok(Continue(())),
            Node::If(..) | Node::Match(..) => {
                let branch = self.branch(node)?;
                self.generate(branch, is_map, visit)
            }
            Node::Then(first, rest) => match self.generate(first, is_map, visit)? {
                Continue(()) => self.generate(rest, is_map, visit),
                stop => Ok(stop),
            },
            Node::For(pattern, source, body) => self.each(source, &mut |this, item| match this
                .matches(item, pattern)?
            {
                true => this.generate(body, is_map, visit),
                false => Ok(Continue(())),
            }),
            Node::Yield(item) => Ok(visit(match &**item {
                _ if !is_map => (self.evaluate(item)?, None),
                Node::Tuple(_, pair) if pair.len() == 2 => {
                    (self.evaluate(&pair[0])?, Some(self.evaluate(&pair[1])?))
                }
                _ => return Err(invalid!("a map must `yield (key, value)`")),
            })),
            _ => Err(invalid!("expected `for`, `if`, `match`, `let` or `yield`")),
        }
    }

    /// Goes through what a `for` loop names.
    fn each(&mut self, source: &'a Node, body: &mut Body<'_, 'e, 'a>) -> Flow {
        match source {
            Node::Method(inner, name, _) if name == "iter" => self.each(inner, body),
            Node::Method(inner, name, _) if name == "enumerate" => {
                let mut indices = 0..;
                self.each(inner, &mut |this, item| {
                    let index = Value::usize(indices.next().unwrap_or_default());
                    body(this, Value::tuple("", [index, item]))
                })
            }
            Node::Function(Function::Successors, arguments) => {
                self.successors(&arguments[0], &arguments[1], body)
            }
            Node::Function(Function::Buckets, arguments) => self.buckets(&arguments[0], body),
            _ => {
                let source = self.evaluate(source)?;
                self.each_of(self.innermost(source)?.resolve(self.cx)?, body)
            }
        }
    }

    fn each_of(&mut self, source: Value<'a>, body: &mut Body<'_, 'e, 'a>) -> Flow {
        match source {
            Value::Range(ref range) => {
                let (Some(start), Some(end)) = (range.start.clone(), range.end.clone()) else {
                    return Err(invalid!("a loop's range must have both ends"));
                };
                let (start, end) = (self.int(start)?, self.int(end)?);
                let last = (end.bits as i128).saturating_sub((!range.is_inclusive).into());
                let number = |bits: i128| Int {
                    bits: bits as u128,
                    ty: start.ty.or(end.ty),
                };
                let numbers = (start.bits as i128..=last).map(number);
                self.all_of(numbers.map(Scalar::Int).map(Value::Scalar), body)
            }
            Value::List(_) | Value::Array(_) => {
                self.all_of((0..).map_while(|index| source.nth(index)), body)
            }
            Value::Collection(collection) => {
                let mut flow = Ok(Continue(()));
                collection.walk(self.cx, &mut |item| {
                    flow = self.round(joined(item), body);
                    *flow.as_ref().unwrap_or(&Break(()))
                })?;
                flow
            }
            _ => Err(invalid!("cannot loop over `{}`", source.type_name())),
        }
    }

    fn all_of(
        &mut self,
        items: impl Iterator<Item = Value<'a>>,
        body: &mut Body<'_, 'e, 'a>,
    ) -> Flow {
        for item in items {
            if self.round(item, body)?.is_break() {
                return Ok(Break(()));
            }
        }
        Ok(Continue(()))
    }

    fn round(&mut self, item: Value<'a>, body: &mut Body<'_, 'e, 'a>) -> Flow {
        self.rounds += 1;
        match self.rounds {
            ..MOST_ROUNDS => body(self, item),
            _ => Err(Unavailable::Unknown("end of the items").into()),
        }
    }

    /// `first`, what `next` makes of that, and so on up to a null pointer or a `None`.
    fn successors(&mut self, first: &'a Node, next: &'a Node, body: &mut Body<'_, 'e, 'a>) -> Flow {
        let mut link = self.evaluate(first)?;
        // Brent's algorithm: a cycle comes back to the node that was marked at a power of two.
        let (mut marked, mut steps) = (None, 0_u64);
        loop {
            let mut node = link.resolve(self.cx)?;
            match node.parts(self.cx) {
                Some(("None", _)) => return Ok(Continue(())),
                Some(("Some", mut fields)) if fields.len() == 1 => {
                    node = fields.remove(0).1.resolve(self.cx)?;
                }
                _ => {}
            }
            let address = match node {
                Value::Pointer(Address::NULL, _) => return Ok(Continue(())),
                Value::Pointer(address, _) => Some(address),
                Value::Record(object, _) => {
                    node = Value::Object(object);
                    object.at.address()
                }
                _ => None,
            };
            if address.is_some() && address == marked {
                return Err(Unavailable::Unknown("end of a cycle").into());
            }
            if self.round(node.clone(), body)?.is_break() {
                return Ok(Break(()));
            }
            steps += 1;
            if steps.is_power_of_two() {
                marked = address;
            }
            link = self.apply(next, node)?;
        }
    }

    /// The items of hashbrown's `RawTable`. A control byte with its top bit clear marks a full
    /// bucket, and the buckets lie below those bytes, in reverse.
    fn buckets(&mut self, table: &'a Node, body: &mut Body<'_, 'e, 'a>) -> Flow {
        const CHUNK: u64 = 256;
        let table = self.evaluate(table)?;
        let Value::Object(table) = self.innermost(table)? else {
            return Err(invalid!("`buckets` takes a `RawTable`"));
        };
        let inner = table.named(self.cx, "table");
        let word = |name| {
            let field = inner.and_then(|inner| inner.named(self.cx, name));
            let field = field.ok_or_else(|| invalid!("the table has no field `{name}`"))?;
            Ok::<_, reprise_symbols::Error>(self.cx.word(field.at, 0)?)
        };
        if word("items")? == 0 {
            return Ok(Continue(()));
        }
        let (control, mask) = (Address(word("ctrl")?), word("bucket_mask")?);
        if mask >= MOST_ROUNDS << 4 || !(mask + 1).is_power_of_two() {
            return Err(Unavailable::Invalid("capacity", mask).into());
        }
        let bucket = table.ty.parameter("T").map(|id| table.ty.get(id));
        let bucket = bucket.ok_or_else(|| invalid!("the table has no parameter `T`"))?;
        let mut chunk = [0; CHUNK as usize];
        for first in (0..=mask).step_by(chunk.len()) {
            let chunk = &mut chunk[..CHUNK.min(mask + 1 - first) as usize];
            self.cx.read(At::Memory(control + first), chunk)?;
            let full = (first..).zip(&*chunk).filter(|(_, byte)| **byte < 0x80);
            let items = full.map(|(index, _)| {
                let at = At::Memory(control - (index + 1).wrapping_mul(bucket.size));
                Value::Object(Object::new(bucket, at))
            });
            if self.all_of(items, body)?.is_break() {
                return Ok(Break(()));
            }
        }
        Ok(Continue(()))
    }
}
