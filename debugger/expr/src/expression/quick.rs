//! A shortcut for the commonest conditions: arithmetic and logic on integers at fixed places.
//!
//! Most hits of a condition are false, so its speed is the speed of the whole query. The shortcut
//! gives up on anything unusual, and the full evaluator then gives the result or the error.

use reprise_abi::Gpr;
use reprise_values::layout::{Kind, Shape, Width};
use reprise_values::scalar::{Int, IntType, Scalar};
use reprise_values::types::Type;
use reprise_values::value::Context;

use super::bind::Meaning;
use super::{Arithmetic, Bound, Comparison, Node};

pub(crate) struct QuickCondition(Test);

enum Test {
    Constant(bool),
    Compare(Comparison, Number, Number),
    If(Box<[Test; 3]>),
}

enum Number {
    Constant(Int),
    Load(Place),
    Arithmetic(Arithmetic, Box<[Number; 2]>),
}

/// An integer that is reached from a variable by offsets and pointers.
pub(super) struct Place {
    /// An index into the expression's names.
    name: usize,
    /// The offset of each pointer to follow.
    pointers: Vec<u64>,
    offset: u64,
    pub ty: IntType,
}

impl QuickCondition {
    pub fn new(bound: &Bound) -> Option<Self> {
        Test::new(bound, &bound.expression.0.root).map(Self)
    }

    /// `bound` is the expression that it was made from.
    #[inline]
    pub fn holds(&self, bound: &Bound, cx: &Context<'_>) -> Option<bool> {
        self.0.holds(bound, cx)
    }
}

impl Test {
    fn new(bound: &Bound, node: &Node) -> Option<Self> {
        let test = |node| Self::new(bound, node);
        Some(match node {
            &Node::Scalar(Scalar::Bool(truth)) => Self::Constant(truth),
            Node::Compare(comparison, left, right) => Self::Compare(
                *comparison,
                Number::new(bound, left)?,
                Number::new(bound, right)?,
            ),
            Node::If(condition, then, otherwise) => {
                Self::If([test(condition)?, test(then)?, test(otherwise)?].into())
            }
            _ => return None,
        })
    }

    fn holds(&self, bound: &Bound, cx: &Context<'_>) -> Option<bool> {
        match self {
            &Self::Constant(truth) => Some(truth),
            Self::Compare(comparison, left, right) => Some(comparison.accepts(Some(
                left.value(bound, cx)?.compare(right.value(bound, cx)?),
            ))),
            Self::If(tests) => {
                tests[if tests[0].holds(bound, cx)? { 1 } else { 2 }].holds(bound, cx)
            }
        }
    }
}

impl Bound {
    /// The value of a literal or a `const` that is an integer.
    pub(super) fn integer(&self, node: &Node) -> Option<Int> {
        match *node {
            Node::Scalar(Scalar::Int(int)) => Some(int),
            Node::Name(name) if self.expression.0.names[name].fields.is_empty() => {
                match &self.meanings[name] {
                    Meaning::Constant(constant) => self.integer(constant),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

impl Number {
    fn new(bound: &Bound, node: &Node) -> Option<Self> {
        Some(match node {
            Node::Arithmetic(operation, left, right) => Self::Arithmetic(
                *operation,
                [Self::new(bound, left)?, Self::new(bound, right)?].into(),
            ),
            _ => match bound.integer(node) {
                Some(int) => Self::Constant(int),
                None => Self::Load(Place::of(bound, node)?),
            },
        })
    }

    fn value(&self, bound: &Bound, cx: &Context<'_>) -> Option<Int> {
        match self {
            &Self::Constant(int) => Some(int),
            Self::Load(place) => place.load(bound, cx),
            Self::Arithmetic(operation, operands) => operation
                .ints(operands[0].value(bound, cx)?, operands[1].value(bound, cx)?)
                .ok(),
        }
    }
}

impl Place {
    pub fn of(bound: &Bound, node: &Node) -> Option<Self> {
        match node {
            &Node::Name(name) => Self::new(bound, name, false),
            Node::Method(receiver, method, arguments)
                if method == "len" && arguments.is_empty() =>
            {
                match **receiver {
                    Node::Name(name) => Self::new(bound, name, true),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// The integer that a name stands for, or with `is_len`, the length of its `Vec`.
    fn new(bound: &Bound, name: usize, is_len: bool) -> Option<Self> {
        const MOST_STEPS: usize = 32;
        let Meaning::Variable(variable, known) = &bound.meanings[name] else {
            return None;
        };
        (variable.ownership.is_none() && variable.lost.is_none()).then_some(())?;
        let mut fields = bound.expression.0.names[name].fields[*known..]
            .iter()
            .peekable();
        let (mut pointers, mut offset, mut ty): (_, u64, Type<'_>) = (Vec::new(), 0, variable.ty());
        for _ in 0..MOST_STEPS {
            match (ty.kind(), ty.shape(), fields.peek()) {
                (&Kind::Int(ty), _, None) if !is_len => {
                    return Some(Self {
                        name,
                        pointers,
                        offset,
                        ty,
                    });
                }
                (_, Shape::Vec(buffer), None) if is_len => {
                    return Some(Self {
                        name,
                        pointers,
                        offset: offset.checked_add(buffer.len)?,
                        ty: IntType::USIZE,
                    });
                }
                (Kind::Pointer(pointer), ..) if !pointer.is_raw && pointer.width == Width::Thin => {
                    pointers.push(std::mem::take(&mut offset));
                    ty = ty.get(pointer.target);
                }
                (Kind::Struct(variant), Shape::Plain, Some(_))
                    if !ty.is_mem_wrapper() && ty.view().is_none() =>
                {
                    let member = variant
                        .field(fields.next()?)
                        .filter(|field| field.bits.is_none())?
                        .member;
                    (offset, ty) = (offset.checked_add(member.offset)?, ty.get(member.ty));
                }
                _ => break,
            }
        }
        None
    }

    /// The way to it, as a [`Requirement`](super::Requirement) gives that.
    pub fn route(&self, bound: &Bound) -> Option<(Option<Gpr>, Vec<i64>)> {
        let Meaning::Variable(variable, _) = &bound.meanings[self.name] else {
            return None;
        };
        let mut offsets = (self.pointers.iter().chain([&self.offset])).map(|&it| it as i64);
        let (register, first) = variable.storage.word_at(offsets.next()?)?;
        Some((register, first.into_iter().chain(offsets).collect()))
    }

    #[inline]
    fn load(&self, bound: &Bound, cx: &Context<'_>) -> Option<Int> {
        let Meaning::Variable(variable, _) = &bound.meanings[self.name] else {
            return None;
        };
        let at = self
            .pointers
            .iter()
            .fold(variable.storage.at(&cx.machine), |at, &offset| {
                cx.follow(at, offset)
            });
        Some(
            self.ty
                .wrap(cx.number(at.offset(self.offset), self.ty.size).ok()?),
        )
    }
}
