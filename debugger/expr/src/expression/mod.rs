//! Rust expressions over the program's variables: parsed once, bound to a scope, then evaluated.

mod access;
mod bind;
mod calendar;
mod compare;
mod errors;
mod evaluate;
mod functions;
mod generate;
mod literals;
mod lower;
mod members;
mod methods;
mod operators;
mod parse;
mod patterns;
mod quick;
mod requirement;
mod route;
mod sequences;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

pub(crate) use self::bind::Bound;
use self::functions::Function;
pub(crate) use self::literals::{constant as primitive_constant, literal};
pub(crate) use self::lower::segments;
pub use self::members::members_at;
pub(crate) use self::operators::{Arithmetic, Cast, negate, not};
use self::patterns::Pattern;
pub(crate) use self::quick::QuickCondition;
pub use self::requirement::Requirement;
use self::route::Chain;
use crate::format::Part;
use reprise_symbols::Error;
use reprise_values::scalar::Scalar;
use reprise_values::value::Form;

/// A Rust expression over the variables in scope, such as `orders[0].lines.len() > 5`.
#[derive(Clone)]
pub struct Expression(Arc<Parsed>);

struct Parsed {
    text: String,
    root: Node,
    names: Vec<Name>,
}

/// A path, and the fields that follow it: a closure may have captured only one of those.
struct Name {
    path: Vec<String>,
    fields: Vec<String>,
    /// Whether it stands in a pattern, where it is a variant unless it is a constant.
    is_pattern: bool,
}

pub(crate) enum Node {
    Scalar(Scalar),
    Text(String),
    /// An index into the expression's names.
    Name(usize),
    /// A variable that a pattern in the expression binds, by its slot.
    Binding(usize),
    Field(Box<Node>, String),
    /// The flag says that the index is written with `&`.
    Index(Box<Node>, Box<Node>, bool),
    Method(Box<Node>, String, Vec<Node>),
    Dereference(Box<Node>),
    /// `&raw const`. A plain `&` changes nothing that can be seen.
    AddressOf(Box<Node>),
    Negate(Box<Node>),
    Not(Box<Node>),
    Arithmetic(Arithmetic, Box<Node>, Box<Node>),
    Compare(Comparison, Box<Node>, Box<Node>),
    /// `&&` and `||` are `if`s too.
    If(Box<Node>, Box<Node>, Box<Node>),
    Cast(Box<Node>, Cast),
    /// `let`, and `matches!` without its guard.
    Matches(Box<Node>, Pattern),
    Range {
        start: Option<Box<Node>>,
        end: Option<Box<Node>>,
        is_inclusive: bool,
    },
    /// A tuple, or a call of a tuple variant's name.
    Tuple(String, Vec<Node>),
    Array(Vec<Node>),
    /// Only as the argument of a method.
    Closure(Pattern, Box<Node>),
    /// A `let` is a `match` of one arm, which holds the rest of its block.
    Match(Box<Node>, Vec<Arm>),
    Function(Function, Vec<Node>),
    /// The rest are only in rules and constants.
    Struct(String, Form, Vec<(String, Node)>),
    Chain(Box<Chain>),
    Duration(std::time::Duration),
    Format(Vec<Part<Node>>),
    For(Pattern, Box<Node>, Box<Node>),
    Yield(Box<Node>),
    /// One statement, and then the others.
    Then(Box<Node>, Box<Node>),
}

pub(crate) struct Arm {
    pattern: Pattern,
    guard: Option<Node>,
    body: Node,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// An expression whose outermost step may be a call of the program's own code.
pub(crate) struct Invocation {
    /// The function's path, or the method's name. Without one, the expression is the one argument.
    pub callee: Option<String>,
    pub is_method: bool,
    /// A method's receiver comes first.
    pub arguments: Vec<Expression>,
}

impl FromStr for Invocation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse::invocation(text)
    }
}

impl FromStr for Expression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse::expression(text)
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.text.trim())
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expression").field(&self.0.text).finish()
    }
}
