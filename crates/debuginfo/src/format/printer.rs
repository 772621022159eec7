//! Writes a whole value as its `Debug` or `Display` would, and what cannot be read as `<why>`.

use std::fmt::Write;
use std::ops::ControlFlow::{Break, Continue};

use reprise_abi::Address;
use smallvec::SmallVec;

use super::leaves::put;
use super::spec::{Notation, Spec};
use crate::error::invalid;
use crate::types::{Kind, Shape, Type};
use crate::value::{
    At, Built, Collection, Context, Extent, Form, List, Object, Range, Scalar, Text, Value,
};
use crate::{Error, Result, Unavailable};

/// Values up to this size are fetched in one read, and lists in pieces of this size.
const FETCH: u64 = 1 << 14;
/// Deeper values are cut, to keep within a small stack.
const DEEPEST: usize = 1000;

pub(crate) struct Printer<'p, 'a> {
    cx: &'p Context<'a>,
    spec: Spec,
    out: &'p mut String,
    /// The length of `out` from which on things are left out.
    end: usize,
    indent: usize,
    depth: usize,
    /// The objects in memory that are being written, to notice a cycle.
    open: SmallVec<[(Address, usize); 8]>,
}

/// The brackets around some items, and how many have been written.
struct Group {
    close: &'static str,
    /// Whether the brackets have spaces inside, as a struct's do.
    is_spaced: bool,
    count: usize,
    is_cut: bool,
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
            if let Value::Built(built) = &resolved
                && let Some(message) = built.io_message().filter(|_| self.depth < DEEPEST)
            {
                self.depth += 1;
                return self.write(message);
            }
            match (&resolved, self.spec.notation) {
                (Value::Scalar(Scalar::Int(_)), _)
                | (Value::Scalar(Scalar::Float(..)), Notation::LowerExp | Notation::UpperExp)
                | (Value::Scalar(_) | Value::Text(_) | Value::Label(_), Notation::Plain) => {
                    return Ok(self.decoded(resolved)?);
                }
                (Value::Record(object, _), Notation::Plain) if may_have_display(object.ty) => {
                    return Err(Error::NeedsDisplay {
                        type_name: resolved.type_name(),
                    });
                }
                // What has no `Display` at all can only be meant to be shown one way.
                (_, Notation::Plain) => self.spec.is_debug = true,
                _ => {
                    return Err(invalid!(
                        "`{}` cannot be written in this notation\nhelp: use `{{:?}}`, or `{{:x?}}` for the integers in it",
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
        if object.ty.size <= FETCH && matches!(object.extent, Extent::Sized) {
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
        self.decoded(object.decode(self.cx)?)
    }

    fn decoded(&mut self, value: Value<'_>) -> Result<(), Unavailable> {
        match value {
            Value::Object(_) => self.debug(value),
            Value::Scalar(scalar) => self.spec.scalar(self.out, scalar),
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
            Value::Array(items) => {
                let mut group = self.open("[", "]");
                for item in items.iter() {
                    if !self.item(&mut group, |this| this.debug(item.clone())) {
                        break;
                    }
                }
                self.close(group);
            }
            Value::Pointer(address, target) => self.raw_pointer(address, target),
            Value::Duration(duration) => self.spec.duration(self.out, duration),
            Value::Range(range) => self.range(&range),
            Value::Verbatim(text) => self.out.push_str(&text),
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
        self.spec.text(self.out, &bytes, text.encoding, is_cut)?;
        self.out.extend(is_cut.then_some('…'));
        Ok(())
    }

    #[inline(never)]
    fn raw_pointer(&mut self, address: Address, target: Option<Object<'_>>) {
        let metadata = match target.map(|target| target.extent) {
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

    #[inline(never)]
    fn record<'v>(
        &mut self,
        name: &str,
        form: Form,
        fields: impl ExactSizeIterator<Item = (&'v str, Value<'v>)>,
    ) {
        self.out.push_str(name);
        let count = fields.len();
        if count == 0 {
            return self
                .out
                .push_str(if form == Form::Partial { " { .. }" } else { "" });
        }
        let mut group = match form {
            Form::Tuple if name.is_empty() && count == 1 && !self.spec.is_alternate => {
                self.open("(", ",)")
            }
            Form::Tuple => self.open("(", ")"),
            _ => Group {
                is_spaced: true,
                ..self.open(if name.is_empty() { "{" } else { " {" }, "}")
            },
        };
        for (label, field) in fields {
            self.item(&mut group, |this| {
                if form != Form::Tuple {
                    this.out.push_str(label);
                    this.out.push_str(": ");
                }
                this.debug(field);
            });
        }
        if form == Form::Partial && !group.is_cut {
            self.separate(&mut group);
            self.out.push_str("..");
        }
        self.close(group);
    }

    #[inline(never)]
    fn list(&mut self, list: List<'_>) -> Result<(), Unavailable> {
        list.check(self.cx)?;
        // A slice can hold a pointer to itself, and its elements are written from a copy.
        let identity = list
            .element(0)
            .at
            .address()
            .map(|address| (address + list.len, !list.element.identity()));
        if list.len > 0 && identity.is_some_and(|identity| self.open.contains(&identity)) {
            self.out.push_str("<cycle>");
            return Ok(());
        }
        let (start, outer) = (self.out.len(), self.open.len());
        self.open.extend(identity);
        let mut group = self.open("[", "]");
        let written = self.elements(list, &mut group);
        self.open.truncate(outer);
        match written {
            Err(why) if group.count == 0 => {
                self.close(group);
                self.out.truncate(start);
                return Err(why);
            }
            Err(why) => drop(self.item(&mut group, |this| put!(this.out, "<{why}>"))),
            Ok(()) => {}
        }
        self.close(group);
        Ok(())
    }

    fn elements(&mut self, list: List<'_>, group: &mut Group) -> Result<(), Unavailable> {
        let size = list.element.size;
        let mut copy = SmallVec::<[u8; 64]>::new();
        let mut done = 0;
        while done < list.len && !group.is_cut {
            let count = list.run_from(done).min(FETCH / size.max(1)).max(1);
            let mut run = List::new(list.element, list.element(done).at, count);
            match run.at {
                At::Missing(why) if size > 0 => return Err(why),
                At::Memory(_) if size <= FETCH => {
                    copy.resize((count * size) as usize, 0);
                    self.cx.read(run.at, &mut copy)?;
                    run.at = At::Bytes(&copy);
                }
                _ => {}
            }
            (0..count).all(|index| {
                self.item(group, |this| this.debug(Value::Object(run.element(index))))
            });
            done += count;
        }
        Ok(())
    }

    #[inline(never)]
    fn collection(&mut self, collection: Collection<'_>) {
        let mut group = if collection.is_list() {
            self.open("[", "]")
        } else {
            self.open("{", "}")
        };
        let walked = collection.walk(self.cx, &mut |(key, value)| {
            let goes_on = self.item(&mut group, |this| {
                this.debug(Value::Object(key));
                if let Some(value) = value {
                    this.out.push_str(": ");
                    this.debug(Value::Object(value));
                }
            });
            if goes_on { Continue(()) } else { Break(()) }
        });
        if let Err(why) = walked {
            self.item(&mut group, |this| put!(this.out, "<{why}>"));
        }
        self.close(group);
    }

    fn open(&mut self, open: &str, close: &'static str) -> Group {
        self.out.push_str(open);
        self.indent += 1;
        Group {
            close,
            is_spaced: false,
            count: 0,
            is_cut: false,
        }
    }

    fn separate(&mut self, group: &mut Group) {
        if self.spec.is_alternate {
            self.new_line();
        } else if group.count > 0 {
            self.out.push_str(", ");
        } else if group.is_spaced {
            self.out.push(' ');
        }
        group.count += 1;
    }

    /// Writes one item, unless the limit is reached. Returns whether there is room for more.
    #[inline]
    fn item(&mut self, group: &mut Group, write: impl FnOnce(&mut Self)) -> bool {
        if !group.is_cut {
            self.separate(group);
            group.is_cut = self.out.len() >= self.end;
            if group.is_cut {
                self.out.push('…');
            } else {
                write(self);
                self.out.extend(self.spec.is_alternate.then_some(','));
            }
        }
        !group.is_cut
    }

    fn close(&mut self, group: Group) {
        self.indent -= 1;
        if group.count > 0 && self.spec.is_alternate {
            self.new_line();
        } else if group.count > 0 && group.is_spaced {
            self.out.push(' ');
        }
        self.out.push_str(group.close);
    }

    fn new_line(&mut self) {
        self.out.push('\n');
        self.out.extend(std::iter::repeat_n("    ", self.indent));
    }
}

fn is_unsized(object: Object<'_>) -> bool {
    !matches!(object.extent, Extent::Sized)
        || matches!(object.ty.kind(), Kind::Slice(_) | Kind::Text(_) | Kind::Dyn)
}

/// Whether the program may have a `Display` for the type, which `Debug` must not pass for.
fn may_have_display(ty: Type<'_>) -> bool {
    !["(", "core::option::", "core::result::"]
        .iter()
        .any(|prefix| ty.name.starts_with(prefix))
}
