//! Which of LLVM's formulas for a number are to be believed.
//!
//! Sums and widenings hold up. Products, shifts and bit operations do not: the optimiser goes on to
//! change the bits of an operand that the code does not need, and the formula stays as it was.

use gimli::Operation::{self, *};
use reprise_symbols::dwarf::Entry;
use reprise_symbols::elf::Reader;

use super::is_scalar;
use crate::variables::Variable;
use crate::variables::locator::Locator;
use crate::variables::scope::Frame;

type Formula = [Operation<Reader>];

/// Whether the variable is worked out from registers at the locator's address, in a way that is
/// often wrong.
pub(super) fn is_doubtful(
    locator: &Locator<'_>,
    frame: &Frame<'_>,
    entry: &Entry<'_>,
    variable: &Variable,
) -> bool {
    let own = locator.operations(entry);
    if !is_scalar(variable) || !own.contains(&StackValue) || registers(&own).next().is_none() {
        return false;
    }
    // Where a loop has come to count bytes, its counter is a register divided by the stride. What
    // is derived from the counter may have missed that division.
    let is_stride_missed = || {
        let function = frame.function;
        let scopes = function.ancestors(function.scope_at(locator.address));
        let mut others = scopes.flat_map(|it| frame.variables(it));
        others.any(|other| {
            let other = locator.operations(&other);
            other.contains(&Div) && registers(&other).any(|a| registers(&own).any(|b| a == b))
        })
    };
    !is_plain(&own, variable.ty().size) || !own.contains(&Div) && is_stride_missed()
}

fn registers(formula: &Formula) -> impl Iterator<Item = gimli::Register> {
    formula.iter().filter_map(|it| match *it {
        RegisterOffset { register, .. } => Some(register),
        _ => None,
    })
}

/// Whether it only adds, widens and divides by a stride, for a number of `size` bytes.
fn is_plain(mut formula: &Formula, size: u64) -> bool {
    // A negative constant of a sum that has been narrowed to 32 bits is not widened with its sign.
    let is_narrowed = |value: u64| size > 4 && value >> 31 == 1;
    loop {
        formula = match formula {
            [] => return true,
            [UnsignedConstant { value }, And, rest @ ..] if value & value.wrapping_add(1) == 0 => {
                rest
            }
            // This extends a sign.
            [
                Pick { index: 0 },
                _,
                Shr,
                _,
                Not,
                Mul,
                _,
                Shl,
                Or,
                rest @ ..,
            ] => rest,
            [SignedConstant { .. }, Div, rest @ ..] if size == 8 => rest,
            [UnsignedConstant { value } | PlusConstant { value }, ..] if is_narrowed(*value) => {
                return false;
            }
            // A narrow sum is often the count of a shift, whose terms have only their low bits right.
            [Plus | Minus, ..] if size < 8 => return false,
            // Likewise, this is what becomes of `64 - x`.
            [UnsignedConstant { value: 0 }, ..] => return false,
            [RegisterOffset { offset, .. }, ..] if is_narrowed(*offset as u64) => return false,
            [
                RegisterOffset { .. }
                | UnsignedConstant { .. }
                | SignedConstant { .. }
                | PlusConstant { .. }
                | Plus
                | Minus
                | Deref { .. }
                | Convert { .. }
                | StackValue
                | Piece { .. }
                | Register { .. },
                rest @ ..,
            ] => rest,
            _ => return false,
        };
    }
}
