//! The table of call sites in a function's language-specific data area (LSDA), which says where
//! unwinding enters the function.

use std::ops::Range;

use gimli::{EndianSlice, LittleEndian, Reader};

use super::Elf;

/// Some calls, and the landing pad to which a panic in one of them goes.
pub struct CallSite {
    pub code: Range<u64>,
    pub landing_pad: u64,
}

impl Elf {
    /// The calls with a landing pad in the function that starts at `entry`. `None` if the table is
    /// not in the form that LLVM writes.
    pub fn call_sites(&self, entry: u64) -> Option<Vec<CallSite>> {
        let Some(table) = self.call_frames().lsda_at(entry) else {
            return Some(Vec::new());
        };
        let mut bytes = EndianSlice::new(self.bytes_at(table), LittleEndian);
        let [base, types] = bytes.read_u8_array().ok()?;
        if types != gimli::DW_EH_PE_omit.0 {
            bytes.read_uleb128().ok()?;
        }
        let encoding = bytes.read_u8().ok()?;
        (base == gimli::DW_EH_PE_omit.0 && encoding == gimli::DW_EH_PE_uleb128.0).then_some(())?;
        let len = bytes.read_uleb128().ok()?;
        bytes.truncate(len as usize).ok()?;

        let mut sites = Vec::new();
        while !bytes.is_empty() {
            let [start, len, pad, _action] = [(); 4].map(|()| bytes.read_uleb128().ok());
            let start = entry.checked_add(start?)?;
            if pad? != 0 {
                sites.push(CallSite {
                    code: start..start.checked_add(len?)?,
                    landing_pad: entry.checked_add(pad?)?,
                });
            }
        }
        Some(sites)
    }
}
