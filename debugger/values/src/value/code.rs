//! Runs the program's own code, where a value cannot be had without.

use std::cell::Cell;

use reprise_abi::{Address, Registers, VectorState};
use reprise_symbols::{Result, Unavailable};

use super::{At, Context, Extent, LARGEST_COPY, LAYOUT, Object};
use crate::layout::TypeTable;
use crate::print::Spec;
use crate::types::{Fmt, Type};

/// Whether an evaluation may run the program's code.
#[derive(Clone, Copy)]
pub enum Code<'a> {
    Forbidden,
    /// Not this time. The flag is set if it would, so that the caller can evaluate again.
    Deferred(&'a Cell<bool>),
    /// In a scratch copy of the process, whose memory is the one that is read.
    Allowed(&'a dyn Runner),
}

/// A scratch copy of the process.
pub trait Runner {
    /// Calls a function. It is [`Failed`](reprise_symbols::Error::Failed) if that does not return.
    fn call(&self, function: Address, arguments: &[Argument]) -> Result<Returned>;
    /// Puts bytes into memory that nothing else uses.
    fn store(&self, bytes: &[u8]) -> Result<Address>;
    /// Notes that the answer is less than it would be if a call had returned.
    fn warn(&self, text: String);
}

/// The value of one argument register.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// This number.
    Word(u64),
    /// The address of a writable copy of these bytes, aligned to 64.
    Bytes(Vec<u8>),
    /// Likewise, of a `Formatter`. The caller puts a `&mut dyn fmt::Write` at the offset `sink`.
    Formatter { bytes: Vec<u8>, sink: usize },
}

/// The state in which a function has returned.
pub struct Returned {
    pub registers: Registers,
    pub vectors: Option<VectorState>,
    /// A large result lies there. Optimised code need not give that address back.
    pub first_argument: Address,
    /// What it wrote to its `Formatter`.
    pub written: String,
}

impl<'a> Context<'a> {
    pub fn runner(&self) -> Result<&'a dyn Runner, Unavailable> {
        match self.code {
            Code::Allowed(runner) => return Ok(runner),
            Code::Deferred(is_wanted) => is_wanted.set(true),
            Code::Forbidden => {}
        }
        Err(Unavailable::Unknown("without running the program"))
    }
}

impl Object<'_> {
    /// The words of a reference to it.
    pub fn reference(self, cx: &Context<'_>) -> Result<Vec<Argument>, Unavailable> {
        let address = match self.at {
            At::Memory(address) => Argument::Word(address.0),
            At::Partial(..) => return Err(Unavailable::Unknown("value that is partly moved")),
            _ if self.size() > LARGEST_COPY => return Err(LAYOUT),
            at => {
                let mut bytes = vec![0; self.size() as usize];
                cx.read(at, &mut bytes)?;
                Argument::Bytes(bytes)
            }
        };
        Ok(match self.extent {
            Extent::Length(word) | Extent::VTable(Address(word)) => {
                vec![address, Argument::Word(word)]
            }
            _ => vec![address],
        })
    }

    /// What one of its type's `fmt` functions writes.
    pub fn formatted(self, cx: &Context<'_>, fmt: Fmt, spec: &Spec) -> Result<String> {
        let mut arguments = self.reference(cx)?;
        let runner = cx.runner()?;
        if fmt.is_of_reference {
            let mut pointer = Vec::new();
            for argument in arguments {
                pointer.extend(u64::to_le_bytes(match argument {
                    Argument::Word(word) => word,
                    Argument::Bytes(bytes) | Argument::Formatter { bytes, .. } => {
                        runner.store(&bytes)?.0
                    }
                }));
            }
            arguments = vec![Argument::Bytes(pointer)];
        }
        arguments.push(spec.formatter(self.ty).ok_or(LAYOUT)?);
        let function = self.ty.image.loaded(fmt.address);
        Ok(runner.call(function, &arguments)?.written)
    }
}

impl Spec {
    /// A `Formatter` with these options, as the compiler of `ty` lays one out.
    pub fn formatter(&self, ty: Type<'_>) -> Option<Argument> {
        /// Since this release, it is a `&mut dyn Write` and one word.
        const PACKED_OPTIONS: u32 = 87;
        let packed = self.packed();
        if (ty.rust_version()).is_none_or(|minor| minor >= PACKED_OPTIONS) {
            let bytes = [0, 0, packed].map(u64::to_le_bytes).concat();
            return Some(Argument::Formatter { bytes, sink: 0 });
        }
        let module = &ty.image.module;
        let entry = (module.dwarf()).find_type(&["core", "fmt"].map(String::from), "Formatter")?;
        let formatter = ty.get(TypeTable::of_module(module).of(Some(entry.id())));
        let mut bytes = vec![0; formatter.size.min(LARGEST_COPY) as usize];
        let option = |count: Option<u16>| count.map_or(0, |count| u128::from(count) << 64 | 1);
        // The flags and the alignment had the same order before they were packed.
        for (name, value) in [
            ("flags", (packed >> 21 & 0x3f).into()),
            ("align", (packed >> 29 & 3).into()),
            ("fill", self.fill.into()),
            ("width", option(self.width)),
            ("precision", option(self.precision)),
        ] {
            let part = formatter.part(name)?;
            let (start, size) = (part.offset as usize, formatter.get(part.ty).size as usize);
            let value = u128::to_le_bytes(value);
            (bytes.get_mut(start..)?.get_mut(..size)?).copy_from_slice(value.get(..size)?);
        }
        let sink = formatter.part("buf")?.offset as usize;
        (sink.saturating_add(16) <= bytes.len()).then_some(Argument::Formatter { bytes, sink })
    }
}
