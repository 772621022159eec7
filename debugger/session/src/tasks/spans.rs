//! The `tracing` spans that a task is in. A span keeps no fields, so those are read where it was made.

use std::collections::BTreeMap;

use reprise_abi::{Address, Gpr, Memory, Moment};
use reprise_runtimes::tracing as facts;
use reprise_symbols::registers::Known;
use reprise_values::Style;
use reprise_values::print::{Printer, Spec};
use reprise_values::value::{At, Context, Extent, Object, Value};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::functions;
use super::parts::{behind, number, part, target};
use crate::process::{Filter, Process, Scan};
use crate::{CaveatKind, Result, lines};

/// A span of `tracing`.
#[derive(Clone, Debug, Serialize)]
pub struct Span {
    /// Its name.
    pub name: String,
    /// The text of each field that has a value.
    pub fields: BTreeMap<String, String>,
}

/// What tells a span from the others that exist with it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SpanKey {
    name: String,
    /// The offsets and the values of its id and its metadata, if a subscriber has given it an id.
    words: Option<[(u64, u64); 2]>,
}

/// A call that gave fields to a span.
#[derive(Clone, Copy)]
struct Source {
    entry: Moment,
    is_first: bool,
}

/// No span is larger.
const SPAN_SIZE: u16 = 64;

impl SpanKey {
    /// That of an `Instrumented`, unless it is disabled.
    pub fn of<'a>(cx: &Context<'a>, instrumented: Object<'a>) -> Option<Self> {
        let span = instrumented.named(cx, "span")?;
        let name = text(cx, part(cx, behind(cx, span, "meta")?, "name")?)?;
        let word = |part: Object<'_>| {
            Some((
                part.at.address()? - span.at.address()?,
                cx.word(part.at, 0).ok()?,
            ))
        };
        let words = || {
            let inner = content(cx, span.named(cx, "inner")?)?;
            Some([
                word(inner.named(cx, "id")?)?,
                word(span.named(cx, "meta")?)?,
            ])
        };
        let words = words();
        Some(Self { name, words })
    }

    fn is_at(&self, address: Address, memory: &dyn Memory) -> bool {
        let has = |&(offset, word): &(u64, u64)| memory.read_u64(address + offset) == Ok(word);
        self.words.is_some_and(|words| words.iter().all(has))
    }
}

impl Process {
    /// Finds the fields that some spans have at `now`.
    pub(super) fn spans(&mut self, keys: &[&SpanKey], now: Moment) -> Result<Vec<Span>> {
        let mut spans = Vec::new();
        for (key, sources) in keys.iter().zip(self.span_sources(keys, now)?) {
            let (mut fields, mut is_whole) =
                (BTreeMap::new(), sources.iter().any(|it| it.is_first));
            for source in sources {
                self.seek(source.entry)?;
                let found = self.given_fields(source)?;
                is_whole &= found.is_some();
                fields.extend(found.into_iter().flatten());
            }
            if !is_whole {
                let text = format!("the fields of the span `{}` are not known", key.name);
                self.add_caveat(CaveatKind::Lost, text);
            }
            let name = key.name.clone();
            spans.push(Span { name, fields });
        }
        Ok(spans)
    }

    fn span_sources(&mut self, keys: &[&SpanKey], now: Moment) -> Result<Vec<Vec<Source>>> {
        let mut sources = vec![Vec::new(); keys.len()];
        let entries = functions::find(self.program(), |path| {
            [facts::MAKE, facts::RECORD]
                .contains(&path)
                .then(|| path == facts::MAKE)
        });
        if entries.is_empty() || keys.iter().all(|it| it.words.is_none()) {
            return Ok(sources);
        }
        let copying = |address, base| lines::copying(address, base, 0, SPAN_SIZE);
        let makers = entries.iter().filter(|&&(_, is_maker)| is_maker);
        let returns = makers.flat_map(|&(entry, _)| self.program().returns(entry));
        let probes = (entries.iter().map(|&(entry, _)| copying(entry, Gpr::Rdi)))
            .chain(returns.map(|it| copying(it, Gpr::Rax)));
        let (filter, mut making) = (Filter::new(lines::fixed(probes)), FxHashMap::default());
        let scan = Scan::until(now).from(self.replay.first_moment());
        self.scan_hits(scan, &filter, |hit| {
            let called = entries.iter().find(|it| it.0 == hit.moment.pc);
            let (base, entry) = match called {
                Some((_, true)) => {
                    making.insert(hit.thread, hit.moment);
                    return;
                }
                Some(_) => (Gpr::Rdi, Some(hit.moment)),
                None => (Gpr::Rax, making.remove(&hit.thread)),
            };
            let (probe, is_first) = (copying(hit.moment.pc, base), called.is_none());
            let (span, memory) = (Address(hit.registers()[base]), hit.record.memory(&probe));
            for (key, sources) in keys.iter().zip(&mut sources) {
                if key.is_at(span, &memory) {
                    // The id of a span that was closed is used again.
                    sources.retain(|_| !is_first);
                    sources.extend(entry.map(|entry| Source { entry, is_first }));
                }
            }
        })?;
        Ok(sources)
    }

    /// The fields that the call which begins here is given.
    fn given_fields(&mut self, source: Source) -> Result<Option<Vec<(String, String)>>> {
        let (name, register) = match source.is_first {
            true => ("new_span", Gpr::Rdx),
            false => ("values", Gpr::Rsi),
        };
        let (program, address) = (self.program().clone(), self.replay.registers()[register]);
        let parameter = functions::type_in(&program, source.entry.pc, |it| {
            it.name().as_deref() == Some(name)
        });
        let bytes = address.to_le_bytes();
        self.with_code(|memory, code| {
            let mut cx = Context::new(&program, Known::NONE, memory);
            cx.code = code;
            let parameter = parameter.as_ref()?;
            let values = match source.is_first {
                true => parameter.at(Address(address)).named(&cx, "values")?,
                false => Object::new(parameter.get(), At::Bytes(&bytes)),
            };
            fields(&cx, target(&cx, values)?)
        })
    }
}

/// The names and the texts of those in a `ValueSet` that have a value.
fn fields<'a>(cx: &Context<'a>, set: Object<'a>) -> Option<Vec<(String, String)>> {
    let list = |object| match Value::Object(object).resolve(cx) {
        Ok(Value::List(list)) if list.check(cx).is_ok() => Some(list),
        _ => None,
    };
    let names = list(behind(cx, set, "fields")?.named(cx, "names")?)?;
    let values = set.named(cx, "values")?;
    let values = list(values).or_else(|| list(content(cx, values)?))?;
    let mut fields = Vec::new();
    for position in 0..values.len.min(names.len) {
        // Each is a value for the name at its position, or a pair of a field and a value.
        let item = values.element(position);
        let (index, value) = match item.named(cx, "0").zip(item.named(cx, "1")) {
            Some((field, value)) => (number(cx, target(cx, field)?, "i")?, value),
            None => (position, item),
        };
        let name = text(
            cx,
            Some(names.element(index)).filter(|_| index < names.len)?,
        )?;
        fields.extend(content(cx, value).and_then(|it| Some((name, shown(cx, it)?))));
    }
    Some(fields)
}

/// A field's value as a subscriber would write it, unless it is empty.
fn shown<'a>(cx: &Context<'a>, value: Object<'a>) -> Option<String> {
    (!has_vtable_of_empty(cx, value)).then_some(())?;
    let (mut value, mut is_debug) = (Value::Object(value), false);
    if let Ok(Value::Record(object, wrapper)) = value.clone().resolve(cx) {
        (wrapper.name != facts::EMPTY).then_some(())?;
        if [facts::DISPLAYED, facts::DEBUGGED].contains(&&*wrapper.name) {
            is_debug = wrapper.name == facts::DEBUGGED;
            value = Value::Object(object.named(cx, "0")?);
        }
    }
    let (spec, mut text) = (
        Spec {
            is_debug,
            ..Spec::DEBUG
        },
        String::new(),
    );
    let written = Printer::new(cx, spec, Style::BRIEF.limit, &mut text).write(value);
    Some(written.map_or_else(|why| format!("<{why}>"), |()| text))
}

/// The macros make an empty value in a constant, and the vtable in one has no debug info.
fn has_vtable_of_empty(cx: &Context<'_>, value: Object<'_>) -> bool {
    let symbol = || {
        let Extent::VTable(vtable) = value.pointee(cx)?.extent else {
            return None;
        };
        let method = Address(cx.word(At::Memory(vtable), facts::RECORD_OFFSET).ok()?);
        let image = cx.program.image_at(method)?;
        image.module.symbol_at(image.linked(method))
    };
    symbol().is_some_and(|it| it.starts_with(facts::EMPTY_RECORD))
}

/// The one field of an enum's variant.
fn content<'a>(cx: &Context<'a>, choice: Object<'a>) -> Option<Object<'a>> {
    match choice.decode(cx).ok()? {
        Value::Record(object, variant) => Some(object.field(cx, variant.fields.first()?)),
        _ => None,
    }
}

fn text<'a>(cx: &Context<'a>, string: Object<'a>) -> Option<String> {
    match Value::Object(string).resolve(cx).ok()? {
        Value::Text(text) => Some(String::from_utf8_lossy(&text.prefix(cx, 200).ok()?).into()),
        _ => None,
    }
}
