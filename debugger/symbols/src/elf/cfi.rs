//! Call frame information: for an address, how to find the caller's registers.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, ParsedEhFrameHdr};
use gimli::{UnwindContext, UnwindExpression, UnwindSection, UnwindTableRow};

use super::{Elf, Reader};

type Description = gimli::FrameDescriptionEntry<Reader>;

pub struct CallFrames {
    bases: BaseAddresses,
    eh_frame: EhFrame<Reader>,
    header: Option<ParsedEhFrameHdr<Reader>>,
    debug_frame: DebugFrame<Reader>,
    /// What no search table covers, sorted by address.
    unindexed: OnceCell<Vec<(Description, Section)>>,
    context: RefCell<Box<UnwindContext<usize>>>,
}

#[derive(Clone, Copy)]
enum Section {
    EhFrame,
    DebugFrame,
}

/// The rules that hold at one address.
pub struct Rules<'a> {
    pub row: UnwindTableRow<usize>,
    /// Whether the caller was interrupted, rather than making a call.
    pub is_signal_trampoline: bool,
    frames: &'a CallFrames,
    section: Section,
}

impl Rules<'_> {
    pub fn expression(
        &self,
        expression: &UnwindExpression<usize>,
    ) -> Option<gimli::Expression<Reader>> {
        match self.section {
            Section::EhFrame => expression.get(&self.frames.eh_frame).ok(),
            Section::DebugFrame => expression.get(&self.frames.debug_frame).ok(),
        }
    }
}

impl CallFrames {
    pub(super) fn read(elf: &Elf) -> Self {
        let bases = BaseAddresses::default()
            .set_eh_frame(elf.section_address(".eh_frame"))
            .set_eh_frame_hdr(elf.section_address(".eh_frame_hdr"))
            .set_text(elf.section_address(".text"))
            .set_got(elf.section_address(".got"));
        Self {
            eh_frame: elf.section(".eh_frame").into(),
            header: EhFrameHdr::from(elf.section(".eh_frame_hdr"))
                .parse(&bases, 8)
                .ok(),
            debug_frame: elf.section(".debug_frame").into(),
            unindexed: OnceCell::new(),
            context: RefCell::default(),
            bases,
        }
    }

    /// The extent of the function that holds `address`.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let (description, _) = self.describe(address)?;
        Some(description.initial_address()..description.end_address())
    }

    /// The address of the language-specific data of the function that holds `address`.
    pub(super) fn lsda_at(&self, address: u64) -> Option<u64> {
        self.describe(address)?.0.lsda()?.direct().ok()
    }

    pub fn rules_at(&self, address: u64) -> Option<Rules<'_>> {
        let (description, section) = self.describe(address)?;
        let (bases, context) = (&self.bases, &mut **self.context.borrow_mut());
        let row = match section {
            Section::EhFrame => {
                description.unwind_info_for_address(&self.eh_frame, bases, context, address)
            }
            Section::DebugFrame => {
                description.unwind_info_for_address(&self.debug_frame, bases, context, address)
            }
        };
        let is_signal_trampoline = description.is_signal_trampoline();
        Some(Rules {
            row: row.ok()?.clone(),
            is_signal_trampoline,
            frames: self,
            section,
        })
    }

    fn describe(&self, address: u64) -> Option<(Description, Section)> {
        let table = self.header.as_ref().and_then(ParsedEhFrameHdr::table);
        let indexed = table.as_ref().and_then(|table| {
            table
                .fde_for_address(
                    &self.eh_frame,
                    &self.bases,
                    address,
                    EhFrame::cie_from_offset,
                )
                .ok()
        });
        if let Some(description) = indexed {
            return Some((description, Section::EhFrame));
        }
        let rest = self.unindexed.get_or_init(|| {
            let mut all = self.descriptions(&self.debug_frame, Section::DebugFrame);
            if table.is_none() {
                all.extend(self.descriptions(&self.eh_frame, Section::EhFrame));
            }
            all.sort_by_key(|(description, _)| description.initial_address());
            all
        });
        let before = &rest[..rest.partition_point(|(found, _)| found.initial_address() <= address)];
        before
            .last()
            .filter(|(found, _)| found.contains(address))
            .cloned()
    }

    fn descriptions<S: UnwindSection<Reader>>(
        &self,
        data: &S,
        section: Section,
    ) -> Vec<(Description, Section)> {
        (data.entries(&self.bases).map_while(Result::ok))
            .filter_map(|entry| match entry {
                CieOrFde::Fde(partial) => partial.parse(S::cie_from_offset).ok(),
                CieOrFde::Cie(_) => None,
            })
            .filter(|description| description.initial_address() != 0)
            .map(|description| (description, section))
            .collect()
    }
}
