//! Works out the value of a constant, giving each number the type that the compiler infers.

use std::time::Duration;

use reprise_values::scalar::{FloatType, Int, IntType, Scalar};
use reprise_values::value::{Form, Value};
use syn::{BinOp, Expr, Fields, Item, Type, UnOp};

use super::index::{ConstId, Index, ScopeId};
use super::resolve::Found;
use crate::expression::{
    Arithmetic, Cast, Node, literal, negate, not, primitive_constant, segments,
};

/// Constants name each other less deeply than this, unless they make a cycle.
const DEEPEST: usize = 48;
/// No more expressions are looked at, nor items made, for one constant.
const MOST_STEPS: usize = 1 << 18;

#[derive(Clone, PartialEq)]
pub(super) enum Constant {
    Scalar(Scalar),
    Text(String),
    Duration(Duration),
    Array(Vec<Constant>),
    /// A tuple, a tuple struct or a variant.
    Tuple(String, Vec<Constant>),
    Struct(String, Vec<(String, Constant)>),
}

/// The error completes "the value is not known, since".
type Result<T> = std::result::Result<T, String>;

/// What is known of the type that an expression must have.
#[derive(Clone, Copy)]
enum Expected<'a> {
    Int(IntType),
    Float(FloatType),
    /// As it is written in a scope.
    Written(ScopeId, &'a Type),
    Unknown,
}

impl Constant {
    pub fn node(&self) -> Node {
        let all = |items: &[Self]| items.iter().map(Self::node).collect();
        match self {
            &Self::Scalar(scalar) => Node::Scalar(scalar),
            Self::Text(text) => Node::Text(text.clone()),
            &Self::Duration(duration) => Node::Duration(duration),
            Self::Array(items) => Node::Array(all(items)),
            Self::Tuple(name, fields) => Node::Tuple(name.clone(), all(fields)),
            Self::Struct(name, fields) => {
                let fields = fields.iter().map(|(name, it)| (name.clone(), it.node()));
                Node::Struct(name.clone(), Form::Struct, fields.collect())
            }
        }
    }

    fn value(&self) -> Result<Value<'static>> {
        match *self {
            Self::Scalar(scalar) => Ok(Value::Scalar(scalar)),
            _ => Err(not_plain()),
        }
    }

    fn of(value: reprise_symbols::Result<Value<'_>>) -> Result<Self> {
        match value.map_err(|error| error.to_string())? {
            Value::Scalar(scalar) => Ok(Self::Scalar(scalar)),
            _ => Err(not_plain()),
        }
    }

    fn count(&self) -> Result<u64> {
        match *self {
            Self::Scalar(Scalar::Int(int)) => int.bits.try_into().map_err(|_| not_plain()),
            _ => Err(not_plain()),
        }
    }
}

fn not_plain() -> String {
    "it is not a plain expression".to_owned()
}

impl Index {
    pub(super) fn value(&self, id: ConstId) -> Result<Constant> {
        let mut folder = Folder {
            index: self,
            scope: self[id].scope,
            depth: 0,
            steps: 0,
        };
        folder.constant(id)
    }
}

struct Folder<'a> {
    index: &'a Index,
    scope: ScopeId,
    depth: usize,
    steps: usize,
}

impl<'a> Folder<'a> {
    fn constant(&mut self, id: ConstId) -> Result<Constant> {
        let item = &self.index[id];
        if self.depth > DEEPEST {
            return Err(not_plain());
        }
        let outer = std::mem::replace(&mut self.scope, item.scope);
        self.depth += 1;
        let value = self.fold(&item.value, Expected::Written(item.scope, &item.ty));
        (self.scope, self.depth) = (outer, self.depth - 1);
        value
    }

    /// Looks through references and aliases.
    fn plain(&self, mut expected: Expected<'a>) -> Expected<'a> {
        for _ in 0..DEEPEST {
            let Expected::Written(scope, ty) = expected else {
                break;
            };
            expected = match ty {
                Type::Reference(inner) => Expected::Written(scope, &inner.elem),
                Type::Paren(inner) => Expected::Written(scope, &inner.elem),
                Type::Path(ty) => {
                    let path = segments(&ty.path);
                    let name = path.last().map_or("", String::as_str);
                    let number = (IntType::named(name).map(Expected::Int))
                        .or(FloatType::named(name).map(Expected::Float));
                    match (self.declaration(scope, &path), number) {
                        (Some((scope, Item::Type(alias))), _) => {
                            Expected::Written(scope, &alias.ty)
                        }
                        (None, Some(number)) => number,
                        _ => break,
                    }
                }
                _ => break,
            };
        }
        expected
    }

    fn declaration(&self, scope: ScopeId, path: &[String]) -> Option<(ScopeId, &'a Item)> {
        match self.index.resolve(scope, path) {
            Found::Type(id) => Some((self.index.types[id].scope, &self.index.types[id].item)),
            _ => None,
        }
    }

    /// The type of a part: a tuple's field, an array's element, or a generic argument.
    fn part(expected: Expected<'a>, position: usize) -> Expected<'a> {
        let Expected::Written(scope, ty) = expected else {
            return Expected::Unknown;
        };
        let part = match ty {
            Type::Array(array) => Some(&*array.elem),
            Type::Slice(slice) => Some(&*slice.elem),
            Type::Tuple(tuple) => tuple.elems.iter().nth(position),
            Type::Path(ty) => match ty.path.segments.last().map(|it| &it.arguments) {
                Some(syn::PathArguments::AngleBracketed(generics)) => {
                    match generics.args.iter().nth(position) {
                        Some(syn::GenericArgument::Type(ty)) => Some(ty),
                        _ => None,
                    }
                }
                _ => None,
            },
            _ => None,
        };
        part.map_or(Expected::Unknown, |ty| Expected::Written(scope, ty))
    }

    /// The type that an expression has of itself, if it is a number.
    fn infer(&mut self, tree: &'a Expr) -> Option<Expected<'a>> {
        match tree {
            Expr::Paren(inner) => self.infer(&inner.expr),
            Expr::Unary(inner) => self.infer(&inner.expr),
            Expr::Binary(it) if matches!(it.op, BinOp::Shl(_) | BinOp::Shr(_)) => {
                self.infer(&it.left)
            }
            Expr::Binary(it) => self.infer(&it.left).or_else(|| self.infer(&it.right)),
            _ => match self.fold(tree, Expected::Unknown).ok()? {
                Constant::Scalar(Scalar::Int(int)) => int.ty.map(Expected::Int),
                Constant::Scalar(Scalar::Float(_, ty)) => ty.map(Expected::Float),
                _ => None,
            },
        }
    }

    /// An operand whose type nothing outside of it decides.
    fn alone(&mut self, tree: &'a Expr) -> Result<Constant> {
        let default = if is_float(tree) {
            Expected::Float(FloatType::F64)
        } else {
            Expected::Int(IntType::I32)
        };
        let expected = self.infer(tree).unwrap_or(default);
        self.fold(tree, expected)
    }

    fn fold(&mut self, tree: &'a Expr, expected: Expected<'a>) -> Result<Constant> {
        self.steps += 1;
        if self.steps > MOST_STEPS {
            return Err("it is too large".to_owned());
        }
        let expected = self.plain(expected);
        match tree {
            Expr::Lit(it) => typed(literal(&it.lit).map_err(|_| not_plain())?, expected),
            Expr::Paren(inner) => self.fold(&inner.expr, expected),
            Expr::Reference(inner) => self.fold(&inner.expr, expected),
            Expr::Block(inner) => match &inner.block.stmts[..] {
                [syn::Stmt::Expr(inner, None)] => self.fold(inner, expected),
                _ => Err(not_plain()),
            },
            Expr::Path(path) if path.qself.is_none() => self.path(&segments(&path.path)),
            Expr::Unary(unary) => match (unary.op, self.fold(&unary.expr, expected)?) {
                (UnOp::Deref(_), operand) => Ok(operand),
                (UnOp::Not(_), Constant::Scalar(Scalar::Int(Int { ty: None, .. }))) => {
                    Err(not_plain())
                }
                (UnOp::Not(_), operand) => Constant::of(not(&operand.value()?)),
                (_, operand) => Constant::of(negate(&operand.value()?)),
            },
            Expr::Binary(binary) => self.binary(binary, expected),
            Expr::Cast(cast) => {
                let (target, to) = match self.plain(Expected::Written(self.scope, &cast.ty)) {
                    to @ Expected::Int(ty) => (Cast::Int(ty), to),
                    Expected::Float(ty) => (Cast::Float(ty), Expected::Unknown),
                    _ => return Err(not_plain()),
                };
                // A bare literal takes the type that it is cast to.
                let operand = match is_bare_integer(&cast.expr) {
                    true => self.fold(&cast.expr, to),
                    false => self.alone(&cast.expr),
                };
                Constant::of(target.of_value(operand?.value()?))
            }
            Expr::Tuple(it) if it.elems.is_empty() => Ok(Constant::Scalar(Scalar::Unit)),
            Expr::Tuple(it) => Ok(Constant::Tuple(
                String::new(),
                self.all(&it.elems, |n| Self::part(expected, n))?,
            )),
            Expr::Array(it) => Ok(Constant::Array(
                self.all(&it.elems, |_| Self::part(expected, 0))?,
            )),
            Expr::Repeat(it) => {
                let len = self.fold(&it.len, Expected::Int(IntType::USIZE))?.count()?;
                let items = std::iter::repeat_n(&*it.expr, len as usize);
                Ok(Constant::Array(
                    self.all(items, |_| Self::part(expected, 0))?,
                ))
            }
            Expr::Call(call) => match &*call.func {
                Expr::Path(path) if path.qself.is_none() => {
                    self.call(&segments(&path.path), call, expected)
                }
                _ => Err(not_plain()),
            },
            Expr::Struct(it) if it.rest.is_none() => self.structure(it),
            Expr::MethodCall(call) if call.method == "len" => {
                let len = match self.fold(&call.receiver, Expected::Unknown)? {
                    Constant::Text(text) => text.len(),
                    Constant::Array(items) => items.len(),
                    _ => return Err(not_plain()),
                };
                Constant::of(Ok(Value::usize(len as u64)))
            }
            _ => Err(not_plain()),
        }
    }

    fn all(
        &mut self,
        trees: impl IntoIterator<Item = &'a Expr>,
        expected: impl Fn(usize) -> Expected<'a>,
    ) -> Result<Vec<Constant>> {
        let trees = trees.into_iter().enumerate();
        trees
            .map(|(position, tree)| self.fold(tree, expected(position)))
            .collect()
    }

    fn path(&mut self, path: &[String]) -> Result<Constant> {
        let name = path.join("::");
        match (self.index.resolve(self.scope, path), path) {
            (Found::Const(id), _) => self.constant(id),
            (Found::Conditional, _) => Err(format!("a `cfg` or a macro decides what `{name}` is")),
            (Found::Nothing | Found::Unseen, [only]) if only == "None" => {
                Ok(Constant::Tuple(name, Vec::new()))
            }
            _ => match (self.constructor(path), path) {
                (Some((_, name, Fields::Unit)), _) => Ok(Constant::Tuple(name, Vec::new())),
                (None, [.., ty, item]) if primitive_constant(ty, item).is_some() => {
                    primitive_constant(ty, item)
                        .map(Constant::Scalar)
                        .ok_or_else(not_plain)
                }
                _ => Err(format!("`{name}` is not a `const` of your sources")),
            },
        }
    }

    /// The struct or the variant that a path names.
    fn constructor(&self, path: &[String]) -> Option<(ScopeId, String, &'a Fields)> {
        if let Some((scope, Item::Struct(it))) = self.declaration(self.scope, path) {
            return Some((scope, it.ident.to_string(), &it.fields));
        }
        let (name, ty) = path.split_last()?;
        let (scope, Item::Enum(choice)) = self.declaration(self.scope, ty)? else {
            return None;
        };
        let variant = choice.variants.iter().find(|it| it.ident == name)?;
        Some((scope, name.clone(), &variant.fields))
    }

    fn call(
        &mut self,
        path: &[String],
        call: &'a syn::ExprCall,
        expected: Expected<'a>,
    ) -> Result<Constant> {
        if let Some((scope, name, fields)) = self.constructor(path) {
            let field = |n| {
                (fields.iter().nth(n))
                    .map_or(Expected::Unknown, |it| Expected::Written(scope, &it.ty))
            };
            return Ok(Constant::Tuple(name, self.all(&call.args, field)?));
        }
        let words: Vec<_> = path.iter().map(String::as_str).collect();
        let unit = match words[..] {
            [name @ ("Some" | "Ok" | "Err")] => {
                let content = Self::part(expected, usize::from(name == "Err"));
                return Ok(Constant::Tuple(
                    name.to_owned(),
                    self.all(&call.args, |_| content)?,
                ));
            }
            [.., "Duration", _]
                if self
                    .declaration(self.scope, &path[..path.len() - 1])
                    .is_some() =>
            {
                None
            }
            [.., "Duration", "from_secs"] => Some(Duration::from_secs as fn(u64) -> Duration),
            [.., "Duration", "from_millis"] => Some(Duration::from_millis as _),
            [.., "Duration", "from_micros"] => Some(Duration::from_micros as _),
            [.., "Duration", "from_nanos"] => Some(Duration::from_nanos as _),
            _ => None,
        };
        let (unit, count) = unit.zip(call.args.first()).ok_or("it calls a function")?;
        Ok(Constant::Duration(unit(
            self.fold(count, Expected::Int(IntType::U64))?.count()?,
        )))
    }

    /// Its fields come in the order of their declarations, as `Debug` has them.
    fn structure(&mut self, literal: &'a syn::ExprStruct) -> Result<Constant> {
        let (scope, name, declared) = self
            .constructor(&segments(&literal.path))
            .ok_or_else(not_plain)?;
        let field = |declared: &'a syn::Field| {
            let name = declared.ident.as_ref().ok_or_else(not_plain)?;
            let is_named =
                |it: &&syn::FieldValue| matches!(&it.member, syn::Member::Named(it) if it == name);
            let given = literal
                .fields
                .iter()
                .find(is_named)
                .filter(|it| it.attrs.is_empty());
            let value = self.fold(
                &given.ok_or_else(not_plain)?.expr,
                Expected::Written(scope, &declared.ty),
            )?;
            Ok((name.to_string(), value))
        };
        Ok(Constant::Struct(
            name,
            declared.iter().map(field).collect::<Result<_>>()?,
        ))
    }

    fn binary(&mut self, binary: &'a syn::ExprBinary, expected: Expected<'a>) -> Result<Constant> {
        let operation = match binary.op {
            BinOp::And(_) => Arithmetic::And,
            BinOp::Or(_) => Arithmetic::Or,
            other => Arithmetic::of(other).ok_or_else(not_plain)?,
        };
        let is_shift = matches!(operation, Arithmetic::ShiftLeft | Arithmetic::ShiftRight);
        let expected = match expected {
            Expected::Int(_) | Expected::Float(_) => expected,
            _ if is_shift => self.infer(&binary.left).ok_or_else(not_plain)?,
            _ => (self
                .infer(&binary.left)
                .or_else(|| self.infer(&binary.right)))
            .unwrap_or(expected),
        };
        let left = self.fold(&binary.left, expected)?.value()?;
        let right = if is_shift {
            self.alone(&binary.right)
        } else {
            self.fold(&binary.right, expected)
        };
        Constant::of(operation.apply(&left, &right?.value()?))
    }
}

fn is_bare_integer(tree: &Expr) -> bool {
    match tree {
        Expr::Paren(inner) => is_bare_integer(&inner.expr),
        Expr::Unary(inner) => is_bare_integer(&inner.expr),
        Expr::Lit(it) => matches!(&it.lit, syn::Lit::Int(it) if it.suffix().is_empty()),
        _ => false,
    }
}

/// Whether an expression of literals without suffixes is a float.
fn is_float(tree: &Expr) -> bool {
    match tree {
        Expr::Paren(inner) => is_float(&inner.expr),
        Expr::Unary(inner) => is_float(&inner.expr),
        Expr::Binary(inner) => is_float(&inner.left),
        Expr::Lit(it) => matches!(it.lit, syn::Lit::Float(_)),
        _ => false,
    }
}

/// A literal. An integer of an unknown type is still exact, but a float is not.
fn typed(literal: Node, expected: Expected<'_>) -> Result<Constant> {
    Ok(match (literal, expected) {
        // As `-128i8` does, it may stick out until it is negated.
        (Node::Scalar(Scalar::Int(int @ Int { ty: None, .. })), Expected::Int(ty)) => {
            let fits = int.convert(ty).is_some() || int.magnitude() == ty.min().magnitude();
            Constant::Scalar(Scalar::Int(if fits {
                Int {
                    ty: Some(ty),
                    ..int
                }
            } else {
                ty.wrap(int.bits)
            }))
        }
        (Node::Scalar(Scalar::Float(value, None)), Expected::Float(ty)) => {
            Constant::Scalar(Scalar::float(value, Some(ty)))
        }
        (Node::Scalar(Scalar::Float(_, None)), _) => return Err(not_plain()),
        (Node::Scalar(scalar), _) => Constant::Scalar(scalar),
        (Node::Text(text), _) => Constant::Text(text),
        (Node::Array(bytes), _) => Constant::Array(
            bytes
                .into_iter()
                .map(|it| typed(it, Expected::Unknown))
                .collect::<Result<_>>()?,
        ),
        _ => return Err(not_plain()),
    })
}
