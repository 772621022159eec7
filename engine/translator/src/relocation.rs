//! Where translated code holds original addresses, which differ from run to run.

use reprise_abi::Address;
use serde::{Deserialize, Serialize};

use crate::asm::distance;

/// An original address within translated code.
#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub(crate) offset: u32,
    pub(crate) target: Address,
    pub(crate) form: Form,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Form {
    /// In 32 bits, from the end of the instruction, which is this many bytes on.
    Distance(u8),
    Whole,
    Negated,
}

impl Form {
    /// Writes `target` at offset `at` of code for `origin`, unless it is out of reach.
    pub fn write(self, code: &mut [u8], origin: Address, at: u32, target: Address) -> Option<()> {
        let field = code.get_mut(at as usize..)?;
        match self {
            Self::Distance(to_end) => {
                let end = origin + u64::from(at) + u64::from(to_end);
                *field.first_chunk_mut()? = distance(end, target)?.to_le_bytes();
            }
            Self::Whole => *field.first_chunk_mut()? = target.0.to_le_bytes(),
            Self::Negated => *field.first_chunk_mut()? = target.0.wrapping_neg().to_le_bytes(),
        }
        Some(())
    }
}
