//! Walks an expression's tree.

use std::rc::Rc;

use reprise_symbols::{Error, Result, Unavailable};
use reprise_symbols::{failed, invalid};
use reprise_values::scalar::{Int, Scalar};
use reprise_values::value::{Context, Object, Range, Text, Value};

use smallvec::SmallVec;

use super::bind::Meaning;
use super::{Arm, Bound, Node, Pattern, operators};

/// Most rules bind no more than this, and so allocate nothing.
const USUAL_SLOTS: usize = 8;

pub(crate) struct Evaluator<'e, 'a> {
    pub bound: &'a Bound,
    pub cx: &'e Context<'a>,
    /// The values that patterns have bound, by slot.
    bindings: SmallVec<[Option<Value<'a>>; USUAL_SLOTS]>,
    /// The value that a rule is being applied to.
    pub this: Option<Object<'a>>,
    /// How often its loops have gone round.
    pub rounds: u64,
}

impl<'e, 'a> Evaluator<'e, 'a> {
    #[inline]
    pub fn new(bound: &'a Bound, cx: &'e Context<'a>) -> Self {
        Self {
            bound,
            cx,
            bindings: SmallVec::new(),
            this: None,
            rounds: 0,
        }
    }

    /// Makes it the evaluator of a rule, whose first two slots are `self` and `alternate`.
    #[inline]
    pub fn apply_to(&mut self, this: Object<'a>, alternate: bool) -> &mut Self {
        self.this = Some(this);
        self.bindings.push(Some(Value::Object(this)));
        self.bindings.push(Some(Value::bool(alternate)));
        self
    }

    #[inline]
    pub fn binding(&self, slot: usize) -> Option<&Value<'a>> {
        self.bindings.get(slot)?.as_ref()
    }

    #[inline]
    pub fn bind(&mut self, slot: usize, value: Value<'a>) {
        while self.bindings.len() <= slot {
            self.bindings.push(None);
        }
        self.bindings[slot] = Some(value);
    }

    /// A value is large, so the common nodes pass theirs on without a copy.
    pub fn evaluate(&mut self, node: &'a Node) -> Result<Value<'a>> {
        match node {
            &Node::Scalar(scalar) => Ok(Value::Scalar(scalar)),
            &Node::Name(index) => self.name(index),
            &Node::Binding(slot) => match self.binding(slot) {
                Some(value) => Ok(value.clone()),
                None => Err(invalid!(
                    "a variable is used where its pattern has not matched"
                )),
            },
            Node::Chain(chain) => match self.shortcut(chain, false) {
                Some(object) => Ok(Value::Object(object)),
                None => self.evaluate(&chain.node),
            },
            Node::If(..) | Node::Match(..) => {
                let branch = self.branch(node)?;
                self.evaluate(branch)
            }
            Node::Function(function, arguments) => self.function(function, arguments),
            Node::Format(parts) => self.format(parts),
            _ => match self.number(node) {
                Some(int) => Ok(Value::Scalar(Scalar::Int(int))),
                None => self.operate(node),
            },
        }
    }

    #[inline(never)]
    fn operate(&mut self, node: &'a Node) -> Result<Value<'a>> {
        Ok(match node {
            Node::Text(text) => Value::Text(Text::literal(text)),
            Node::Field(base, name) => {
                let base = self.evaluate(base)?;
                return self.field(base, name);
            }
            &Node::Index(ref base, ref index, is_borrowed) => {
                let (base, index) = self.both(base, index, Self::evaluate)?;
                return self.index(base, index, is_borrowed);
            }
            Node::Method(receiver, name, arguments) => {
                let receiver = self.evaluate(receiver)?;
                return self.call(receiver, name, arguments);
            }
            Node::Dereference(pointer) => {
                let pointer = self.evaluate(pointer)?;
                return self.dereference(pointer);
            }
            Node::AddressOf(place) => self.evaluate(place)?.pointer_to()?,
            Node::Negate(operand) => operators::negate(&self.resolved(operand)?)?,
            Node::Not(operand) => operators::not(&self.resolved(operand)?)?,
            Node::Arithmetic(operation, left, right) => {
                let (left, right) = self.both(left, right, Self::resolved)?;
                operation.apply(&left, &right)?
            }
            Node::Compare(..) | Node::Matches(..) => Value::bool(self.truth(node)?),
            Node::Cast(operand, target) => target.apply(self.cx, self.evaluate(operand)?)?,
            &Node::Range {
                ref start,
                ref end,
                is_inclusive,
            } => {
                let mut bound = |bound: &'a Option<Box<Node>>| {
                    bound.as_ref().map(|node| self.evaluate(node)).transpose()
                };
                Value::Range(Rc::new(Range {
                    start: bound(start)?,
                    end: bound(end)?,
                    is_inclusive,
                    is_exhausted: false,
                }))
            }
            Node::Tuple(name, fields) => Value::tuple(name, self.all(fields)?),
            Node::Array(items) => Value::Array(self.all(items)?.into()),
            Node::Closure(..) => return Err(invalid!("this method takes no closure")),
            Node::Struct(name, form, fields) => {
                let field = |(name, node): &'a (String, Node)| Ok((&**name, self.evaluate(node)?));
                Value::built(
                    name,
                    *form,
                    fields.iter().map(field).collect::<Result<_>>()?,
                )
            }
            &Node::Duration(duration) => Value::Duration(duration),
            _ => return Err(invalid!("only `list`, `set` and `map` can loop and yield")),
        })
    }

    /// The branch that an `if` or a `match` takes.
    pub fn branch(&mut self, node: &'a Node) -> Result<&'a Node> {
        // Made-up values must not decide the type of what a rule gives.
        let is_let = matches!(node, Node::Match(_, arms) if arms.len() == 1);
        if self.cx.is_dry_run && self.this.is_some() && !is_let {
            return Err(Unavailable::Unknown("variant").into());
        }
        match node {
            Node::If(test, then, otherwise) => Ok(if self.truth(test)? { then } else { otherwise }),
            Node::Match(subject, arms) => {
                let subject = self.evaluate(subject)?;
                // Each arm would decode it again.
                let is_named = |arm: &Arm| matches!(arm.pattern, Pattern::Tuple(..));
                let subject = match arms.iter().all(is_named) {
                    true => subject.resolve(self.cx)?,
                    false => subject,
                };
                for Arm {
                    pattern,
                    guard,
                    body,
                } in arms
                {
                    if self.matches(subject.clone(), pattern)?
                        && guard.as_ref().map_or(Ok(true), |guard| self.truth(guard))?
                    {
                        return Ok(body);
                    }
                }
                Err(failed!("no pattern matches `{}`", self.brief(subject)))
            }
            _ => Ok(node),
        }
    }

    fn name(&mut self, index: usize) -> Result<Value<'a>> {
        let name = &self.bound.expression.0.names[index];
        let (mut value, known) = match &self.bound.meanings[index] {
            Meaning::Variable(variable, known) => (Value::Object(variable.object(self.cx)), *known),
            Meaning::Constant(constant) => (self.evaluate(constant)?, 0),
            Meaning::Variant => (
                Value::tuple(name.path.last().map_or("", String::as_str), []),
                0,
            ),
        };
        for field in &name.fields[known..] {
            value = self.field(value, field)?;
        }
        Ok(value)
    }

    /// Evaluates two operands. A mistake in either is reported before a value that is not there.
    #[inline]
    fn both(
        &mut self,
        left: &'a Node,
        right: &'a Node,
        evaluate: impl Fn(&mut Self, &'a Node) -> Result<Value<'a>>,
    ) -> Result<(Value<'a>, Value<'a>)> {
        match evaluate(self, left) {
            Ok(left) => Ok((left, evaluate(self, right)?)),
            Err(error) => Err(worse(error, evaluate(self, right).err())),
        }
    }

    pub fn all(&mut self, nodes: &'a [Node]) -> Result<Vec<Value<'a>>> {
        nodes.iter().map(|node| self.evaluate(node)).collect()
    }

    #[inline]
    pub fn resolved(&mut self, node: &'a Node) -> Result<Value<'a>> {
        match *node {
            Node::Scalar(scalar) => Ok(Value::Scalar(scalar)),
            _ => Ok(self.evaluate(node)?.contents(self.cx)?),
        }
    }

    pub fn truth(&mut self, node: &'a Node) -> Result<bool> {
        match node {
            Node::Compare(comparison, left, right) => {
                if let Some((left, right)) = self
                    .number(left)
                    .and_then(|it| Some((it, self.number(right)?)))
                {
                    return Ok(comparison.accepts(Some(left.compare(right))));
                }
                let (left, right) = self.both(left, right, |this, node| {
                    Ok(this.evaluate(node)?.resolve(this.cx)?)
                })?;
                comparison.holds(self.cx, left, right)
            }
            Node::Matches(subject, pattern) => {
                let subject = self.evaluate(subject)?;
                self.matches(subject, pattern)
            }
            _ => match self.resolved(node)? {
                Value::Scalar(Scalar::Bool(truth)) => Ok(truth),
                other => Err(invalid!("expected `bool`, found `{}`", other.type_name())),
            },
        }
    }

    #[inline]
    pub fn int(&self, value: Value<'a>) -> Result<Int> {
        if let Value::Scalar(Scalar::Int(int)) = value {
            return Ok(int);
        }
        match value.contents(self.cx)? {
            Value::Scalar(Scalar::Int(int)) => Ok(int),
            other => Err(invalid!(
                "expected an integer, found `{}`",
                other.type_name()
            )),
        }
    }
}

fn worse(first: Error, second: Option<Error>) -> Error {
    second
        .filter(|second| first.depends_on_values() && !second.depends_on_values())
        .unwrap_or(first)
}
