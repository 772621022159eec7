//! Compiles DWARF's location descriptions into [`Storage`].

use std::ops::Range;

use gimli::{AttributeValue, Operation};
use reprise_symbols::dwarf::Entry;
use reprise_symbols::elf::{Reader, Slot};
use reprise_symbols::machine::{Bytecode, MALFORMED, Op};
use reprise_symbols::program::Image;

use super::Variable;
use super::storage::{GONE, Piece, Source, Storage};
use crate::layout::TypeTable;
use crate::types;

/// Locates variables for one address in one function.
pub(super) struct Locator<'a> {
    pub image: &'a Image,
    /// The function whose frame is meant. Statics have none.
    pub function: Option<Entry<'a>>,
    pub address: u64,
}

impl Locator<'_> {
    pub fn variable(&self, entry: &Entry<'_>) -> Variable {
        Variable {
            image: self.image.clone(),
            ty: TypeTable::of_module(&self.image.module).of_holder(entry),
            storage: self.storage(entry),
            ownership: None,
            is_unverified: false,
            lost: None,
        }
    }

    fn storage(&self, variable: &Entry<'_>) -> Storage {
        if let Some(expression) = self.expression(variable, gimli::DW_AT_location) {
            return self
                .compile(variable, expression)
                .unwrap_or(Storage::Missing(MALFORMED));
        }
        let constant = variable.inherited(|entry| match entry.value(gimli::DW_AT_const_value)? {
            AttributeValue::Block(bytes) => Some(bytes.to_vec()),
            _ => Some(
                types::constant(entry, gimli::DW_AT_const_value)?
                    .to_le_bytes()
                    .to_vec(),
            ),
        });
        Storage::whole(constant.map_or(Source::Missing(GONE), Source::Constant))
    }

    /// The description that holds at our address.
    fn expression(
        &self,
        entry: &Entry<'_>,
        name: gimli::DwAt,
    ) -> Option<gimli::Expression<Reader>> {
        entry.value(name)?.exprloc_value().or_else(|| {
            let found = Self::list(entry, name).find(|(range, _)| range.contains(&self.address));
            Some(found?.1)
        })
    }

    /// The entries of a location list.
    pub fn list(
        entry: &Entry<'_>,
        name: gimli::DwAt,
    ) -> impl Iterator<Item = (Range<u64>, gimli::Expression<Reader>)> {
        let list = (entry.value(name)).and_then(|it| entry.unit.raw().attr_locations(it).ok()?);
        let items = list.into_iter().flatten().map_while(Result::ok);
        items.map(|item| (item.range.begin..item.range.end, item.data))
    }

    /// A variable's location at our address, as DWARF has it.
    pub fn operations(&self, variable: &Entry<'_>) -> Vec<Operation<Reader>> {
        let expression = self.expression(variable, gimli::DW_AT_location);
        let all = expression.map(|it| it.operations(variable.unit.raw().encoding()));
        all.into_iter().flatten().map_while(Result::ok).collect()
    }

    fn compile(&self, entry: &Entry<'_>, expression: gimli::Expression<Reader>) -> Option<Storage> {
        let mut pieces: Vec<Piece> = Vec::new();
        let (mut code, mut source) = (Vec::<Op>::new(), None);
        let mut bits = 0_u64;
        let finish = |code: Vec<Op>, source: Option<Source>| match code.iter().find_map(Op::failure)
        {
            Some(why) => Source::Missing(why),
            None if code.is_empty() => source.unwrap_or(Source::Missing(GONE)),
            None => source.unwrap_or(Source::Memory(Bytecode(code))),
        };
        for operation in expression.operations(entry.unit.raw().encoding()) {
            match operation.ok()? {
                Operation::Register { register } => source = Some(Source::Register(register)),
                Operation::ImplicitValue { data } => source = Some(Source::Constant(data.to_vec())),
                Operation::StackValue if code.iter().any(|op| op.failure().is_some()) => {}
                Operation::StackValue => {
                    source = Some(Source::Computed(Bytecode(std::mem::take(&mut code))))
                }
                Operation::Piece {
                    size_in_bits,
                    bit_offset,
                } => {
                    let found = finish(std::mem::take(&mut code), source.take());
                    let start = bits;
                    bits = bits.checked_add(size_in_bits)?;
                    // LLVM gives a `bool` one bit, and then a gap to the end of the byte.
                    let is_usable = start.is_multiple_of(8)
                        && bit_offset.unwrap_or(0) == 0
                        && (size_in_bits == 1 || bits.is_multiple_of(8));
                    pieces.push(Piece {
                        start: start.div_ceil(8),
                        end: bits.div_ceil(8),
                        source: match found {
                            _ if !is_usable => Source::Missing(GONE),
                            found if size_in_bits == 1 => lowest_bit(found),
                            found => found,
                        },
                    });
                }
                Operation::Nop => {}
                operation => self.emit(entry, &operation, &mut code)?,
            }
        }
        Some(match pieces.is_empty() {
            true => Storage::whole(finish(code, source)),
            false
                if pieces
                    .iter()
                    .all(|piece| matches!(piece.source, Source::Missing(_))) =>
            {
                Storage::Missing(GONE)
            }
            false => Storage::Pieces(pieces),
        })
    }

    fn emit(
        &self,
        entry: &Entry<'_>,
        operation: &Operation<Reader>,
        code: &mut Vec<Op>,
    ) -> Option<()> {
        // The linker puts 0 or -1 for the address of what it discards.
        let address = |linked: u64| match linked {
            0 | u64::MAX => Op::Fail(GONE),
            _ => Op::Constant(self.image.loaded(linked).0),
        };
        let op = match *operation {
            Operation::Address { address: linked } => address(linked),
            Operation::AddressIndex { index } => address(entry.unit.raw().address(index).ok()?),
            Operation::ConstantIndex { index } => {
                Op::Constant(entry.unit.raw().address(index).ok()?)
            }
            Operation::CallFrameCFA => self.cfa()?,
            Operation::FrameOffset { offset } => return self.frame_base(offset, code),
            Operation::TLS => return self.thread_local(code),
            Operation::Convert { base_type } if base_type.0 == 0 => return Some(()),
            Operation::Convert { base_type } => conversion(&entry.unit.entry(base_type)?)?,
            _ => Op::decode(operation),
        };
        code.push(op);
        Some(())
    }

    fn cfa(&self) -> Option<Op> {
        let rules = self.image.module.elf.call_frames().rules_at(self.address)?;
        match *rules.row.cfa() {
            gimli::CfaRule::RegisterAndOffset { register, offset } => {
                Some(Op::Register(register, offset))
            }
            gimli::CfaRule::Expression(_) => None,
        }
    }

    fn frame_base(&self, offset: i64, code: &mut Vec<Op>) -> Option<()> {
        let function = self.function.as_ref()?;
        let expression = self.expression(function, gimli::DW_AT_frame_base)?;
        let mut base = Vec::new();
        for operation in expression.operations(function.unit.raw().encoding()) {
            match (operation.ok()?, &base[..]) {
                (Operation::Register { register }, _) => base.push(Op::Register(register, 0)),
                (Operation::FrameOffset { .. }, _) => return None,
                (Operation::Plus, &[Op::Register(register, start), Op::Constant(distance)]) => {
                    base = vec![Op::Register(
                        register,
                        start.wrapping_add_unsigned(distance),
                    )];
                }
                (operation, _) => self.emit(function, &operation, &mut base)?,
            }
        }
        match base[..] {
            [Op::Register(register, start)] => {
                code.push(Op::Register(register, start.wrapping_add(offset)))
            }
            _ => code.extend(base.into_iter().chain([Op::Add(offset as u64)])),
        }
        Some(())
    }

    /// Adds the start of this module's thread-locals to the offset on the stack.
    fn thread_local(&self, code: &mut Vec<Op>) -> Option<()> {
        let add = Op::Binary(|a, b| Some(a.wrapping_add(b)));
        let elf = &self.image.module.elf;
        if let Some(below) = elf.static_tls_offset {
            code.extend([Op::ThreadPointer, add, Op::Add(below.wrapping_neg())]);
            return Some(());
        }
        // glibc keeps a vector of blocks in the thread's second word, with two words to a module.
        let (&slot, _) = elf
            .slots()
            .iter()
            .find(|(_, slot)| matches!(slot, Slot::TlsModule))?;
        code.extend([
            Op::Constant(self.image.loaded(slot).0),
            Op::Load(8),
            Op::Unary(|module| module.wrapping_mul(16)),
        ]);
        code.extend([Op::ThreadPointer, Op::Add(8), Op::Load(8), add, Op::Load(8)]);
        // A block is allocated on first use, and is -1 until then.
        code.push(Op::Binary(|offset, block| {
            (block != 0 && block != u64::MAX).then(|| block.wrapping_add(offset))
        }));
        Some(())
    }
}

fn lowest_bit(source: Source) -> Source {
    let mut code = match source {
        Source::Register(register) => vec![Op::Register(register, 0)],
        Source::Computed(Bytecode(code)) => code,
        other => return other,
    };
    code.push(Op::Unary(|value| value & 1));
    Source::Computed(Bytecode(code))
}

fn conversion(ty: &Entry<'_>) -> Option<Op> {
    // LLVM names these types like `DW_ATE_unsigned_1`, which is all that tells 1 bit from 8.
    let named = ty
        .name()
        .and_then(|name| name.rsplit_once('_')?.1.parse().ok());
    let bits = named.or_else(|| {
        u32::try_from(ty.number(gimli::DW_AT_byte_size)?)
            .ok()?
            .checked_mul(8)
    })?;
    let is_signed = match ty.value(gimli::DW_AT_encoding)? {
        AttributeValue::Encoding(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char) => true,
        AttributeValue::Encoding(gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char) => false,
        _ => return Some(Op::Fail(GONE)),
    };
    // The stack holds 64 bits, and arithmetic on more would go wrong unnoticed.
    Some(if bits > 64 {
        Op::Fail(GONE)
    } else {
        Op::Convert { bits, is_signed }
    })
}

/// The link-time address of a variable that simply has one.
pub fn static_address(variable: &Entry<'_>) -> Option<u64> {
    let unit = variable.unit.raw();
    let expression = variable.value(gimli::DW_AT_location)?.exprloc_value()?;
    match expression.operations(unit.encoding()).next().ok()?? {
        Operation::Address { address } => Some(address),
        Operation::AddressIndex { index } => unit.address(index).ok(),
        _ => None,
    }
}
