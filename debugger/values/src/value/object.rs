//! Something of a known type in the program, and reading its bytes wherever they are.

use reprise_abi::{Address, Memory};
use reprise_symbols::machine::Machine;
use reprise_symbols::registers::Known;
use reprise_symbols::{Program, Unavailable};

use super::{Code, LAYOUT};
use crate::layout::{Field, Kind, Member, TypeId, Width};
use crate::types::Type;
use crate::variables::{Ownership, Piece};

/// The program, registers and memory that values are read from.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub program: &'a Program,
    pub machine: Machine<'a>,
    /// Whether the values are made up, to check an expression with.
    pub is_dry_run: bool,
    /// Whether a lock or a `RefCell` that is held shows its content, as `Debug` would not.
    pub opens_locks: bool,
    /// Whether reads are being noted, so that no byte may be read ahead of need.
    pub is_observed: bool,
    pub code: Code<'a>,
}

/// Where some bytes are.
#[derive(Clone, Copy)]
pub enum At<'a> {
    Memory(Address),
    /// In memory, but some of its fields have been moved from.
    Partial(Address, &'a Ownership),
    /// In the debugger: a literal, or a copy.
    Bytes(&'a [u8]),
    /// At an offset in a variable that the optimiser has taken apart.
    Pieces(&'a [Piece], u64),
    /// Nowhere. An expression goes on with the type alone, so that its mistakes are still found.
    Missing(Unavailable),
}

#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub ty: Type<'a>,
    pub at: At<'a>,
    pub extent: Extent,
}

/// The part of an object's size that its type does not give, such as the length of a slice.
#[derive(Clone, Copy)]
pub enum Extent {
    Sized,
    /// It is, or ends in, so many elements.
    Length(u64),
    /// It is, or ends in, a trait object.
    VTable(Address),
    /// It is a C bit field.
    Bits {
        skip: u8,
        take: u8,
    },
}

impl At<'_> {
    #[inline]
    pub fn offset(self, offset: u64) -> Self {
        match self {
            Self::Memory(address) | Self::Partial(address, _) => Self::Memory(address + offset),
            Self::Bytes(bytes) => Self::Bytes(bytes.get(offset as usize..).unwrap_or_default()),
            Self::Pieces(pieces, start) => Self::Pieces(pieces, start.saturating_add(offset)),
            Self::Missing(_) => self,
        }
    }

    pub fn address(self) -> Option<Address> {
        match self {
            Self::Memory(address) | Self::Partial(address, _) => Some(address),
            _ => None,
        }
    }
}

impl<'a> Context<'a> {
    #[inline]
    pub fn new(program: &'a Program, registers: Known<'a>, memory: &'a dyn Memory) -> Self {
        Self {
            program,
            machine: Machine { registers, memory },
            is_dry_run: false,
            opens_locks: false,
            is_observed: false,
            code: Code::Forbidden,
        }
    }

    #[inline]
    pub fn read(&self, at: At<'_>, buffer: &mut [u8]) -> Result<(), Unavailable> {
        match at {
            _ if buffer.is_empty() => {}
            At::Memory(address) | At::Partial(address, _) => {
                self.machine.memory.read(address, buffer)?
            }
            At::Bytes(bytes) => buffer.copy_from_slice(bytes.get(..buffer.len()).ok_or(LAYOUT)?),
            At::Pieces(pieces, offset) => Piece::read_all(pieces, &self.machine, offset, buffer)?,
            At::Missing(why) => return Err(why),
        }
        Ok(())
    }

    /// An unsigned number of up to 16 bytes.
    #[inline]
    pub fn number(&self, at: At<'_>, size: u8) -> Result<u128, Unavailable> {
        let mut bytes = [0; 16];
        self.read(at, &mut bytes[..size.into()])?;
        Ok(u128::from_le_bytes(bytes))
    }

    #[inline]
    pub fn word(&self, at: At<'_>, offset: u64) -> Result<u64, Unavailable> {
        let mut bytes = [0; 8];
        self.read(at.offset(offset), &mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Where the pointer at `offset` points.
    #[inline]
    pub fn follow(&self, at: At<'_>, offset: u64) -> At<'static> {
        self.word(at, offset)
            .map_or_else(At::Missing, |address| At::Memory(Address(address)))
    }
}

impl<'a> Object<'a> {
    #[inline]
    pub fn new(ty: Type<'a>, at: At<'a>) -> Self {
        Self {
            ty,
            at,
            extent: Extent::Sized,
        }
    }

    /// An object of one of this module's types.
    #[inline]
    pub fn other(self, ty: TypeId, at: At<'a>) -> Self {
        Self::new(self.ty.get(ty), at)
    }

    /// A part whose size is known.
    #[inline]
    pub fn member(self, member: Member) -> Self {
        self.other(member.ty, self.at.offset(member.offset))
    }

    /// The part that is unsized if this object is.
    pub fn tail(self, cx: &Context<'_>, member: Member) -> Self {
        let at = match self.extent {
            // The entry gives the offset for an alignment of 1, and the vtable has the real one.
            Extent::VTable(vtable) => match alignment(cx, vtable) {
                Ok(align) => self
                    .at
                    .offset(member.offset.checked_next_multiple_of(align).unwrap_or(0)),
                Err(why) => At::Missing(why),
            },
            _ => self.at.offset(member.offset),
        };
        Self {
            ty: self.ty.get(member.ty),
            at,
            extent: self.extent,
        }
    }

    #[inline]
    pub fn field(self, cx: &Context<'_>, field: &Field) -> Self {
        if let At::Partial(_, whole) = self.at
            && let Some(ownership) = whole.field(field.member)
        {
            let at = ownership.apply(cx, self.at.offset(field.member.offset));
            return self.other(field.member.ty, at);
        }
        let is_last = || {
            self.ty
                .fields()
                .last()
                .is_some_and(|last| std::ptr::eq(last, field))
        };
        match (self.extent, field.bits) {
            (_, Some((skip, take))) => Self {
                extent: Extent::Bits { skip, take },
                ..self.member(field.member)
            },
            (Extent::Length(_) | Extent::VTable(_), _) if is_last() => self.tail(cx, field.member),
            _ => self.member(field.member),
        }
    }

    /// The field of a struct that has this name.
    #[inline]
    pub fn named(self, cx: &Context<'_>, name: &str) -> Option<Self> {
        let field = self.ty.fields().iter().find(|field| field.name == name)?;
        Some(self.field(cx, field))
    }

    /// What a pointer of any kind points to.
    #[inline]
    pub fn pointee(self, cx: &Context<'_>) -> Option<Self> {
        let Kind::Pointer(pointer) = self.ty.kind() else {
            return None;
        };
        let extent = match pointer.width {
            Width::Thin => Ok(Extent::Sized),
            Width::Length => cx.word(self.at, 8).map(Extent::Length),
            Width::VTable => cx
                .word(self.at, 8)
                .map(|vtable| Extent::VTable(Address(vtable))),
        };
        Some(match extent {
            Ok(extent) => Self {
                extent,
                ..self.other(pointer.target, cx.follow(self.at, 0))
            },
            Err(why) => self.other(pointer.target, At::Missing(why)),
        })
    }

    /// How many bytes it takes, with all the elements of a slice.
    pub fn size(self) -> u64 {
        match (self.ty.kind(), self.extent) {
            (&Kind::Slice(element), Extent::Length(len)) => {
                len.saturating_mul(self.ty.get(element).size)
            }
            (Kind::Text(_), Extent::Length(len)) => len,
            (_, Extent::Bits { skip, take }) => (skip + take).div_ceil(8).into(),
            _ => self.ty.size,
        }
    }

    /// The number of elements of a slice, or bytes of a `str`.
    pub fn length(self) -> Result<u64, Unavailable> {
        match (self.extent, self.at) {
            (Extent::Length(len), _) => Ok(len),
            (_, At::Missing(why)) => Err(why),
            _ => Err(Unavailable::Unknown("length")),
        }
    }
}

fn alignment(cx: &Context<'_>, vtable: Address) -> Result<u64, Unavailable> {
    const ALIGNMENT: u64 = 16;
    // Vtables are constant, so asking the file saves the process a read.
    let in_file = cx.program.images.iter().find_map(|image| {
        let bytes = image.module.elf.bytes_at(image.linked(vtable + ALIGNMENT));
        bytes.first_chunk().copied().map(u64::from_le_bytes)
    });
    in_file
        .filter(|align| align.is_power_of_two())
        .ok_or(Unavailable::Invalid("vtable", vtable.0))
}
