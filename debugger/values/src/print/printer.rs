//! Writes a whole value as its `Debug` or `Display` would, and what cannot be read as `<why>`.

use std::fmt::Write;

use reprise_abi::{Address, stand_in};
use reprise_runtimes::stdlib;
use reprise_symbols::{Result, Unavailable, invalid};
use smallvec::SmallVec;

use super::leaves::put;
use super::spec::{Notation, Spec};
use crate::layout::{Encoding, Kind, Shape};
use crate::scalar::Scalar;
use crate::value::{At, Built, Context, Extent, Form, LAYOUT, Object, Range, Text, Value};

/// Values up to this size are fetched in one read, and lists in pieces of this size.
pub(super) const FETCH: u64 = 1 << 14;
/// Deeper values are cut, to keep within a small stack.
const DEEPEST: usize = 1000;

pub struct Printer<'p, 'a> {
    pub(super) cx: &'p Context<'a>,
    pub(super) spec: Spec,
    pub(super) out: &'p mut String,
    /// The length of `out` from which on things are left out.
    pub(super) end: usize,
    pub(super) indent: usize,
    depth: usize,
    /// Whether types show their fields, whatever their views and their own `Debug` say.
    pub(super) is_raw: bool,
    /// The objects in memory that are being written, to notice a cycle.
    pub(super) open: SmallVec<[(Address, usize); 8]>,
}

impl<'p, 'a> Printer<'p, 'a> {
    pub fn new(cx: &'p Context<'a>, spec: Spec, limit: usize, out: &'p mut String) -> Self {
        Self {
            cx,
            spec,
            end: out.len().saturating_add(limit),
            out,
            indent: 0,
            depth: 0,
            is_raw: false,
            open: SmallVec::new(),
        }
    }

    /// Writes the value with the trait that the spec asks for.
    pub fn write(&mut self, value: Value<'a>) -> Result<()> {
        if self.spec.notation == Notation::Pointer {
            return self.pointer(value);
        }
        if !self.spec.is_debug {
            let resolved = value.clone().resolve(self.cx)?;
            let shown = match &resolved {
                _ if self.depth >= DEEPEST => None,
                Value::Built(built) => built.io_message(),
                &Value::Record(object, _) => self.displayed(object)?,
                _ => None,
            };
            if let Some(shown) = shown {
                self.depth += 1;
                return self.write(shown);
            }
            match (&resolved, self.spec.notation) {
                (Value::Scalar(Scalar::Int(_)), _)
                | (Value::Scalar(Scalar::Float(..)), Notation::LowerExp | Notation::UpperExp)
                | (Value::Scalar(_) | Value::Text(_) | Value::Label(_), Notation::Plain) => {
                    return Ok(self.decoded(resolved)?);
                }
                // What has no `Display` can only be meant to be shown one way.
                (_, Notation::Plain) => self.spec.is_debug = true,
                _ => {
                    return Err(invalid!(
                        "`{}` cannot be written in this notation\n\
                         help: use `{{:?}}`, or `{{:x?}}` for the integers in it",
                        resolved.type_name()
                    ));
                }
            }
        }
        self.debug(value);
        Ok(())
    }

    fn pointer(&mut self, value: Value<'a>) -> Result<()> {
        let mut value = value;
        // A `Pin` or a `NonNull` is the pointer that it wraps.
        while let Value::Object(object) = value
            && let &Shape::Transparent(member) = object.ty.shape()
            && self.depth < DEEPEST
        {
            (value, self.depth) = (Value::Object(object.member(member)), self.depth + 1);
        }
        let target = match value {
            Value::Object(object)
                if matches!(object.ty.kind(), Kind::Pointer(_) | Kind::Function)
                    || matches!(object.ty.shape(), Shape::Owner { .. }) =>
            {
                object.decode(self.cx)?
            }
            other => other,
        };
        let pointer = if matches!(target, Value::Pointer(..)) {
            target
        } else {
            target.pointer_to()?
        };
        Ok(self.decoded(pointer)?)
    }

    pub fn debug(&mut self, value: Value<'_>) {
        if self.depth > DEEPEST {
            return self.out.push('…');
        }
        self.depth += 1;
        let written = match value {
            Value::Object(object) => self.object(object),
            decoded => self.decoded(decoded),
        };
        self.depth -= 1;
        if let Err(why) = written {
            put!(self.out, "<{why}>");
        }
    }

    fn object(&mut self, object: Object<'_>) -> Result<(), Unavailable> {
        let address = match object.at {
            At::Missing(why) if object.ty.size > 0 || is_unsized(object) => return Err(why),
            At::Memory(address) if object.ty.size > 0 => address,
            _ => return self.decode(object),
        };
        let identity = (address, object.ty.identity());
        if self.open.contains(&identity) {
            self.out.push_str("<cycle>");
            return Ok(());
        }
        let mut copy = SmallVec::<[u8; 64]>::new();
        let mut object = object;
        if object.ty.size <= FETCH && matches!(object.extent, Extent::Sized) && self.may_copy() {
            copy.resize(object.ty.size as usize, 0);
            self.cx.read(object.at, &mut copy)?;
            object.at = At::Bytes(&copy);
        }
        self.open.push(identity);
        let written = self.decode(object);
        self.open.pop();
        written
    }

    fn decode(&mut self, object: Object<'_>) -> Result<(), Unavailable> {
        let is_named = matches!(
            object.ty.kind(),
            Kind::Struct(_) | Kind::Enum(_) | Kind::Dyn
        );
        if is_named
            && !self.is_raw
            && let Some(shown) = self.debugged(object)?
        {
            return self.decoded(shown);
        }
        let decoded = object.decode(self.cx);
        if is_named && matches!(decoded, Err(LAYOUT)) && stdlib::is_item(&object.ty.name) {
            object.ty.note_misfit("a part of it is not found");
        }
        self.decoded(decoded?)
    }

    fn decoded(&mut self, value: Value<'_>) -> Result<(), Unavailable> {
        match value {
            Value::Object(_) => self.debug(value),
            Value::Scalar(scalar) => {
                let pc = self.cx.machine.registers.values.pc;
                self.cx.program.note_number(pc, || scalar.may_be_stand_in());
                self.spec.scalar(self.out, scalar);
            }
            Value::Text(text) => self.text(text)?,
            Value::List(list) => self.list(list)?,
            Value::Collection(collection) => self.collection(collection),
            Value::Record(object, variant) => {
                let cx = self.cx;
                let fields = variant
                    .fields
                    .iter()
                    .map(|field| (field.name.as_str(), Value::Object(object.field(cx, field))));
                self.record(
                    &variant.name,
                    if variant.is_tuple {
                        Form::Tuple
                    } else {
                        Form::Struct
                    },
                    fields,
                );
            }
            Value::Built(built) => {
                let Built {
                    name,
                    form,
                    ref fields,
                } = *built;
                self.record(name, form, fields.iter().cloned());
            }
            Value::Array(items) => self.array(&items),
            Value::Pointer(address, target) => self.raw_pointer(address, target),
            Value::Duration(duration) => self.spec.duration(self.out, duration),
            Value::Range(range) => self.range(&range),
            Value::Verbatim(text) => self.verbatim(&text),
            Value::Label(text) => self.spec.label(self.out, &text),
        }
        Ok(())
    }

    #[inline(never)]
    fn text(&mut self, text: Text<'_>) -> Result<(), Unavailable> {
        /// A string that is started is worth this much, even at the limit.
        const LEAST: usize = 32;
        let bytes = text.prefix(
            self.cx,
            self.end.saturating_sub(self.out.len()).max(LEAST) as u64,
        )?;
        let is_cut = (bytes.len() as u64) < text.len;
        // A C string may point into the environment itself.
        let may_be_withheld = self.cx.program.stand_ins.is_some() || text.encoding == Encoding::C;
        match may_be_withheld
            .then(|| stand_in::labelled(&bytes))
            .flatten()
        {
            Some(label) if label == stand_in::LABEL.as_bytes() => *self.out += stand_in::LABEL,
            Some(shown) => self.spec.text(self.out, &shown, text.encoding, is_cut)?,
            None => self.spec.text(self.out, &bytes, text.encoding, is_cut)?,
        }
        self.out.extend(is_cut.then_some('…'));
        Ok(())
    }

    #[inline(never)]
    fn raw_pointer(&mut self, address: Address, target: Option<Object<'_>>) {
        let is_shown = |target: &Object<'_>| {
            !matches!(target.extent, Extent::Sized)
                && (target.ty.rust_version()).is_none_or(|it| it >= stdlib::POINTER_METADATA)
        };
        let metadata = match target.filter(is_shown).map(|target| target.extent) {
            Some(Extent::Length(len)) => Value::usize(len),
            Some(Extent::VTable(vtable)) => {
                Value::tuple("DynMetadata", [Value::Pointer(vtable, None)])
            }
            _ => return self.spec.address(self.out, address),
        };
        self.record(
            "Pointer",
            Form::Struct,
            [
                ("addr", Value::Pointer(address, None)),
                ("metadata", metadata),
            ]
            .into_iter(),
        );
    }

    #[inline(never)]
    fn range(&mut self, range: &Range<'_>) {
        range
            .start
            .iter()
            .for_each(|start| self.debug(start.clone()));
        self.out
            .push_str(if range.is_inclusive { "..=" } else { ".." });
        range.end.iter().for_each(|end| self.debug(end.clone()));
        self.out.push_str(if range.is_exhausted {
            " (exhausted)"
        } else {
            ""
        });
    }
}

fn is_unsized(object: Object<'_>) -> bool {
    !matches!(object.extent, Extent::Sized)
        || matches!(object.ty.kind(), Kind::Slice(_) | Kind::Text(_) | Kind::Dyn)
}
