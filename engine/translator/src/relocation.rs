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

impl Relocation {
    /// Writes it into code for `origin`, unless it is out of reach.
    pub(crate) fn apply(self, code: &mut [u8], origin: Address) -> Option<()> {
        let field = code.get_mut(self.offset as usize..)?;
        match self.form {
            Form::Distance(to_end) => {
                let end = origin + u64::from(self.offset) + u64::from(to_end);
                *field.first_chunk_mut()? = distance(end, self.target)?.to_le_bytes();
            }
            Form::Whole => *field.first_chunk_mut()? = self.target.0.to_le_bytes(),
            Form::Negated => *field.first_chunk_mut()? = self.target.0.wrapping_neg().to_le_bytes(),
        }
        Some(())
    }
}
