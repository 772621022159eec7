//! The methods of slices, collections and their iterators. An iterator is the list of its items.

use std::ops::ControlFlow::Continue;

use reprise_symbols::Result;
use reprise_symbols::{failed, invalid};
use reprise_values::scalar::{Int, Scalar};
use reprise_values::value::{Context, Item, Value};

use super::compare::are_equal;
use super::evaluate::Evaluator;
use super::operators::Arithmetic;
use super::{Comparison, Node};

pub(super) const METHODS: &[&str] = &[
    "len",
    "is_empty",
    "get",
    "get_index",
    "first",
    "last",
    "front",
    "back",
    "contains",
    "contains_key",
    "starts_with",
    "ends_with",
    "as_ptr",
    "keys",
    "values",
    "iter",
    "any",
    "all",
    "filter",
    "map",
    "find",
    "position",
    "count",
    "sum",
    "min",
    "max",
    "rev",
    "take",
    "skip",
    "nth",
    "enumerate",
    "collect",
];

/// An element, or a map's pair.
pub(super) fn joined<'a>((key, value): Item<Value<'a>>) -> Value<'a> {
    match value {
        Some(value) => Value::tuple("", [key, value]),
        None => key,
    }
}

/// All items of a resolved value. Those of a map are pairs.
pub(super) fn items<'a>(cx: &Context<'a>, sequence: &Value<'a>) -> Result<Vec<Value<'a>>> {
    const MOST_ITEMS: u64 = 1 << 21;
    let len = sequence.count().unwrap_or(0);
    if len > MOST_ITEMS {
        return Err(failed!("{len} items are too many to go through"));
    }
    let mut items: Vec<_> = (0..).map_while(|index| sequence.nth(index)).collect();
    if let Value::Collection(collection) = sequence {
        collection.walk(cx, &mut |item| {
            items.push(joined(item));
            Continue(())
        })?;
    }
    Ok(items)
}

impl<'a> Evaluator<'_, 'a> {
    /// `None` if there is no such method.
    pub fn sequence_method(
        &mut self,
        this: &Value<'a>,
        name: &str,
        arguments: &'a [Node],
    ) -> Result<Option<Value<'a>>> {
        let (cx, len) = (self.cx, this.count().unwrap_or(0));
        let all = || items(cx, this);
        let nth = |index: u64| match this {
            Value::Collection(_) => Ok(Value::option(all()?.into_iter().nth(index as usize))),
            _ => Ok::<_, reprise_symbols::Error>(Value::option(this.nth(index))),
        };
        Ok(Some(match (name, arguments) {
            ("len" | "count", []) => Value::usize(len),
            ("is_empty", []) => Value::bool(len == 0),
            ("first" | "front" | "next" | "peek" | "first_key_value", []) => nth(0)?,
            ("last" | "back" | "last_key_value", []) => nth(len.wrapping_sub(1))?,
            ("as_ptr", []) => this.pointer_to()?,
            ("iter" | "into_iter", []) if matches!(this, Value::Collection(_)) => {
                Value::Array(all()?.into())
            }
            ("iter" | "into_iter" | "as_slice" | "to_vec" | "collect", []) => this.clone(),
            ("keys" | "values", []) if matches!(this, Value::Collection(map) if map.is_map()) => {
                let part = if name == "keys" { "0" } else { "1" };
                Value::Array(
                    all()?
                        .into_iter()
                        .map(|pair| self.field(pair, part))
                        .collect::<Result<_>>()?,
                )
            }
            ("rev", []) => Value::Array(all()?.into_iter().rev().collect()),
            ("enumerate", []) => Value::Array(
                (0..)
                    .zip(all()?)
                    .map(|(index, item)| Value::tuple("", [Value::usize(index), item]))
                    .collect(),
            ),
            ("sum", []) => {
                let zero = Value::Scalar(Scalar::Int(Int::untyped(0)));
                all()?.into_iter().try_fold(zero, |sum, item| {
                    Arithmetic::Add.apply(&sum, &item.contents(cx)?)
                })?
            }
            ("min" | "max", []) => {
                let beats = if name == "min" {
                    Comparison::Less
                } else {
                    Comparison::GreaterOrEqual
                };
                let mut best: Option<Value<'a>> = None;
                for item in all()? {
                    if best
                        .clone()
                        .map_or(Ok(true), |best| beats.holds(cx, item.clone(), best))?
                    {
                        best = Some(item);
                    }
                }
                Value::option(best)
            }
            (_, [closure @ Node::Closure(..)]) => return self.with_closure(all()?, name, closure),
            (_, [argument]) if METHODS.contains(&name) => {
                let argument = self.evaluate(argument)?.resolve(cx)?;
                return self.with_argument(this, name, argument);
            }
            _ => return Ok(None),
        }))
    }

    fn with_argument(
        &self,
        this: &Value<'a>,
        name: &str,
        argument: Value<'a>,
    ) -> Result<Option<Value<'a>>> {
        let (cx, len) = (self.cx, this.count().unwrap_or(0));
        let part = |start: u64, end: u64| match this {
            Value::List(list) => Ok(Value::List(list.slice(start, end))),
            _ => items(cx, this).map(|all| Value::Array(all[start as usize..end as usize].into())),
        };
        let count = || {
            Ok::<_, reprise_symbols::Error>(
                self.position(argument.clone())?
                    .unwrap_or(u64::MAX)
                    .min(len),
            )
        };
        Ok(Some(match (name, this) {
            ("nth" | "get_index", &Value::Collection(collection)) => {
                Value::option(self.nth_item(collection, argument)?.map(joined))
            }
            ("get" | "nth", _) => Value::option(self.get(this, argument)?),
            ("contains" | "contains_key", &Value::Collection(collection)) => {
                Value::bool(self.find_key(collection, &argument)?.is_some())
            }
            ("contains", _) => {
                let mut verdicts = items(cx, this)?
                    .into_iter()
                    .map(|item| are_equal(cx, item, argument.clone()));
                Value::bool(
                    verdicts
                        .find(|verdict| verdict != &Ok(false))
                        .transpose()?
                        .is_some(),
                )
            }
            ("starts_with" | "ends_with", _) => {
                let argument = argument.contents(cx)?;
                let wanted = argument.count().ok_or_else(|| {
                    invalid!("expected a slice, found `{}`", argument.type_name())
                })?;
                let Some(spare) = len.checked_sub(wanted) else {
                    return Ok(Some(Value::bool(false)));
                };
                let end = if name == "starts_with" {
                    part(0, wanted)?
                } else {
                    part(spare, len)?
                };
                Value::bool(are_equal(cx, end, argument)?)
            }
            ("take", _) => part(0, count()?)?,
            ("skip", _) => part(count()?, len)?,
            _ => return Ok(None),
        }))
    }

    fn with_closure(
        &mut self,
        items: Vec<Value<'a>>,
        name: &str,
        closure: &'a Node,
    ) -> Result<Option<Value<'a>>> {
        let mut first = |wanted: bool| {
            for (index, item) in items.iter().enumerate() {
                if self.accepts(closure, item.clone())? == wanted {
                    return Ok(Some(index));
                }
            }
            Ok::<_, reprise_symbols::Error>(None)
        };
        Ok(Some(match name {
            "any" => Value::bool(first(true)?.is_some()),
            "all" => Value::bool(first(false)?.is_none()),
            "find" => Value::option(first(true)?.map(|index| items[index].clone())),
            "position" => Value::option(first(true)?.map(|index| Value::usize(index as u64))),
            "map" => Value::Array(
                items
                    .into_iter()
                    .map(|item| self.apply(closure, item))
                    .collect::<Result<_>>()?,
            ),
            "filter" => {
                let kept = items.into_iter().filter_map(|item| {
                    self.accepts(closure, item.clone())
                        .map(|is| is.then_some(item))
                        .transpose()
                });
                Value::Array(kept.collect::<Result<_>>()?)
            }
            _ => return Ok(None),
        }))
    }

    pub fn apply(&mut self, closure: &'a Node, argument: Value<'a>) -> Result<Value<'a>> {
        let body = self.enter(closure, argument)?;
        self.evaluate(body)
    }

    pub fn accepts(&mut self, closure: &'a Node, argument: Value<'a>) -> Result<bool> {
        let body = self.enter(closure, argument)?;
        self.truth(body)
    }

    /// Binds a closure's parameter, and returns its body.
    fn enter(&mut self, closure: &'a Node, argument: Value<'a>) -> Result<&'a Node> {
        match closure {
            Node::Closure(parameter, body) if self.matches(argument, parameter)? => Ok(body),
            _ => Err(invalid!(
                "expected a closure that takes any value, like `|x| x > 0`"
            )),
        }
    }
}
