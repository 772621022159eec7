//! DWARF's stack machine. Its programs are decoded once, since a print point runs them at each hit.

use gimli::Operation;
use reprise_abi::{Address, Memory};
use smallvec::SmallVec;

use crate::Unavailable;
use crate::elf::Reader;
use crate::registers::{self, Known};

/// The state that values are read from.
#[derive(Clone, Copy)]
pub struct Machine<'a> {
    pub registers: Known<'a>,
    pub memory: &'a dyn Memory,
}

/// A computation of one word from registers and memory.
#[derive(Clone, Debug, Default)]
pub struct Bytecode(pub Vec<Op>);

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Constant(u64),
    /// A register plus an offset.
    Register(gimli::Register, i64),
    ThreadPointer,
    /// Replaces an address with so many bytes from there.
    Load(u8),
    Pick(u8),
    Drop,
    Swap,
    Rotate,
    Add(u64),
    Unary(fn(u64) -> u64),
    Binary(fn(u64, u64) -> Option<u64>),
    /// Truncates to so many bits, and extends again.
    Convert {
        bits: u32,
        is_signed: bool,
    },
    /// Pops a number, and gives up if it is this one.
    GoneIf(u64),
    Fail(Unavailable),
}

pub const MALFORMED: Unavailable = Unavailable::Unknown("location");

impl Op {
    pub fn failure(&self) -> Option<Unavailable> {
        match *self {
            Self::Fail(why) => Some(why),
            _ => None,
        }
    }

    /// The operations that mean the same wherever they stand.
    pub fn decode(operation: &Operation<Reader>) -> Self {
        match *operation {
            Operation::UnsignedConstant { value } => Self::Constant(value),
            Operation::SignedConstant { value } => Self::Constant(value as u64),
            Operation::RegisterOffset {
                register, offset, ..
            } => Self::Register(register, offset),
            // LLVM 18 reads a float with the size of the vector register that it was spilled from.
            Operation::Deref {
                size: size @ 1..,
                space: false,
                ..
            } => Self::Load(size.min(8)),
            Operation::Pick { index } => Self::Pick(index),
            Operation::Drop => Self::Drop,
            Operation::Swap => Self::Swap,
            Operation::Rot => Self::Rotate,
            Operation::PlusConstant { value } => Self::Add(value),
            Operation::Abs => Self::Unary(|a| (a as i64).unsigned_abs()),
            Operation::Neg => Self::Unary(u64::wrapping_neg),
            Operation::Not => Self::Unary(|a| !a),
            Operation::And => Self::Binary(|a, b| Some(a & b)),
            Operation::Or => Self::Binary(|a, b| Some(a | b)),
            Operation::Xor => Self::Binary(|a, b| Some(a ^ b)),
            Operation::Plus => Self::Binary(|a, b| Some(a.wrapping_add(b))),
            Operation::Minus => Self::Binary(|a, b| Some(a.wrapping_sub(b))),
            Operation::Mul => Self::Binary(|a, b| Some(a.wrapping_mul(b))),
            Operation::Div => Self::Binary(|a, b| Some((a as i64).checked_div(b as i64)? as u64)),
            Operation::Mod => Self::Binary(u64::checked_rem),
            Operation::Shl => Self::Binary(|a, b| Some(a.unbounded_shl(b.min(64) as u32))),
            Operation::Shr => Self::Binary(|a, b| Some(a.unbounded_shr(b.min(64) as u32))),
            Operation::Shra => Self::Binary(|a, b| Some(((a as i64) >> b.min(63)) as u64)),
            Operation::Eq => Self::Binary(|a, b| Some((a == b).into())),
            Operation::Ne => Self::Binary(|a, b| Some((a != b).into())),
            Operation::Lt => Self::Binary(|a, b| Some(((a as i64) < b as i64).into())),
            Operation::Le => Self::Binary(|a, b| Some((a as i64 <= b as i64).into())),
            Operation::Gt => Self::Binary(|a, b| Some((a as i64 > b as i64).into())),
            Operation::Ge => Self::Binary(|a, b| Some((a as i64 >= b as i64).into())),
            Operation::EntryValue { .. }
            | Operation::ParameterRef { .. }
            | Operation::ImplicitPointer { .. } => Self::Fail(Unavailable::OptimizedOut),
            _ => Self::Fail(MALFORMED),
        }
    }
}

impl Bytecode {
    /// A rule of the call frame information, which has no unit around it.
    pub fn for_unwinding(expression: gimli::Expression<Reader>) -> Self {
        let encoding = gimli::Encoding {
            address_size: 8,
            format: gimli::Format::Dwarf32,
            version: 4,
        };
        let decode = |operation: gimli::Result<_>| {
            operation.map_or(Op::Fail(MALFORMED), |op| Op::decode(&op))
        };
        Self(expression.operations(encoding).map(decode).collect())
    }

    /// Whether it takes a vector register or the thread pointer.
    pub fn needs_all_registers(&self) -> bool {
        self.0.iter().any(|op| match *op {
            Op::Register(number, _) => registers::xmm(number).is_some(),
            Op::ThreadPointer => true,
            _ => false,
        })
    }

    /// Runs with `initial` on the stack.
    #[inline]
    pub fn run(&self, machine: &Machine<'_>, initial: Option<u64>) -> Result<u64, Unavailable> {
        match self.0[..] {
            [Op::Register(register, offset)] => machine.register_plus(register, offset),
            _ => self.interpret(machine, initial),
        }
    }

    fn interpret(&self, machine: &Machine<'_>, initial: Option<u64>) -> Result<u64, Unavailable> {
        let mut stack: SmallVec<[u64; 8]> = initial.into_iter().collect();
        for &op in &self.0 {
            let mut pop = || stack.pop().ok_or(MALFORMED);
            let value = match op {
                Op::Constant(value) => value,
                Op::Register(register, offset) => machine.register_plus(register, offset)?,
                Op::ThreadPointer => machine.registers.values.fs_base.0,
                Op::Load(size) => {
                    let mut bytes = [0; 8];
                    machine
                        .memory
                        .read(Address(pop()?), &mut bytes[..size.into()])?;
                    u64::from_le_bytes(bytes)
                }
                Op::Pick(depth) => *stack.iter().nth_back(depth.into()).ok_or(MALFORMED)?,
                Op::Drop => {
                    pop()?;
                    continue;
                }
                Op::Swap => {
                    let (top, second) = (pop()?, pop()?);
                    stack.push(top);
                    second
                }
                Op::Rotate => {
                    let (top, second, third) = (pop()?, pop()?, pop()?);
                    stack.extend([top, third]);
                    second
                }
                Op::Add(value) => pop()?.wrapping_add(value),
                Op::Unary(apply) => apply(pop()?),
                Op::Binary(apply) => {
                    let (right, left) = (pop()?, pop()?);
                    apply(left, right).ok_or(MALFORMED)?
                }
                Op::Convert { bits, is_signed } => {
                    let spare = 64 - bits.clamp(1, 64);
                    let high = pop()? << spare;
                    if is_signed {
                        (high as i64 >> spare) as u64
                    } else {
                        high >> spare
                    }
                }
                Op::GoneIf(value) => match pop()? == value {
                    true => return Err(Unavailable::OptimizedOut),
                    false => continue,
                },
                Op::Fail(why) => return Err(why),
            };
            stack.push(value);
        }
        stack.pop().ok_or(Unavailable::OptimizedOut)
    }
}

impl Machine<'_> {
    #[inline]
    fn register_plus(&self, register: gimli::Register, offset: i64) -> Result<u64, Unavailable> {
        let value = self
            .registers
            .get(register)
            .ok_or(Unavailable::OptimizedOut)?;
        Ok((value as u64).wrapping_add_signed(offset))
    }
}
