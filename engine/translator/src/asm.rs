//! An assembler for the dozen instruction forms that translation adds.
//!
//! A general encoder would cost more than all the rest of translation together.

use reprise_abi::{Address, Gpr};

use crate::relocation::{Form, Relocation};

/// A position in the code, which may be used before it is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(u32);

impl Label {
    /// The label `index` places on in a run from [`Assembler::labels`].
    pub fn nth(self, index: usize) -> Self {
        Self(self.0 + index as u32)
    }
}

/// The low four bits of a `jcc` opcode.
#[derive(Clone, Copy, Debug)]
pub struct Condition(pub u8);

impl Condition {
    pub const NOT_ZERO: Self = Self(5);
    pub const ABOVE: Self = Self(7);
    pub const NEGATIVE: Self = Self(8);
    pub const NOT_NEGATIVE: Self = Self(9);
    pub const NOT_POSITIVE: Self = Self(14);

    pub fn inverse(self) -> Self {
        Self(self.0 ^ 1)
    }
}

/// The operand in an instruction's r/m field.
#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Register(Gpr),
    /// `[base + displacement]`
    Based(Gpr, i32),
    /// `[base + index]`
    Sum(Gpr, Gpr),
    /// `[table + index * 8]`, for a table below 2 GB.
    Element(Address, Gpr),
    /// `[address]`, below 2 GB.
    Absolute(Address),
    /// `[rip + label]`. No immediate may follow it.
    At(Label),
}

impl From<Gpr> for Operand {
    fn from(register: Gpr) -> Self {
        Self::Register(register)
    }
}

impl From<Address> for Operand {
    fn from(address: Address) -> Self {
        Self::Absolute(address)
    }
}

/// The 32-bit distance from `from` to `to`, if it fits.
pub fn distance(from: Address, to: Address) -> Option<i32> {
    i32::try_from((to - from) as i64).ok()
}

const WIDE: bool = true;
const NARROW: bool = false;

pub struct Assembler {
    origin: Address,
    code: Vec<u8>,
    labels: Vec<u32>,
    /// Offsets of 32-bit distances that wait for their label.
    fixups: Vec<(u32, Label)>,
    pub relocations: Vec<Relocation>,
}

impl Assembler {
    pub fn new(origin: Address) -> Self {
        Self {
            origin,
            code: Vec::with_capacity(4096),
            labels: Vec::new(),
            fixups: Vec::new(),
            relocations: Vec::new(),
        }
    }

    pub fn finish(mut self) -> Vec<u8> {
        for (at, label) in self.fixups {
            let distance = self.labels[label.0 as usize].wrapping_sub(at + 4);
            self.code[at as usize..][..4].copy_from_slice(&distance.to_le_bytes());
        }
        self.code
    }

    pub fn offset(&self) -> u32 {
        self.code.len() as u32
    }

    pub fn here(&self) -> Address {
        self.origin + self.code.len() as u64
    }

    pub fn label(&mut self) -> Label {
        self.labels(1)
    }

    /// The first of `count` labels in a row.
    pub fn labels(&mut self, count: usize) -> Label {
        let first = self.labels.len();
        self.labels.resize(first + count, u32::MAX);
        Label(first as u32)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.offset();
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    pub fn align(&mut self, boundary: u64) {
        const INT3: u8 = 0xcc;
        let padding = self.here().0.next_multiple_of(boundary) - self.here().0;
        self.code.resize(self.code.len() + padding as usize, INT3);
    }

    /// Makes the four bytes at `offset`, in the last instruction, its distance to `target`.
    pub fn aim(&mut self, offset: u32, target: Address) {
        let form = Form::Distance((self.offset() - offset) as u8);
        self.embed(offset, target, form);
    }

    fn embed(&mut self, offset: u32, target: Address, form: Form) {
        let written = form.write(&mut self.code, self.origin, offset, target);
        written.expect("the distance is known to fit");
        self.relocations.push(Relocation {
            offset,
            target,
            form,
        });
    }

    fn relative(&mut self, label: Label) {
        self.fixups.push((self.offset(), label));
        self.bytes(&[0; 4]);
    }

    /// An instruction with a ModRM byte. `field` is a register's number or part of the opcode.
    fn op(&mut self, wide: bool, opcode: &[u8], field: u8, operand: impl Into<Operand>) {
        let operand = operand.into();
        let (base, index) = match operand {
            Operand::Register(base) | Operand::Based(base, _) => (base as u8, 0),
            Operand::Sum(base, index) => (base as u8, index as u8),
            Operand::Element(_, index) => (0, index as u8),
            Operand::Absolute(_) | Operand::At(_) => (0, 0),
        };
        let rex = (u8::from(wide) << 3) | (field >> 3 << 2) | (index >> 3 << 1) | (base >> 3);
        if rex != 0 {
            self.bytes(&[0x40 | rex]);
        }
        self.bytes(opcode);
        let pack = |high: u8, middle: u8, low: u8| (high << 6) | ((middle & 7) << 3) | (low & 7);
        const HAS_SIB: u8 = 4;
        const NO_INDEX: u8 = 4;
        const NO_BASE: u8 = 5;
        match operand {
            Operand::Register(_) => self.bytes(&[pack(3, field, base)]),
            Operand::Based(_, displacement) => {
                let (mode, len) = match displacement {
                    0 if base & 7 != NO_BASE => (0, 0),
                    -128..128 => (1, 1),
                    _ => (2, 4),
                };
                self.bytes(&[pack(mode, field, base)]);
                if base & 7 == HAS_SIB {
                    self.bytes(&[pack(0, NO_INDEX, base)]);
                }
                self.bytes(&displacement.to_le_bytes()[..len]);
            }
            Operand::Sum(..) => {
                assert!(base & 7 != NO_BASE);
                self.bytes(&[pack(0, field, HAS_SIB), pack(0, index, base)]);
            }
            Operand::Element(table, _) => {
                self.bytes(&[pack(0, field, HAS_SIB), pack(3, index, NO_BASE)]);
                self.bytes(&(table.0 as u32).to_le_bytes());
            }
            Operand::Absolute(address) => {
                self.bytes(&[pack(0, field, HAS_SIB), pack(0, NO_INDEX, NO_BASE)]);
                self.bytes(&(address.0 as u32).to_le_bytes());
            }
            Operand::At(label) => {
                self.bytes(&[pack(0, field, NO_BASE)]);
                self.relative(label);
            }
        }
    }

    pub fn load(&mut self, to: Gpr, from: impl Into<Operand>) {
        self.op(WIDE, &[0x8b], to as u8, from);
    }

    pub fn store(&mut self, to: impl Into<Operand>, from: Gpr) {
        self.op(WIDE, &[0x89], from as u8, to);
    }

    pub fn store_u8(&mut self, to: impl Into<Operand>, value: u8) {
        self.op(NARROW, &[0xc6], 0, to);
        self.bytes(&[value]);
    }

    /// `movzx to, word from`
    pub fn load_u16(&mut self, to: Gpr, from: impl Into<Operand>) {
        self.op(NARROW, &[0x0f, 0xb7], to as u8, from);
    }

    /// `movzx to, byte from`
    pub fn load_u8(&mut self, to: Gpr, from: Operand) {
        self.op(NARROW, &[0x0f, 0xb6], to as u8, from);
    }

    pub fn lea(&mut self, to: Gpr, from: Operand) {
        self.op(WIDE, &[0x8d], to as u8, from);
    }

    /// Sets a register without touching the flags, in the shortest way.
    pub fn constant(&mut self, to: Gpr, value: Address) {
        if distance(self.here() + 7, value).is_none() {
            return self.whole_constant(to, value, Form::Whole);
        }
        let (high, low) = (to as u8 >> 3, to as u8 & 7);
        self.bytes(&[0x48 | (high << 2), 0x8d, (low << 3) | 5, 0, 0, 0, 0]);
        self.aim(self.offset() - 4, value);
    }

    /// Sets a register to what makes zero when `value` is added.
    pub fn negated_constant(&mut self, to: Gpr, value: Address) {
        self.whole_constant(to, value, Form::Negated);
    }

    fn whole_constant(&mut self, to: Gpr, value: Address, form: Form) {
        self.bytes(&[0x48 | (to as u8 >> 3), 0xb8 | (to as u8 & 7)]);
        self.bytes(&[0; 8]);
        self.embed(self.offset() - 8, value, form);
    }

    /// Sets the low byte of one of `r8` to `r15`.
    pub fn constant_u8(&mut self, to: Gpr, value: u8) {
        self.bytes(&[0x41, 0xb0 | (to as u8 & 7), value]);
    }

    /// Sets the low byte of one of `r8` to `r15` to whether a condition holds.
    pub fn set_if(&mut self, condition: Condition, to: Gpr) {
        self.op(NARROW, &[0x0f, 0x90 | condition.0], 0, to);
    }

    pub fn exchange(&mut self, one: Gpr, other: Gpr) {
        self.op(WIDE, &[0x87], one as u8, other);
    }

    pub fn add(&mut self, to: Gpr, from: impl Into<Operand>) {
        self.op(WIDE, &[0x03], to as u8, from);
    }

    pub fn add_constant(&mut self, to: Gpr, value: i32) {
        match i8::try_from(value) {
            Ok(small) => {
                self.op(WIDE, &[0x83], 0, to);
                self.bytes(&small.to_le_bytes());
            }
            Err(_) => {
                self.op(WIDE, &[0x81], 0, to);
                self.bytes(&value.to_le_bytes());
            }
        }
    }

    pub fn decrement(&mut self, operand: Operand) {
        self.op(WIDE, &[0xff], 1, operand);
    }

    pub fn compare(&mut self, register: Gpr, with: Operand) {
        self.op(WIDE, &[0x3b], register as u8, with);
    }

    pub fn compare_with_zero(&mut self, operand: Operand) {
        if let Operand::Register(register) = operand {
            return self.op(WIDE, &[0x85], register as u8, register);
        }
        self.op(WIDE, &[0x83], 7, operand);
        self.bytes(&[0]);
    }

    /// Compares memory with one byte or with four.
    pub fn compare_bytes(&mut self, operand: Operand, expected: &[u8]) {
        let opcode = if expected.len() == 1 { 0x80 } else { 0x81 };
        self.op(NARROW, &[opcode], 7, operand);
        self.bytes(expected);
    }

    pub fn push(&mut self, register: Gpr) {
        self.bytes(&[0x40 | (register as u8 >> 3), 0x50 | (register as u8 & 7)]);
    }

    pub fn pop(&mut self, register: Gpr) {
        self.bytes(&[0x40 | (register as u8 >> 3), 0x58 | (register as u8 & 7)]);
    }

    pub fn jump(&mut self, to: Label) {
        self.bytes(&[0xe9]);
        self.relative(to);
    }

    /// Jumps to an address in the same cache.
    pub fn jump_to(&mut self, to: Address) {
        let distance = (to - (self.here() + 5)) as u32;
        self.bytes(&[0xe9]);
        self.bytes(&distance.to_le_bytes());
    }

    pub fn jump_through(&mut self, operand: impl Into<Operand>) {
        self.op(NARROW, &[0xff], 4, operand);
    }

    pub fn branch(&mut self, condition: Condition, to: Label) {
        self.bytes(&[0x0f, 0x80 | condition.0]);
        self.relative(to);
    }

    /// Emits `opcode` with an 8-bit distance, to be set by [`Self::land`].
    pub fn short_jump(&mut self, opcode: &[u8]) -> ShortJump {
        self.bytes(opcode);
        self.bytes(&[0]);
        ShortJump(self.code.len())
    }

    pub fn short_jump_if(&mut self, condition: Condition) -> ShortJump {
        self.short_jump(&[0x70 | condition.0])
    }

    pub fn short_jump_if_rcx_is_zero(&mut self) -> ShortJump {
        self.short_jump(&[0xe3])
    }

    pub fn land(&mut self, ShortJump(from): ShortJump) {
        let distance = i8::try_from(self.code.len() - from).expect("a hop spans a fixed sequence");
        self.code[from - 1] = distance as u8;
    }

    pub fn call(&mut self, to: Label) {
        self.bytes(&[0xe8]);
        self.relative(to);
    }

    pub fn call_through(&mut self, register: Gpr) {
        self.op(NARROW, &[0xff], 2, register);
    }

    pub fn ret(&mut self) {
        self.bytes(&[0xc3]);
    }

    /// Leaves in `rcx` nothing but its top byte, which is zero unless it was negative.
    pub fn keep_sign_of_rcx(&mut self) {
        self.bytes(&[0x48, 0x0f, 0xc9]); // bswap rcx
        self.bytes(&[0x0f, 0xb6, 0xc9]); // movzx ecx, cl
    }

    /// `and eax, 7`, without touching the flags.
    pub fn keep_three_bits_of_rax(&mut self) {
        let times_eight = Operand::Element(Address::NULL, Gpr::Rax);
        self.lea(Gpr::Rax, times_eight);
        self.lea(Gpr::Rax, Operand::Sum(Gpr::Rax, Gpr::Rax));
        self.lea(Gpr::Rax, Operand::Sum(Gpr::Rax, Gpr::Rax));
        self.load_u8(Gpr::Rax, Gpr::Rax.into());
        self.lea(Gpr::Rax, times_eight);
        self.bytes(&[0x0f, 0xb6, 0xc4]); // movzx eax, ah
    }

    pub fn flags_to_rax(&mut self) {
        self.bytes(&[0x9f, 0x0f, 0x90, 0xc0]); // lahf; seto al
    }

    pub fn flags_from_rax(&mut self) {
        self.bytes(&[0x04, 0x7f, 0x9e]); // add al, 0x7f; sahf
    }
}

/// A short forward jump that has not landed yet.
#[must_use]
pub struct ShortJump(usize);
