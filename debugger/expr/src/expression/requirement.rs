//! The part of a condition that is simple enough for a probe to test by itself.

use reprise_abi::Gpr;
use reprise_values::scalar::{Int, Scalar};

use super::quick::Place;
use super::{Bound, Comparison, Node};

/// An integer and its bounds. Where it can be read and is out of bounds, a condition is false.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    /// The word to start from, or else zero.
    pub register: Option<Gpr>,
    /// Each of these is added to the word so far, to give the address of the next.
    pub loads: Vec<i64>,
    /// How many low bytes of the last word are the integer.
    pub size: u8,
    /// The first and the last value that are allowed. Between them, it may wrap around.
    pub bounds: (u64, u64),
}

impl Requirement {
    pub(crate) fn of(bound: &Bound) -> Option<Self> {
        let mut node = &bound.expression.0.root;
        // Of `a && b`, only `a` counts, since it could fail before `b` is looked at.
        while let Node::If(first, _, otherwise) = node
            && matches!(**otherwise, Node::Scalar(Scalar::Bool(false)))
        {
            node = first;
        }
        let Node::Compare(comparison, left, right) = node else {
            return None;
        };
        match (bound.integer(left), bound.integer(right)) {
            (_, Some(limit)) => Self::new(bound, left, *comparison, limit),
            (Some(limit), _) => Self::new(bound, right, mirrored(*comparison), limit),
            _ => None,
        }
    }

    fn new(bound: &Bound, variable: &Node, comparison: Comparison, limit: Int) -> Option<Self> {
        let place = Place::of(bound, variable).filter(|place| place.ty.size <= 8)?;
        let (register, loads) = place.route(bound)?;
        let [min, limit, max] =
            [place.ty.min(), limit.convert(place.ty)?, place.ty.max()].map(|it| it.bits as u64);
        let (below, above) = (limit.wrapping_sub(1), limit.wrapping_add(1));
        // Bounds that would allow nothing wrap around and allow all, which is only slower.
        let bounds = match comparison {
            Comparison::Equal => (limit, limit),
            Comparison::NotEqual => (above, below),
            Comparison::Less => (min, below),
            Comparison::LessOrEqual => (min, limit),
            Comparison::Greater => (above, max),
            Comparison::GreaterOrEqual => (limit, max),
        };
        Some(Self {
            register,
            loads,
            size: place.ty.size,
            bounds,
        })
    }
}

/// What says the same with its sides swapped.
fn mirrored(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Less => Comparison::Greater,
        Comparison::LessOrEqual => Comparison::GreaterOrEqual,
        Comparison::Greater => Comparison::Less,
        Comparison::GreaterOrEqual => Comparison::LessOrEqual,
        Comparison::Equal | Comparison::NotEqual => comparison,
    }
}
