//! Decodes the standard library's types into what their `Debug` shows.

use std::net::{IpAddr, SocketAddr, SocketAddrV6};
use std::rc::Rc;
use std::time::Duration;

use reprise_abi::Address;
use reprise_runtimes::stdlib;
use reprise_symbols::Unavailable;

use super::{At, Collection, Context, Form, LAYOUT, List, Object, Range, Text, Value};
use crate::layout::{Buffer, Encoding, Guarded, Kind, Member, Shape};
use crate::scalar::Scalar;

impl<'a> Object<'a> {
    pub(super) fn decode_shape(
        self,
        cx: &Context<'a>,
        shape: &'a Shape,
    ) -> Result<Value<'a>, Unavailable> {
        let part = |member| Value::Object(self.member(member));
        let collection = |len| {
            Ok(Value::Collection(Collection {
                object: self,
                len: cx.word(self.at, len)?,
                generator: None,
            }))
        };
        Ok(match *shape {
            Shape::Plain => return Err(LAYOUT),
            Shape::Transparent(member) => part(member),
            Shape::Either => Value::Object(self.payload(cx)?.1.ok_or(LAYOUT)?),
            Shape::Owner { pointer, path } => {
                let target = self.member(pointer).pointee(cx);
                let content = path
                    .iter()
                    .fold(target, |outer, name| outer?.named(cx, name));
                Value::Object(content.ok_or(LAYOUT)?)
            }
            Shape::Weak(_) => Value::Verbatim("(Weak)".into()),
            Shape::AtomicBool => Value::Scalar(self.boolean(cx)?),
            Shape::Vec(ref buffer) => Value::List(self.list(cx, buffer)?),
            Shape::VecDeque { ref buffer, head } => {
                let list = self.list(cx, buffer)?;
                match list.element.size {
                    0 => Value::List(list),
                    _ => Value::List(List {
                        head: cx.word(self.at, head)?,
                        wrap: self.capacity(cx, buffer)?,
                        ..list
                    }),
                }
            }
            Shape::Text(ref buffer, encoding) => {
                let list = self.list(cx, buffer)?;
                Value::Text(Text::stored(list.at, list.len, encoding))
            }
            Shape::Remaining {
                name,
                element,
                start,
                end,
            } => {
                let (element, start) = (self.ty.get(element), cx.word(self.at, start)?);
                let len = cx.word(self.at, end)?.wrapping_sub(start) / element.size;
                Value::tuple(
                    name,
                    [Value::List(List::new(
                        element,
                        At::Memory(Address(start)),
                        len,
                    ))],
                )
            }
            Shape::Chars { start, end } => {
                const MOST: u64 = 1 << 16;
                let start = cx.word(self.at, start)?;
                let len = cx.word(self.at, end)?.wrapping_sub(start);
                let text = Text::stored(At::Memory(Address(start)), len, Encoding::Utf8);
                let bytes = text.prefix(cx, MOST)?;
                let chars = bytes
                    .utf8_chunks()
                    .flat_map(|chunk| chunk.valid().chars())
                    .map(Scalar::Char)
                    .map(Value::Scalar);
                Value::tuple(
                    "Chars",
                    [Value::Array(
                        chars
                            .chain((len > MOST).then(|| Value::Verbatim("…".into())))
                            .collect(),
                    )],
                )
            }
            Shape::HashTable(ref table) => return collection(table.len),
            Shape::Tree(ref tree) => return collection(tree.len),
            Shape::LinkedList(ref nodes) => return collection(nodes.len),
            Shape::Guarded {
                name,
                ref guard,
                content,
            } => self.guarded(cx, name, guard, content)?,
            Shape::Range {
                start,
                end,
                is_inclusive,
                exhausted,
            } => Value::Range(Rc::new(Range {
                start: start.map(part),
                end: end.map(part),
                is_inclusive,
                is_exhausted: self.flag(cx, exhausted)?,
            })),
            Shape::Duration {
                seconds,
                nanoseconds,
            } => match self.number(cx, nanoseconds)? {
                nanos @ ..1_000_000_000 => {
                    Value::Duration(Duration::new(self.number(cx, seconds)?, nanos as u32))
                }
                nanos => return Err(Unavailable::Invalid("nanoseconds", nanos)),
            },
            Shape::Summary(name, ref parts) => Value::built(
                name,
                Form::Struct,
                parts
                    .iter()
                    .map(|&(name, member)| (name, part(member)))
                    .collect(),
            ),
            Shape::Ip(octets) => Value::Label(self.ip(cx, octets)?.to_string()),
            Shape::Socket { ip, port, scope } => {
                let port = self.number(cx, port)? as u16;
                Value::Label(match (self.ip(cx, ip)?, scope) {
                    (IpAddr::V6(ip), Some(scope)) => {
                        SocketAddrV6::new(ip, port, 0, self.number(cx, scope)? as u32).to_string()
                    }
                    (ip, _) => SocketAddr::new(ip, port).to_string(),
                })
            }
            Shape::IoError { unpacked } => self.io_error(cx, unpacked)?,
            Shape::Fixed(ref text) => Value::Verbatim(text.into()),
        })
    }

    fn number(self, cx: &Context<'_>, member: Member) -> Result<u64, Unavailable> {
        let part = self.member(member);
        Ok(cx.number(part.at, part.ty.size.min(8) as u8)? as u64)
    }

    fn flag(self, cx: &Context<'_>, offset: Option<u64>) -> Result<bool, Unavailable> {
        offset.map_or(Ok(false), |offset| {
            Ok(cx.number(self.at.offset(offset), 1)? != 0)
        })
    }

    /// The name of an enum's variant, and its first field.
    fn payload(self, cx: &Context<'_>) -> Result<(&'a str, Option<Self>), Unavailable> {
        let Kind::Enum(choice) = self.ty.kind() else {
            return Err(LAYOUT);
        };
        let variant = self.variant(cx, choice)?;
        Ok((
            &variant.name,
            variant
                .fields
                .first()
                .map(|field| self.member(field.member)),
        ))
    }

    pub fn capacity(self, cx: &Context<'_>, buffer: &Buffer) -> Result<u64, Unavailable> {
        match buffer.capacity {
            Some(offset) if self.ty.get(buffer.element).size > 0 => cx.word(self.at, offset),
            _ => Ok(u64::MAX),
        }
    }

    fn list(self, cx: &Context<'_>, buffer: &Buffer) -> Result<List<'a>, Unavailable> {
        let len = cx.word(self.at, buffer.len)?;
        // Optimised code often keeps no capacity. In memory, an expression should cost no more
        // reads than it needs.
        if !matches!(self.at, At::Memory(_))
            && self
                .capacity(cx, buffer)
                .is_ok_and(|capacity| len > capacity)
        {
            return Err(Unavailable::Invalid("length", len));
        }
        Ok(List::new(
            self.ty.get(buffer.element),
            cx.follow(self.at, buffer.pointer),
            len,
        ))
    }

    /// What a cell or a lock holds, even if it is borrowed or locked. `None` if it is yet to be set.
    pub fn content(
        self,
        cx: &Context<'_>,
        guard: &Guarded,
        content: Member,
    ) -> Result<Option<Self>, Unavailable> {
        let content = self.tail(cx, content);
        Ok(match *guard {
            Guarded::Once { state } => {
                let state = cx.number(self.at.offset(state), 4)? as u32;
                Some(content).filter(|_| state == stdlib::once_complete(self.ty.rust_version()))
            }
            Guarded::Variant(wanted) => {
                let (name, payload) = content.payload(cx)?;
                payload.filter(|_| name == wanted)
            }
            Guarded::ThreadLocal { state } => {
                (self.member(state).payload(cx)?.0 == "Alive").then_some(content)
            }
            _ => Some(content),
        })
    }

    fn guarded(
        self,
        cx: &Context<'a>,
        name: &'a str,
        guard: &Guarded,
        content: Member,
    ) -> Result<Value<'a>, Unavailable> {
        let content = self
            .content(cx, guard, content)?
            .map_or(Value::Verbatim("<uninit>".into()), Value::Object);
        let state = |offset| cx.number(self.at.offset(offset), 4);
        let lock = |data, poison| {
            let fields = vec![
                ("data", data),
                ("poisoned", Value::bool(self.flag(cx, poison)?)),
            ];
            Ok(Value::built(name, Form::Partial, fields))
        };
        let cell = |value| Ok(Value::built(name, Form::Struct, vec![("value", value)]));
        match *guard {
            Guarded::Unsafe => Ok(Value::built(name, Form::Partial, Vec::new())),
            Guarded::RefCell { .. } if cx.opens_locks => cell(content),
            Guarded::Mutex { poison, .. } | Guarded::RwLock { poison, .. } if cx.opens_locks => {
                lock(content, poison)
            }
            Guarded::RefCell { borrows } if (cx.word(self.at, borrows)? as i64) < 0 => {
                cell(Value::Verbatim("<borrowed>".into()))
            }
            Guarded::Cell | Guarded::RefCell { .. } => cell(content),
            Guarded::Mutex { futex, poison } if state(futex)? != 0 => {
                let locked = match self.ty.rust_version() {
                    Some(..stdlib::QUOTED_LOCKED) => Value::Verbatim("<locked>".into()),
                    _ => Value::Text(Text::literal("<locked>")),
                };
                lock(locked, poison)
            }
            Guarded::RwLock {
                state: offset,
                poison,
            } if !is_readable(state(offset)?) => lock(Value::Verbatim("<locked>".into()), poison),
            Guarded::Mutex { poison, .. } | Guarded::RwLock { poison, .. } => lock(content, poison),
            _ if name.is_empty() => Ok(content),
            _ => Ok(Value::tuple(name, [content])),
        }
    }

    fn ip(self, cx: &Context<'_>, octets: Member) -> Result<IpAddr, Unavailable> {
        let octets = self.member(octets);
        Ok(match octets.ty.size {
            4 => (cx.number(octets.at, 4)? as u32).to_le_bytes().into(),
            _ => cx.number(octets.at, 16)?.to_le_bytes().into(),
        })
    }
}

/// Whether `try_read` would succeed: no writer holds the lock, and nobody waits for it.
fn is_readable(state: u128) -> bool {
    const MOST_READERS: u128 = (1 << 30) - 2;
    state < MOST_READERS
}
