//! Compares values as derived `PartialEq` and `PartialOrd` would.

use std::cmp::Ordering;

use reprise_symbols::{Error, Result, Suggestions};
use reprise_symbols::{failed, invalid};
use reprise_values::layout::{Kind, Variant};
use reprise_values::scalar::{FloatType, IntType, Scalar};
use reprise_values::value::{Context, Object, Value};
use reprise_values::view::Aspect;

use super::{Comparison, sequences};

impl Comparison {
    #[inline]
    pub fn holds<'a>(self, cx: &Context<'a>, left: Value<'a>, right: Value<'a>) -> Result<bool> {
        let order = match (&left, &right) {
            (Value::Scalar(Scalar::Int(left)), Value::Scalar(Scalar::Int(right))) => {
                Some(left.compare(*right))
            }
            _ => {
                let only_equality = matches!(self, Self::Equal | Self::NotEqual);
                Comparer {
                    cx,
                    only_equality,
                    steps: 0,
                }
                .compare(left, right, 0)?
            }
        };
        Ok(self.accepts(order))
    }

    #[inline]
    pub fn accepts(self, order: Option<Ordering>) -> bool {
        match self {
            Self::Equal => order.is_some_and(Ordering::is_eq),
            Self::NotEqual => !order.is_some_and(Ordering::is_eq),
            Self::Less => order.is_some_and(Ordering::is_lt),
            Self::LessOrEqual => order.is_some_and(Ordering::is_le),
            Self::Greater => order.is_some_and(Ordering::is_gt),
            Self::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
        }
    }
}

pub(super) fn are_equal<'a>(cx: &Context<'a>, left: Value<'a>, right: Value<'a>) -> Result<bool> {
    Comparison::Equal.holds(cx, left, right)
}

struct Comparer<'c, 'a> {
    cx: &'c Context<'a>,
    /// Whether any order will do for values that differ.
    only_equality: bool,
    steps: u64,
}

/// `None` for values that differ but have no order.
type Order = Result<Option<Ordering>>;

impl<'a> Comparer<'_, 'a> {
    fn compare(&mut self, left: Value<'a>, right: Value<'a>, depth: usize) -> Order {
        const DEEPEST: usize = 200;
        const MOST_STEPS: u64 = 1 << 26;
        self.steps += 1;
        if depth > DEEPEST || self.steps > MOST_STEPS {
            return Err(failed!("the values are too large to compare"));
        }
        let cx = self.cx;
        let (left, right) = (left.resolve(cx)?, right.resolve(cx)?);
        if let Some(order) = self.by_view(&left, &right, depth) {
            return order;
        }
        let mismatch = || {
            invalid!(
                "cannot compare `{}` with `{}`",
                left.type_name(),
                right.type_name()
            )
        };
        match (&left, &right) {
            (&Value::Scalar(a), &Value::Scalar(b)) => scalars(a, b).ok_or_else(mismatch),
            (Value::Text(a), Value::Text(b)) if self.only_equality && a.len != b.len => Ok(None),
            (Value::Text(a), Value::Text(b)) => Ok(Some(a.bytes(cx)?.cmp(&b.bytes(cx)?))),
            (Value::Duration(a), Value::Duration(b)) => Ok(Some(a.cmp(b))),
            (Value::Pointer(a, _), Value::Pointer(b, _)) => Ok(Some(a.cmp(b))),
            (Value::Label(a), Value::Label(b)) if self.only_equality => Ok(Some(a.cmp(b))),
            (Value::Label(a), Value::Text(b)) if self.only_equality => {
                Ok(Some(a.as_bytes().cmp(&b.bytes(cx)?)))
            }
            (Value::Text(a), Value::Label(b)) if self.only_equality => {
                Ok(Some((*a.bytes(cx)?).cmp(b.as_bytes())))
            }
            (Value::List(list), &Value::Text(text)) | (&Value::Text(text), Value::List(list))
                if self.only_equality && list.element.name == "u8" =>
            {
                let bytes = (text.len == list.len).then(|| text.bytes(cx)).transpose()?;
                let byte = |&byte: &u8| Value::int(IntType::U8, byte);
                let elements = (0..list.len).map(|index| Value::Object(list.element(index)));
                bytes.map_or(Ok(None), |it| {
                    self.in_order(elements, it.iter().map(byte), depth)
                })
            }
            (Value::Verbatim(a), Value::Verbatim(b)) if a == b && a.starts_with("PhantomData") => {
                Ok(Some(Ordering::Equal))
            }
            (Value::Range(a), Value::Range(b)) if self.only_equality => {
                let bounds = |range: &reprise_values::value::Range<'a>| {
                    [&range.start, &range.end].map(|bound| Value::option(bound.clone()))
                };
                let order = self.in_order(bounds(a), bounds(b), depth)?;
                Ok(order.filter(|_| a.is_inclusive == b.is_inclusive))
            }
            (Value::List(_) | Value::Array(_), Value::List(_) | Value::Array(_)) => {
                if self.only_equality && left.count() != right.count() {
                    return Ok(None);
                }
                self.in_order(
                    (0..).map_while(|n| left.nth(n)),
                    (0..).map_while(|n| right.nth(n)),
                    depth,
                )
            }
            (Value::Collection(list), Value::List(_) | Value::Array(_))
            | (Value::List(_) | Value::Array(_), Value::Collection(list))
                if list.is_list() =>
            {
                self.in_order(
                    sequences::items(cx, &left)?,
                    sequences::items(cx, &right)?,
                    depth,
                )
            }
            (Value::Collection(a), Value::Collection(b)) => {
                if self.only_equality && a.len != b.len {
                    return Ok(None);
                }
                let (ours, theirs) = (sequences::items(cx, &left)?, sequences::items(cx, &right)?);
                match a.is_ordered() {
                    true => self.in_order(ours, theirs, depth),
                    false if self.only_equality => self.in_any_order(&ours, &theirs, depth),
                    false => Err(mismatch()),
                }
            }
            _ => {
                let ((a, ours), (b, theirs)) =
                    left.parts(cx).zip(right.parts(cx)).ok_or_else(mismatch)?;
                if a == b && ours.len() == theirs.len() {
                    return self.in_order(
                        ours.into_iter().map(|(_, field)| field),
                        theirs.into_iter().map(|(_, field)| field),
                        depth,
                    );
                }
                match (&left, &right) {
                    _ if a == b => Err(invalid!(
                        "`{a}` has {} fields on the left and {} on the right",
                        ours.len(),
                        theirs.len()
                    )),
                    (&Value::Record(object, _), _) | (_, &Value::Record(object, _)) => {
                        Ok(Some(rank(object, a)?.cmp(&rank(object, b)?)))
                    }
                    // Only `Option`s are built on both sides, and `None` comes first in the alphabet too.
                    _ => Ok(Some(a.cmp(b))),
                }
            }
        }
    }

    /// Compares what a rule says that one of the values holds, or else its text with a string.
    fn by_view(&mut self, left: &Value<'a>, right: &Value<'a>, depth: usize) -> Option<Order> {
        [(left, right), (right, left)]
            .into_iter()
            .enumerate()
            .find_map(|(side, (this, other))| {
                let &Value::Record(object, _) = this else {
                    return None;
                };
                let is_enum = matches!(object.ty.kind(), Kind::Enum(_));
                let seen = match (object.viewed(self.cx, Aspect::Content), other) {
                    // `Null` means that variant.
                    (_, Value::Built(_)) if is_enum => return None,
                    // `Method::GET` means a constant of the rule's.
                    (_, Value::Built(name)) if name.fields.is_empty() => {
                        let constant = object.viewed(self.cx, Aspect::Method(name.name));
                        return Some(match constant.transpose()? {
                            Ok(it) if side == 0 => self.compare(this.clone(), it, depth + 1),
                            Ok(it) => self.compare(it, this.clone(), depth + 1),
                            Err(why) => Err(why.into()),
                        });
                    }
                    (Ok(None), Value::Text(_)) => {
                        let is_alternate = false;
                        match object
                            .viewed(self.cx, Aspect::Display { is_alternate })
                            .transpose()?
                        {
                            Ok(Value::Verbatim(text)) => Ok(Value::Label(text.into_owned())),
                            shown => shown,
                        }
                    }
                    (content, _) => content.transpose()?,
                };
                let order = seen.map_err(Error::from).and_then(|seen| match side {
                    0 => self.compare(seen, other.clone(), depth + 1),
                    _ => self.compare(other.clone(), seen, depth + 1),
                });
                // Another variant may hold the other type, so that is no mistake.
                Some(match order {
                    Err(Error::Invalid(_)) if is_enum => Ok(None),
                    order => order,
                })
            })
    }

    fn in_order(
        &mut self,
        left: impl IntoIterator<Item = Value<'a>>,
        right: impl IntoIterator<Item = Value<'a>>,
        depth: usize,
    ) -> Order {
        let (mut left, mut right) = (left.into_iter(), right.into_iter());
        loop {
            match (left.next(), right.next()) {
                (Some(a), Some(b)) => match self.compare(a, b, depth + 1)? {
                    Some(Ordering::Equal) => {}
                    order => return Ok(order),
                },
                (a, b) => return Ok(Some(a.is_some().cmp(&b.is_some()))),
            }
        }
    }

    fn in_any_order(&mut self, left: &[Value<'a>], right: &[Value<'a>], depth: usize) -> Order {
        'items: for item in left {
            for other in right {
                if self.compare(item.clone(), other.clone(), depth + 1)? == Some(Ordering::Equal) {
                    continue 'items;
                }
            }
            return Ok(None);
        }
        Ok(Some(Ordering::Equal))
    }
}

fn scalars(left: Scalar, right: Scalar) -> Option<Option<Ordering>> {
    Some(match (left, right) {
        (Scalar::Unit, Scalar::Unit) => Some(Ordering::Equal),
        (Scalar::Bool(a), Scalar::Bool(b)) => Some(a.cmp(&b)),
        (Scalar::Char(a), Scalar::Char(b)) => Some(a.cmp(&b)),
        (Scalar::Int(a), Scalar::Int(b)) => Some(a.compare(b)),
        _ => {
            let (a, b, _) = floats(left, right)?;
            a.partial_cmp(&b)
        }
    })
}

/// Two numbers as floats of one type. A literal takes the type of the other side.
pub(super) fn floats(left: Scalar, right: Scalar) -> Option<(f64, f64, Option<FloatType>)> {
    let float = |scalar| match scalar {
        Scalar::Float(value, ty) => Some((value, ty)),
        Scalar::Int(int) if int.ty.is_none() => Some((int.to_f64(), None)),
        _ => None,
    };
    Some(match (float(left)?, float(right)?) {
        ((a, Some(FloatType::F64)), (b, _)) | ((a, _), (b, Some(FloatType::F64))) => {
            (a, b, Some(FloatType::F64))
        }
        ((a, None), (b, None)) => (a, b, None),
        ((a, _), (b, _)) => ((a as f32).into(), (b as f32).into(), Some(FloatType::F32)),
    })
}

/// The place of a variant in the order of its enum. Fails if `object` cannot be a `name`.
pub(super) fn rank(object: Object<'_>, name: &str) -> Result<(i128, usize)> {
    let unknown = |variants: &mut dyn Iterator<Item = &Variant>| Error::Unknown {
        kind: "variant",
        name: name.to_owned(),
        context: format!("in `{}`", object.ty.short_name()),
        nearest: Suggestions::new(name, variants.map(|variant| &variant.name)),
    };
    match object.ty.kind() {
        Kind::Enum(choice) => match choice
            .variants
            .iter()
            .position(|(_, variant)| variant.name == name)
        {
            Some(index) => Ok((choice.discriminant(index).unwrap_or(0), index)),
            None => Err(unknown(
                &mut choice.variants.iter().map(|(_, variant)| variant),
            )),
        },
        Kind::Struct(variant) if variant.name == name => Ok((0, 0)),
        _ => Err(invalid!(
            "expected `{}`, found `{name}`",
            object.ty.short_name()
        )),
    }
}
