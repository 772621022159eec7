//! The user's crates in a module.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::Module;
use crate::dwarf::Unit;
use crate::source::SourceFile;

impl Module {
    /// The root file of each of the user's crates that has code here, and the units of that code.
    pub fn user_crates(&self) -> BTreeMap<PathBuf, Vec<Unit<'_>>> {
        let root = |unit: Unit<'_>| {
            // rustc names a unit `src/main.rs/@/…`.
            let name = unit.root()?.name()?;
            let path = Path::new(&unit.build_folder()).join(name.split_once("/@/")?.0);
            let file = SourceFile::new(path.to_str()?);
            file.is_user.then(|| file.path.to_path_buf())
        };
        let mut crates = BTreeMap::<_, Vec<_>>::new();
        for unit in self.dwarf().units().filter(|unit| unit.has_user_files()) {
            if let Some(root) = root(unit) {
                crates.entry(root).or_default().push(unit);
            }
        }
        crates
    }
}
