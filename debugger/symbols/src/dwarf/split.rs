//! Split DWARF: finding a skeleton unit's entries in `.dwo` files and `.dwp` packages.

use std::convert::Infallible;
use std::rc::Rc;

use gimli::{DwarfPackage, DwoId, SectionId};
use rustc_hash::FxHashMap;

use super::Sections;
use crate::elf::{self, Elf, Reader};

#[derive(Clone, Default)]
pub struct SplitFiles {
    packages: Vec<Rc<DwarfPackage<Reader>>>,
    objects: FxHashMap<DwoId, Rc<Elf>>,
}

impl SplitFiles {
    pub fn add(&mut self, elf: Elf) -> gimli::Result<()> {
        if elf.has_section(".debug_cu_index") {
            let load = |id| Ok::<_, gimli::Error>(split_section(&elf, id));
            self.packages
                .push(Rc::new(DwarfPackage::load(load, elf::empty())?));
            return Ok(());
        }
        let elf = Rc::new(elf);
        let ids = units(&split_sections(&elf))
            .filter_map(|unit| unit.dwo_id)
            .collect::<Vec<_>>();
        self.objects
            .extend(ids.into_iter().map(|id| (id, elf.clone())));
        Ok(())
    }

    pub fn has_package(&self) -> bool {
        !self.packages.is_empty()
    }

    pub(super) fn find(
        &self,
        skeleton: gimli::UnitRef<'_, Reader>,
    ) -> Option<(Rc<Sections>, gimli::Unit<Reader>)> {
        let id = skeleton.dwo_id?;
        let packaged = self
            .packages
            .iter()
            .find_map(|package| package.find_cu(id, skeleton.dwarf).ok()?);
        let sections = packaged.or_else(|| {
            let mut sections = split_sections(self.objects.get(&id)?);
            sections.make_dwo(skeleton.dwarf);
            Some(sections)
        })?;
        let mut unit = units(&sections).find(|unit| unit.dwo_id == Some(id))?;
        unit.copy_relocated_attributes(&skeleton);
        Some((Rc::new(sections), unit))
    }
}

fn units(sections: &Sections) -> impl Iterator<Item = gimli::Unit<Reader>> {
    sections
        .units()
        .map_while(Result::ok)
        .filter_map(|header| sections.unit(header).ok())
}

fn split_section(elf: &Elf, id: SectionId) -> Reader {
    id.dwo_name()
        .map_or_else(elf::empty, |name| elf.section(name))
}

fn split_sections(elf: &Elf) -> Sections {
    let Ok(mut sections) = Sections::load(|id| Ok::<_, Infallible>(split_section(elf, id)));
    sections.file_type = gimli::DwarfFileType::Dwo;
    sections
}
