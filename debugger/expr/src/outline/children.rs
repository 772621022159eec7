//! The children of a value in a tree view.

use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;

use reprise_symbols::{Result, Unavailable};
use reprise_values::layout::{Kind, Shape};
use reprise_values::value::{At, Collection, Context, ENDLESS_CHAIN, Item, LONGEST_CHAIN, Value};
use reprise_values::view::Aspect;

use super::naming::{Spelling, literal};

/// A value, and what it is called.
pub(super) struct Node<'a> {
    pub name: String,
    pub spelling: Spelling,
    pub value: Value<'a>,
}

/// What lies behind all references and transparent wrappers.
enum Inside<'a> {
    Fields(Vec<Node<'a>>),
    /// A list, an array or a collection, and its length.
    Items(Value<'a>, u64),
}

impl<'a> Node<'a> {
    pub fn root(expression: &str, value: Value<'a>) -> Self {
        Self::new(expression, Spelling::new(expression), value)
    }

    fn new(name: impl Into<String>, spelling: Spelling, value: Value<'a>) -> Self {
        Self {
            name: name.into(),
            spelling,
            value,
        }
    }

    /// How many children there are, and whether they are items. What cannot be read has none.
    pub fn count(&self, cx: &Context<'a>) -> (u64, bool) {
        // Names cost more than all the rest, and are not needed to count.
        match open(cx, self.value.clone(), &Spelling::default()) {
            Ok(Inside::Fields(fields)) => (fields.len() as u64, false),
            Ok(Inside::Items(_, len)) => (len, true),
            Err(_) => (0, false),
        }
    }

    pub fn children(&self, cx: &Context<'a>, page: Range<u64>) -> Result<Vec<Self>> {
        let (items, len) = match open(cx, self.value.clone(), &self.spelling)? {
            Inside::Items(items, len) => (items, len),
            Inside::Fields(fields) => {
                let wanted = (0..).zip(fields).filter(|(n, _)| page.contains(n));
                return Ok(wanted.map(|(_, field)| field).collect());
            }
        };
        let page = page.start..page.end.min(len);
        let element = |index: u64, value| {
            let name = format!("[{index}]");
            Self::new(&name, self.spelling.then(&name), value)
        };
        Ok(match items {
            Value::List(list) => page
                .map(|index| element(index, Value::Object(list.element(index))))
                .collect(),
            Value::Array(items) => page
                .map(|index| element(index, items[index as usize].clone()))
                .collect(),
            Value::Collection(collection) => self.entries(cx, collection, page)?,
            _ => Vec::new(),
        })
    }

    fn entries(
        &self,
        cx: &Context<'a>,
        collection: Collection<'a>,
        page: Range<u64>,
    ) -> Result<Vec<Self>, Unavailable> {
        let (mut entries, mut index) = (Vec::new(), 0);
        collection.walk(cx, &mut |item| {
            if page.contains(&index) {
                entries.push(self.entry(cx, collection, index, item));
            }
            index += 1;
            if index < page.end {
                Continue(())
            } else {
                Break(())
            }
        })?;
        Ok(entries)
    }

    /// A map's value goes by its key where that can be written, and else opens as a pair.
    fn entry(
        &self,
        cx: &Context<'a>,
        of: Collection<'a>,
        index: u64,
        item: Item<Value<'a>>,
    ) -> Self {
        let item = match item {
            (key, None) => key,
            (key, Some(value)) => match literal(cx, key.clone()) {
                Some(key) => {
                    let is_number = key.parse::<i128>().is_ok();
                    let name = match of.generator {
                        Some(it) if it.is_positional() && is_number => format!("[&{key}]"),
                        _ => format!("[{key}]"),
                    };
                    return Self::new(&name, self.spelling.then(&name), value);
                }
                None => Value::tuple("", [key, value]),
            },
        };
        let name = format!("[{index}]");
        let spelling = match of.is_list() && of.generator.is_some() {
            true => self.spelling.then(&name),
            false => (self.spelling).then(&format!(".iter().nth({index}).unwrap()")),
        };
        Self::new(name, spelling, item)
    }
}

fn open<'a>(
    cx: &Context<'a>,
    mut value: Value<'a>,
    spelling: &Spelling,
) -> Result<Inside<'a>, Unavailable> {
    for pointers in 0..LONGEST_CHAIN {
        let Value::Object(object) = value else {
            return parts(cx, value, spelling, &spelling.dereferenced(1));
        };
        if let At::Missing(why) = object.at {
            return Err(why);
        }
        if let Some(view) = object.ty.view() {
            let target = spelling.dereferenced(pointers + 1);
            match object.viewed(cx, Aspect::Content)? {
                // A lock or a handle has its content as a child, and a collection is its content.
                Some(content @ Value::Object(_))
                    if !view.is_transparent() && matches!(object.ty.kind(), Kind::Struct(_)) =>
                {
                    return Ok(Inside::Fields(vec![Node::new("value", target, content)]));
                }
                Some(content) => {
                    value = content;
                    continue;
                }
                None if !view.methods().is_empty() => {
                    let result = |name: &str| {
                        let result = object.viewed(cx, Aspect::Method(name));
                        let missing = |why| Value::Verbatim(format!("<{why}>").into());
                        let result = result.unwrap_or_else(|why| Some(missing(why)))?;
                        Some(Node::new(
                            name,
                            spelling.then(&format!(".{name}()")),
                            result,
                        ))
                    };
                    let results: Vec<_> = view.methods().into_iter().filter_map(result).collect();
                    if !results.is_empty() {
                        return Ok(Inside::Fields(results));
                    }
                }
                None => {}
            }
        }
        value = object.decode(cx)?;
        if matches!(value, Value::Object(_)) {
            continue;
        }
        let target = spelling.dereferenced(pointers + 1);
        return match (object.ty.shape(), &value) {
            // Unlike its `Debug`, a lock shows what it guards even while it is held.
            (Shape::Guarded { guard, content, .. }, Value::Built(shown)) => {
                let name = shown.fields.first().map_or("", |&(name, _)| name);
                let name = if name.is_empty() { "value" } else { name };
                let content = object.content(cx, guard, *content)?;
                let node = content.map(|content| Node::new(name, target, Value::Object(content)));
                Ok(Inside::Fields(node.into_iter().collect()))
            }
            // These fields are made up for `Debug`, so no expression reaches them.
            (_, Value::Built(_)) => parts(cx, value, &Spelling::default(), &target),
            _ => parts(cx, value, spelling, &target),
        };
    }
    Err(ENDLESS_CHAIN)
}

/// The parts of a decoded value. `target` names what it points to or wraps.
fn parts<'a>(
    cx: &Context<'a>,
    value: Value<'a>,
    spelling: &Spelling,
    target: &Spelling,
) -> Result<Inside<'a>, Unavailable> {
    let len = match &value {
        Value::List(list) => list.check(cx).map(|()| list.len)?,
        Value::Array(items) => items.len() as u64,
        Value::Collection(all) => all.walk(cx, &mut |_| Break(())).map(|()| all.len)?,
        _ => return Ok(Inside::Fields(fields(cx, &value, spelling, target))),
    };
    Ok(Inside::Items(value, len))
}

fn fields<'a>(
    cx: &Context<'a>,
    value: &Value<'a>,
    spelling: &Spelling,
    target: &Spelling,
) -> Vec<Node<'a>> {
    match value {
        &Value::Pointer(address, Some(object))
            if !address.is_null() && !matches!(object.ty.kind(), Kind::Unit | Kind::Unknown) =>
        {
            vec![Node::new("*", target.clone(), Value::Object(object))]
        }
        Value::Range(range) => {
            let bound = |(name, bound): (&str, &Option<Value<'a>>)| {
                let spelling = spelling.then(&format!(".{name}()"));
                Some(Node::new(name, spelling, bound.clone()?))
            };
            let bounds = [("start", &range.start), ("end", &range.end)];
            bounds.into_iter().filter_map(bound).collect()
        }
        _ => {
            let is_wrapper =
                matches!(value, Value::Record(object, _) if object.ty.is_mem_wrapper());
            let fields = value.parts(cx).map_or(Vec::new(), |(_, fields)| fields);
            let field = |(index, &(name, ref field)): (usize, &(&str, Value<'a>))| {
                // A future can hold several variables of one name, which means the first.
                let is_shadowed = fields[..index].iter().any(|&(other, _)| other == name);
                let (name, spelling) = match name {
                    "" => (index.to_string(), spelling.field(&index.to_string())),
                    _ if is_shadowed => (name.to_owned(), Spelling::default()),
                    _ if is_wrapper => (name.to_owned(), target.clone()),
                    _ => (name.to_owned(), spelling.field(name)),
                };
                Node::new(name, spelling, field.clone())
            };
            fields.iter().enumerate().map(field).collect()
        }
    }
}
