//! Whether a unit was compiled with optimisation. rustc does not record its flags.
//!
//! Without it, most variables have a place in the frame, and no function leaves a parameter in its
//! register.

use gimli::{Operation, X86_64};

use super::{Entry, Unit};
use crate::elf::Reader;

/// How many variables are looked at, at most.
const SAMPLE: usize = 400;
/// So many votes more for one answer than for the other settle it.
const CLEAR: i32 = 12;

impl Unit<'_> {
    /// cargo splits a crate into many units, and a small one tells little. The others then vote too.
    pub fn is_optimised(self) -> bool {
        *self.parsed.is_optimised.get_or_init(|| {
            let own = self.crate_root().filter(|_| self.index().has_types);
            let is_sibling = |it: &Unit<'_>| it.id != self.id && it.crate_root() == own;
            let siblings = own
                .iter()
                .flat_map(|_| self.dwarf.units())
                .filter(is_sibling);
            let mut balance = 0;
            for unit in [self].into_iter().chain(siblings) {
                balance += unit.balance();
                if balance.abs() >= CLEAR {
                    break;
                }
            }
            balance <= 0
        })
    }

    /// rustc names a unit like `src/lib.rs/@/NAME`.
    fn crate_root(self) -> Option<[String; 2]> {
        let root = self.root()?;
        let name = root.text(gimli::DW_AT_name)?;
        Some([
            root.text(gimli::DW_AT_comp_dir)?,
            name.split_once("/@/")?.0.into(),
        ])
    }

    /// By how much its variables speak for code without optimisation.
    fn balance(self) -> i32 {
        let functions = self.index().functions().filter_map(|it| self.entry(it.1));
        let entries = functions.flat_map(|function| function.descendants());
        let tags = [gimli::DW_TAG_variable, gimli::DW_TAG_formal_parameter];
        let mut balance = 0;
        for (depth, variable) in entries.filter(|it| tags.contains(&it.1.tag())).take(SAMPLE) {
            let is_parameter = depth == 1 && variable.tag() == gimli::DW_TAG_formal_parameter;
            balance += match self.first_operation(&variable) {
                Some(Operation::Register { .. }) if is_parameter => return -(SAMPLE as i32),
                Some(Operation::FrameOffset { .. }) => 1,
                // Either kind of code reaches a large argument or a closure's captures by a pointer.
                Some(Operation::RegisterOffset { register, .. })
                    if depth == 1 && register != X86_64::RSP =>
                {
                    0
                }
                _ => -1,
            };
        }
        balance
    }

    /// The start of a variable's location, or of the first in its list.
    pub(crate) fn first_operation(self, variable: &Entry<'_>) -> Option<Operation<Reader>> {
        let location = variable.value(gimli::DW_AT_location)?;
        let listed = || {
            let mut list = self.raw().attr_locations(location.clone()).ok()??;
            Some(list.next().ok()??.data)
        };
        let expression = location.exprloc_value().or_else(listed)?;
        expression.operations(self.raw().encoding()).next().ok()?
    }
}
