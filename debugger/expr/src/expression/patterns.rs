//! Matches values against patterns. References are followed without being asked.

use reprise_symbols::Result;
use reprise_symbols::invalid;
use reprise_values::value::{Range, Value};

use super::compare::{are_equal, rank};
use super::evaluate::Evaluator;
use super::{Comparison, Node};

pub(crate) enum Pattern {
    Any,
    /// `..` among the fields of a tuple or the elements of a slice.
    Rest,
    Bind(usize, Box<Pattern>),
    Equal(Box<Node>),
    Within(Box<Node>),
    Or(Vec<Pattern>),
    /// The name is empty for a plain tuple.
    Tuple(String, Vec<Pattern>),
    Struct(String, Vec<(String, Pattern)>),
    Slice(Vec<Pattern>),
}

impl Pattern {
    /// Changes the slots that the pattern binds.
    pub fn renumber(&mut self, change: &impl Fn(usize) -> usize) {
        match self {
            Self::Bind(slot, inner) => {
                *slot = change(*slot);
                inner.renumber(change);
            }
            Self::Or(inner) | Self::Tuple(_, inner) | Self::Slice(inner) => {
                inner.iter_mut().for_each(|inner| inner.renumber(change))
            }
            Self::Struct(_, fields) => fields
                .iter_mut()
                .for_each(|(_, inner)| inner.renumber(change)),
            Self::Any | Self::Rest | Self::Equal(_) | Self::Within(_) => {}
        }
    }
}

impl<'a> Evaluator<'_, 'a> {
    pub fn matches(&mut self, value: Value<'a>, pattern: &'a Pattern) -> Result<bool> {
        match pattern {
            Pattern::Any | Pattern::Rest => Ok(true),
            &Pattern::Bind(slot, ref inner) => {
                let is_match =
                    matches!(**inner, Pattern::Any) || self.matches(value.clone(), inner)?;
                self.bind(slot, value);
                Ok(is_match)
            }
            Pattern::Equal(constant) => are_equal(self.cx, value, self.evaluate(constant)?),
            Pattern::Within(range) => match self.evaluate(range)? {
                Value::Range(range) => self.is_within(&value, &range),
                other => Err(invalid!("expected a range, found `{}`", other.type_name())),
            },
            Pattern::Or(cases) => {
                for case in cases {
                    if self.matches(value.clone(), case)? {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
            Pattern::Tuple(name, patterns) => {
                let Some(value) = self.variant_named(value, name)? else {
                    return Ok(false);
                };
                let cx = self.cx;
                let len = match &value {
                    Value::Record(_, variant) => variant.fields.len(),
                    Value::Built(built) => built.fields.len(),
                    _ => 0,
                };
                let field = |index: u64| match &value {
                    Value::Record(object, variant) => Some(Value::Object(
                        object.field(cx, variant.fields.get(index as usize)?),
                    )),
                    Value::Built(built) => Some(built.fields.get(index as usize)?.1.clone()),
                    _ => None,
                };
                let matched = self.all_match(len as u64, field, patterns)?;
                matched.ok_or_else(|| invalid!("the pattern must have {len} fields, or `..`"))
            }
            Pattern::Struct(name, patterns) => {
                let Some(value) = self.variant_named(value, name)? else {
                    return Ok(false);
                };
                for (field, pattern) in patterns {
                    if !self.matches(self.field(value.clone(), field)?, pattern)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            Pattern::Slice(patterns) => match value.contents(self.cx)? {
                list @ (Value::List(_) | Value::Array(_)) => Ok(self.all_match(
                    list.count().unwrap_or(0),
                    |index| list.nth(index),
                    patterns,
                )? == Some(true)),
                other => Err(invalid!("expected a slice, found `{}`", other.type_name())),
            },
        }
    }

    pub fn is_within(&self, value: &Value<'a>, range: &Range<'a>) -> Result<bool> {
        let holds = |comparison: Comparison, bound: &Option<Value<'a>>| {
            bound.clone().map_or(Ok(true), |bound| {
                comparison.holds(self.cx, value.clone(), bound)
            })
        };
        let below = if range.is_inclusive {
            Comparison::LessOrEqual
        } else {
            Comparison::Less
        };
        Ok(!range.is_exhausted
            && holds(Comparison::GreaterOrEqual, &range.start)?
            && holds(below, &range.end)?)
    }

    /// The value, resolved, if it is the struct or variant of this name.
    fn variant_named(&self, value: Value<'a>, name: &str) -> Result<Option<Value<'a>>> {
        let value = value.resolve(self.cx)?;
        match &value {
            Value::Record(_, variant) if variant.name == name => Ok(Some(value)),
            &Value::Record(object, _) => rank(object, name).map(|_| None),
            Value::Built(built) => Ok((built.name == name).then_some(value)),
            _ => Err(invalid!("the pattern cannot match `{}`", value.type_name())),
        }
    }

    /// `None` if there are too many patterns for the items, or too few.
    fn all_match(
        &mut self,
        len: u64,
        item: impl Fn(u64) -> Option<Value<'a>>,
        patterns: &'a [Pattern],
    ) -> Result<Option<bool>> {
        let rest = patterns
            .iter()
            .position(|pattern| matches!(pattern, Pattern::Rest));
        let (front, back) = rest.map_or((patterns, &[][..]), |rest| {
            (&patterns[..rest], &patterns[rest + 1..])
        });
        let needed = (front.len() + back.len()) as u64;
        if len < needed || rest.is_none() && len > needed {
            return Ok(None);
        }
        for (pattern, index) in front
            .iter()
            .zip(0..)
            .chain(back.iter().zip(len - back.len() as u64..))
        {
            if !item(index).map_or(Ok(false), |item| self.matches(item, pattern))? {
                return Ok(Some(false));
            }
        }
        Ok(Some(true))
    }
}
